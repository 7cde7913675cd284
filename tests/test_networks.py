from dataclasses import replace

import pytest
import torch
from conftest import edge_mismatch

from samewise.generator import recipes
from samewise.generator.discriminator import Discriminator, with_group_deviation
from samewise.generator.network import Network
from samewise.training.options import Options

RECIPES = [recipes.default, recipes.paper]


def inputs(network, count=4):
    return network.eps(torch.randn(count, network.eps_randomness)), torch.randn(count, network.noise_randomness)


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("size", [(16, 16), (32, 32), (28, 28), (33, 50), (218, 178), (16, 256), (1024, 1024)])
@pytest.mark.parametrize("channels", [1, 3])
def test_any_size_goes_through_both_networks_on_any_device(recipe, size, channels):
    architecture = recipe(size, 16, 8).architecture
    network, discriminator = Network(architecture, 2, channels).to("meta"), Discriminator(architecture, 2, channels, 1)
    eps, noise = (torch.empty(4, n, device="meta") for n in (architecture.latent, network.noise_randomness))
    domains = torch.zeros(4, dtype=torch.long, device="meta")
    images = network.render(network.styles(eps, domains), noise)
    assert images.shape == (4, channels, *size)
    scores, logits = discriminator.to("meta")(images, domains)
    assert (scores.shape, logits.shape) == ((4, 1), (4, 2))


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_domain_reaches_the_canvas_only_through_the_mask(recipe):
    network = Network(recipe((16, 16), 4, 8).architecture, 2, 3).requires_grad_(False)
    eps, noise = inputs(network)

    def members_agree():
        return torch.equal(*(network.paint(network.styles(eps, torch.full((4,), u)), noise)[1] for u in (0, 1)))

    assert not members_agree()
    network.latent.gates.fill_(0.05)
    assert members_agree()


def test_minibatch_deviation_is_that_of_each_group():
    x = torch.cat([torch.randn(1, 2, 4, 4).expand(4, -1, -1, -1), torch.randn(4, 2, 4, 4)])
    deviation = with_group_deviation(x)[:, -1]
    assert deviation[:4].max() < 1e-3
    torch.testing.assert_close(deviation[4:], x[4:].std(0, correction=0).mean().expand(4, 4, 4))


def test_edges_ignore_colour_and_polarity_but_not_layout():
    square = torch.zeros(1, 3, 24, 24)
    square[..., 2:10, 2:10] = 1
    assert edge_mismatch(square, 1 - square * torch.tensor([1.0, 0, 0]).view(3, 1, 1)) < 1e-3
    assert edge_mismatch(square, square.flip(2, 3)) > 0.9


@pytest.mark.parametrize(
    ("side", "width", "batch", "rate"), [(32, 512, 32, 0.0025), (256, 64, 16, 0.0025), (1024, 32, 4, 0.002)]
)
def test_the_paper_recipe_has_the_published_settings(side, width, batch, rate):
    settings = recipes.choose_settings((side, side), Options(recipe="paper"), "cpu")
    architecture, adversarial = settings.architecture, settings.adversarial
    assert (architecture.levels[0][1], architecture.levels[-1][1]) == (512, width)
    assert (adversarial.batch, adversarial.generator_rate, settings.sparsity) == (batch, rate, 0.1)
    assert adversarial.r1_gamma == pytest.approx(0.0002 * side**2 / batch)


def test_a_larger_budget_buys_size_and_width_and_keeps_the_shape():
    short, long = Options(minutes=5), Options(minutes=3000)
    assert recipes.choose_size((3000, 4000), short, "cpu") == (48, 64)
    assert recipes.choose_size((3000, 4000), long, "cuda") == (768, 1024)
    assert recipes.choose_size((1024, 1024), Options(images=25_000_000), "cpu") == (1024, 1024)
    assert recipes.choose_size((28, 28), long, "cuda") == (28, 28)
    widths = [
        recipes.choose_settings((64, 64), o, "cpu").architecture.width for o in (short, long, replace(long, width=8))
    ]
    assert widths[0] < widths[1]
    assert widths[2] == 8
