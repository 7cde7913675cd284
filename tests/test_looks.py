"""Looks are local, and are found from unpaired images."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import TINY

import samewise
from samewise.data.cache import load_images
from samewise.data.known_tuples import load_known_tuples
from samewise.data.write import write_image
from samewise.generator.examples import Examples
from samewise.generator.latent import DomainLatent
from samewise.generator.look_search import search_looks
from samewise.generator.looks import Looks, clipped
from samewise.layers.distances import sliced_distance, texture_distance


def boxes(count, seed):
    """Two warm-coloured boxes on a dark ground, from 0 to 1."""
    rng, images = np.random.default_rng(seed), torch.full((count, 3, 20, 20), 0.1)
    for image in images:
        for (y, x), (height, width) in zip(rng.integers(2, 12, (2, 2)), rng.integers(1, 7, (2, 2)), strict=True):
            image[:, y : y + height, x : x + width] = torch.tensor(rng.uniform((0.7, 0.3, 0.1), 1))[:, None, None]
    return images


def grey(images):
    return images.mean(1, keepdim=True).expand_as(images)


LOOKS = {
    "same": lambda x: x,
    "grey": grey,
    "negative": lambda x: 1 - x,
    "film": lambda x: 1 - x.roll(1, 1),
    "night": lambda x: x * torch.tensor([0.2, 0.3, 0.6])[:, None, None],
    "lines outside": lambda x: 1 - 2 * (F.max_pool2d(grey(x), 3, 1, 1) - grey(x)),
    "lines inside": lambda x: 2 * (F.max_pool2d(-grey(x), 3, 1, 1) + grey(x)),
}


def write_domains(folder, look):
    for name, images in ("other", LOOKS[look](boxes(300, 0))), ("plain", boxes(300, 1)):
        for number, image in enumerate(images.clamp(0, 1).mul(255).round().byte().permute(0, 2, 3, 1).numpy()):
            write_image(folder / name / str(number), np.ascontiguousarray(image))
    return folder


@pytest.mark.parametrize("look", LOOKS)
def test_the_search_finds_the_look_that_joins_unpaired_domains(look, tmp_path):
    looks = Looks(2, 3).requires_grad_(False)
    examples = Examples(load_images(write_domains(tmp_path, look), (20, 20)), None, None)
    source = search_looks(looks, examples, 80, np.random.default_rng(0))
    true = [2 * images.clamp(0, 1) - 1 for images in (LOOKS[look](boxes(50, 2)), boxes(50, 2))]
    for domain, wanted in enumerate(true):
        error = looks(true[source], torch.full((50,), domain)).clamp(-1, 1) - wanted
        assert error.abs().mean() < 0.4 * (wanted - wanted.roll(1, 0)).abs().mean()
    if look != "lines inside":  # which nearly fill these small boxes, so that a general look draws them as well
        assert looks.lines.tolist() == [look == "lines outside", False]


def test_known_pairs_settle_a_look_that_unpaired_images_leave_open(tmp_path):
    """Noise is distributed as its own negative."""
    noise = np.random.default_rng(0).integers(256, size=(204, 4, 4, 1), dtype=np.uint8).repeat(4, 1).repeat(4, 2)
    sets = {"data/a": noise[:100], "data/b": noise[100:200], "pairs/a": noise[200:], "pairs/b": 255 - noise[200:]}
    for folder, images in sets.items():
        for number, image in enumerate(images):
            write_image(tmp_path / folder / str(number), image)
    images, canvas = load_images(tmp_path / "data", (16, 16)), 2 * torch.rand(1, 1, 16, 16) - 1
    for known, sign in (None, 1), (load_known_tuples(tmp_path / "pairs", images.summary), -1):
        looks = Looks(2, 1).requires_grad_(False)
        search_looks(looks, Examples(images, known, None), 80, np.random.default_rng(0))
        first, second = looks(canvas.repeat(2, 1, 1, 1), torch.arange(2))
        assert (first - sign * second).abs().mean() < 0.1


def test_undoing_a_found_look_gives_the_encoder_the_canvas_colours(tmp_path):
    looks, canvas = Looks(2, 3).requires_grad_(False), 2 * boxes(20, 2) - 1
    examples = Examples(load_images(write_domains(tmp_path, "film"), (20, 20)), None, None)
    source = search_looks(looks, examples, 80, np.random.default_rng(0))
    shown = 2 * LOOKS["film"](boxes(20, 2)) - 1, canvas
    for domain, images in enumerate(shown):
        assert (looks.undo(images, torch.full((20,), domain)) - shown[source]).abs().mean() < 0.1


def test_training_keeps_the_look_of_lines_and_moves_the_others(tmp_path):
    data = write_domains(tmp_path / "data", "lines outside")
    short, long = (samewise.train("generator", data, tmp_path / str(n), images=n, **TINY) for n in (80, 320))
    lines, plain = (short.network.looks.mixes - long.network.looks.mixes).abs().amax((1, 2))
    assert lines < 1e-5 < plain


def test_a_look_reaches_one_pixel_and_starts_as_no_change():
    looks, canvas, domain = Looks(1, 3), torch.rand(1, 3, 9, 9, requires_grad=True), torch.zeros(1, dtype=torch.long)
    assert torch.equal(looks(canvas, domain), canvas)
    torch.nn.init.normal_(looks.mixes)
    (slopes,) = torch.autograd.grad(looks(canvas, domain)[0, :, 4, 4].sum(), canvas)
    assert slopes[0, 0].nonzero().tolist() == [[y, x] for y in (3, 4, 5) for x in (3, 4, 5)]


def test_a_clipped_value_can_be_pulled_back_but_not_pushed_further():
    values = torch.tensor([2.0, 2.0, 0.5], requires_grad=True)
    clipped(values).backward(torch.tensor([1.0, -1.0, -1.0]))
    assert values.grad.tolist() == [1, 0, -1]


def test_the_spared_entry_of_the_mask_cannot_close():
    latent = DomainLatent(torch.nn.Identity(), 3)
    latent.gates.data = torch.tensor([0.01, 0.05, 0.02])
    latent.keep_open(1)
    assert (latent.mask > 0).tolist() == [False, True, False]


def test_distances_ignore_the_order_of_draws_and_see_a_change():
    draws, directions = torch.randn(3, 200), torch.randn(8, 3)
    assert (
        sliced_distance(draws.flip(1), draws, directions) < 1e-6 < 0.1 < sliced_distance(2 * draws, draws, directions)
    )
    first, second = boxes(400, 0), boxes(400, 1)
    assert 3 * texture_distance(first, second) < texture_distance(first, F.max_pool2d(second, 3, 1, 1))
