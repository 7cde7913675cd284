"""A few true pairs tell a generator how its domains lie."""

import shutil
import signal

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import TINY, assert_same_run
from PIL import Image

import samewise
from samewise import SamewiseError
from samewise.generator.poses import Poses, find_warp
from samewise.generator.trainee import GeneratorTrainee


def blobs(count=6, size=(48, 48)):
    return F.interpolate(torch.randn(count, 1, 9, 9), size, mode="bicubic").mul(3).tanh()


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_quarter_turns_and_mirrors_are_found_exactly_whatever_the_polarity(turns, mirrored):
    upright, poses, second = blobs(), Poses(2), torch.ones(6, dtype=torch.long)
    turned = (upright.flip(3) if mirrored else upright).rot90(turns, (2, 3))
    poses.fit(torch.stack([upright, -turned], 1))
    torch.testing.assert_close(poses(upright, second), turned, atol=1e-4, rtol=0)
    torch.testing.assert_close(poses.undo(turned, second), upright, atol=1e-4, rtol=0)


@pytest.mark.parametrize("size", [(48, 48), (72, 96)])
def test_other_warps_are_found_to_within_a_pixel(size):
    images, poses = blobs(size=size), Poses(1)
    poses.warps[0] = torch.tensor([[0.8, -0.3, 3], [0.3, 0.8, -2], [0, 0, 1]])
    found = find_warp(images, poses(images, torch.zeros(6, dtype=torch.long)))
    assert ((found - poses.warps[0]).abs() @ torch.tensor([size[1] / 2, size[0] / 2, 1])).max() < 1


def test_pairs_that_no_warp_explains_get_none():
    assert torch.equal(find_warp(blobs(), blobs()), torch.eye(3))


@pytest.fixture
def turned(squares, tmp_path):
    """Data whose red squares are upside down, and four pairs that say so."""
    for number in range(4):
        green = np.asarray(Image.open(squares / f"green/{number}.png"))
        for domain, pixels in ("green", green), ("red", green[::-1, :, [1, 0, 2]]):
            (tmp_path / "pairs" / domain).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(tmp_path / f"pairs/{domain}/{number}.png")
    return tmp_path / "pairs"


def test_tuples_and_translations_follow_the_pairs(squares, turned, tmp_path):
    model = samewise.train("generator", squares, tmp_path / "run", pairs=turned, images=12_000, width=8, device="cpu")
    tuples = model.sample(100)
    green = tuples["green"][..., 1] > 127
    for red in tuples["red"], model.translate(tuples["green"], "red"):
        red = red[:, ::-1, :, 0] > 127
        assert (green & red).sum() / (green | red).sum() > 0.75


def test_a_run_resumes_with_its_pairs_and_refuses_others(squares, turned, tmp_path, monkeypatch):
    options, step = {"pairs": turned, "images": 320, **TINY}, GeneratorTrainee.step
    samewise.train("generator", squares, tmp_path / "unbroken", **options)

    def stopping(self, now):
        if now.number == 12:
            signal.raise_signal(signal.SIGINT)
        return step(self, now)

    monkeypatch.setattr(GeneratorTrainee, "step", stopping)
    with pytest.raises(KeyboardInterrupt):
        samewise.train("generator", squares, tmp_path / "broken", **options)
    shutil.copy(squares / "red/9.png", turned / "red/9.png")
    with pytest.raises(SamewiseError, match="have changed"):
        samewise.resume(tmp_path / "broken")
    (turned / "red/9.png").unlink()
    samewise.resume(tmp_path / "broken")
    assert_same_run(tmp_path / "unbroken", tmp_path / "broken")


def test_files_without_a_partner_are_named(squares, turned, tmp_path, capsys):
    (turned / "red/3.png").unlink()
    samewise.train("generator", squares, tmp_path / "run", pairs=turned, images=16, **TINY)
    assert "Known pairs: 3; 1 file(s) are unreadable or lack a namesake, such as green/3.png" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (shutil.rmtree, {}, "does not exist"),
        (lambda pairs: (pairs / "red").rename(pairs / "pink"), {}, "those of the data, green, red"),
        (lambda pairs: [p.rename(p.with_stem(f"9{p.stem}")) for p in [*pairs.glob("red/*")]], {}, "namesake"),
        (str, {"recipe": "plain"}, "default recipe"),
    ],
)
def test_unusable_pairs_are_refused_and_leave_no_run(squares, turned, tmp_path, spoil, options, message):
    spoil(turned)
    with pytest.raises(SamewiseError, match=message):
        samewise.train("generator", squares, tmp_path / "run", pairs=turned, images=16, **TINY | options)
    assert not (tmp_path / "run").exists()
