"""The commands that only a flow has. A condition is an image file, or a label's name."""

from pathlib import Path
from typing import Literal

import samewise
from samewise.choices import Device


def likelihood(model: str, target: Path, /, condition: str, device: Device | None = None) -> None:
    """Print the exact log-likelihood of a target given a condition, in nats.

    Args:
        model: A flow's run folder, .safetensors file or hub id.
        target: An image. The likelihood is a density over its own units.
        condition: An image file, or a label.
        device: By default a GPU if there is one.
    """
    print(samewise.load(model, device, kind="flow").log_likelihood(target, condition))


def redraw(
    model: str,
    target: Path,
    /,
    part: Literal["specific", "invariant"],
    out: Path,
    condition: str | None = None,
    count: int = 8,
    seed: int = 0,
    temperature: float = 1.0,
    device: Device | None = None,
) -> None:
    """Draw one part of an image afresh and keep the other, as OUT/00.png and so on.

    Args:
        model: A flow's run folder, .safetensors file or hub id.
        target: An image like those that the flow draws.
        part: The part that depends on the condition, or the rest.
        out: A new folder.
        condition: For the specific part: an image file, or a label.
        count: How many images.
        seed: Decides them.
        temperature: Below 1, more typical and less varied.
        device: By default a GPU if there is one.
    """
    samewise.load(model, device, kind="flow").redraw(target, part, condition, count, seed, temperature, out)
    print(out)


def swap(
    model: str,
    target: Path,
    /,
    condition: str,
    to: str,
    out: Path,
    device: Device | None = None,
) -> None:
    """Show an image as it would be under another condition, as OUT/swapped.png.

    Args:
        model: A flow's run folder, .safetensors file or hub id.
        target: An image like those that the flow draws.
        condition: Its own condition: an image file, or a label.
        to: The other condition.
        out: A new folder.
        device: By default a GPU if there is one.
    """
    samewise.load(model, device, kind="flow").swap(target, condition, to, out)
    print(out)


def interpolate(
    model: str,
    first: Path,
    second: Path,
    /,
    out: Path,
    steps: int = 7,
    device: Device | None = None,
) -> None:
    """Move between two images on a grid, OUT/grid.png: the specific part down it, and the invariant part across.

    Args:
        model: A flow's run folder, .safetensors file or hub id.
        first: The image at the top left.
        second: The image at the bottom right.
        out: A new folder, which also gets each image as <row>-<column>.png.
        steps: Images along each side.
        device: By default a GPU if there is one.
    """
    samewise.load(model, device, kind="flow").interpolate(first, second, steps, out)
    print(out)


ALL = likelihood, redraw, swap, interpolate
