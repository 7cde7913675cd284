"""A folder to upload to the Hugging Face hub: the model, a card and, where they show no one's own file, samples."""

import re
from importlib.resources import files as resources
from pathlib import Path

import jinja2

from samewise import files
from samewise.data.write import draw_samples, write_image
from samewise.flow.model import Flow
from samewise.generator.model import Generator
from samewise.training.run import Run
from samewise.translator.model import Translator

ONNX_FILE = "model.onnx"


def write_hub_folder(model: Generator | Translator | Flow, folder: Path, run: Run | None, onnx: bytes | None) -> None:
    """`run` is the one that trained it, if that is known. None of its paths goes into the card."""
    model.save(Run(folder).model)
    if onnx:
        files.write(folder / ONNX_FILE, onnx)
    draws = not isinstance(model, Translator) and bool(model.domains)
    if not isinstance(model, Translator) and draws:
        write_image(folder / "grid", draw_samples(model.sample(8), model.description.pixels))
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters["text"] = lambda name: re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", name)  # Markdown's escapes
    log = run.read_log() if run else []
    card = environment.from_string(resources(__package__).joinpath("card.md").read_text("utf-8")).render(
        name=folder.resolve().name,
        facts=model.inspect(),
        draws=draws,
        has_onnx=bool(onnx),
        options=run.read_config().options if run else None,
        position=log[-1] if log else None,
    )
    files.write(folder / "README.md", card.encode(errors="replace"))
