"""Pretrained weights: from the user's file or their publisher, and never anything in their place."""

import pickle
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import huggingface_hub
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from samewise import files
from samewise.errors import SamewiseError
from samewise.layers.old_weights import read_old_weights
from samewise.progress import say

HUB_FILE = "model.safetensors"
DAMAGED = SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError


@dataclass(frozen=True)
class Weights:
    path: Path
    origin: str

    @classmethod
    def find(cls, origin: str, local: Path | None, option: str) -> Self:
        """`origin` is an address or a model hub id. A download is kept, and needs no network after that."""
        if local:
            return cls(local, local.name)
        try:
            return cls(_download(origin) if "://" in origin else _from_hub(origin), origin)
        except Exception as error:  # the HTTP clients share no other base
            raise SamewiseError(
                f"The weights {origin} could not be downloaded ({type(error).__name__}); "
                f"check the connection, or give a copy of them as {option}."
            ) from None

    @cached_property
    def sha256(self) -> str:
        return files.sha256(self.path)

    def describe(self) -> dict[str, str]:
        return {"weights": self.origin, "sha256": self.sha256}

    def read(self) -> dict[str, Tensor]:
        try:
            if self.path.suffix == ".safetensors":
                return load_file(self.path)
            if zipfile.is_zipfile(self.path):
                return dict(torch.load(self.path, "cpu", weights_only=True))
            return read_old_weights(self.path)
        except (*DAMAGED, AttributeError, LookupError, OverflowError, TypeError, ValueError):
            raise SamewiseError(f"{self.path} is not a complete .safetensors or .pth file of weights.") from None

    def load_into(self, network: nn.Module, name: str) -> None:
        """The file may hold more, such as a classifier, but must set every tensor of `network`."""
        try:
            fits = not network.load_state_dict(self.read(), strict=False).missing_keys
        except RuntimeError:
            fits = False
        if not fits:
            raise self.misfit(name)

    def misfit(self, name: str) -> SamewiseError:
        return SamewiseError(f"{self.path} does not hold the weights of {name}; give the file for that network.")


def _from_hub(model: str) -> Path:
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(model, HUB_FILE), str):
        return Path(cached)
    say(f"Downloading {model} from the Hugging Face hub")
    return Path(huggingface_hub.hf_hub_download(model, HUB_FILE))


def _download(url: str) -> Path:
    """Into torch's own cache, which other tools share. By its convention, the name ends in the start of the hash."""
    path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.exists():
        say(f"Downloading {url}")
        path.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(path), hash_prefix=path.stem.rpartition("-")[2])
    return path
