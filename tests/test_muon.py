import pytest
import torch

from samewise.training.muon import MuonSettings, orthogonalised
from samewise.training.optimiser import Adam

SETTINGS = MuonSettings(gain=2, momentum=0.9, decay=0.5)


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_singular_values_move_to_about_one_and_directions_stay(shape):
    left, _, right = torch.linalg.svd(torch.randn(3, *shape), full_matrices=False)
    matrices = left * torch.logspace(-2, 0, 8) @ right * torch.tensor([1e-4, 1, 1e4]).view(3, 1, 1)
    inner = left.mT @ orthogonalised([matrices])[0] @ right.mT
    assert (inner - torch.eye(8)).abs().max() < 0.35


def test_matrices_that_go_through_together_do_not_affect_each_other():
    batches = [torch.randn(2, 8, 40), 1e3 * torch.randn(1, 20, 8), torch.zeros(3, 8, 8)]
    torch.testing.assert_close(
        orthogonalised(batches), [orthogonalised([own])[0] for own in batches], atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("scale", [0, 1e-30, 1e17, 1e19, 1e30])
def test_no_finite_gradient_spoils_a_kernel(scale):
    kernel = torch.nn.Parameter(torch.zeros(8, 4, 3, 3))
    Adam([kernel], (0.9, 0.99), muon=SETTINGS).descend({"loss": (kernel * scale * torch.randn(8, 4, 3, 3)).sum()}, 0.1)
    assert kernel.isfinite().all()


def test_steps_agree_with_torchs_muon():
    kernel = torch.nn.Parameter(torch.zeros(8, 4, 3, 3).contiguous(memory_format=torch.channels_last))
    matrix = torch.nn.Parameter(torch.zeros(8, 36))
    ours, theirs = Adam([kernel], (0.9, 0.99), muon=SETTINGS), torch.optim.Muon([matrix], 0.2, 0.5, 0.9)
    for slope in torch.randn(4, 8, 36):
        ours.descend({"loss": (kernel.flatten(1) * slope).sum()}, 0.1)
        matrix.grad = slope
        theirs.step()
    assert (kernel.flatten(1) - matrix).norm() < 0.05 * matrix.norm()


def test_kernels_set_apart_take_steps_of_their_own_length():
    first, second = (torch.nn.Parameter(torch.zeros(8, 4, 3, 3)) for _ in range(2))
    optimiser = Adam([first, second], (0.9, 0.99), muon=SETTINGS, muon_apart=([second], MuonSettings(1, 0.9)))
    optimiser.descend({"loss": ((first + second) * torch.randn(8, 4, 3, 3)).sum()}, 0.1)
    assert second.norm() > 0
    torch.testing.assert_close(first, 2 * second)


def test_a_non_finite_step_changes_nothing_and_a_kernel_outside_the_step_stays():
    layers = torch.nn.Conv2d(4, 4, 1), torch.nn.Conv2d(4, 4, 1)
    network, images = torch.nn.Sequential(*layers), torch.randn(2, 4, 3, 3)
    optimiser = Adam(network.parameters(), (0.9, 0.99), muon=SETTINGS)
    optimiser.descend({"loss": network(images).sum()}, 0.1)
    before = [tensor.clone() for tensor in (*network.parameters(), *optimiser.buffers())]
    optimiser.descend({"loss": network(images).sum() * torch.nan}, 0.1)
    assert all(map(torch.equal, before, (*network.parameters(), *optimiser.buffers()), strict=True))
    optimiser.descend({"loss": network(images).sum()}, 0.1, only=layers[1])
    assert list(map(torch.equal, before, network.parameters(), strict=False)) == [True, True, False, False]
