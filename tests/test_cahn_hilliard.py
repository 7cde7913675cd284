import math

import numpy as np
import pytest
import tifffile
import torch

import samewise
from samewise import SamewiseError
from samewise.cli import main
from samewise.data.cahn_hilliard import Simulation, evolve

SMALL = {"size": 16, "count": 3, "test_count": 2, "test_futures": 4, "target_time": 20}


def run(fields, duration, **parameters):
    return evolve(fields, duration, Simulation(**parameters), torch.Generator().manual_seed(0))


def squared_waves(side):
    waves = 2 * math.pi * torch.fft.fftfreq(side, dtype=torch.float64)
    return waves[:, None] ** 2 + waves**2


def free_energy(fields, kappa):
    slopes = (squared_waves(fields.shape[-1]) * torch.fft.fft2(fields, norm="ortho").abs() ** 2).sum((-2, -1))
    return ((fields**2 - 1) ** 2 / 4).sum((-2, -1)) + kappa / 2 * slopes


def read(folder):
    return {str(path.relative_to(folder)): tifffile.imread(path) for path in sorted(folder.rglob("*.tif"))}


@pytest.mark.parametrize("side", [16, 21])
def test_mass_is_conserved_while_the_phases_separate(side):
    start = 0.1 * torch.randn(3, side, side) + torch.tensor([-0.2, 0, 0.3]).view(3, 1, 1)
    end = run(start, 150)
    assert torch.allclose(end.mean((1, 2)), start.mean((1, 2)), atol=1e-6)
    assert end.std((1, 2)).min() > 0.5


@pytest.mark.parametrize("time_step", [0.25, 2])
def test_without_noise_the_free_energy_falls_at_every_step(time_step):
    fields = [0.3 * torch.randn(3, 24, 24, dtype=torch.float64)]
    for _ in range(200):
        fields.append(run(fields[-1], time_step, theta=0, time_step=time_step))
    assert (free_energy(torch.stack(fields), Simulation().kappa).diff(dim=0) < 0).all()


@pytest.mark.parametrize(("down", "across", "kappa"), [(0, 2, 2), (2, 1, 0.5), (-3, 4, 2)])
def test_a_faint_wave_grows_or_fades_at_the_linear_rate(down, across, kappa):
    places = torch.arange(32, dtype=torch.float64) * 2 * math.pi / 32
    wave, squared = 1e-4 * torch.cos(down * places[:, None] + across * places), squared_waves(32)[down, across]
    rate = (run(wave, 2, theta=0, kappa=kappa, time_step=0.002).norm() / wave.norm()).log() / 2
    assert rate.item() == pytest.approx(float(squared * (1 - kappa * squared)), rel=0.01)


def test_noise_fills_each_stable_wave_to_its_thermal_variance():
    fields = run(torch.zeros(200, 16, 16, dtype=torch.float64), 3, theta=1e-6, time_step=0.005)
    power, squared = (torch.fft.fft2(fields, norm="ortho").abs() ** 2).mean(0), squared_waves(16)
    settled = (squared > 1) & (squared < 2)
    assert (power * (2 * squared - 1))[settled].mean().item() == pytest.approx(1e-6, rel=0.06)


def test_the_command_writes_conditions_with_futures_that_follow_from_them(tmp_path):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]
    main(["dataset", "chc", "--out", str(tmp_path), "--theta=0", *options])
    fields = read(tmp_path)
    assert len(fields) == 3 * 2 + 2 * 5
    for name, future in ("train/condition/000002", "00"), ("test/condition/000001", "03"):
        expected = run(torch.from_numpy(fields[f"{name}.tif"]), 15, theta=0)
        assert np.allclose(fields[f"{name.replace('condition', 'target')}/{future}.tif"], expected, atol=1e-5)


def test_every_field_differs_and_the_seed_alone_decides_the_test_set(tmp_path):
    first, longer, other = (
        read(samewise.dataset("chc", tmp_path / str(number), **SMALL | change))
        for number, change in enumerate([{}, {"count": 5}, {"seed": 1}])
    )
    assert len({field.tobytes() for field in (*first.values(), *other.values())}) == 2 * len(first)
    assert all(np.array_equal(field, longer[name]) for name, field in first.items() if name.startswith("test"))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("chc", {"kappa": 0}, "kappa = 0 is not valid"),
        ("chc", {"target_time": 5}, "after the condition time"),
        ("chc", {"time_step": 1e-9}, "limit is 1,000,000 steps"),
        ("chc", {"theta": 1000}, "blew up"),
        ("chc", {"source": "demo"}, "give it no --source"),
        ("mnist7", {"test_count": 1}, "--test-count is for chc"),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(tmp_path, name, options, message):
    with pytest.raises(SamewiseError, match=message):
        samewise.dataset(name, tmp_path / "out", **(SMALL if name == "chc" else {}) | options)
    assert not (tmp_path / "out").exists()
