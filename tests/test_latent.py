"""Laws of z = eps + m * f_u(eps), for both flows and any weights, and of the content prior."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from samewise.generator.flows import SeluFlow, SigmoidFlow
from samewise.generator.latent import DomainLatent, SigmoidLatent
from samewise.generator.prior import MixturePrior

DOMAINS, CANDIDATES, LATENT = 3, 4, 6


@st.composite
def latents(draw, kind=DomainLatent):
    torch.manual_seed(draw(st.integers(0, 2**16)))
    flow = SigmoidFlow(DOMAINS, CANDIDATES) if draw(st.booleans()) else SeluFlow(DOMAINS, CANDIDATES, 8, 2, 1)
    latent = kind(flow, CANDIDATES).double().requires_grad_(False)
    for parameter in flow.parameters():
        parameter.add_(torch.randn_like(parameter))
    gates = draw(st.lists(st.floats(-1, 3), min_size=CANDIDATES, max_size=CANDIDATES))
    latent.gates.copy_(torch.tensor(gates))
    return latent


def draws(count=30):
    return 3 * torch.randn(count, LATENT, dtype=torch.float64), torch.arange(count) % DOMAINS


@given(latents(), st.integers(0, DOMAINS - 1))
def test_the_flow_and_the_map_are_strictly_increasing(latent, domain):
    eps = torch.linspace(-3, 3, 100, dtype=torch.float64)[:, None].expand(-1, LATENT)
    domains = torch.full((100,), domain)
    assert (latent(eps, domains).diff(dim=0) > 0).all()
    rises = latent.flow(eps[:, :CANDIDATES], domains).diff(dim=0)
    # SELU's lower tail flattens below what floats can resolve.
    assert (rises > (0 if isinstance(latent.flow, SigmoidFlow) else -1e-12)).all()


@given(latents())
def test_each_component_depends_on_itself_alone(latent):
    eps, domains = draws(3)
    jacobian = torch.autograd.functional.jacobian(lambda x: latent(x, domains), eps).view(3 * LATENT, -1)
    assert torch.equal(jacobian, jacobian.diag().diag())
    assert (jacobian.diag() >= 1).all()


@given(latents() | latents(SigmoidLatent))
def test_the_inverse_recovers_eps(latent):
    eps, domains = draws()
    torch.testing.assert_close(latent.inverse(latent(eps, domains), domains), eps)


@given(latents())
def test_domains_agree_exactly_where_the_mask_is_zero_and_nowhere_else(latent):
    eps, domains = draws()
    closed = torch.cat([latent.mask == 0, torch.ones(LATENT - CANDIDATES, dtype=torch.bool)])
    first, second = latent(eps, domains), latent(eps, (domains + 1) % DOMAINS)
    assert (latent.mask >= 0).all()
    assert torch.equal((first == second).all(0), closed)
    assert torch.equal(first[:, closed], eps[:, closed])


@given(latents(SigmoidLatent))
def test_the_sigmoid_mask_blends_eps_with_the_flow(latent):
    eps, domains = draws()
    candidates = eps[:, :CANDIDATES]
    expected = candidates.lerp(latent.flow(candidates, domains), latent.gates.sigmoid())
    torch.testing.assert_close(latent(eps, domains)[:, :CANDIDATES], expected)


def test_the_sigmoid_flow_is_finite_far_into_the_tails():
    x = torch.tensor([[-1e4], [1e4]], requires_grad=True)
    y = SigmoidFlow(1, 1)(x, torch.zeros(2, dtype=torch.long))
    assert y.isfinite().all()
    assert (torch.autograd.grad(y.sum(), x)[0] > 0).all()


def test_the_penalty_closes_unused_entries_exactly_and_leaves_the_needed_one():
    latent = DomainLatent(SigmoidFlow(2, CANDIDATES), CANDIDATES)
    optimiser = torch.optim.Adam(latent.parameters(), 0.02, betas=(0.9, 0.99))
    for _ in range(1000):
        eps, domains = torch.randn(64, CANDIDATES), torch.arange(64) % 2
        target = eps + torch.tensor([4.0, 0, 0, 0]) * (2 * domains[:, None] - 1)
        ((latent(eps, domains) - target).square().mean() + 0.1 * latent.penalty()).backward()
        optimiser.step()
        optimiser.zero_grad()
    assert (latent.mask > 0).tolist() == [True, False, False, False]


def test_the_penalty_cannot_close_a_spared_entry():
    latent = DomainLatent(SigmoidFlow(2, CANDIDATES), CANDIDATES)
    latent.gates.data = torch.tensor([0.5, 0.9, -0.01, 0.3])
    assert torch.autograd.grad(latent.penalty(spared=1), latent.gates)[0].tolist() == [0.25, 0, -0.25, 0.25]


def test_an_unfitted_prior_is_standard_normal():
    normal = torch.randn(50, 4)
    normal[:2, 0] = torch.tensor([-40, 40])
    assert torch.equal(MixturePrior(7, 3)(normal), normal[:, 1:])


def test_a_fitted_prior_keeps_the_clusters_shares_and_stays_out_of_the_gap():
    codes = 0.2 * torch.randn(2000, 2) + torch.where(torch.rand(2000, 1) < 0.25, 3.0, -3.0)
    prior = MixturePrior(8, 2)
    prior.fit(codes, torch.full_like(codes, 0.01), distinct=2000)
    drawn = prior(torch.randn(4000, 3))
    assert (drawn[:, 0] > 0).float().mean().item() == pytest.approx(0.25, abs=0.03)
    assert drawn.abs().min() > 1.5


def test_a_few_images_get_a_single_component():
    codes = torch.randn(10, 2).repeat(100, 1)
    prior = MixturePrior(8, 2)
    prior.fit(codes, torch.zeros_like(codes), distinct=10)
    assert prior.weights.count_nonzero() == 1
    assert torch.cdist(prior(torch.randn(200, 3)), codes).min(1).values.median() > 0.1
