from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from conftest import TINY
from PIL import Image

import samewise
from samewise import SamewiseError
from samewise.generator import recipes
from samewise.generator.config import Content
from samewise.generator.draws import Request, draw
from samewise.generator.model import Description, Generator
from samewise.generator.network import Network


@pytest.fixture
def model(trained):
    return samewise.load(trained, "cpu")


@pytest.fixture
def noisy(model):
    """An untrained model of the paper's recipe, whose noise inputs are turned up."""
    architecture = recipes.paper((16, 16), 4).architecture
    network = Network(architecture, 2, 3).requires_grad_(False)
    for conv in network.synthesis.convs:
        conv.noise_strength.fill_(1)
    return Generator(network, Description("generator", architecture, model.domains, model.description.pixels))


@pytest.mark.parametrize("method", ["flow", "sigmoid-mask", "concat", "cogan"])
@pytest.mark.parametrize(("layers", "image_skips"), [(3, False), (5, False), (3, True)])
def test_the_members_of_a_tuple_are_what_each_domain_draws_alone(model, method, layers, image_skips):
    changes = {"method": method, "content": Content(layers, 2), "image_skips": image_skips, "noise": True}
    architecture = replace(recipes.default((16, 16), 4, 8).architecture, **changes)
    network = Network(architecture, 2, 3).requires_grad_(False)
    for weight in network.synthesis.parameters():
        weight += 0.2 * torch.randn_like(weight)
    own = Generator(network, Description("generator", architecture, model.domains, model.description.pixels))
    request = Request(4, 0, 0.7)
    together, alone = np.stack([*own.tuples(request)]), np.stack([*own.tuples(request, own.domains[1:])])
    assert np.abs(together[:, 1].astype(int) - alone[:, 0]).max() <= 1
    assert (together[:, 0] != together[:, 1]).any()


@pytest.mark.parametrize("which", ["model", "noisy"])
def test_a_tuple_depends_on_its_seed_and_number_alone(which, request):
    model = request.getfixturevalue(which)
    few, many, other = model.sample(3)["red"], model.sample(200)["red"], model.sample(3, seed=1)["red"]
    np.testing.assert_array_equal(few, many[:3])
    assert len(np.unique(np.concatenate([many, other]), axis=0)) == 203


def test_members_share_all_their_randomness_noise_included(noisy):
    noisy.network.latent.gates.zero_()
    np.testing.assert_array_equal(*noisy.sample(4).values())


@pytest.mark.parametrize("which", ["model", "noisy"])
def test_holding_one_part_varies_only_the_other(which, request):
    model = request.getfixturevalue(which)
    gates, free = model.network.latent.gates, model.sample(5)["red"]
    for hold in "content", "style":
        held = model.sample(5, hold=hold)["red"]
        np.testing.assert_array_equal(held[0], free[0])
        assert len(np.unique(np.concatenate([free, held]), axis=0)) == 9
    gates.zero_()  # all is content now
    assert len(np.unique(model.sample(5, hold="content")["red"], axis=0)) == 1
    np.testing.assert_array_equal(model.sample(5, hold="style")["red"], model.sample(5)["red"])


@pytest.mark.parametrize("which", ["model", "noisy"])
def test_a_walk_passes_through_the_draws_in_small_steps(which, request):
    model = request.getfixturevalue(which)
    draws, walk = model.sample(4)["red"].astype(int), model.sample(31, interpolate=10)["red"].astype(int)
    assert np.abs(walk[::10] - draws).max() <= 1
    assert 0 < np.abs(np.diff(walk, axis=0)).mean() < 0.4 * np.abs(np.diff(draws, axis=0)).mean()


def test_truncation_trades_variety_and_keeps_the_domains_apart(model):
    spreads = [model.sample(50, truncation=psi)["red"].std(0).mean() for psi in (0, 0.5, 1)]
    assert 0 == spreads[0] < spreads[1] < spreads[2]
    assert not np.array_equal(*model.sample(1, truncation=0).values())


@pytest.mark.parametrize("which", ["model", "noisy"])
def test_the_file_alone_gives_the_same_model(which, request, tmp_path):
    model = request.getfixturevalue(which)
    model.save(tmp_path / "copy.safetensors")
    copy = samewise.load(tmp_path / "copy.safetensors", "cpu")
    assert copy.inspect() == model.inspect()
    assert np.abs(copy.sample(4)["red"].astype(int) - model.sample(4)["red"]).max() <= 1


def test_written_samples_are_the_apis_and_never_replace_files(model, tmp_path):
    assert model.write_samples(tmp_path, count=3, seed=5) == tmp_path / "grid.png"
    for domain, images in model.sample(3, seed=5).items():
        np.testing.assert_array_equal([Image.open(tmp_path / domain / f"00000{n}.png") for n in range(3)], images)
    with pytest.raises(SamewiseError, match="would be overwritten"):
        model.write_samples(tmp_path, count=1)


@pytest.mark.parametrize(("gates", "needed", "enough"), [([0.05, -0.3], 1, True), ([0.5, 0.05, 2], 5, False)])
def test_inspect_counts_open_entries_against_the_theorem(model, gates, needed, enough):
    model.network.latent.gates.zero_()[: len(gates)] = torch.tensor(gates)
    facts = model.inspect()
    assert (facts["domains"], facts["style_dimension"]) == (["green", "red"], needed // 2)
    assert (facts["domains_needed"], facts["enough_domains"]) == (needed, enough)
    assert facts["mask"][: len(gates)] == [gate if gate > 0.1 else 0 for gate in gates]


@pytest.mark.parametrize(
    ("dtype", "low", "high", "suffix"), [("uint16", 900, 4000, "png"), ("float32", -7, 3e4, "tif")]
)
def test_deep_grey_rectangles_keep_their_shape_depth_and_range(tmp_path, dtype, low, high, suffix):
    for domain in "ab":
        (tmp_path / "data" / domain).mkdir(parents=True)
        tifffile.imwrite(
            tmp_path / "data" / domain / "0.tif", np.linspace(low, high, 18 * 27).reshape(18, 27).astype(dtype)
        )
    samewise.train("generator", tmp_path / "data", tmp_path / "run", images=160, **TINY).write_samples(tmp_path / "out")
    written = np.stack([Image.open(path) for path in (tmp_path / "out/a").glob(f"*.{suffix}")])
    assert (written.shape, written.dtype) == ((24, 18, 27), dtype)
    assert low <= written.min() < written.max() <= high
    assert len(np.unique(written)) > 256


def test_a_shift_moves_the_open_latents_alone(model):
    model.network.latent.gates.zero_()[[1, 4]] = 1
    request = Request(3, 0, 1)
    moved = draw(model.network, replace(request, shift=(2, -1)), np.arange(3))[0]
    difference = moved - draw(model.network, request, np.arange(3))[0]
    torch.testing.assert_close(difference[:, [1, 4]], torch.tensor([[2.0, -1]] * 3))
    assert difference.count_nonzero() == 6
    with pytest.raises(SamewiseError, match="2 style latent"):
        model.sample(shift=[1])


def test_a_stored_model_of_format_1_draws_what_it_drew():
    stored = Path(__file__).parent / "stored"
    tuples = samewise.load(stored / "generator-1.safetensors", "cpu").sample(4)
    drawn = np.concatenate([np.concatenate(images, 1) for images in tuples.values()])
    assert np.abs(drawn.astype(int) - np.asarray(Image.open(stored / "generator-1.png"))).max() <= 1
