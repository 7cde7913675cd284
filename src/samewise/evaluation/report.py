"""A run as one HTML page that needs no other file and no network."""

import base64
from importlib.resources import files
from typing import Any

import imagecodecs
import jinja2

from samewise.data.decode import Pixels
from samewise.data.pixel_format import eight_bit
from samewise.data.write import as_shown
from samewise.evaluation import charts, table
from samewise.evaluation.evaluate import Evaluation
from samewise.flow.model import Flow
from samewise.flow.pictures import HEADINGS
from samewise.generator.model import Generator
from samewise.training.run import Run
from samewise.translator.model import Translator


def render(run: Run, model: Generator | Translator | Flow, evaluation: Evaluation) -> str:
    log, config, points = run.read_log(), run.read_config(), evaluation.findings.points
    names = list(points) if isinstance(model, Flow) else model.domains
    colours = dict(zip(names, charts.palette(len(names)), strict=True))
    curves = charts.curves(log, colours)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["embedded"] = lambda content, kind: (
        f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    )
    return environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8")).render(
        name=run.folder.resolve().name,
        options=config.options,
        position=log[-1] if log else None,
        facts=model.inspect(),
        colours=colours,
        tuples=_tuples(model, evaluation.findings.examples),
        table=table.rows(evaluation.result),
        remarks=table.remarks(evaluation.result),
        leading={key: (curves.pop(key), caption) for key, caption in charts.LEADING.items() if key in curves},
        curves=curves,
        embeddings=charts.embeddings(list(points.values()), [colours[domain] for domain in points]),
    )


def _tuples(model: Generator | Translator | Flow, examples: Pixels | None) -> list[tuple[str, list[Any]]]:
    """Rows of PNGs: a generator's first tuples of seed 0, or another kind's `examples`."""
    scale, count = model.description.pixels, 14 if max(model.size) <= 64 else 6
    if isinstance(model, Generator):
        rows = list(model.sample(count).items())
    else:
        assert examples is not None
        names, scale = (HEADINGS, eight_bit(3)) if isinstance(model, Flow) else (("Input", *model.domains), scale)
        rows = list(zip(names, examples[:count].swapaxes(0, 1), strict=True))
    return [(name, [imagecodecs.png_encode(as_shown(image, scale)) for image in images]) for name, images in rows]
