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


def orthogonalised(matrices: Tensor) -> Tensor:
    """A batch of matrices with their singular values moved to about 1, by Newton-Schulz iteration.

    Kernels are wide, so it iterates on their small Gram matrices and touches them only at the end.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x, (a, b, c) = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12), QUINTIC
    gram, factors = x @ x.mT, list[Tensor]()
    for _ in range(ITERATIONS):
        gram = factors[-1] @ gram @ factors[-1] if factors else gram
        factors.append(torch.baddbmm(gram, gram, gram, beta=b, alpha=c))
        factors[-1].diagonal(0, 1, 2).add_(a)
    return reduce(torch.bmm, reversed(factors)) @ x


class Muon(nn.Module):
    """Torch's own takes no kernels, always computes in bf16, and cannot skip a step without waiting for the device."""

    def __init__(self, kernels: Iterable[nn.Parameter], settings: MuonSettings) -> None:
        super().__init__()
        self.settings = settings
        self.alike: dict[str, list[nn.Parameter]] = defaultdict(list)  # kernels of one shape are stepped as a batch
        for kernel in kernels:
            self.alike["x".join(map(str, kernel.shape))].append(kernel)
        for name, alike in self.alike.items():
            self.register_buffer(name, alike[0].new_zeros(len(alike), *alike[0].shape))

    @torch.no_grad()
    def step(self, rate: float | Tensor, broken: Tensor) -> None:
        """Use up the gradients. A kernel that has none stays as it is, and so do all if `broken`."""
        keep, length = self.settings.momentum, rate * self.settings.gain * ~broken
        for name, alike in self.alike.items():
            momenta = self.get_buffer(name)
            slopes = [old if kernel.grad is None else kernel.grad for kernel, old in zip(alike, momenta, strict=True)]
            gradients = torch.where(broken, momenta, torch.stack(slopes))
            ahead = gradients.lerp(momenta.lerp_(gradients, 1 - keep), keep)  # Nesterov's
            updates = orthogonalised(ahead.flatten(2)).reshape(ahead.shape)
            updates = updates.add_(torch.stack([*alike]), alpha=self.settings.decay).mul_(length)
            for kernel, update in zip(alike, updates, strict=True):
                if kernel.grad is not None:
                    kernel.sub_(update)
                    kernel.grad = None
