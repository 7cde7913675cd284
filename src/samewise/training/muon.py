"""Muon (Jordan et al., 2024): momentum whose singular values are evened out, so that weak directions learn too."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce

import torch
from pydantic.dataclasses import dataclass
from torch import Tensor, nn

from samewise.schema import STRICT, Part, Positive, Share

QUINTIC = 3.4445, -4.7750, 2.0315
ITERATIONS = 5


@dataclass(frozen=True, config=STRICT)
class MuonSettings:
    gain: Positive  # the spectral norm of an update, over Adam's rate
    momentum: Part
    decay: Share = 0  # the share of a kernel that each update of norm 1 takes away


def is_kernel(weight: Tensor) -> bool:
    """Of a convolution between features. Those from or to an image's channels do better with Adam."""
    return weight.ndim == 4 and min(weight.shape[:2]) > 3


def orthogonalised(batches: list[Tensor]) -> list[Tensor]:
    """Batches of matrices with their singular values moved to about 1, by Newton-Schulz iteration.

    All must have the same shorter side. It iterates on their small Gram matrices together, in few operations.
    """
    wide = [batch.mT if batch.shape[1] > batch.shape[2] else batch for batch in batches]
    gram, (a, b, c), factors = torch.cat([x.bmm(x.mT) for x in wide]), QUINTIC, list[Tensor]()
    squares = gram.diagonal(0, 1, 2).sum(1)[:, None, None] + 1e-24
    gram /= squares
    for _ in range(ITERATIONS):
        gram = factors[-1].bmm(gram).bmm(factors[-1]) if factors else gram
        factors.append(torch.baddbmm(gram, gram, gram, beta=b, alpha=c))
        factors[-1].diagonal(0, 1, 2).add_(a)
    products = (reduce(torch.bmm, reversed(factors)) * squares.rsqrt()).split([len(x) for x in wide])
    return [own.bmm(x) if x.shape[1] <= x.shape[2] else x.bmm(own.mT) for own, x in zip(products, batches, strict=True)]


class Muon(nn.Module):
    """Torch's own takes no kernels, always computes in bf16, and cannot skip a step without waiting for the device."""

    def __init__(self, kernels: Iterable[nn.Parameter], settings: MuonSettings) -> None:
        super().__init__()
        self.settings = settings
        self.alike: dict[str, list[nn.Parameter]] = defaultdict(list)  # kernels of one shape are stepped as a batch
        for kernel in kernels:
            self.alike["x".join(map(str, kernel.shape))].append(kernel)
        self.by_side: dict[int, list[str]] = defaultdict(list)  # the shorter side of their matrices
        for name, alike in self.alike.items():
            self.register_buffer(name, alike[0].new_zeros(len(alike), *alike[0].shape))
            self.by_side[min(alike[0].flatten(1).shape)].append(name)

    @torch.no_grad()
    def step(self, rate: float | Tensor, broken: Tensor) -> None:
        """Use up the gradients. A kernel that has none stays as it is, and so do all if `broken`."""
        length = rate * self.settings.gain * ~broken
        kept = 1 - length * self.settings.decay
        for names in self.by_side.values():
            updates = orthogonalised([self._ahead(name, broken).flatten(2) for name in names])
            for name, batch in zip(names, updates, strict=True):
                for kernel, update in zip(self.alike[name], batch.mul_(length), strict=True):
                    if kernel.grad is not None:
                        kernel.mul_(kept).sub_(update.view(kernel.shape))
                        kernel.grad = None

    def _ahead(self, name: str, broken: Tensor) -> Tensor:
        """Nesterov's momentum."""
        momenta, keep = self.get_buffer(name), self.settings.momentum
        slopes = [old if own.grad is None else own.grad for own, old in zip(self.alike[name], momenta, strict=True)]
        gradients = torch.where(broken, momenta, torch.stack(slopes))
        return gradients.lerp_(momenta.lerp_(gradients, 1 - keep), keep)
