"""The whole page: the model as it was last saved, and its run's progress."""

import html
from functools import lru_cache
from pathlib import Path

import gradio as gr

from samewise.api.models import Model, load
from samewise.choices import Device
from samewise.generator.model import Generator
from samewise.studio import flow_panel, generator_panel, translator_panel
from samewise.studio.progress_panel import add_progress
from samewise.training.run import Run
from samewise.translator.model import Translator

STYLE = """
.picture img { image-rendering: pixelated; object-fit: contain !important; }
.picture .image-frame { width: 100%; height: 100%; padding-top: 28px; box-sizing: border-box; }
.curves { display: grid; grid-template-columns: repeat(auto-fill, minmax(260px, 1fr)); gap: 12px; }
.curves img { background: white; width: 100%; }
.pinned { position: sticky; top: 8px; align-self: flex-start; }
.gradio-container { overflow: visible !important; }
"""


def build_page(subject: str, device: Device | None) -> gr.Blocks:
    folder = Run(Path(subject))
    run = folder if folder.config.is_file() else None
    read = lru_cache(maxsize=1)(lambda _: load(subject, device))

    def latest() -> Model | None:
        return None if run and not run.model.exists() else read(run and run.model.stat().st_mtime_ns)

    latest()  # a bad file is refused before anything is served
    log = run.read_log() if run else []
    is_training = bool(run) and not (log and log[-1]["progress"] == 1)
    with gr.Blocks(title="samewise studio", analytics_enabled=False, fill_width=True) as page:
        gr.HTML(f"<h2>samewise studio: {html.escape(Path(subject).resolve().name)}</h2>")
        with gr.Tabs(selected="progress" if is_training else "model"):
            with gr.Tab("Model", id="model"):
                reload = gr.Button("Load the latest save", size="sm", visible=is_training)
                gr.render(triggers=[page.load, reload.click])(lambda: _add_model(latest()))
            if run:
                with gr.Tab("Progress", id="progress"):
                    add_progress(page, run)
    return page


def _add_model(model: Model | None) -> None:
    if model is None:
        gr.HTML("<p>The run has not saved a model yet.</p>")
    elif isinstance(model, Generator):
        generator_panel.add(model)
    elif isinstance(model, Translator):
        translator_panel.add(model)
    else:
        flow_panel.add(model)
