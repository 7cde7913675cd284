"""A generator's tuples, with a slider for each style latent."""

import gradio as gr

from samewise.data.decode import Pixels
from samewise.data.write import draw_samples
from samewise.generator.model import Generator
from samewise.studio import controls

REACH = 3  # of a slider, in standard deviations


def add(model: Generator) -> None:
    count = 16 if max(model.size) <= 128 else 3

    def grid(seed: int | None, truncation: float, *shift: float) -> Pixels:
        return draw_samples(model.sample(count, seed or 0, truncation, shift=shift), model.description.pixels)

    with gr.Row():
        with gr.Column(scale=1):
            seed = controls.seed()
            truncation = gr.Slider(0, 1.5, 1, step=0.05, label="Truncation", info="Below 1, more typical, less varied")
            shifts = [
                gr.Slider(-REACH, REACH, 0, step=0.1, label=f"Style {number + 1}")
                for number in range(model.inspect().get("style_dimension", 0))
            ]
        with gr.Column(scale=3, elem_classes="pinned"):
            tuples = controls.picture("Tuples", grid(0, 1), 600)
    controls.follow(grid, [seed, truncation, *shifts], [tuples])
