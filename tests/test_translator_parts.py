import pytest
import torch
import torch.nn.functional as F

from samewise.translator.blocks import Block, Stem, after_doubling, conv, rescaled, resized, then_halved
from samewise.translator.local_rule import SYMMETRIES, LocalRule, imitation_errors


def imitate(rule, images, symmetry):
    return rule(images, torch.tensor([0]), torch.tensor([1]), torch.ones(1, 4), torch.from_numpy(SYMMETRIES[symmetry]))


def test_a_stem_amplifies_differences_between_neighbours_and_not_brightness():
    plain, keen = Stem(3, 4, 1), Stem(3, 4, 8)
    keen.load_state_dict(plain.state_dict())
    flat, detail = torch.rand(1, 3, 1, 1).expand(1, 3, 3, 3), torch.randn(1, 3, 3, 3)
    detail -= detail.mean((2, 3), keepdim=True)
    assert torch.allclose(keen(flat + detail)[..., 1, 1], plain(flat + 8 * detail)[..., 1, 1], atol=1e-5)


@pytest.mark.parametrize("late", [False, True])
def test_only_a_block_that_halves_late_sees_the_finest_stripes(late):
    block, stripes = Block(4, 4, down=True, late=late), torch.tensor([-1.0, 1]).repeat(1, 4, 8, 4)
    bright = torch.full_like(stripes, 2)  # so that the first activation is linear
    with torch.no_grad():
        block.first.weight.zero_()[:, :, 1, 1] = torch.eye(4)
        block.first.bias.fill_(-2)
    seen = block(bright + stripes)[0] - block(bright)[0]
    assert (seen.abs().max() > 1e-3) == late


@pytest.mark.parametrize("size", [(8, 6), (7, 6)])
def test_convolutions_that_resize_equal_the_two_steps_apart(size):
    layer, images = conv(3, 5, 3), torch.randn(2, 3, *size)
    halved = F.avg_pool2d(layer(images), 2, ceil_mode=True)
    torch.testing.assert_close(then_halved(layer, images), halved)
    torch.testing.assert_close(after_doubling(layer, halved[:, :3], size), layer(resized(halved[:, :3], size)))


def test_normalising_is_instance_normalisation():
    images, (scale, shift) = 3 * torch.randn(2, 3, 5, 4) + 2, torch.randn(2, 3, 1, 1)
    wanted = F.instance_norm(images, weight=scale.flatten(), bias=shift.flatten())
    torch.testing.assert_close(rescaled(images, scale, shift, normalised=True), wanted)


@pytest.mark.parametrize("symmetry", range(8))
def test_a_local_rule_reads_only_the_nearest_pixels_however_it_is_turned(symmetry):
    images = torch.randn(1, 3, 7, 10, requires_grad=True)
    imitate(LocalRule(3, 2, 4), images, symmetry)[..., 2, 6].sum().backward()
    read = images.grad.abs().sum((0, 1)).nonzero()
    assert read.tolist() == [[row, column] for row in (1, 2, 3) for column in (5, 6, 7)]


def test_over_all_symmetries_a_local_rule_has_no_direction():
    rule, images = LocalRule(3, 2, 4), torch.randn(1, 3, 7, 10)

    def mean(images):
        return torch.stack([imitate(rule, images, symmetry) for symmetry in range(8)]).mean(0)

    assert torch.allclose(mean(images.rot90(1, (2, 3))), mean(images).rot90(1, (2, 3)), atol=1e-5)
    assert torch.allclose(mean(images.flip(3)), mean(images).flip(3), atol=1e-5)


def test_the_rule_and_the_translator_each_move_only_themselves():
    both = [torch.rand(1, 3, 4, 4, requires_grad=True) for _ in range(2)]
    errors = imitation_errors(*both)
    moved = [[slope is not None for slope in torch.autograd.grad(e, both, allow_unused=True)] for e in errors]
    assert moved == [[True, False], [False, True]]
