"""Starting and resuming runs. Torch is imported only once the request is checked, on disk and being timed."""

import itertools
import os
import re
import time
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast, overload

from samewise import files
from samewise.errors import SamewiseError
from samewise.files import PathLike
from samewise.training.locations import model_file
from samewise.training.options import Kind, Options, validated
from samewise.training.run import Run, RunConfig
from samewise.training.seat import Seat, given_seat

if TYPE_CHECKING:
    from samewise.api.models import Model
    from samewise.flow.model import Flow
    from samewise.generator.model import Generator
    from samewise.translator.model import Translator


@overload
def train(kind: Literal["generator"], data: PathLike, out: PathLike, **options: Any) -> Generator: ...
@overload
def train(kind: Literal["translator"], data: PathLike, out: PathLike, **options: Any) -> Translator: ...
@overload
def train(kind: Literal["flow"], data: PathLike, out: PathLike, **options: Any) -> Flow: ...
def train(kind: Kind, data: PathLike, out: PathLike, **options: Any) -> Model:
    """Train on `data`, a folder or zip with a folder per domain or of pairs, into the new run folder `out`.

    The options are `minutes` or `images`, `size`, `seed`, `recipe`, `width`, `batch`, `micro_batch`, `device`,
    `devices`, `precision`, `sparsity` and `style_dimension`; for a generator, `pairs`; for a translator, `teacher`;
    and for a flow, `symmetry` and `vgg_weights`.
    """
    started = time.monotonic()
    if isinstance(teacher := options.get("teacher"), str | os.PathLike):
        own = Run(Path(teacher)).teacher  # a translator's run has one to lend
        options["teacher"] = (own if own.is_file() else model_file(teacher)).resolve()
    for name in "pairs", "vgg_weights":
        if isinstance(path := options.get(name), str | os.PathLike):
            options[name] = Path(path).resolve()
    config = validated(RunConfig, kind=kind, data=Path(data).resolve(), options=validated(Options, **options))
    return _start(config, Run(Path(out)), started)


def resume(run: PathLike, devices: int | None = None, micro_batch: int | None = None) -> Model:
    """Go on with a stopped run, to the end of its budget. `devices` and `micro_batch` replace the run's own."""
    started, stopped = time.monotonic(), Run(Path(run))
    stopped.require_started()
    if (seat := given_seat()) and seat.rank:
        return _sit(stopped, seat, started)
    with stopped.held():
        config, given = stopped.read_config(), {"devices": devices, "micro_batch": micro_batch}
        if changes := {name: value for name, value in given.items() if value is not None}:
            stopped.write_config(replace(config, options=validated(Options, **asdict(config.options) | changes)))
        return _sit(stopped, seat, started)


def demo(minutes: float = 5, out: PathLike | None = None) -> Path:
    """Train on 4,900 real digits in seven colours, and return the path of a grid of tuples."""
    started, options = time.monotonic(), validated(Options, minutes=minutes)
    unused = (Path("runs", f"demo-{number}" if number > 1 else "demo") for number in itertools.count(1))
    folder = Path(out) if out else next(filter(files.is_vacant, unused))
    files.require_vacant(folder)
    from samewise.api.data import dataset

    digits = dataset("mnist7", folder / "digits", "demo")
    model = _start(RunConfig("generator", digits.resolve(), options), Run(folder / "run"), started)
    return cast("Generator", model).write_grid(folder / "grid")


def _start(config: RunConfig, run: Run, started: float) -> Model:
    if (seat := given_seat()) and seat.rank:
        return _sit(run, seat, started)
    for path in config.data, run.folder, config.options.pairs, config.options.teacher, config.options.vgg_weights:
        if re.search("[\ud800-\udfff]", str(path)):  # neither JSON nor safetensors takes such a path
            raise SamewiseError(f"The path {path} is not valid Unicode; rename it.")
    for images in filter(None, (config.data, config.options.pairs)):
        files.require_outside(images, run.folder)
    run.require_new()
    existed = run.folder.exists()
    with run.held():
        run.require_new()  # again, now that no other trainer can be starting here
        run.write_config(config)
        try:
            return _sit(run, seat, started)
        except SamewiseError, OSError:
            if run.read_config().plan is None:  # refused before training: leave the name free for the next try
                run.config.unlink()
                with suppress(OSError):
                    run.lock.unlink()
                    if not existed:
                        run.folder.rmdir()
            raise


def _sit(run: Run, seat: Seat | None, started: float) -> Model:
    from samewise.api.models import load
    from samewise.sitting import follow, lead

    if seat and seat.rank:
        follow(run, seat)
    else:
        lead(run, seat, started)
    return load(run.model, run.read_config().options.device)
