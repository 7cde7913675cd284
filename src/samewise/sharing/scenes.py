"""Walks through a model's content, style or domains. Each goes from stop to stop and ends where it began."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from samewise.data.decode import Pixels
from samewise.data.depth import format_for, to_tensor
from samewise.errors import SamewiseError
from samewise.flow.model import Flow
from samewise.flow.network import Funs
from samewise.generator.draws import Request, draw
from samewise.generator.model import Generator
from samewise.translator.model import Translator

Across = Literal["content", "style", "domains"]
ROWS, MOST_COLUMNS = 3, 8
STOPS = 5  # of a walk that is not through the domains


class Moment(NamedTuple):
    here: int
    there: int
    share: float  # of the way between those stops


@dataclass(frozen=True)
class Scene:
    stops: int
    columns: Callable[[Moment], list[tuple[str, Tensor]]]  # each a heading and a batch between -1 and 1


def generator_scene(model: Generator, across: Across, seed: int) -> Scene:
    network = model.network
    draws = [draw(network, Request(ROWS, seed, 1), stop * ROWS + np.arange(ROWS)) for stop in range(STOPS)]

    def rows_of(domain: int) -> Tensor:
        return torch.full((ROWS,), domain, device=model.device)

    def between_domains(now: Moment, eps: Tensor, noise: Tensor) -> Tensor:
        ends = [network.styles(eps, rows_of(domain)) for domain in (now.here, now.there)]
        styles = ends[1].truncated(ends[0], now.share)
        # A look is linear in its mix, so blending two outputs of one canvas blends the looks.
        first, second = (network.render(styles._replace(domains=end.domains), noise) for end in ends)
        return first.lerp(second, now.share)

    if across == "domains":
        return Scene(
            len(model.domains), lambda now: [(_nearest(model, now), between_domains(now, *own)) for own in draws]
        )
    (first, noise), latents, per_pass = draws[0], model.description.config.latent, model.images_per_pass(*model.size)
    moves = _moving(network.latent.is_style(latents) if network.latent else None, across).to(model.device)

    def columns(now: Moment) -> list[tuple[str, Tensor]]:
        eps = torch.where(moves, draws[now.here][0].lerp(draws[now.there][0], now.share), first)
        names = model.domains[:MOST_COLUMNS]
        styles = network.styles(eps.repeat(len(names), 1), torch.cat([rows_of(n) for n in range(len(names))]))
        passes = (slice(start, start + per_pass) for start in range(0, len(names) * ROWS, per_pass))
        images = torch.cat([network.render(styles.part(own), noise.repeat(len(names), 1)[own]) for own in passes])
        return list(zip(names, images.split(ROWS), strict=True))

    return Scene(STOPS, columns)


def translator_scene(model: Translator, across: Across, seed: int, image: Pixels) -> Scene:
    if across == "content":
        raise SamewiseError("A translator's content is its input; go --across style or domains.")
    given = to_tensor(image[None], format_for(image, model.description.pixels))

    def painted(styles: Tensor, now: Moment) -> Tensor:
        return model.paint(given, styles[now.here].lerp(styles[now.there], now.share)[None])

    if across == "domains":
        typical = torch.cat([model.styles(name) for name in model.domains])
        return Scene(len(typical), lambda now: [("input", given), (_nearest(model, now), painted(typical, now))])
    drawn = {name: model.styles(name, count=STOPS, seed=seed) for name in model.domains[:MOST_COLUMNS]}
    return Scene(STOPS, lambda now: [("input", given), *((name, painted(own, now)) for name, own in drawn.items())])


def flow_scene(model: Flow, across: Across, seed: int, condition: Pixels | None) -> Scene:
    """Its content is the part that the condition does not decide, and its style the part that it does."""
    network, normal = model.network, np.random.default_rng(seed).standard_normal
    noises = torch.from_numpy(normal((STOPS, ROWS, network.noise_size), np.float32)).to(model.device)
    priors = network.prepare(model.inputs(np.arange(len(model.domains)) if condition is None else condition[None]))

    def drawn(prior: Tensor, noise: Tensor) -> Tensor:
        return network.draw(prior.expand(ROWS, *prior.shape), noise)

    def between_labels(now: Moment) -> list[tuple[str, Tensor]]:
        prior = priors[now.here].lerp(priors[now.there], now.share)
        return [(_nearest(model, now), drawn(prior, noise)) for noise in noises]

    if across == "domains":
        if not model.domains:
            raise SamewiseError(
                "This flow's conditions are images, so it has no domains; go --across content or style."
            )
        return Scene(len(model.domains), between_labels)
    moves = _moving(network.squeeze.mask > 0 if isinstance(network, Funs) else None, across).to(model.device)

    def columns(now: Moment) -> list[tuple[str, Tensor]]:
        angle = now.share * math.pi / 2  # a straight line would lose variance halfway
        noise = torch.where(moves, math.cos(angle) * noises[now.here] + math.sin(angle) * noises[now.there], noises[0])
        names = model.domains[:MOST_COLUMNS] or ["target"]
        return [(name, drawn(prior, noise)) for name, prior in zip(names, priors, strict=False)]

    return Scene(STOPS, columns)


def _moving(is_style: Tensor | None, across: Across) -> Tensor:
    """Without a mask, all is content."""
    is_style = torch.tensor(False) if is_style is None else is_style
    moves, other = (is_style, "content") if across == "style" else (~is_style, "style")
    if not moves.any():
        raise SamewiseError(f"All of this model's latents are {other}, so nothing would move; go --across {other}.")
    return moves


def _nearest(model: Generator | Translator | Flow, now: Moment) -> str:
    return model.domains[now.there if now.share > 0.5 else now.here]
