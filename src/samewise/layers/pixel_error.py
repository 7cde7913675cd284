"""The error of an unclipped output against an image."""

from torch import Tensor


def pixel_error(output: Tensor, real: Tensor) -> Tensor:
    """Zero where both are past the same end of the range, since outputs are clipped to it."""
    return (output - real) * ~((real.abs() > 0.999) & (output * real > 1))
