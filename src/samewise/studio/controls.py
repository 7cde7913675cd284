"""What the panels share."""

import html
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr
from gradio.components import Component

from samewise.data.decode import Pixels
from samewise.errors import SamewiseError


def picture(label: str, first: Pixels | None = None, height: int | None = None) -> gr.Image:
    return gr.Image(
        first, label=label, format="png", interactive=False, height=height, buttons=["download"], elem_classes="picture"
    )


def drop_zone(label: str) -> gr.File:
    """A plain file, since Gradio's own image input would cut depth and drop what a browser cannot show."""
    return gr.File(label=label, height=150)


def seed() -> gr.Number:
    return gr.Number(0, label="Seed", precision=0, minimum=0)


def follow(update: Callable[..., Any], inputs: Sequence[Component], outputs: Sequence[Component]) -> None:
    """Call `update` whenever an input changes, and show a mistake as its message."""

    def guarded(*values: Any) -> Any:
        try:
            return update(*values)
        except SamewiseError as error:
            message = re.sub(
                re.escape(os.environ["GRADIO_TEMP_DIR"]) + r"\W\w+\W", "", str(error)
            )  # an upload's folder
            raise gr.Error(html.escape(message), print_exception=False) from None

    for control in inputs:  # Gradio does not infer it for a part of the page that is drawn later
        control.interactive = True
    gr.on(None, guarded, inputs, outputs, trigger_mode="always_last", show_progress="hidden")
