"""The public functions. Torch is imported only once a request has been checked and needs it."""

import itertools
import os
import re
import time
import zipfile
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, overload

from samewise import files
from samewise.errors import SamewiseError
from samewise.evaluation.options import EvaluationOptions
from samewise.progress import track
from samewise.training.launch import Seat, given_seat
from samewise.training.options import Device, Kind, Options, validated
from samewise.training.run import Run, RunConfig
lazy from samewise.data.cache import load_images
lazy from samewise.data.cahn_hilliard import Simulation, write_chc
lazy from samewise.data.celeba import CELEBA5, write_celeba
lazy from samewise.data.images import Summary
lazy from samewise.data.mnist import write_mnist7
lazy from samewise.data.pairs import is_paired, load_pairs
lazy from samewise.data.write import write_image
lazy from samewise.evaluation.evaluate import evaluate as score
lazy from samewise.evaluation.report import render
lazy from samewise.flow import recipes as flow_recipes
lazy from samewise.flow.model import Flow
lazy from samewise.generator import recipes as generator_recipes
lazy from samewise.generator.model import Generator
lazy from samewise.sitting import follow, lead
lazy from samewise.training.machine import choose_device
lazy from samewise.training.tensor_file import read_description
lazy from samewise.translator.model import Translator

type Model = Generator | Translator | Flow
PathLike = str | os.PathLike[str]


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
        options["teacher"] = (own if own.is_file() else _model_file(teacher)).resolve()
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
        return _follow(stopped, seat)
    with stopped.held():
        config, given = stopped.read_config(), {"devices": devices, "micro_batch": micro_batch}
        if changes := {name: value for name, value in given.items() if value is not None}:
            stopped.write_config(replace(config, options=validated(Options, **asdict(config.options) | changes)))
        return _lead(stopped, seat, started)


@overload
def load(model: PathLike, device: Device | None = None, *, kind: Literal["generator"]) -> Generator: ...
@overload
def load(model: PathLike, device: Device | None = None, *, kind: Literal["translator"]) -> Translator: ...
@overload
def load(model: PathLike, device: Device | None = None, *, kind: Literal["flow"]) -> Flow: ...
@overload
def load(model: PathLike, device: Device | None = None) -> Model: ...
def load(model: PathLike, device: Device | None = None, *, kind: Kind | None = None) -> Model:
    """Open a run folder or a `.safetensors` model file. With `kind`, a model of another kind is refused."""
    path = _model_file(model)
    found = read_description(path).get("kind")
    if kind and found and found != kind:
        raise SamewiseError(f"{model} is a {found}, and this needs a {kind}; make one with `samewise train {kind}`.")
    own = Translator if found == "translator" else Flow if found == "flow" else Generator
    return own.read(path, choose_device(device))


def evaluate(model: PathLike | Model, data: PathLike, **options: Any) -> dict[str, Any]:
    """Score a model, or a folder or zip of images with a folder per domain, against the real images in `data`.

    The options are `features`, `count`, `seed`, `weights`, `vgg_weights`, `device` and, for a flow, `temperature`.
    The result is fit for JSON.
    """
    request = validated(EvaluationOptions, **options)
    subject = Path(model) if isinstance(model, str | os.PathLike) else model
    for path in subject, Path(data):
        if isinstance(path, Path) and not path.exists():
            raise SamewiseError(f"{path} does not exist; give a model or a folder of images, then the real data.")
    if isinstance(subject, Path) and _is_model(subject):
        subject = load(subject, request.device)
    return score(subject, Path(data), request).result


def report(run: PathLike, out: PathLike | None = None, data: PathLike | None = None, **options: Any) -> Path:
    """Write a run's tuples, scores and curves as one HTML page: the new file `out`, or the run's own report.html.

    `data` is by default what the run trained on. The options are those of `evaluate`.
    """
    request, folder = validated(EvaluationOptions, **options), Run(Path(run))
    folder.require_started()
    if out and Path(out).exists():
        raise SamewiseError(f"{out} already exists and would be overwritten; give the name of a new file.")
    real = Path(data) if data else folder.read_config().data
    if not real.exists():
        raise SamewiseError(f"{real} does not exist; give the real images as --data.")
    model, page = load(run, request.device), Path(out) if out else folder.report
    files.write(page, render(folder, model, score(model, real, request)).encode(errors="replace"))
    return page


