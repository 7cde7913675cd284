import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from samewise.layers.adaptive import STEPS_PER_ADJUSTMENT, AdaptiveAugment
from samewise.layers.augment import augment, draw_transforms
from samewise.layers.modulated import ModulatedConv
from samewise.layers.resample import BINOMIAL, BOX, blur, conv_down, conv_up, double, halve
from samewise.layers.warp import warp_smoothly

FAMILIES = ["blit", "geometry", "colour"]


def augmented(images, family, probability):
    drawn = draw_transforms(images.shape, [family], probability, np.random.default_rng(0))
    return augment(images, {name: torch.from_numpy(matrices).float() for name, matrices in drawn.items()})


def test_scaling_activations_equals_a_demodulated_weight_per_sample():
    layer, x, styles = ModulatedConv(3, 5, 4, noisy=False), torch.randn(2, 3, 6, 7), torch.randn(2, 4)
    for image, scales, result in zip(x, layer.affine(styles), layer(x, styles, None), strict=True):
        weight = layer.weight * scales[:, None, None]
        weight = weight / weight.square().sum((1, 2, 3), keepdim=True).sqrt()
        torch.testing.assert_close(result, math.sqrt(2) * F.leaky_relu(F.conv2d(image, weight, padding=1), 0.2))


@pytest.mark.parametrize(("padding", "taps"), [(1, BINOMIAL), (2, BINOMIAL), (0, BOX), (1, BOX)])
def test_blur_has_exact_first_and_second_derivatives(padding, taps):
    x = torch.randn(1, 2, 4, 5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda y: blur(y, padding, taps), x)
    assert torch.autograd.gradgradcheck(lambda y: blur(y, padding, taps).square(), x)


def test_halving_is_every_second_pixel_of_the_blur_and_has_exact_derivatives():
    x = torch.randn(1, 2, 4, 6, dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(halve(x), blur(x, 1)[..., ::2, ::2])
    assert torch.autograd.gradcheck(halve, x)
    assert torch.autograd.gradgradcheck(lambda y: halve(y).square(), x)


def test_resampling_convolutions_keep_the_image_in_place():
    x, identity = torch.randn(1, 1, 8, 6), F.pad(torch.ones(1, 1, 1, 1), (1, 1, 1, 1))
    torch.testing.assert_close(conv_up(x, identity)[..., 1:-1, 1:-1], double(x)[..., 1:-1, 1:-1])
    halved = F.interpolate(x, scale_factor=0.5, mode="bilinear", antialias=True)[..., 1:-1, 1:-1]
    for weight in identity, torch.ones(1, 1, 1, 1):
        torch.testing.assert_close(conv_down(x, weight, None)[..., 1:-1, 1:-1], halved)


def test_a_smooth_warp_by_whole_pixels_loses_nothing():
    images = torch.randn(1, 3, 24, 30)
    torch.testing.assert_close(warp_smoothly(images, torch.eye(3)[None])[..., 5:-5, 5:-5], images[..., 5:-5, 5:-5])
    shifted = warp_smoothly(images, torch.tensor([[[1.0, 0, 2], [0, 1, 1], [0, 0, 1]]]))
    torch.testing.assert_close(shifted[..., 6:16, 6:16], images[..., 7:17, 8:18], atol=1e-4, rtol=0)


def test_geometry_keeps_a_flat_image_flat_to_its_border():
    flat = torch.full((8, 1, 16, 20), 0.5)
    torch.testing.assert_close(augmented(flat, "geometry", 1), flat, atol=1e-4, rtol=0)


def test_blits_only_move_pixels():
    images = torch.randn(8, 1, 16, 21)
    moved = augmented(images, "blit", 1)
    assert not torch.equal(moved, images)
    assert all(torch.isin(after, before).all() for after, before in zip(moved, images, strict=True))


def test_colour_changes_keep_grey_grey_and_treat_one_channel_alike():
    grey = torch.randn(8, 1, 4, 4)
    one, three = (augmented(x, "colour", 1) for x in (grey, grey.repeat(1, 3, 1, 1)))
    assert not torch.allclose(one, grey)
    torch.testing.assert_close(three, one.expand_as(three))


@pytest.mark.parametrize("family", FAMILIES)
def test_transforming_a_whole_batch_as_a_gpu_does_gives_the_same_images(family, monkeypatch):
    images = torch.randn(16, 3, 16, 20)
    some = augmented(images, family, 0.2)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    torch.testing.assert_close(augmented(images, family, 0.2), some)


def test_the_probability_decides_how_many_images_change():
    images = torch.randn(400, 3, 4, 4)
    for probability in 0, 0.2:
        same = (augmented(images, "colour", probability) == images).flatten(1).all(1)
        # Five transforms, of which the luma flip does nothing half the time.
        assert same.float().mean().item() == pytest.approx((1 - probability) ** 4 * (1 - probability / 2), abs=0.06)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("channels", [1, 3])
def test_a_gradient_penalty_differentiates_through_every_augmentation(family, channels):
    images, direction = torch.randn(2, 4, channels, 16, 20)

    def penalty(weight):
        x = images.clone().requires_grad_()
        score = (augmented(x, family, 1) * weight).sum()
        return torch.autograd.grad(score, x, create_graph=True)[0].square().sum()

    weight = torch.randn_like(images).requires_grad_()
    slope = (torch.autograd.grad(penalty(weight), weight)[0] * direction).sum()
    # The penalty is quadratic in the weight, so a central difference is exact.
    torch.testing.assert_close(
        slope, (penalty(weight + direction) - penalty(weight - direction)) / 2, rtol=1e-3, atol=0.05
    )


def test_the_strength_follows_overfitting_between_zero_and_its_limit():
    controller = AdaptiveAugment(FAMILIES, target=0.6, limit=0.5, ramp_images=2000)
    for sign, end in (1, 0.5), (-1, 0):
        for _ in range(20 * STEPS_PER_ADJUSTMENT):
            controller.observe(torch.full((8,), float(sign)))
            controller.adjust(8)
        assert controller.probability == end
