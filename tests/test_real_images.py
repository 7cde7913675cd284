"""A generator redraws real images in every domain."""

import numpy as np
import pytest
from PIL import Image

import samewise
from samewise import SamewiseError
from samewise.cli import main


def square(top, left, channel):
    image = np.zeros((16, 16, 3), np.uint8)
    image[top : top + 7, left : left + 7, channel] = 255
    return image


GREEN, RED = (np.stack([square(n, 9 - n, channel) for n in range(1, 9)]) for channel in (1, 0))


def error(made, true):
    """As a share of that of a black image."""
    return np.abs(made.astype(float) - true).mean() / true.mean()


@pytest.fixture
def model(generator):
    return samewise.load(generator, "cpu")


def test_one_pass_shows_an_image_in_every_domain(model):
    for source in GREEN, RED:
        shown = model.translate(source)
        assert max(error(shown["green"], GREEN), error(shown["red"], RED)) < 0.3


@pytest.mark.parametrize("domain", [None, "green"])
def test_refining_makes_up_for_a_poor_guess(model, domain):
    model.network.encoder.layers[-1].weight.data *= 0.7
    guess, refined = (model.translate(GREEN, domain=domain, refine=steps) for steps in (0, 60))
    assert error(refined["green"], GREEN) < 0.7 * error(guess["green"], GREEN)
    assert error(refined["red"], RED) < 0.3


def test_a_model_without_an_encoder_finds_the_image_by_search(model):
    model.network.encoder = None
    assert error(model.translate(GREEN, "red"), RED) < 0.3


def test_an_image_keeps_its_depth_and_takes_the_models_size(model):
    deep = (GREEN[:2].astype(np.uint16) * 257).repeat(2, 1).repeat(2, 2)
    shown = model.translate(deep, "red")
    assert (shown.shape, shown.dtype) == ((2, 16, 16, 3), np.uint16)
    assert error(shown / 257, RED[:2]) < 0.4


def test_the_command_writes_every_domain_or_one_and_replaces_nothing(generator, model, tmp_path):
    Image.fromarray(GREEN[0]).save(source := tmp_path / "a.png")
    command = ["translate", str(generator), str(source), "--device", "cpu", "--out", str(tmp_path / "out")]
    main(command)
    main([*command, "--to", "red"])
    for name, domain in ("a/green", "green"), ("a/red", "red"), ("a", "red"):
        np.testing.assert_array_equal(Image.open(tmp_path / f"out/{name}.png"), model.translate(source, domain))
    with pytest.raises(SystemExit, match="already exists"):
        main(command)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"to": "blue"}, "--to one of green, red"), ({"domain": "blue"}, "--domain one of"), ({"refine": -1}, "refine")],
)
def test_mistakes_are_named(model, options, message):
    with pytest.raises(SamewiseError, match=message):
        model.translate(GREEN[0], **options)
