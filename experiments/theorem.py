"""The paper's theorem, on vectors whose content and style are known. Run it again to go on from where it stopped.

A model is z = eps + m * f_u(eps), the product's own, then an invertible network of small MLPs. Maximum likelihood
matches each domain's distribution, which is all that the theorem asks. Concatenation gives the MLPs the label instead.
"""

import json
import math
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import tyro
from common import markdown_table, mean_and_range, run_all
from scipy.optimize import linear_sum_assignment
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import scale
from torch import nn

from samewise import files
from samewise.generator.flows import SigmoidFlow
from samewise.generator.latent import DomainLatent
from samewise.generator.mapping import Label

CONTENT = 2
CONDITION = 3  # of each linear map in the mixing
MOST_DOMAINS = 32
TEST_POINTS = 2000
BATCH, RATE, SPARSITY = 512, 0.01, 0.2


class World:
    """x = g(content, f_u(style)), with standard normal content and style. More domains extend the same world."""

    def __init__(self, style, seed):
        self.style, self.size, self.rng = style, style + CONTENT, torch.Generator().manual_seed(seed)
        # Mere rotations would make the true map between domains the shortest one, which most models find.
        left, right = torch.linalg.qr(self.normal(2, 3, self.size, self.size)).Q
        self.matrices = left * torch.logspace(-0.5, 0.5, self.size, base=CONDITION) @ right
        shift, log_scale, skew = 2 * torch.rand(3, MOST_DOMAINS, style, generator=self.rng) - 1
        self.shift, self.scale, self.skew = 2 * shift, log_scale.exp(), 0.6 * skew

    def normal(self, *shape):
        return torch.randn(shape, generator=self.rng)

    def latents(self, eps, domains):
        """Style first. The slope of e + skew * sqrt(1 + e^2) stays between 0.4 and 1.6."""
        style, content = eps.split([self.style, CONTENT], 1)
        style = style + self.skew[domains] * (1 + style.square()).sqrt()
        return torch.cat([self.shift[domains] + self.scale[domains] * style, content], 1)

    def observe(self, eps, domains):
        """Three linear maps, with a smooth leaky ReLU between them."""
        x = self.latents(eps, domains) @ self.matrices[0]
        for matrix in self.matrices[1:]:
            x = (0.4 * x + 0.6 * F.softplus(x, beta=2)) @ matrix
        return x


class Coupling(nn.Module):
    """A linear map, then half the coordinates shift and scale the others."""

    def __init__(self, size, labels):
        super().__init__()
        self.matrix, self.half_size = nn.Parameter(torch.linalg.qr(torch.randn(size, size)).Q), size // 2
        outputs = 2 * (size - self.half_size)
        self.mlp = nn.Sequential(nn.Linear(self.half_size + labels, 32), nn.SiLU(), nn.Linear(32, outputs))
        nn.init.zeros_(self.mlp[-1].weight)

    def affine(self, kept, labels):
        shift, log_scale = self.mlp(torch.cat([kept, labels], 1)).chunk(2, 1)
        return shift, 2 * (log_scale / 2).tanh()

    def forward(self, x, labels):
        kept, moved = (x @ self.matrix).tensor_split([self.half_size], 1)
        shift, log_scale = self.affine(kept, labels)
        return torch.cat([kept, moved * log_scale.exp() + shift], 1), log_scale.sum(1) + self.matrix.slogdet()[1]

    def inverse(self, z, labels):
        kept, moved = z.tensor_split([self.half_size], 1)
        shift, log_scale = self.affine(kept, labels)
        return torch.cat([kept, (moved - shift) / log_scale.exp()], 1) @ self.matrix.inverse()


class Model(nn.Module):
    """Every latent is a candidate: it is told neither which are style nor how many."""

    def __init__(self, size, domains, method):
        super().__init__()
        self.domains, width = domains, size if method == "concat" else 0
        self.label = Label(domains, width)
        self.couplings = nn.ModuleList(Coupling(size, width) for _ in range(8))
        self.last = nn.Linear(size, size)
        nn.init.orthogonal_(self.last.weight)
        self.latent = DomainLatent(SigmoidFlow(domains, size), size) if method == "flow" else None

    def encode(self, x, domains):
        total, label = self.last.weight.slogdet()[1], self.label(x[:, :0], domains)
        for coupling in self.couplings:
            x, log_determinant = coupling(x, label)
            total = total + log_determinant
        return self.last(x), total

    def generate(self, eps, domains):
        z = self.latent(eps, domains) if self.latent else eps
        x, label = (z - self.last.bias) @ self.last.weight.T.inverse(), self.label(z[:, :0], domains)
        for coupling in reversed(self.couplings):
            x = coupling.inverse(x, label)
        return x

    def log_likelihood(self, x, domains):
        eps, total = self.encode(x, domains)
        if self.latent:
            eps, slopes = self.pull_back(eps, domains)
            total = total - slopes.log().sum(1)
        return total - (eps.square() + math.log(2 * math.pi)).sum(1) / 2

    def pull_back(self, z, domains):
        """eps and dz/deps, with gradients: a look-up in each domain's map, then one step of Newton's method."""
        with torch.no_grad():
            grid, count = torch.linspace(-6, 6, 49), self.domains
            inputs = grid.repeat(count)[:, None].expand(-1, z.shape[1])
            table = self.latent(inputs, torch.arange(count).repeat_interleave(len(grid))).unflatten(0, (count, -1))
            rows = table.mT[domains].contiguous()
            cell = (torch.searchsorted(rows, z[..., None].contiguous()) - 1).clamp(0, len(grid) - 2)
            low, high = (rows.gather(2, cell + n)[..., 0] for n in (0, 1))
            slopes = (high - low) / (grid[1] - grid[0])
            near = grid[cell[..., 0]] + (z - low) / slopes
        eps = near + (z - self.latent(near, domains)) / slopes
        return eps, (self.latent(eps + 0.01, domains) - self.latent(eps - 0.01, domains)) / 0.02


