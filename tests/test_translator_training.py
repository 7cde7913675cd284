import shutil
import signal

import numpy as np
import pytest
import torch
from conftest import TINY, assert_same_run, augment_strongly, log_of, write_squares

import samewise
from samewise import SamewiseError
from samewise.translator import recipes
from samewise.translator.network import Network
from samewise.translator.trainee import TranslatorTrainee


def around_each_step(patch, action):
    step = TranslatorTrainee.step
    patch.setattr(TranslatorTrainee, "step", lambda self, now: action(self, now, lambda: step(self, now)))


def stop_after(patch, *numbers):
    around_each_step(patch, lambda _, now, go: (now.number in numbers and signal.raise_signal(signal.SIGINT)) or go())


def test_it_learns_to_translate_images_unlike_those_it_saw(translator):
    model, shape = samewise.load(translator), np.zeros((16, 16, 1), np.uint8)
    shape[3:13, 4:9] = shape[8:13, 4:14] = 255
    green, red = shape * np.uint8([0, 1, 0]), shape * np.uint8([1, 0, 0])
    for image in green, red:
        for domain, true in ("green", green), ("red", red):
            assert np.abs(model.translate(image, domain) - true.astype(int)).mean() < 0.15 * true.mean()
    assert min(log_of(translator)[-1]["alignment"].values()) > 0.9
    assert samewise.load(translator / "teacher.safetensors").sample(2)["red"].shape == (2, 16, 16, 3)


@pytest.mark.parametrize("recipe", ["default", "stargan"])
def test_a_run_stopped_in_every_stage_ends_as_an_unbroken_one(squares, tmp_path, monkeypatch, recipe):
    augment_strongly(monkeypatch)
    options = {"images": 480, "recipe": recipe, **TINY}
    samewise.train("translator", squares, tmp_path / "unbroken", **options)
    assert log_of(tmp_path / "unbroken")[-1]["augmentation"] > 0.05

    stop_after(monkeypatch, 2, 12, 21, 40)
    with pytest.raises(KeyboardInterrupt):
        samewise.train("translator", squares, tmp_path / "broken", **options)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            samewise.resume(tmp_path / "broken")
    samewise.resume(tmp_path / "broken")
    assert_same_run(tmp_path / "unbroken", tmp_path / "broken")


def test_a_run_that_is_still_training_its_teacher_refuses_to_translate(squares, tmp_path, monkeypatch):
    stop_after(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        samewise.train("translator", squares, tmp_path, images=480, **TINY)
    with pytest.raises(SamewiseError, match="learnt nothing yet"):
        samewise.load(tmp_path).translate(squares / "red/0.png", "green")


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_given_teacher_stays_frozen_and_is_not_needed_to_resume(squares, trained, tmp_path, monkeypatch, recipe):
    options = {"images": 96, "recipe": recipe, **TINY}
    samewise.train("translator", squares, tmp_path / "unbroken", teacher=trained, **options)
    assert (tmp_path / "unbroken/teacher.safetensors").read_bytes() == (trained / "model.safetensors").read_bytes()
    assert any("tuple" in record for record in log_of(tmp_path / "unbroken"))

    stop_after(monkeypatch, 5)
    copy = shutil.copy(trained / "model.safetensors", tmp_path)
    with pytest.raises(KeyboardInterrupt):
        samewise.train("translator", squares, tmp_path / "broken", teacher=copy, **options)
    (tmp_path / "model.safetensors").unlink()
    samewise.resume(tmp_path / "broken")
    assert_same_run(tmp_path / "unbroken", tmp_path / "broken")


def test_a_translators_run_lends_its_teacher(squares, translator, tmp_path):
    samewise.train("translator", squares, tmp_path, teacher=translator, images=8, **TINY)
    assert (tmp_path / "teacher.safetensors").read_bytes() == (translator / "teacher.safetensors").read_bytes()


def test_the_baseline_is_the_papers_recipe_without_tuples(squares, trained, tmp_path):
    samewise.train("translator", squares, tmp_path / "with", images=16, recipe="paper", teacher=trained, **TINY)
    samewise.train("translator", squares, tmp_path / "without", images=16, recipe="stargan", **TINY)
    with_tuples, without = (set(log_of(tmp_path / run)[-1]) for run in ("with", "without"))
    assert with_tuples - without == {"tuple", "tuple_style"}
    assert {"translator", "discriminator", "r1", "style", "diversity", "cycle"} <= without


def test_a_reference_step_trains_the_painter_alone_and_a_latent_step_everything(squares, tmp_path, monkeypatch):
    moved = []

    def watch(trainee, _, go):
        parts = dict(trainee.network.named_children())
        before = {name: torch.cat([w.detach().flatten() for w in part.parameters()]) for name, part in parts.items()}
        losses = go()
        after = {name: torch.cat([w.detach().flatten() for w in part.parameters()]) for name, part in parts.items()}
        moved.append({name for name in parts if not torch.equal(before[name], after[name])})
        return losses

    around_each_step(monkeypatch, watch)
    samewise.train("translator", squares, tmp_path, images=32, recipe="stargan", **TINY)
    assert moved == [{"painter", "mapping", "encoder"}, {"painter"}] * 2


def test_the_published_networks_have_the_published_parameter_counts():
    """For three domains at 256 pixels, StarGAN v2's own code builds networks of these sizes."""
    with torch.device("meta"):
        network = Network(recipes.paper((256, 256), 64, 8).architecture, 3, 3)
    counts = {name: sum(w.numel() for w in part.parameters()) for name, part in network.named_children()}
    assert counts == {"painter": 33_892_995, "mapping": 3_259_072, "encoder": 20_949_760}


@pytest.mark.parametrize("recipe", ["default", "stargan"])
def test_odd_shapes_and_grey_images_train(tmp_path, recipe):
    write_squares(tmp_path / "data", {"dim": 100, "bright": 255}, 4, size=(21, 35))
    model = samewise.train("translator", tmp_path / "data", tmp_path / "run", images=96, recipe=recipe, **TINY)
    assert model.translate(tmp_path / "data/dim/0.png", "bright", tmp_path / "data/bright/1.png").shape == (21, 35, 1)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("translator", {"recipe": "concat"}, "one of default, paper, stargan"),
        ("translator", {"recipe": "stargan", "teacher": True}, "without a teacher"),
        ("translator", {"sparsity": 1, "teacher": True}, "trains no teacher"),
        ("translator", {"size": 32, "teacher": True}, "draws 16x16"),
        ("generator", {"recipe": "stargan"}, "for translators"),
        ("generator", {"teacher": True}, "for translators"),
    ],
)
def test_requests_that_do_not_fit_are_refused(squares, trained, tmp_path, kind, options, message):
    with pytest.raises(SamewiseError, match=message):
        samewise.train(
            kind, squares, tmp_path / "run", **options | ({"teacher": trained} if "teacher" in options else {})
        )
    assert not (tmp_path / "run").exists()


def test_a_teacher_of_other_domains_is_refused(trained, tmp_path):
    write_squares(tmp_path / "data", {"blue": (0, 0, 255), "red": (255, 0, 0)}, 2)
    with pytest.raises(SamewiseError, match="knows the domains green, red and the data has blue, red"):
        samewise.train("translator", tmp_path / "data", tmp_path / "run", teacher=trained)
    assert not (tmp_path / "run").exists()
