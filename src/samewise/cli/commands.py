"""One function per command. Its signature is the command's options and its docstring the help."""

from dataclasses import asdict
from pathlib import Path
from typing import Literal

import samewise
from samewise.cli import reports


def demo(minutes: float = 5, out: Path | None = None) -> None:
    """Learn to draw one digit in seven colours, from real digits with no pairs.

    Args:
        minutes: Wall time of the whole command.
        out: A new folder, which ends with grid.png. By default runs/demo.
    """
    print(samewise.demo(minutes, out))


def check(data: Path, /, size: str | None = None, json: bool = False, dump: Path | None = None) -> None:
    """Report a data set's domains, counts, sizes and skipped files.

    Args:
        data: A folder or zip with one folder of images per domain.
        size: One side, or HEIGHTxWIDTH. By default what `train` would choose.
        json: Print one JSON object.
        dump: A new folder for each image as the model will see it.
    """
    summary = samewise.check(data, size, dump)
    if json:
        reports.print_json(asdict(summary))
    else:
        reports.print_summary(summary)


def dataset(name: Literal["mnist7"], /, out: Path, source: str = "download") -> None:
    """Write a ready-made data set.

    Args:
        name: mnist7 is handwritten digits in seven colours.
        out: A new folder.
        source: "download", "demo" (the 5,000 digits of the demo extra), or a folder of MNIST's idx files.
    """
    print(samewise.dataset(name, out, source))


def train(
    kind: Literal["generator"],
    data: Path,
    /,
    out: Path,
    minutes: float | None = None,
    images: int | None = None,
    size: str | None = None,
    seed: int = 0,
    recipe: Literal["default", "paper"] = "default",
    width: int | None = None,
    batch: int | None = None,
    device: Literal["cpu", "cuda", "mps"] | None = None,
    precision: Literal["bf16", "float32"] | None = None,
) -> None:
    """Train a model. What you leave out is chosen from the data, the machine and the budget.

    Args:
        kind: A generator draws one content in every domain.
        data: A folder or zip with one folder of images per domain.
        out: A new run folder.
        minutes: Wall time of the whole command; 10 if there is no budget.
        images: A budget in real images shown. With it, a CPU run repeats bit for bit.
        size: One side, or HEIGHTxWIDTH.
        seed: Decides all randomness.
        recipe: "paper" is the published method with its published settings.
        width: Channels of the networks at full size.
        batch: Images per step, a multiple of 8.
        device: By default a GPU if there is one.
        precision: By default bf16 where the hardware has it.
    """
    samewise.train(**locals())
    print(out)


def resume(run: Path, /) -> None:
    """Go on with a stopped run, to the end of its budget.

    Args:
        run: The run folder.
    """
    samewise.resume(run)
    print(run)


def sample(
    model: Path,
    /,
    out: Path,
    count: int = 24,
    seed: int = 0,
    truncation: float = 1.0,
    device: Literal["cpu", "cuda", "mps"] | None = None,
) -> None:
    """Write tuples to OUT/<domain>/000000.png, and an overview to OUT/grid.png.

    Args:
        model: A run folder or a .safetensors file.
        out: A folder that holds no earlier samples.
        count: How many tuples.
        seed: The same seed gives the same tuples, whatever the count.
        truncation: Below 1, more typical and less varied.
        device: By default a GPU if there is one.
    """
    print(samewise.load(model, device).write_samples(out, count, seed, truncation))


def inspect(model: Path, /, json: bool = False) -> None:
    """Show a model's domains, its mask and the style dimension that it learnt.

    Args:
        model: A run folder or a .safetensors file.
        json: Print one JSON object.
    """
    facts = samewise.load(model, "cpu").inspect()
    if json:
        reports.print_json(facts)
    else:
        reports.print_model(facts)


ALL = demo, check, dataset, train, resume, sample, inspect
