import json
import os

import numpy as np
import pytest
import torch
from hypothesis import settings
from PIL import Image

import samewise
from samewise.training.tensor_file import read_tensors

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# The networks here are tiny, and one thread keeps runs in this process and in others comparable bit for bit.
os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
torch.set_num_threads(1)

TINY = {"width": 4, "batch": 8, "device": "cpu"}


def write_squares(folder, colours, count=24, size=(16, 16)):
    """A domain per colour, of squares in random places on black."""
    rng = np.random.default_rng(0)
    for name, colour in colours.items():
        (folder / name).mkdir(parents=True)
        for number in range(count):
            pixels = np.zeros((*size, 3), np.uint8)
            top, left = rng.integers(1, np.array(size) - 7)
            pixels[top : top + 7, left : left + 7] = colour
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return folder


def log_of(run):
    return [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]


def assert_same_run(first, second):
    assert (first / "model.safetensors").read_bytes() == (second / "model.safetensors").read_bytes()
    states = (read_tensors(run / "state.safetensors")[0] for run in (first, second))
    torch.testing.assert_close(*states, rtol=0, atol=0)
    steps = [record["steps"] for record in log_of(second)]
    assert steps == sorted(set(steps))


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    os.environ["SAMEWISE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    return write_squares(tmp_path_factory.mktemp("squares"), {"green": (0, 255, 0), "red": (255, 0, 0)}, count=200)


@pytest.fixture(scope="session")
def trained(squares, tmp_path_factory, private_cache):
    """A finished run, too short to have learnt anything."""
    run = tmp_path_factory.mktemp("trained")
    samewise.train("generator", squares, run, images=320, **TINY)
    return run


@pytest.fixture(scope="session")
def translator(squares, tmp_path_factory, private_cache):
    """A finished run that has learnt to recolour squares, from a teacher of its own."""
    run = tmp_path_factory.mktemp("translator")
    samewise.train("translator", squares, run, images=12_000, width=8, device="cpu")
    return run
