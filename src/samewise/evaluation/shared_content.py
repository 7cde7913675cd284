"""Whether the domains hold the same kinds of content. Tuples can share a layout even where they do not."""

from dataclasses import replace

import torch
from torch import Tensor

from samewise.evaluation.metrics import mixing
from samewise.evaluation.samples import Sample
from samewise.generator.model import Generator

MOST_IMAGES = 500
PIXELS_PER_PASS = 2**17


def shared_content(model: Generator, real: Sample) -> dict[str, dict[str, float]]:
    """How far each domain's real images lie among those of the domain nearest the canvas, in the encoder's codes.

    Those are given its look first, which takes out what it cannot show, as a sketch cannot show colour.
    """
    network, pixels = model.network, model.description.pixels
    looks, encoder = network.looks, network.encoder
    assert looks and encoder
    count = min(*real.counts.values(), MOST_IMAGES)
    per_pass = max(PIXELS_PER_PASS // (model.size[0] * model.size[1]), 1)

    def numbers(domain: str, images: Tensor) -> Tensor:
        return torch.full((len(images),), model.domains.index(domain), device=model.device)

    def codes(domain: str, look: str | None = None) -> Tensor:
        found = []
        for batch in replace(real, scale=pixels).batches(domain, per_pass, count):
            images = (batch.mean(1, keepdim=True) if pixels.channels == 1 else batch).to(model.device)
            images = network.poses.undo(images, numbers(domain, images)) if network.poses else images
            images = looks(images, numbers(look, images)).clamp(-1, 1) if look else images
            found.append(encoder(looks.undo(images, numbers(look or domain, images)))[0].cpu())
        return torch.cat(found)[:, network.architecture.candidates :]

    source = min(real.counts, key=lambda domain: float(looks.mixes[model.domains.index(domain)].norm()))
    shares = {u: mixing(codes(u), codes(source, u)) for u in real.counts if u != source}
    return {domain: {"shared_content": shares.get(domain, max(shares.values()))} for domain in real.counts}
