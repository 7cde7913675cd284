"""The metrics against closed forms, and against torch-fidelity on the same features."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch_fidelity import metric_fid, metric_kid, metric_prc

from samewise.evaluation import metrics
from samewise.evaluation.metrics import Moments, frechet, moments
from samewise.evaluation.perceptual import dipd
from samewise.training.running_scores import alignment, spread


@st.composite
def feature_sets(draw):
    """Two overlapping sets, often with fewer rows than columns."""
    torch.manual_seed(draw(st.integers(0, 2**16)))
    dimension, counts = draw(st.integers(2, 48)), st.integers(8, 120)
    mixing = torch.randn(dimension, dimension) / dimension**0.5
    return [(torch.randn(draw(counts), dimension) @ mixing + shift).relu() for shift in (0.5, draw(st.floats(0, 1)))]


def test_frechet_of_gaussians_that_share_their_axes():
    axes = torch.linalg.qr(torch.randn(5, 5, dtype=torch.float64)).Q
    means, deviations = torch.randn(2, 5, dtype=torch.float64), torch.rand(2, 5, dtype=torch.float64)
    first, second = (Moments(m, axes * d.square() @ axes.T) for m, d in zip(means, deviations, strict=True))
    assert frechet(first, second) == pytest.approx(
        float(means.diff(dim=0).square().sum() + deviations.diff(dim=0).square().sum())
    )


@given(feature_sets())
def test_frechet_is_torch_fidelitys_and_is_symmetric_and_zero_from_itself(sets):
    first, second = map(moments, sets)
    statistics = (metric_fid.fid_features_to_statistics(features.double()) for features in sets)
    (expected,) = metric_fid.fid_statistics_to_metric(*statistics, verbose=False).values()
    assert frechet(first, second) == pytest.approx(expected, abs=1e-4)
    assert frechet(second, first) == pytest.approx(expected, abs=1e-4)
    assert 0 <= frechet(first, first) < 1e-5


@given(feature_sets())
def test_a_pool_has_the_moments_of_the_union(sets):
    pool = metrics.Pool()
    for features in sets:
        pool.add(moments(features), len(features))
    torch.testing.assert_close(pool.moments(), moments(torch.cat(sets)))


@given(feature_sets())
def test_the_kernel_distance_is_torch_fidelitys(sets):
    first, second = (features[: min(map(len, sets))].double() for features in sets)
    expected = metric_kid.kid_features_to_metric(
        first, second, kid_subsets=1, kid_subset_size=len(first), verbose=False
    )
    assert float(metrics.squared_mmd(first, second)) == pytest.approx(expected[metric_kid.KEY_METRIC_KID_MEAN])


@pytest.mark.parametrize("shift", [0, 0.5])
def test_kid_is_unbiased_and_its_error_bar_is_its_real_spread(shift):
    # In one dimension, the cubic kernel compares the first three moments.
    expected = 3 * shift**2 + 3 * shift**4 + (shift**3 + 3 * shift) ** 2
    values, errors = np.array([metrics.kid(torch.randn(500, 1) + shift, torch.randn(400, 1)) for _ in range(200)]).T
    assert abs(values.mean() - expected) < 4 * values.std() / 200**0.5
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(values.std(), rel=0.25)


@given(feature_sets())
def test_precision_and_recall_are_torch_fidelitys_however_they_are_split(sets):
    generated, real = (features.double() + 1e-3 * torch.randn(features.shape) for features in sets)
    expected = metric_prc.prc_features_to_metric(generated, real, verbose=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(metrics, "NUMBERS_PER_PASS", 500)
        assert metrics.coverage(generated, real) == pytest.approx(expected["precision"])
        assert metrics.coverage(real, generated) == pytest.approx(expected["recall"])


def test_a_dropped_mode_halves_recall_and_leaves_precision():
    real, generated = torch.cat([torch.randn(500, 2), torch.randn(500, 2) + 50]) + 1e4, torch.randn(500, 2) + 1e4
    assert metrics.coverage(generated, real) > 0.95
    assert metrics.coverage(real, generated) == pytest.approx(0.5, abs=0.03)


def test_joint_frechet_sees_broken_tuples_whose_marginals_are_exact():
    def tuples(*, broken):
        first, second = (torch.randn(4000, 4) * torch.tensor([1, 1, 0.1, 0.1]) for _ in range(2))
        return [first, second if broken else first]

    assert metrics.joint_frechet(tuples(broken=False), tuples(broken=False)) < 0.01
    # Each kept pair of coordinates has deviations of (1, 1) against (sqrt(2), 0).
    expected = 2 * ((2**0.5 - 1) ** 2 + 1)
    assert metrics.joint_frechet(tuples(broken=True), tuples(broken=False)) == pytest.approx(expected, rel=0.05)


def test_relatedness_needs_no_likeness_and_is_lost_by_shuffling():
    first = torch.randn(60, 5)
    second = (first @ torch.randn(5, 9)).tanh()
    assert metrics.are_related(first, second)
    assert not metrics.are_related(first, second[torch.randperm(60)])
    assert not metrics.are_related(first, torch.ones(60, 3))


def test_sets_that_are_only_sorted_alike_are_seldom_taken_for_pairs():
    kinds = torch.eye(2).repeat_interleave(150, 0).repeat(1, 4)
    assert sum(metrics.are_related(*(0.6 * kinds + torch.randn(2, 300, 8))) for _ in range(20)) <= 6


@pytest.mark.parametrize("shift", [0, 1])
def test_dipd_is_the_mean_squared_difference_from_the_other_domains(shift):
    layouts = [torch.randn(6, 10) * scale for scale in (1, 2, 3)]
    expected = [np.mean([(a - b.roll(shift, 0)).square().mean() for b in layouts if b is not a]) for a in layouts]
    assert dipd(layouts, shift) == pytest.approx(expected, rel=1e-4)


def test_running_alignment_is_one_for_recoloured_copies_and_singles_out_an_unrelated_domain():
    shapes = (torch.rand(64, 1, 4, 4) > 0.5).float().repeat_interleave(4, 2).repeat_interleave(4, 3)
    assert alignment(torch.stack([shapes, 1 - shapes], 1)).tolist() == pytest.approx([1, 1], abs=1e-3)
    scores = alignment(torch.stack([shapes, -shapes, shapes.roll(1, 0)], 1))
    assert abs(scores[2]) < 0.1 < 0.3 < scores[0]


def test_a_collapsed_model_has_no_variety_and_no_alignment():
    tuples = torch.rand(1, 1, 3, 16, 16).expand(32, 2, -1, -1, -1)
    assert spread(tuples[:, 0]) < 1e-6
    assert alignment(tuples).abs().max() < 0.01


def test_mixing_falls_from_one_to_zero_as_sets_part():
    first, second = torch.randn(2, 600, 4)
    shifts = [10 * (torch.arange(600) < count)[:, None] for count in (0, 300, 600)]
    assert [metrics.mixing(first, second + shift) for shift in shifts] == pytest.approx([1, 2 / 3, 0], abs=0.08)
