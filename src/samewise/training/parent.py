"""The trained model that a run starts from. Weights of its own domains follow their names."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from samewise import files
from samewise.errors import SamewiseError
from samewise.schema import as_json, merged
from samewise.training.options import NARROWEST, WIDEST, Options
from samewise.training.run import Run
from samewise.training.tensor_file import read_tensors
from samewise.training.trained import Trained


class Parent:
    """A module names, as `by_domain`, its tensors and layers whose first side runs over the domains."""

    def __init__(self, model: Trained[Any], path: Path) -> None:
        self.model, self.path, run = model, path, Run(path.parent)
        # A model that is still in its run's folder brings the networks that only training needs.
        self.tensors = (
            read_tensors(run.state)[0] if path in (run.model, run.best, run.last) and run.state.exists() else {}
        )
        self.tensors |= model.network.state_dict(prefix="network.")
        self.digest = files.sha256(path)[:16]
        self.reused: dict[str, float] = {}

    @property
    def width(self) -> int | None:
        """As the option, from which a recipe sizes the networks that only training needs."""
        width = getattr(self.model.description.config, "width", None)
        return width and min(max(width, NARROWEST), WIDEST)

    def architecture(self, chosen: dict[str, Any], options: Options) -> dict[str, Any]:
        """Its own, which may differ from the `chosen` one only in numbers that the user did not ask for."""
        own, asked = as_json(self.model.description.config), options.settings.get("architecture", {})
        if not isinstance(asked, dict) or merged(own, asked) != own:
            raise SamewiseError(f"{self.path} sets the architecture; leave settings.architecture out.")
        for name, value in own.items():
            is_design = any(isinstance(one, bool | str | None) for one in (value, chosen[name]))
            if value != chosen[name] and (is_design or (name == "candidates" and options.style_dimension)):
                raise SamewiseError(
                    f"{self.path} has another design ({name} is {value}, not {chosen[name]}); give the --recipe, "
                    "--style-dimension, --pairs or --symmetry that it was trained with."
                )
        return own

    @torch.no_grad()
    def lend(self, name: str, module: nn.Module, domains: Sequence[str], afresh: tuple[str, ...] = ()) -> None:
        """Copy into `module` whatever fits of the part called `name`, except the tensors that start with `afresh`."""
        by_domain = tuple(
            f"{place}.{own}".lstrip(".")
            for place, part in module.named_modules()
            for own in getattr(part, "by_domain", ())
        )
        reused, state = 0, module.state_dict()
        for key, own in state.items():
            if (old := self.tensors.get(f"{name}.{key}")) is None or key.startswith(afresh):
                continue
            if key.startswith(by_domain) and domains and self.model.domains:
                old = self._reordered(old, domains)
            if old.shape == own.shape:
                own.copy_(old)
                reused += own.numel()
        self.reused[name.rpartition(".")[2]] = reused / sum(own.numel() for own in state.values())

    def describe(self, domains: Sequence[str]) -> str:
        groups = {
            "Kept": [name for name in domains if name in self.model.domains],
            "New": [name for name in domains if name not in self.model.domains],
            "Dropped": [name for name in self.model.domains if name not in domains],
        }
        parts = (f"{share:.1%} of the {name}" if share else f"no {name}" for name, share in self.reused.items())
        lists = (f" {title} domains: {', '.join(names)}." for title, names in groups.items() if names)
        return f"Reused from {self.path}: {', '.join(parts)}.{''.join(lists)}"

    def _reordered(self, old: Tensor, domains: Sequence[str]) -> Tensor:
        """A new domain starts at the mean of the old ones."""
        rows = old.unflatten(0, (len(self.model.domains), -1))
        by_name, mean = dict(zip(self.model.domains, rows, strict=True)), rows.mean(0)
        return torch.cat([by_name.get(name, mean) for name in domains])