def check(data: PathLike, size: int | str | tuple[int, int] | None = None, dump: PathLike | None = None) -> Summary:
    """Read `data` as training would. `dump` is a new folder for each image as the model will see it."""
    options, paired = validated(Options, size=size), is_paired(Path(data))
    if dump:
        files.require_vacant(Path(dump))
        _require_outside(Path(data), Path(dump))

    def default_size(typical: tuple[int, int]) -> tuple[int, int]:
        return (flow_recipes if paired else generator_recipes).choose_size(typical, options, choose_device(None))

    found = (load_pairs if paired else load_images)(Path(data), options.size or default_size)
    if dump:
        for stem, pixels in track(found.named(), sum(domain.count for domain in found.summary.domains), "Writing"):
            write_image(Path(dump) / stem, pixels)
    return found.summary


def dataset(
    name: Literal["mnist7", "celeba5", "celeba", "chc"],
    out: PathLike,
    source: PathLike = "download",
    attributes: str | None = None,
    device: Device | None = None,
    **simulation: Any,
) -> Path:
    """Write a ready-made data set.

    For mnist7, `source` is "download", "demo" or a folder of MNIST's idx files. For faces it is a copy of CelebA,
    which celeba splits by `attributes`. chc is simulated on `device`, and its options are `size`, `kappa`, `theta`,
    `time_step`, `condition_time`, `target_time`, `count`, `test_count`, `test_futures` and `seed`.
    """
    if name not in ("mnist7", "celeba5", "celeba", "chc"):
        raise SamewiseError(f"There is no data set called {name}; choose mnist7, celeba5, celeba or chc.")
    if (name == "celeba") != bool(attributes):
        raise SamewiseError("Give --attributes with celeba, and only with it, as in `celeba --attributes Smiling`.")
    if name == "chc":
        if source != "download":
            raise SamewiseError("chc is simulated, not read; give it no --source.")
        write_chc(Path(out), validated(Simulation, **simulation), choose_device(device))
    elif simulation or device:
        raise SamewiseError(f"--{next(iter(simulation), 'device').replace('_', '-')} is for chc; leave it out.")
    elif name == "mnist7":
        write_mnist7(Path(out), source if isinstance(source, str) else Path(source))
    elif source == "download":
        raise SamewiseError("CelebA is not downloaded for you; give a folder or zip that holds it as --source.")
    else:
        _require_outside(Path(source), Path(out))
        write_celeba(Path(out), Path(source), attributes or CELEBA5)
    return Path(out)


def demo(minutes: float = 5, out: PathLike | None = None) -> Path:
    """Train on 4,900 real digits in seven colours, and return the path of a grid of tuples."""
    started, options = time.monotonic(), validated(Options, minutes=minutes)
    unused = (Path("runs", f"demo-{number}" if number > 1 else "demo") for number in itertools.count(1))
    folder = Path(out) if out else next(filter(files.is_vacant, unused))
    files.require_vacant(folder)
    digits = dataset("mnist7", folder / "digits", "demo")
    _start(RunConfig("generator", digits.resolve(), options), Run(folder / "run"), started)
    return load(folder / "run", kind="generator").write_grid(folder / "grid")


def _start(config: RunConfig, run: Run, started: float) -> Model:
    if (seat := given_seat()) and seat.rank:
        return _follow(run, seat)
    for path in config.data, run.folder, config.options.pairs, config.options.teacher, config.options.vgg_weights:
        if re.search("[\ud800-\udfff]", str(path)):  # neither JSON nor safetensors takes such a path
            raise SamewiseError(f"The path {path} is not valid Unicode; rename it.")
    for images in filter(None, (config.data, config.options.pairs)):
        _require_outside(images, run.folder)
    run.require_new()
    existed = run.folder.exists()
    with run.held():
        run.require_new()  # again, now that no other trainer can be starting here
        run.write_config(config)
        try:
            return _lead(run, seat, started)
        except SamewiseError, OSError:
            if run.read_config().plan is None:  # refused before training: leave the name free for the next try
                run.config.unlink()
                with suppress(OSError):
                    run.lock.unlink()
                    if not existed:
                        run.folder.rmdir()
            raise


def _lead(run: Run, seat: Seat | None, started: float) -> Model:
    lead(run, seat, started)
    return load(run.model, run.read_config().options.device)


def _follow(run: Run, seat: Seat) -> Model:
    follow(run, seat)
    return load(run.model, run.read_config().options.device)


def _model_file(model: PathLike) -> Path:
    path = Run(Path(model)).model if Path(model).is_dir() else Path(model)
    if not path.is_file():
        raise SamewiseError(f"{path} does not exist; give a model file, or a run folder that has saved one.")
    return path


def _is_model(path: Path) -> bool:
    return Run(path).model.exists() or Run(path).lock.exists() if path.is_dir() else not zipfile.is_zipfile(path)


def _require_outside(data: Path, out: Path) -> None:
    if out.resolve().is_relative_to(data.resolve()):
        raise SamewiseError(f"{out} is inside {data}, where its pictures would count as data; choose a folder outside.")
