"""A user's own image in another domain."""

import os
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import gradio as gr

from samewise.data.depth import format_for
from samewise.data.reading import read_image
from samewise.data.write import as_shown, write_image
from samewise.studio import controls
from samewise.translator.model import Translator


def add(model: Translator) -> None:
    def translate(file: str | None, to: str, reference: str | None, is_random: bool, seed: int | None) -> Any:
        if not file:
            return None, None, gr.DownloadButton(interactive=False)
        image, count = read_image(file), 1 if is_random and not reference else None
        result = model.translate(image, to, reference, count, seed or 0)[0 if count else ...]
        path = write_image(
            Path(mkdtemp(dir=os.environ["GRADIO_TEMP_DIR"]), f"{Path(file).stem[:80]}-{to[:40]}"), result
        )
        own = format_for(image, model.description.pixels)
        return as_shown(image, own), as_shown(result, own), gr.DownloadButton(value=path, interactive=True)

    with gr.Row():
        with gr.Column(scale=1):
            file = controls.drop_zone("Image")
            to = gr.Dropdown(list(model.domains), value=model.domains[0], label="Into the domain")
            reference = controls.drop_zone("Style reference, of that domain")
            is_random, seed = (
                gr.Checkbox(label="Random style", info="Without a reference. Otherwise the typical one."),
                controls.seed(),
            )
        with gr.Column(scale=3):
            with gr.Row():
                shown = [controls.picture(label, height=480) for label in ("Input", "Translation")]
            download = gr.DownloadButton("Download at full size and depth", interactive=False)
    controls.follow(translate, [file, to, reference, is_random, seed], [*shown, download])
