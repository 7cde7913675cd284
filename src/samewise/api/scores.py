"""Scoring a model, and a run's report."""

import os
import zipfile
from pathlib import Path
from typing import Any

from samewise import files
from samewise.api.models import Model, load
from samewise.errors import SamewiseError
from samewise.evaluation.evaluate import evaluate as score
from samewise.evaluation.options import EvaluationOptions
from samewise.files import PathLike
from samewise.schema import validated
from samewise.training.locations import hub_id
from samewise.training.run import Run


def evaluate(model: PathLike | Model, data: PathLike, **options: Any) -> dict[str, Any]:
    """Score a model, or a folder or zip of images with a folder per domain, against the real images in `data`.

    The options are `features`, `count`, `seed`, `weights`, `vgg_weights`, `device` and, for a flow, `temperature`.
    The result is fit for JSON.
    """
    request = validated(EvaluationOptions, **options)
    missing = "{} does not exist; give a model or a folder of images, then the real data."
    if isinstance(model, str | os.PathLike) and not (Path(model).exists() or hub_id(model)):
        raise SamewiseError(missing.format(model))
    if not Path(data).exists():
        raise SamewiseError(missing.format(data))
    if not isinstance(model, str | os.PathLike):
        return score(model, Path(data), request).result
    return score(load(model, request.device) if _is_model(Path(model)) else Path(model), Path(data), request).result


def report(run: PathLike, out: PathLike | None = None, data: PathLike | None = None, **options: Any) -> Path:
    """Write a run's tuples, scores and curves as one HTML page: the new file `out`, or the run's own report.html.

    `data` is by default what the run trained on. The options are those of `evaluate`.
    """
    from samewise.evaluation.report import render  # its charts take a second to import

    request, folder = validated(EvaluationOptions, **options), Run(Path(run))
    folder.require_started()
    if out:
        files.require_absent(Path(out))
    real = Path(data) if data else folder.read_config().data
    if not real.exists():
        raise SamewiseError(f"{real} does not exist; give the real images as --data.")
    model, page = load(run, request.device), Path(out) if out else folder.report
    files.write(page, render(folder, model, score(model, real, request)).encode(errors="replace"))
    return page


def _is_model(path: Path) -> bool:
    return Run(path).model.exists() or Run(path).lock.exists() if path.is_dir() else not zipfile.is_zipfile(path)
