"""Starting and resuming runs. Torch is imported only once the request is checked, on disk and being timed."""

import itertools
import re
import time
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast, overload

from samewise import files
from samewise.choices import Kind
from samewise.errors import SamewiseError
from samewise.files import PathLike
from samewise.schema import validated
from samewise.training.options import Allowance, Options
from samewise.training.request import compose
from samewise.training.run import Run
from samewise.training.run_config import RunConfig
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
@overload
def train(*, config: PathLike, **options: Any) -> Model: ...
def train(kind: Kind | None = None, data: PathLike | None = None, out: PathLike | None = None, **options: Any) -> Model:
    """Train on `data`, a folder or zip with a folder per domain or of pairs, into the new run folder `out`.

    The options are `minutes` or `images`, `size`, `seed`, `recipe`, `width`, `batch`, `micro_batch`, `device`,
    `devices`, `precision`, `sparsity`, `style_dimension`, `start_from` and `tensorboard`; for a generator, `pairs`;
    for a translator, `teacher`; and for a flow, `symmetry` and `vgg_weights`. `settings` is a dictionary of changes to
    the recipe. `config` is a file that gives whatever is left out, such as an earlier run's config.json.
    """
    started, file = time.monotonic(), options.pop("config", None)
    return _start(*compose({"kind": kind, "data": data, "out": out, **options}, file), started)


def resume(
    run: PathLike,
    devices: int | None = None,
    micro_batch: int | None = None,
    *,
    minutes: float | None = None,
    images: int | None = None,
) -> Model:
    """Go on with a stopped run to the end of its budget, or with a finished one for further `minutes` or `images`.

    `devices` and `micro_batch` replace the run's own.
    """
    started, stopped, more = time.monotonic(), Run(Path(run)), validated(Allowance, minutes=minutes, images=images)
    stopped.require_started()
    if (seat := given_seat()) and seat.rank:
        return _sit(stopped, seat, started)
    with stopped.held():
        config, given = stopped.read_config(), {"devices": devices, "micro_batch": micro_batch}
        changes = {name: value for name, value in given.items() if value is not None}
        changed = replace(config, options=validated(Options, **asdict(config.options) | changes))
        from samewise.training.saves import extendable_from, require_state

        require_state(stopped)
        if finished := extendable_from(stopped) if minutes or images else None:
            changed = replace(changed, extensions=(*config.extensions, more))
        if changed != config:
            stopped.write_config(changed)
        try:
            return _sit(stopped, seat, started)
        except SamewiseError:
            if finished and not stopped.model_at(finished.images).exists():
                stopped.write_config(config)  # refused before it began: the run is finished, as it was
            raise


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
    for path in config.data, run.folder, *asdict(config.options).values():
        if re.search("[\ud800-\udfff]", str(path)):  # neither JSON nor safetensors takes such a path
            raise SamewiseError(f"The path {path} is not valid Unicode; rename it.")
    for images in filter(None, (config.data, config.options.pairs)):
        files.require_outside(images, run.folder)
    run.require_new()
    existed = run.folder.exists()
    with run.held():
        run.require_new()  # again, now that no other trainer can be starting here
        try:
            run.write_config(config)
            return _sit(run, seat, started)
        except SamewiseError, OSError:
            if not run.config.exists() or not run.read_config().has_begun:
                # Refused before training: leave the name free for the next try.
                run.config.unlink(missing_ok=True)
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
