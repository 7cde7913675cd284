"""The experiments' own logic, at budgets too small to learn anything."""

from pathlib import Path

import mnist7
import numpy as np
import pytest
import theorem
import torch

from samewise.data.mnist import COLOURS
from samewise.training.options import BASES, Options
from samewise.training.run_config import RunConfig


def test_every_trial_is_a_valid_request():
    for base in BASES:
        swept = [trial for trials in mnist7.sweeps(base).values() for trial in trials.values()]
        for trial in *mnist7.table_rows(base).values(), *swept:
            options = Options(recipe=trial.recipe, sparsity=trial.sparsity, style_dimension=trial.style_dimension)
            assert RunConfig("generator", Path(), options)


def test_misalignment_is_zero_for_true_tuples_and_one_for_unrelated_digits():
    first, second = np.random.default_rng(0).integers(0, 256, (2, 200, 8, 8, 1), np.uint8)
    blue, red = (np.array(COLOURS[name], np.uint8) for name in ("blue", "red"))
    assert mnist7.misalignment({"blue": first * blue, "red": first * red}, ["blue", "red"]) == 0
    assert mnist7.misalignment({"blue": first * blue, "red": second * red}, ["blue", "red"]) == pytest.approx(
        1, abs=0.05
    )


@pytest.mark.parametrize("method", ["flow", "concat"])
def test_the_synthetic_models_likelihood_is_that_of_what_it_generates(method):
    model = theorem.train(theorem.World(2, 0), 3, method, 20)
    eps, domains = torch.randn(6, 4), torch.arange(6) % 3
    slopes = torch.autograd.functional.jacobian(lambda e: model.generate(e, domains).sum(0), eps).transpose(0, 1)
    expected = torch.distributions.Normal(0, 1).log_prob(eps).sum(1) - slopes.slogdet()[1]
    torch.testing.assert_close(model.log_likelihood(model.generate(eps, domains), domains), expected, atol=0.01, rtol=0)


def test_a_finished_run_is_not_trained_again(tmp_path, monkeypatch):
    first = theorem.result(tmp_path, 2, 5, 3, "concat", 0)
    monkeypatch.setattr(theorem, "train", None)
    assert theorem.result(tmp_path, 2, 5, 3, "concat", 0) == first
