"""From what a user calls a model to its file: a run folder, the file itself, or an id on the Hugging Face hub."""

import os
import re
from pathlib import Path

from samewise.errors import SamewiseError
from samewise.files import PathLike
from samewise.progress import say
from samewise.training.run import Run

HUB_ID = re.compile(r"(?P<scheme>hf:/+)?(?P<id>(?P<owner>\w[\w-]*)/\w[\w.-]*)(@(?P<revision>[\w./-]+))?", re.ASCII)


def hub_id(model: PathLike, folder: Path = Path()) -> re.Match[str] | None:
    """A slip in a path is not sent to the hub, where a stranger could own that name."""
    match = HUB_ID.fullmatch(os.fspath(model))
    if not match or match["scheme"]:
        return match
    is_path = match["owner"] == "runs" or (folder / match["owner"]).exists() or match["id"].endswith(".safetensors")
    return None if is_path else match


def model_file(model: PathLike) -> Path:
    if match := hub_id(model):
        return _download(match["id"], match["revision"])
    path = Run(Path(model)).model if Path(model).is_dir() else Path(model)
    if not path.is_file():
        raise SamewiseError(f"{path} does not exist; give a model file, a run folder that has saved one, or a hub id.")
    return path


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    say(f"Fetching {name} from the Hugging Face hub")
    try:
        return Path(hf_hub_download(name, Run(Path()).model.name, revision=revision))
    except Exception as error:  # the HTTP clients share no other base
        raise SamewiseError(
            f"{name} does not exist here, and the hub gave no model of that name ({type(error).__name__}); "
            "check the path, or the id and the connection."
        ) from None