def train(world, domains, method, steps):
    """On fresh points at every step, since the theorem is about distributions, not samples."""
    model, labels = Model(world.size, domains, method), torch.arange(BATCH) % domains
    optimiser = torch.optim.Adam(model.parameters(), betas=(0.9, 0.99), fused=True)
    for step in range(steps):
        progress, x = step / steps, world.observe(world.normal(BATCH, world.size), labels)
        optimiser.param_groups[0]["lr"] = RATE * np.interp(progress, (0, 0.03, 0.6, 1), (0, 1, 1, 0))
        loss = -model.log_likelihood(x, labels).mean()
        if model.latent:  # a closed entry never reopens, so the penalty waits until the flow has found its place
            loss = loss + SPARSITY * np.interp(progress, (0.2, 0.3), (0, 1)) * model.latent.penalty()
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimiser.step()
    return model.requires_grad_(False)


def explained(inputs, targets):
    """R^2 of a kernel regression, on points that it was not fitted to."""
    if not inputs.shape[1]:
        return 0.0
    inputs, half = scale(inputs.double()), len(inputs) // 2
    regression = KernelRidge(1e-2, kernel="rbf", gamma=0.25 / inputs.shape[1]).fit(inputs[:half], targets[:half])
    return regression.score(inputs[half:], targets[half:])


def mean_correlation(true, found, labels):
    """Of ranks, as style is identified up to monotone maps. Within domains, or the label alone would earn much."""

    def ranks(values):
        return F.normalize(values.argsort(0).argsort(0) - (len(values) - 1) / 2, dim=0)

    within = [ranks(true[labels == domain]).T @ ranks(found[labels == domain]) for domain in labels.unique()]
    correlations = torch.stack(within).mean(0).abs().numpy()
    return correlations[linear_sum_assignment(correlations, maximize=True)].sum() / true.shape[1]


def score(world, model, domains):
    eps, labels = world.normal(TEST_POINTS, world.size), torch.arange(TEST_POINTS) % domains
    others = (labels + 1 + torch.arange(TEST_POINTS) // domains % (domains - 1)) % domains
    x, counterparts = world.observe(eps, labels), world.observe(eps, others)
    z = model.encode(x, labels)[0]
    found = model.generate(model.latent.inverse(z, labels) if model.latent else z, others)
    chance = (counterparts - world.observe(eps.roll(1, 0), others)).norm(dim=1).mean()
    jacobians = torch.vmap(torch.func.jacrev(lambda e, u: world.observe(e[None], u[None])[0]))(eps, labels)
    best = -jacobians.slogdet()[1] - (eps.square() + math.log(2 * math.pi)).sum(1) / 2
    scores = {
        "gap": (best - model.log_likelihood(x, labels)).mean(),
        "tuple_error": (found - counterparts).norm(dim=1).mean() / chance,
    }
    if model.latent:
        is_style, (style, content) = model.latent.mask > 0, world.latents(eps, labels).tensor_split([world.style], 1)
        scores["mcc"] = mean_correlation(style, z[:, is_style], labels)
        scores["mcc_observed"] = mean_correlation(style, x, labels)
        scores["r2"] = explained(z[:, ~is_style], content.numpy())
        scores["dimension"] = is_style.sum()
    return {name: float(value) for name, value in scores.items()}


def result(out, style, steps, domains, method, seed):
    path = out / f"style={style}-steps={steps}-domains={domains}-{method}-seed={seed}.json"
    if not path.exists():
        torch.manual_seed(seed)
        world = World(style, seed)
        files.write(path, json.dumps(score(world, train(world, domains, method, steps), domains)).encode())
    return json.loads(path.read_text())


COLUMNS = {
    "Style MCC": ("flow", "mcc"),
    "MCC of x itself": ("flow", "mcc_observed"),
    "Content R²": ("flow", "r2"),
    "Tuple error": ("flow", "tuple_error"),
    "Tuple error, concatenation": ("concat", "tuple_error"),
    "Misfit": ("flow", "gap"),
    "Misfit, concatenation": ("concat", "gap"),
}


def main(
    out: Path = Path("runs/theorem"),
    style: int = 2,
    domains: tuple[int, ...] = (2, 3, 4, 5, 7, 9),
    steps: int = 4000,
    seeds: int = 5,
    jobs: int = 2,
):
    """Train and score every run, then write OUT/results.md.

    Args:
        out: Holds each run's scores. Give a new one after changing the code.
        style: The true style dimension, n.
        domains: The counts to try, each from 2 to 32.
        steps: The budget of each run.
        seeds: Each is another world, and another start.
        jobs: Runs at a time, each on one thread.
    """
    runs = [(count, method, seed) for seed in range(seeds) for count in domains for method in ("flow", "concat")]
    found = dict(zip(runs, run_all([partial(result, out, style, steps, *run) for run in runs], jobs), strict=True))
    rows = [
        [count, " ".join(f"{found[count, 'flow', seed]['dimension']:.0f}" for seed in range(seeds))]
        + [mean_and_range([found[count, method, s][key] for s in range(seeds)], 2) for method, key in COLUMNS.values()]
        for count in domains
    ]
    text = f"Style dimension {style}, {steps:,} steps a run, {seeds} seed(s).\n\n"
    text += markdown_table(["Domains", "Learnt style dimension", *COLUMNS], rows)
    files.write(out / "results.md", text.encode())
    print(text)


if __name__ == "__main__":
    tyro.cli(main)
