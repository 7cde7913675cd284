"""The commands that use a trained model."""

from inspect import signature
from pathlib import Path
from typing import Any, Literal

import samewise
from samewise.choices import Device
from samewise.cli import reports
from samewise.errors import SamewiseError, require_extra


def sample(
    model: str,
    /,
    out: Path,
    count: int = 24,
    seed: int = 0,
    truncation: float | None = None,
    hold: Literal["content", "style"] | None = None,
    interpolate: int | None = None,
    temperature: float | None = None,
    device: Device | None = None,
) -> None:
    """Write tuples to OUT/<domain>/000000.png, and an overview to OUT/grid.png.

    Args:
        model: A run folder, a .safetensors file or a hub id, of a generator or of a flow with labels.
        out: A folder that holds no earlier samples.
        count: How many tuples.
        seed: The same seed gives the same tuples, whatever the count.
        truncation: A generator's. Below 1, more typical and less varied.
        hold: For a generator, keep this part of the first tuple in all of them, and vary the other.
        interpolate: For a generator, walk from each draw to the next in this many tuples.
        temperature: A flow's, from 0 to 2. Below 1, more typical and less varied.
        device: By default a GPU if there is one.
    """
    options: dict[str, object] = {"count": count, "seed": seed, "temperature": temperature}
    options |= {"truncation": truncation, "hold": hold, "interpolate": interpolate}
    print(_call(samewise.load(model, device), "write_samples", "generator", out, **options))


def translate(
    model: str,
    input: Path,
    /,
    out: Path,
    to: str | None = None,
    reference: Path | None = None,
    count: int | None = None,
    seed: int | None = None,
    temperature: float | None = None,
    statistics: bool = False,
    domain: str | None = None,
    refine: int | None = None,
    device: Device | None = None,
) -> None:
    """Put images into another domain, or draw a flow's targets for them, as OUT/<stem>.png.

    Args:
        model: A run folder, a .safetensors file or a hub id.
        input: An image, or a folder or zip of images. Subfolders are kept.
        out: A folder outside the input. No file in it is replaced.
        to: The domain to translate into. Without it, a generator writes every one, as OUT/<stem>/<domain>.png.
        reference: An image of that domain whose style to take. By default the domain's typical style.
        count: This many random styles or targets for each image, as OUT/<stem>/00.png and so on.
        seed: Decides them; 0.
        temperature: A flow's, from 0 to 2. Below 1, more typical and less varied.
        statistics: For a flow, also write each ensemble's mean.tif and spread.tif.
        domain: For a generator, the domain that the inputs are in. By default, whichever draws each one best.
        refine: For a generator, steps of optimisation that bring its guess nearer to each input; try 60.
        device: By default a GPU if there is one.
    """
    options: dict[str, object] = {"to": to, "reference": reference, "count": count, "seed": seed}
    options |= {"temperature": temperature, "statistics": statistics or None, "domain": domain, "refine": refine}
    _call(samewise.load(model, device), "write_translations", "translator", input, out, **options)
    print(out)


def inspect(model: str, /, json: bool = False, out: Path | None = None) -> None:
    """Show a model's domains and, for a generator or a flow, its mask and how much of it is open.

    Args:
        model: A run folder, a .safetensors file or a hub id.
        json: Print one JSON object.
        out: A folder for a picture of a flow's whole mask, mask.png.
    """
    opened = samewise.load(model, "cpu")
    if out:
        _call(opened, "write_mask", "flow", out)
    facts = opened.inspect()
    if json:
        reports.print_json(facts)
    else:
        reports.print_model(facts)


def studio(model: str, /, port: int | None = None, device: Device | None = None) -> None:
    """Try a model, or watch a run, on a page that only this machine can open.

    Args:
        model: A run folder, finished or not, a .safetensors file or a hub id.
        port: By default the first free one from 7860.
        device: By default a GPU if there is one.
    """
    require_extra("studio", "gradio")
    from samewise.studio.server import serve

    serve(model, port, device)


def export(model: str, /, onnx: bool = False, hub: bool = False, out: Path | None = None) -> None:
    """Write a model as ONNX, or as a folder for the Hugging Face hub.

    Args:
        model: A run folder, a .safetensors file or a hub id.
        onnx: Write a file with a dynamic batch, checked against PyTorch in onnxruntime.
        hub: Write a folder with the model and a card to complete.
        out: The new file or folder. An ONNX file goes beside the model by default.
    """
    print(samewise.export(**locals()))


def video(
    model: str,
    /,
    out: Path,
    across: Literal["content", "style", "domains"] | None = None,
    input: Path | None = None,
    seconds: float = 8,
    seed: int = 0,
    device: Device | None = None,
) -> None:
    """Write a looping video of a walk through content, style or domains.

    Args:
        model: A run folder, a .safetensors file or a hub id.
        out: A new .gif, or an .mp4, which needs the ffmpeg program.
        across: What changes. By default content or, for a translator, domains.
        input: The image to translate, or a flow's condition.
        seconds: From 1 to 60.
        seed: Decides the walk.
        device: By default a GPU if there is one.
    """
    print(samewise.video(**locals()))


def _call(model: Any, method: str, owner: str, *arguments: Path, **options: object) -> object:
    """Pass on the options that were given, if this kind of model takes them. `owner` is a kind that has `method`."""
    kind, given = model.description.kind, {name: value for name, value in options.items() if value is not None}
    if not hasattr(model, method):
        raise SamewiseError(f"The model is a {kind}, and this needs a {owner}; make one with `samewise train {owner}`.")
    if foreign := [name for name in given if name not in signature(getattr(model, method)).parameters]:
        raise SamewiseError(f"--{foreign[0]} is not for a {kind}; leave it out.")
    return getattr(model, method)(*arguments, **given)


ALL = sample, translate, inspect, studio, export, video
