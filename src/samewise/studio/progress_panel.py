"""A run's latest preview and its curves, renewed as it trains."""

import base64
from typing import Any

import gradio as gr
import jinja2

from samewise.data.pixel_format import eight_bit
from samewise.data.reading import read_image
from samewise.data.write import as_shown
from samewise.evaluation import charts
from samewise.studio import controls
from samewise.training.run import Run

SECONDS_BETWEEN_LOOKS = 3
STATUS = jinja2.Template(
    """{% if last %}<p>{{ "{:.0%}".format(last.progress) }} done: {{ "{:,}".format(last.images) }} images in
    {{ "%.1f" % (last.seconds / 60) }} minutes.</p>{% else %}<p>The run is starting.</p>{% endif %}
    <p>{% for name, colour in colours.items() %}<span style="color: {{ colour }}">&#9632;</span> {{ name }}
    {% endfor %}</p>
    <div class="curves">{% for key, svg in curves.items() %}
    <div><b title="{{ captions.get(key, "") }}">{{ key.replace("_", " ") }}</b>
    <img alt="{{ key }}" src="data:image/svg+xml;base64,{{ svg }}"></div>{% endfor %}</div>""",
    autoescape=True,
)


def add_progress(page: gr.Blocks, run: Run) -> None:
    def look(seen: object) -> Any:
        log, preview = run.read_log(), max(run.previews.glob("*.png"), default=None)
        if seen == (now := (log[-1:], preview)):  # charts cost the trainer's cores a second
            return gr.skip()
        domains = list(next((record["alignment"] for record in log if "alignment" in record), ()))
        colours = dict(zip(domains, charts.palette(len(domains)), strict=True))
        curves = charts.curves(log, colours)
        keys = sorted(curves, key=lambda key: key not in charts.LEADING)
        encoded = {key: base64.b64encode(curves[key]).decode() for key in keys}
        status = STATUS.render(last=log and log[-1], colours=colours, curves=encoded, captions=charts.LEADING)
        return now, preview and as_shown(read_image(preview), eight_bit(3)), status

    seen = gr.State()
    with gr.Row():
        outputs = seen, controls.picture("Latest preview", height=640), gr.HTML()
    gr.on([page.load, gr.Timer(SECONDS_BETWEEN_LOOKS).tick], look, seen, outputs, show_progress="hidden")
