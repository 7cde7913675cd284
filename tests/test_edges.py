import pytest
import torch
import torch.nn.functional as F
from conftest import edge_mismatch

from samewise.layers.edges import contrast_mismatch, edge_drift


@pytest.fixture
def square():
    image = -torch.ones(1, 1, 48, 56)
    image[..., 14:30, 16:32] = 1
    return image


def test_contrast_ignores_colour_and_forgives_thickness_but_not_another_place(square):
    assert contrast_mismatch(square, -square * torch.tensor([1, 0.5, 0]).view(3, 1, 1)) < 1e-3
    outline = F.max_pool2d(square, 3, 1, 1) - square
    assert contrast_mismatch(square, outline) < edge_mismatch(square, outline) / 3
    assert contrast_mismatch(square, square.roll(16, 3)) > 0.3


@pytest.mark.parametrize("axis", [2, 3])
@pytest.mark.parametrize("shift", [-1, 1])
def test_drift_sees_a_shift_and_not_growth(square, axis, shift):
    assert edge_drift(square, square.roll(shift, axis)) > 0.3
    assert edge_drift(square, F.max_pool2d(square, 3, 1, 1)) < 0.03
