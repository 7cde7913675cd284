"""A flow's ensemble for one condition, its mean and spread, and the two kinds of redraw."""

import gradio as gr
import numpy as np

from samewise.data.decode import Pixels
from samewise.data.depth import format_for
from samewise.data.pixel_format import PixelFormat, eight_bit
from samewise.data.reading import read_image
from samewise.data.write import as_shown, draw_grid
from samewise.flow.edits import Part
from samewise.flow.model import Flow
from samewise.studio import controls

COLUMNS = 8
REDRAWS: dict[Part, str] = {
    "specific": "The condition's own part drawn afresh",
    "invariant": "The rest drawn afresh",
}


def add(model: Flow) -> None:
    pixels, redraws = model.description.pixels, REDRAWS if model.description.config.method == "funs" else {}

    def pictures(
        condition: str | None, target: str | None, count: int, seed: int | None, temperature: float
    ) -> list[Pixels | None]:
        if not condition:
            return [None] * (3 + len(redraws))
        options = count, seed or 0, temperature
        members = model.sample(*options)[condition] if model.domains else model.translate(condition, *options)
        spread = members.std(0)
        results: list[Pixels | None] = [
            draw_grid(members.reshape(-1, COLUMNS, *members.shape[1:]), pixels, [""] * COLUMNS),
            as_shown(members.mean(0), pixels),
            as_shown(
                spread, PixelFormat(pixels.channels, "float32", 0, max(float(spread.max()), pixels.half_range / 50))
            ),
        ]
        first = read_image(target, model.size) if target else members[0]
        for part in redraws:
            drawn = model.redraw(first, part, condition if part == "specific" else None, COLUMNS - 1, *options[1:])
            row = [as_shown(image, format_for(first, pixels)) for image in (first, *drawn)]
            results.append(draw_grid(np.stack(row)[None], eight_bit(3), ["from", *[""] * len(drawn)]))
        return results

    with gr.Row():
        with gr.Column(scale=1):
            condition = (
                gr.Dropdown(list(model.domains), value=model.domains[0], label="Label")
                if model.domains
                else controls.drop_zone("Condition")
            )
            count = gr.Slider(COLUMNS, 8 * COLUMNS, 2 * COLUMNS, step=COLUMNS, label="Members")
            seed, temperature = controls.seed(), gr.Slider(0, 2, 1, step=0.05, label="Temperature")
            target = controls.drop_zone("Target to redraw")
            target.visible = bool(redraws)
        with gr.Column(scale=3):
            ensemble, mean, spread, *redrawn = pictures(condition.value, None, count.value, 0, 1)
            shown = [controls.picture("Ensemble", ensemble)]
            with gr.Row():
                shown.append(controls.picture("Mean", mean, 220))
                shown.append(controls.picture("Spread, with the widest white", spread, 220))
            shown += map(controls.picture, redraws.values(), redrawn, strict=True)
    controls.follow(pictures, [condition, target, count, seed, temperature], shown)
