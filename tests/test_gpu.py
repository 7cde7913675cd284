"""A GPU gives what the CPU gives."""

import signal

import numpy as np
import pytest
import torch
from conftest import TINY, log_of

import samewise
from samewise.data.cahn_hilliard import Simulation, evolve
from samewise.generator.trainee import GeneratorTrainee

pytestmark = pytest.mark.gpu


def on_both(run):
    return [samewise.load(run, device) for device in ("cpu", "cuda")]


def largest_difference(first, second):
    return np.abs(np.asarray(first, float) - second).max()


def test_a_generator_learns_and_draws_the_same_tuples_anywhere(squares, tmp_path):
    samewise.train("generator", squares, tmp_path, images=32_000, width=8, batch=16)
    assert min(log_of(tmp_path)[-1]["alignment"].values()) > 0.85
    assert list(log_of(tmp_path)[-1]["variety"].values()) == pytest.approx([1, 1], abs=0.2)
    assert largest_difference(*(model.sample(40, truncation=0.8)["red"] for model in on_both(tmp_path))) <= 1


def test_a_translator_learns_and_translates_the_same_anywhere(squares, tmp_path):
    samewise.train("translator", squares, tmp_path, images=12_000, width=8, batch=8)
    assert min(log_of(tmp_path)[-1]["alignment"].values()) > 0.85
    image, reference = squares / "green/0.png", squares / "red/1.png"
    assert largest_difference(*(model.translate(image, "red", count=3) for model in on_both(tmp_path))) <= 1
    assert largest_difference(*(model.translate(image, "red", reference) for model in on_both(tmp_path))) <= 1


def test_a_flow_learns_and_gives_the_same_targets_likelihoods_and_scores_anywhere(fields, local, tmp_path):
    samewise.train("flow", fields, tmp_path, images=12_800, width=4, batch=32, symmetry="periodic,square")
    condition, models = np.full((16, 16), 1.0, np.float32), on_both(tmp_path)
    targets = [model.translate(condition, count=16) for model in models]
    assert (targets[1].mean(), targets[1].std()) == pytest.approx((310, 2), abs=1)
    assert largest_difference(*targets) < 1e-3
    assert largest_difference(*(model.log_likelihood(targets[0], condition) for model in models)) < 0.01
    assert largest_difference(models[1].swap(targets[0][0], condition, condition), targets[0][0]) < 1e-3
    assert largest_difference(*(model.redraw(targets[0][0], "invariant") for model in models)) < 1e-3
    assert largest_difference(*(model.interpolate(*targets[0][:2]) for model in models)) < 1e-3
    cpu, cuda = (samewise.evaluate(tmp_path, fields, count=48, **local | {"device": d}) for d in ("cpu", "cuda"))
    for name in "frechet", "c_lpips", "crps", "bits_per_dimension":
        assert cuda[name] == pytest.approx(cpu[name], rel=1e-3)


@pytest.mark.parametrize(("kind", "recipe"), [("generator", "default+cogan"), ("translator", "default")])
def test_scores_are_the_same_anywhere(squares, local, tmp_path, kind, recipe):
    samewise.train(kind, squares, tmp_path, images=800, recipe=recipe, **TINY | {"device": "cuda"})
    cpu, cuda = (samewise.evaluate(tmp_path, squares, count=32, **local | {"device": d}) for d in ("cpu", "cuda"))
    for name in "frechet", "dipd":
        assert cuda[name] == pytest.approx(cpu[name], rel=0.01)


def test_a_run_moves_between_the_gpu_and_the_cpu(squares, tmp_path, monkeypatch):
    devices, step = [], GeneratorTrainee.step

    def stopping(self, now):
        devices.append(self.device.type)
        if now.number in (5, 25):
            signal.raise_signal(signal.SIGINT)
        return step(self, now)

    monkeypatch.setattr(GeneratorTrainee, "step", stopping)
    with pytest.raises(KeyboardInterrupt):
        samewise.train("generator", squares, tmp_path, images=480, width=4, batch=8)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(torch.cuda, "is_available", lambda: False)
        samewise.resume(tmp_path)
    samewise.resume(tmp_path)
    assert devices == ["cuda"] * 6 + ["cpu"] * 20 + ["cuda"] * 22


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_learn_together(squares, tmp_path):
    samewise.train("generator", squares, tmp_path, images=32_000, width=8, batch=16, devices=2)
    assert min(log_of(tmp_path)[-1]["alignment"].values()) > 0.85


def test_the_simulator_evolves_a_field_the_same_anywhere():
    start, quiet = 0.1 * torch.randn(2, 32, 32), Simulation(theta=0)
    cpu, cuda = (evolve(start.to(device), 50, quiet, torch.Generator(device)).cpu() for device in ("cpu", "cuda"))
    torch.testing.assert_close(cuda, cpu, atol=1e-3, rtol=0)
