"""Opening a trained model."""

from typing import Literal, overload

from samewise.choices import Device, Kind
from samewise.files import PathLike
from samewise.flow.model import Flow
from samewise.generator.model import Generator
from samewise.training.locations import model_file
from samewise.training.machine import choose_device
from samewise.training.tensor_file import read_description
from samewise.translator.model import Translator

type Model = Generator | Translator | Flow


@overload
def load(model: PathLike, device: Device | None = None, *, kind: Literal["generator"]) -> Generator: ...
@overload
def load(model: PathLike, device: Device | None = None, *, kind: Literal["translator"]) -> Translator: ...
@overload
def load(model: PathLike, device: Device | None = None, *, kind: Literal["flow"]) -> Flow: ...
@overload
def load(model: PathLike, device: Device | None = None) -> Model: ...
def load(model: PathLike, device: Device | None = None, *, kind: Kind | None = None) -> Model:
    """Open a run folder, a model file or a hub id. With `kind`, a model of another kind is refused."""
    path = model_file(model)
    found = kind or read_description(path).get("kind")
    own = Translator if found == "translator" else Flow if found == "flow" else Generator
    return own.read(path, choose_device(device))
