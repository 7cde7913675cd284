"""What holds for a flow with any weights."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import TINY

import samewise
from samewise.data.pairs import load_pairs
from samewise.errors import SamewiseError
from samewise.flow import edits, recipes
from samewise.flow.batches import Batches, transformed
from samewise.flow.config import Architecture, LevelShape
from samewise.flow.ensembles import Request, then_mean_and_spread
from samewise.flow.network import Funs
from samewise.flow.objective import FunsObjective, entropy
from samewise.flow.scaling import format_of
from samewise.training.options import Options

LEVELS = LevelShape(2, 4, 1, 4), LevelShape(3, 4, 4, 4), LevelShape(2, 4, 0, 4)


def random_flow(channels=1, periodic=False, labels=0, noise=0.2):
    """With no layer left at zero, and about half of the mask closed."""
    network = Funs(Architecture("funs", (16, 16), periodic, LEVELS, 0 if labels else 1), labels, channels)
    network.requires_grad_(False).fit(torch.randn(16, 1, 16, 16), torch.randn(16, channels, 16, 16).cumsum(3) / 4)
    for name, weight in network.named_parameters():
        weight += (0.05 if name.endswith(("matrix", "log_scale")) else noise) * torch.randn_like(weight)
    for level in network.squeeze.levels:
        level.uniform_(-1, 1)
    return network


@pytest.mark.parametrize(("channels", "periodic"), [(1, False), (3, True)])
def test_the_flow_inverts(channels, periodic):
    flow, x = random_flow(channels, periodic).flow, torch.randn(4, channels, 16, 16)
    latents = flow(x)[0]
    assert latents.shape == (4, x[0].numel())
    torch.testing.assert_close(flow.inverse(latents), x, atol=1e-3, rtol=0)


@pytest.mark.parametrize("temperature", [0, 0.5, 1, 2])
def test_a_sample_gives_its_latents_back_at_any_temperature(temperature):
    flow, latents = random_flow().flow, temperature * torch.randn(4, 256)
    torch.testing.assert_close(flow(flow.inverse(latents))[0], latents, atol=1e-2, rtol=0)


@pytest.mark.parametrize("periodic", [False, True])
def test_the_log_determinant_is_autograds(periodic):
    flow, x = random_flow(periodic=periodic).flow.double(), torch.randn(1, 1, 16, 16).double()
    slopes = torch.autograd.functional.jacobian(lambda image: flow(image)[0], x, vectorize=True).reshape(256, 256)
    torch.testing.assert_close(flow(x)[1][0], slopes.slogdet()[1])


@pytest.mark.parametrize("labels", [0, 2])
def test_a_closed_entry_has_the_standard_prior_whatever_the_condition(labels):
    network = random_flow(labels=labels)
    prior, closed = network.prepare(torch.arange(2) if labels else torch.randn(2, 1, 16, 16)), network.squeeze.mask == 0
    assert 0 < closed.sum() < len(closed)
    assert not prior[..., closed].any()
    assert (prior[0] != prior[1])[:, ~closed].float().mean() > 0.9


@pytest.mark.parametrize("temperature", [0, 0.5, 1, 1.5])
def test_samples_stay_finite_even_with_wild_weights(temperature):
    network = random_flow(noise=30)
    prior = network.prepare(100 * torch.randn(8, 1, 16, 16))
    assert network.draw(prior, temperature * torch.randn(8, 256)).isfinite().all()


def test_a_periodic_flow_does_not_know_where_the_edges_are():
    both = torch.randn(2, 3, 1, 16, 16)

    def change(network):
        before, after = (network.log_likelihood(network.prepare(c), x) for c, x in (both, both.roll((8, 8), (3, 4))))
        return (after / before - 1).abs().max()

    assert change(random_flow(periodic=True)) < 1e-4 < change(random_flow())


@pytest.mark.parametrize("part", ["specific", "invariant"])
def test_redrawing_one_part_keeps_the_other(part):
    network, x = random_flow(), torch.randn(1, 1, 16, 16)
    (images,) = edits.redrawn(network, x, network.prepare(x), part, Request(3, 0, 1))
    moved = (network.flow(images)[0] - network.flow(x)[0]).abs().amax(0) > 0.01
    assert torch.equal(moved, (network.squeeze.mask > 0) == (part == "specific"))


def test_a_swap_keeps_the_invariant_part_and_swapping_back_undoes_it():
    network, (x, first, second) = random_flow(), torch.randn(3, 1, 1, 16, 16)
    old, new, closed = network.prepare(first), network.prepare(second), network.squeeze.mask == 0
    swapped = edits.swapped(network, x, old, new)
    assert (swapped - x).abs().max() > 0.1
    torch.testing.assert_close(network.flow(swapped)[0][:, closed], network.flow(x)[0][:, closed], atol=0.01, rtol=0)
    torch.testing.assert_close(edits.swapped(network, swapped, new, old), x, atol=0.01, rtol=0)


def test_the_corners_of_an_interpolation_mix_the_two_parts():
    network, ends = random_flow(), torch.randn(2, 1, 1, 16, 16)
    top, _, bottom = edits.interpolated(network, ends[:, 0], 3)
    first, second = (network.flow(end)[0][0] for end in ends)
    torch.testing.assert_close(torch.stack([top[0], bottom[-1]]), ends[:, 0], atol=0.01, rtol=0)
    mixed = torch.where(network.squeeze.mask > 0, first, second)
    torch.testing.assert_close(network.flow(top[-1:])[0][0], mixed, atol=0.01, rtol=0)


def test_a_decoder_that_reads_wildly_pulls_on_the_mask_no_harder_for_it():
    network, conditions = random_flow().requires_grad_(), torch.randn(8, 1, 16, 16)
    settings = replace(
        recipes.default((16, 16), 4, 8, Options()), architecture=Architecture("funs", (16, 16), False, LEVELS, 1)
    )
    objective, pulls = FunsObjective(settings, network, 0, 0), []
    for wildness in 1e2, 1e8:
        objective.decoder.head.weight.data.fill_(wildness)
        loss = objective(network, conditions, conditions, torch.ones, 1)["recons"]
        pulls.append(torch.autograd.grad(loss, network.squeeze.levels[-1])[0].norm())
    assert 0 < pulls[1] < 2 * pulls[0]


def test_the_entropy_loss_closes_weak_entries_and_spares_strong_ones():
    mask = torch.tensor([0.5, 0.5, 0.02], requires_grad=True)
    entropy(mask).backward()
    assert mask.grad[2] > 0 > mask.grad[0]


@pytest.mark.parametrize(
    ("symmetry", "images"), [((), 1), (("sign",), 2), (("square",), 8), (("periodic",), 9), (("square", "sign"), 16)]
)
def test_only_the_declared_symmetries_are_used_and_both_sides_move_together(symmetry, images):
    rng = np.random.default_rng(0)
    pair = rng.random((3, 3, 1), np.float32) * np.float32([1, 2])
    results = np.stack([transformed(pair, symmetry, rng) for _ in range(300)])
    assert len(np.unique(results, axis=0)) == images
    assert (2 * results[..., 0] == results[..., 1]).all()


def pairs_of(folder, targets):
    for side in "condition", "target":
        (folder / side).mkdir(parents=True)
        for number, target in enumerate(targets):
            np.save(folder / side / f"{number}.npy", target)
    return load_pairs(folder, (16, 16))


def test_a_change_of_sign_is_about_zero_in_the_datas_own_units(tmp_path):
    pixels = format_of(pairs_of(tmp_path, [4 * np.eye(16) - 1.0]).targets, "target", ("sign",))
    assert pixels.restore(-pixels.normalise(np.float32([2]))) == -2


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        (2 * np.eye(16) + 1, "about 0, but the targets run from 1 to 3"),
        (100 * np.eye(16, dtype=np.uint8), "about 127.5, but the targets run from 0 to 100"),
        (np.eye(16)[..., None] * [1e9, 1, -1], "varies by only 1, which float32 would lose"),
    ],
)
def test_fields_that_cannot_be_scaled_as_asked_are_refused(field, cause, tmp_path):
    with pytest.raises(SamewiseError, match=cause):
        format_of(pairs_of(tmp_path, [field]).targets, "target", ("sign",))


def test_channels_in_very_different_units_each_keep_their_spread(tmp_path):
    pairs_of(tmp_path / "data", np.random.default_rng(0).normal([1e5, 0, 5], [300, 1, 0.5], (19, 16, 16, 3)))
    model = samewise.train("flow", tmp_path / "data", tmp_path / "run", images=8, **TINY)
    drawn = model.translate(tmp_path / "data/condition/0.npy", count=16).astype(float)
    assert drawn.std((0, 1, 2)) == pytest.approx([300, 1, 0.5], rel=0.1)


def test_counts_are_dequantised_by_one_unit_and_drawn_as_whole_numbers(tmp_path):
    pairs = pairs_of(tmp_path, np.random.default_rng(0).poisson(3, (4, 16, 16)))
    pixels = format_of(pairs.targets, "target", ())
    targets = Batches(pairs, pixels, pixels, "cpu").arrays(pairs.rows, np.random.default_rng(0), ())[1][:, 0]
    true = pairs.targets.pixels[..., 0]
    assert np.abs(targets - pixels.normalise(true)).max() * pixels.half_range == pytest.approx(0.5, abs=0.01)
    np.testing.assert_array_equal(pixels.restore(targets), true)


def test_dropout_fades_as_pairs_or_symmetries_give_more_to_learn_from():
    def dropout(conditions, symmetry=""):
        return recipes.dropout(conditions, recipes.choose_settings((64, 64), Options(symmetry=symmetry), "cpu"))

    assert dropout(1500) > dropout(1500, "square") == dropout(12_000) > dropout(1500, "periodic") == 0


def test_mean_and_spread_are_numpys():
    members = np.random.default_rng(0).integers(0, 256, (5, 2, 4, 4, 1), np.uint8)
    *same, mean, spread = then_mean_and_spread(members)
    assert (same == members).all()
    np.testing.assert_allclose([mean, spread], [members.mean(0), members.std(0, ddof=1)], rtol=1e-6)


@pytest.mark.parametrize("typical", [(64, 64), (60, 44), (218, 178), (17, 17), (5, 900), (3000, 4000), (28, 28)])
def test_any_files_get_a_size_that_a_flow_can_take(typical):
    size = recipes.choose_size(typical, Options(minutes=1), "cpu")
    config = recipes.choose_settings(size, Options(width=4), "cpu").architecture
    assert Funs(config, 2, 1).flow(torch.zeros(1, 1, *size))[0].numel() == size[0] * size[1]
    assert (size == typical) == (typical in [(64, 64), (60, 44), (28, 28)])
