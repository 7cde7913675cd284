"""What every kind of trained model has: a network, a description of it, and one file that holds both."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self, get_args

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from samewise.choices import Kind
from samewise.errors import SamewiseError
from samewise.files import PathLike
from samewise.training.machine import keep_freed_memory
from samewise.training.tensor_file import read_description, read_tensors, write_tensors


class _ShapesOnly(TorchFunctionMode):
    """Skips the arithmetic of first weights. On the meta device it would import torch's compiler, for a second."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        if name in ("mul", "div", "roll") or (name.endswith("_") and not name.startswith("_")):
            return args[0] if args else kwargs["tensor"]
        if name == "repeat" and len(args) == args[0].ndim + 2:  # copies along a new first side
            return torch.empty([times * side for times, side in zip(args[1:], (1, *args[0].shape), strict=True)])
        if name in ("eye", "randn"):
            return torch.empty(*args * (2 if name == "eye" else 1))
        return func(*args, **kwargs)


class Trained[N: nn.Module]:
    """A description is a dataclass with at least `kind`, `config`, `domains` and `pixels`."""

    network_type: Callable[[Any, int, int], N]  # of the config, the number of domains and the number of channels
    description_type: type
    path: Path | None = None  # of the file that it was read from

    def __init__(self, network: N, description: Any) -> None:
        self.network, self.description = network, description
        self.domains: tuple[str, ...] = description.domains
        self.size: tuple[int, int] = description.config.size

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def images_per_pass(self, height: int, width: int) -> int:
        """A CPU is quickest when features fit its cache, and a GPU when it has more to do."""
        return max((2**16 if self.device.type == "cpu" else 2**18) // (height * width), 1)

    @classmethod
    def read(cls, path: Path, device: str) -> Self:
        kind, found = cls.__name__.lower(), read_description(path).get("kind")
        if found != kind and found in get_args(Kind):
            raise SamewiseError(f"{path} is a {found}, and this needs a {kind}; make one with `samewise train {kind}`.")
        tensors, fields = read_tensors(path)
        fields.pop("score", None)
        try:
            description = cls.description_type(**fields)
            with torch.device("meta"), _ShapesOnly():  # so that the metadata alone cannot make this allocate
                network = cls.network_type(description.config, len(description.domains), description.pixels.channels)
            if any(tensors[name].dtype != own.dtype for name, own in network.state_dict().items()):
                raise ValueError("weights of another type")
            network.load_state_dict(tensors, assign=True)
        except KeyError, ValueError, RuntimeError:
            raise SamewiseError(f"{path} is not a {kind}'s model file; give a run's model.safetensors.") from None
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise SamewiseError(f"{path} holds weights that are not finite; use another copy or an earlier model.")
        keep_freed_memory(device, description.config.size)
        model = cls(network.to(device).requires_grad_(False), description)
        model.path = path
        return model

    def save(self, path: PathLike, score: float | None = None) -> None:
        """A run notes the `score` of its best model."""
        description = asdict(self.description) | ({} if score is None else {"score": score})
        write_tensors(Path(path), self.network.state_dict(), description)

    def inspect(self) -> dict[str, Any]:
        return {
            "kind": self.description.kind,
            "domains": list(self.domains),
            "size": list(self.size),
            "pixels": str(self.description.pixels),
            "parameters": sum(parameter.numel() for parameter in self.network.parameters()),
        }
