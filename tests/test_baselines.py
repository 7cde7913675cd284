"""The paper's baselines and ablations: each is the same generator, with the domain let in another way."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import TINY

import samewise
from samewise import SamewiseError
from samewise.cli import main
from samewise.generator import recipes
from samewise.generator.network import Network
from samewise.generator.trainee import GeneratorTrainee
from samewise.training.options import BASES, METHODS, Options


def settings(**options):
    return recipes.choose_settings((16, 16), Options(**options, **TINY), "cpu")


def render(network, domains):
    eps = network.eps(torch.ones(len(domains), network.eps_randomness))
    return network.render(network.styles(eps, torch.tensor(domains)), torch.ones(len(eps), network.noise_randomness))


@pytest.mark.parametrize("base", BASES)
@pytest.mark.parametrize("method", METHODS)
def test_a_method_changes_nothing_else_of_its_base(base, method):
    own = settings(recipe=base)
    assert settings(recipe=f"{base}+{method}") == replace(own, architecture=replace(own.architecture, method=method))
    assert settings(recipe=method) == settings(recipe=f"paper+{method}")


@pytest.mark.parametrize("recipe", ["concat", "tgan", "cogan", "default+concat", "plain+sigmoid-mask"])
def test_each_trains_opens_and_lets_the_domain_reach_the_image(recipe, squares, tmp_path, capsys):
    tuples = samewise.train("generator", squares, tmp_path, images=48, recipe=recipe, **TINY).sample(2, truncation=0.7)
    assert not np.array_equal(tuples["green"], tuples["red"])
    main(["inspect", str(tmp_path)])
    assert ("Mask" in capsys.readouterr().out) == ("mask" in recipe)


def test_tgan_is_unconditional_in_both_networks_until_its_transition(squares, tmp_path, monkeypatch):
    seen, step = [], GeneratorTrainee.step

    def watched(self, now):
        labels = self.adversarial.discriminator.labels.clone()
        losses = step(self, now)
        ignored = torch.allclose(*render(self.network, [0, 1]), atol=1e-5)
        seen.append(
            (float(self.network.mapping.label.strength), ignored, labels.equal(self.adversarial.discriminator.labels))
        )
        return losses

    monkeypatch.setattr(GeneratorTrainee, "step", watched)
    samewise.train("generator", squares, tmp_path, images=64, recipe="plain+tgan", **TINY)
    assert seen == [(0, True, True)] * 3 + [(0.5, False, False)] + [(1, False, False)] * 4


def test_cogan_shares_all_but_the_last_block_and_routes_each_image_to_its_own():
    network = Network(settings(recipe="plain+cogan").architecture, 3, 3)
    render(network, [1]).sum().backward()
    layers = {p: name.rsplit(".", 1)[0].removesuffix(".affine") for name, p in network.named_parameters()}
    unused = set(layers.values()) - {layer for p, layer in layers.items() if p.grad.any()}
    assert unused == {f"synthesis.{layer}.{n}" for layer in ("convs.3", "convs.4", "to_images.4") for n in (0, 2)}
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    order = [2, 0, 1, 0]
    torch.testing.assert_close(render(network, order), torch.cat([render(network, [domain]) for domain in order]))


@pytest.mark.parametrize("base", ["default", "plain"])
def test_a_fixed_style_dimension_stays_as_given(base, squares, tmp_path):
    model = samewise.train("generator", squares, tmp_path, images=48, recipe=base, style_dimension=3, **TINY)
    model.network.latent.gates.zero_()
    eps = torch.randn(1, model.inspect()["latent_dimension"]).expand(2, -1)
    first, second = model.network.latent(eps, torch.arange(2))
    assert (first != second).nonzero().flatten().tolist() == [0, 1, 2]
    assert not torch.allclose(*render(model.network, [0, 1]), atol=1e-4)


@pytest.mark.parametrize("dimension", [1, 33])
def test_a_style_dimension_that_the_recipe_cannot_carry_is_refused(dimension):
    with pytest.raises(SamewiseError, match="from 2 to 32"):
        settings(recipe="plain", style_dimension=dimension)


def test_sparsity_closes_the_mask_and_zero_does_not(squares, tmp_path):
    for weight, expected in (0, 8), (1000, 1):
        model = samewise.train("generator", squares, tmp_path / str(weight), images=4000, sparsity=weight, **TINY)
        assert model.inspect()["style_dimension"] == expected
        assert (
            json.loads((tmp_path / str(weight) / "config.json").read_text())["plan"]["settings"]["sparsity"] == weight
        )
