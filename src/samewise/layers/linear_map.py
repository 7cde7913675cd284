"""Derivatives of any order for a fixed linear map, such as a filter or a warp."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Map = Callable[[Tensor], Tensor]


class _LinearMap(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, forward: Map, adjoint: Map) -> Tensor:
        ctx.reverse = adjoint, forward
        return forward(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _LinearMap.apply(gradient, *ctx.reverse), None, None


def linear_map(x: Tensor, forward: Map, adjoint: Map) -> Tensor:
    """Return `forward(x)`. The derivative of each of the two maps is the other.

    Gradient penalties need second derivatives. Torch's own are slow for depthwise convolutions (a loop over
    channels) and, in many releases, missing for `grid_sample`.
    """
    return _LinearMap.apply(x, forward, adjoint)
