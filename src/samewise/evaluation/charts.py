"""Charts, as SVG. They hold no names from users: the page says which colour is which domain."""

import io
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from matplotlib import colormaps, colors, ticker
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from torch import Tensor

from samewise.training.budget import Position

Log = list[dict[str, Any]]
LINE = "#33475b"
LEADING = {
    "score": "Realism, variety and alignment in one figure, by which the best model is kept.",
    "realism": "Likeness of small patches to the real images': 0 is a flat image, 1 is the same.",
    "alignment": "Edges shared with the rest of the tuple: 0 is chance, 1 is all.",
    "variety": "Pixel spread over the real images': 1 is right, 0 is collapse.",
    "style_dimension": "Latents that the mask leaves open to the domain.",
    "specific_dimension": "Latents that the mask leaves open to the condition.",
    "validation": "The best loss so far on held-out pairs.",
}


def palette(count: int) -> list[str]:
    shades = colormaps["tab10"](range(count)) if count <= 10 else colormaps["turbo"](np.linspace(0, 1, count))
    return [colors.to_hex(shade) for shade in shades]


def curves(log: Log, domain_colours: dict[str, str]) -> dict[str, bytes]:
    keys = dict.fromkeys(key for record in log for key in record if key not in (*asdict(Position()), "skipped"))
    return {key: _curve(log, key, domain_colours) for key in keys if not key.endswith("_gradient")}


def _curve(log: Log, key: str, domain_colours: dict[str, str]) -> bytes:
    """One value of the log against the images seen, with a line per domain where it has one for each."""
    figure, records = Figure((3.6, 2.3), layout="constrained"), [record for record in log if key in record]
    axes, images = figure.subplots(), [record["images"] for record in records]
    marker = "." if len(records) < 10 else None
    if isinstance(records[0][key], dict):
        for domain, colour in domain_colours.items():
            axes.plot(images, [record[key][domain] for record in records], color=colour, linewidth=1.2, marker=marker)
        axes.axhline(1, color=LINE, linewidth=0.6, linestyle=":")
        axes.set_ylim(min(axes.get_ylim()[0], 0), min(axes.get_ylim()[1], 1.6))
    else:
        axes.plot(images, [record[key] for record in records], color=LINE, linewidth=1.2, marker=marker)
    if isinstance(records[0][key], int):
        axes.set_ylim(bottom=0, top=max(record[key] for record in records) + 1)
        axes.yaxis.set_major_locator(ticker.MaxNLocator(5, integer=True))
    axes.set(xlim=(0, log[-1]["images"]), xlabel="Images seen")
    axes.xaxis.set_major_locator(ticker.MaxNLocator(5))
    axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    return _svg(figure)


def embeddings(points: Sequence[tuple[Tensor, Tensor]], shades: list[str]) -> list[bytes]:
    """One t-SNE of each domain's generated and real features, drawn as two charts with the same axes."""
    parts = [part for pair in points for part in pair]
    features = torch.cat(parts).numpy()
    places = TSNE(perplexity=min(30, len(features) / 4), max_iter=500, random_state=0).fit_transform(features)
    groups, charts = np.split(places, np.cumsum([len(part) for part in parts])[:-1]), []
    for side in 0, 1:
        figure = Figure((5, 4.2), layout="constrained")
        axes = figure.subplots()
        behind = np.concatenate(groups[1 - side :: 2]), "#d5dae0"
        for group, shade in behind, *zip(groups[side::2], shades, strict=True):
            axes.scatter(group[:, 0], group[:, 1], s=9, color=shade, linewidths=0)
        axes.set_axis_off()
        charts.append(_svg(figure))
    return charts


def _svg(figure: Figure) -> bytes:
    figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
    return buffer.getvalue()
