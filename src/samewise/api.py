"""The public functions. Torch is imported only once a request has been checked and needs it."""

import itertools
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from samewise import files
from samewise.errors import SamewiseError
from samewise.progress import say, track
from samewise.training.options import Device, Options, validated
from samewise.training.run import Run, RunConfig

if TYPE_CHECKING:
    from samewise.data.images import Summary
    from samewise.generator.model import Generator

PathLike = str | os.PathLike[str]


def train(kind: Literal["generator"], data: PathLike, out: PathLike, **options: Any) -> "Generator":
    """Train on `data`, a folder or zip with a folder per domain, into the new run folder `out`.

    The options are `minutes` or `images`, `size`, `seed`, `recipe`, `width`, `batch`, `device` and `precision`.
    """
    started = time.monotonic()
    config = validated(RunConfig, kind=kind, data=Path(data).resolve(), options=validated(Options, **options))
    return _start(config, Run(Path(out)), started)


def resume(run: PathLike) -> "Generator":
    """Go on with a stopped run, to the end of its budget."""
    started, stopped = time.monotonic(), Run(Path(run))
    stopped.require_started()
    with stopped.held():
        return _carry_on(stopped, started)


def load(model: PathLike, device: Device | None = None) -> "Generator":
    """Open a run folder or a `.safetensors` model file."""
    path = Run(Path(model)).model if Path(model).is_dir() else Path(model)
    if not path.is_file():
        raise SamewiseError(f"{path} does not exist; give a model file, or a run folder that has saved one.")
    from samewise.generator.model import Generator
    from samewise.training.machine import choose_device

    return Generator.read(path, choose_device(device))


def check(data: PathLike, size: int | str | tuple[int, int] | None = None, dump: PathLike | None = None) -> "Summary":
    """Read `data` as training would. `dump` is a new folder for each image as the model will see it."""
    from samewise.data.cache import load_images
    from samewise.data.write import write_image

    options = validated(Options, size=size)
    if dump:
        files.require_vacant(Path(dump))
        _require_outside(Path(data), Path(dump))

    def default_size(typical: tuple[int, int]) -> tuple[int, int]:
        from samewise.generator.recipes import choose_size
        from samewise.training.machine import choose_device

        return choose_size(typical, options, choose_device(None))

    images = load_images(Path(data), options.size or default_size)
    if dump:
        for stem, pixels in track(zip(images.stems(), images.pixels, strict=True), len(images.names), "Writing"):
            write_image(Path(dump) / stem, pixels)
    return images.summary


def dataset(name: Literal["mnist7"], out: PathLike, source: PathLike = "download") -> Path:
    """Write a ready-made data set. `source` is "download", "demo" or a folder of MNIST's idx files."""
    from samewise.data.mnist import write_mnist7

    if name != "mnist7":
        raise SamewiseError(f"There is no data set called {name}; choose mnist7.")
    write_mnist7(Path(out), source if isinstance(source, str) else Path(source))
    return Path(out)


def demo(minutes: float = 5, out: PathLike | None = None) -> Path:
    """Train on 4,900 real digits in seven colours, and return the path of a grid of tuples."""
    started, options = time.monotonic(), validated(Options, minutes=minutes)
    unused = (Path("runs", f"demo-{number}" if number > 1 else "demo") for number in itertools.count(1))
    folder = Path(out) if out else next(filter(files.is_vacant, unused))
    files.require_vacant(folder)
    digits = dataset("mnist7", folder / "digits", "demo")
    model = _start(RunConfig("generator", digits.resolve(), options), Run(folder / "run"), started)
    return model.write_grid(folder / "grid")


def _start(config: RunConfig, run: Run, started: float) -> "Generator":
    for path in config.data, run.folder:
        if re.search("[\ud800-\udfff]", str(path)):  # neither JSON nor safetensors takes such a path
            raise SamewiseError(f"The path {path} is not valid Unicode; rename it.")
    _require_outside(config.data, run.folder)
    run.require_new()
    existed = run.folder.exists()
    with run.held():
        run.require_new()  # again, now that no other trainer can be starting here
        run.write_config(config)
        try:
            return _carry_on(run, started)
        except (SamewiseError, OSError):
            if run.read_config().plan is None:  # refused before training: leave the name free for the next try
                run.config.unlink()
                with suppress(OSError):
                    run.lock.unlink()
                    if not existed:
                        run.folder.rmdir()
            raise


def _carry_on(run: Run, started: float) -> "Generator":
    from torch import OutOfMemoryError

    from samewise.generator.trainee import GeneratorTrainee
    from samewise.training.loop import fit, is_finished
    from samewise.training.setup import prepare

    config = run.read_config()
    if is_finished(run):
        say(f"{run.folder} has already used its whole budget.")
    else:
        try:
            fit(prepare(GeneratorTrainee, run, config), run, config.options, started)
        except (MemoryError, OutOfMemoryError):
            raise SamewiseError(
                "Memory ran out; free some and resume, or start a new run with a smaller --batch, --size or --width."
            ) from None
    return load(run.model, config.options.device)


def _require_outside(data: Path, out: Path) -> None:
    if out.resolve().is_relative_to(data.resolve()):
        raise SamewiseError(f"{out} is inside {data}, where its pictures would count as data; choose a folder outside.")
