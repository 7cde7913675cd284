"""Exports and videos."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import Field
from pydantic.dataclasses import dataclass

from samewise import files
from samewise.api.models import Model, load
from samewise.choices import Device
from samewise.data.reading import read_image
from samewise.errors import SamewiseError
from samewise.files import PathLike
from samewise.generator.model import Generator
from samewise.schema import STRICT, validated
from samewise.sharing import scenes
from samewise.sharing.hub_folder import ONNX_FILE, write_hub_folder
from samewise.sharing.onnx_file import to_onnx
from samewise.sharing.video import write_video
from samewise.training.locations import hub_id
from samewise.training.options import Seed
from samewise.training.run import Run
from samewise.translator.model import Translator


@dataclass(frozen=True, config=STRICT)
class VideoRequest:
    across: scenes.Across | None
    seconds: Annotated[float, Field(ge=1, le=60)]
    seed: Seed


def export(model: PathLike | Model, out: PathLike | None = None, *, onnx: bool = False, hub: bool = False) -> Path:
    """Write an ONNX file, a new folder for the Hugging Face hub, or that folder with the file in it.

    An ONNX file goes to `out`, which is a name ending in .onnx or a folder, or else beside the model.
    """
    if not (onnx or hub):
        raise SamewiseError("Give --onnx for an ONNX file, --hub for a folder to upload, or both.")
    given = Path(model) if isinstance(model, str | os.PathLike) else None
    if not out and (hub or not given):
        raise SamewiseError("Give the place to write to as --out.")
    opened = _opened(model, "cpu")
    if hub and out:
        files.require_vacant(folder := Path(out))
        run = Run(given) if given and Run(given).is_run else None
        write_hub_folder(opened, folder, run, to_onnx(opened) if onnx else None)
        return folder
    path = Path(out) if out else _beside(str(model))
    path = path if path.suffix.lower() == ".onnx" or path.is_file() else path / ONNX_FILE
    files.require_absent(path)
    files.write(path, to_onnx(opened))
    return path


def video(
    model: PathLike | Model,
    out: PathLike,
    across: scenes.Across | None = None,
    input: PathLike | None = None,
    seconds: float = 8,
    seed: int = 0,
    device: Device | None = None,
) -> Path:
    """Write a looping walk `across` content, style or domains as the new GIF or MP4 `out`.

    `input` is the image to translate, or a flow's condition.
    """
    request, opened = validated(VideoRequest, across=across, seconds=seconds, seed=seed), _opened(model, device)
    files.require_absent(Path(out))
    if (input is not None) != (isinstance(opened, Translator) or not opened.domains):
        raise SamewiseError("Give an image as --input to a translator or a flow of paired images, and only to those.")
    image = None if input is None else read_image(input, opened.size)
    if isinstance(opened, Generator):
        scene = scenes.generator_scene(opened, request.across or "content", request.seed)
    elif isinstance(opened, Translator):
        assert image is not None
        scene = scenes.translator_scene(opened, request.across or "domains", request.seed, image)
    else:
        scene = scenes.flow_scene(opened, request.across or "content", request.seed, image)
    write_video(Path(out), scene, request.seconds)
    return Path(out)


def _opened(model: PathLike | Model, device: Device | None) -> Model:
    return load(model, device) if isinstance(model, str | os.PathLike) else model


def _beside(model: str) -> Path:
    if match := hub_id(model):
        return Path(f"{Path(match['id']).name}.onnx")
    return Path(model, ONNX_FILE) if Path(model).is_dir() else Path(model).with_suffix(".onnx")
