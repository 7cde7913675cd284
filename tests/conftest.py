import json
import os
from dataclasses import replace

import huggingface_hub.constants
import numpy as np
import pytest
import timm
import torch
from hypothesis import settings
from PIL import Image
from safetensors.torch import save_file
from torchvision.models import vgg

import samewise
from samewise.cli import main
from samewise.data.write import write_image
from samewise.generator import recipes
from samewise.generator.trainee import GeneratorTrainee
from samewise.layers.adaptive import AdaptiveAugment
from samewise.layers.edges import edge_map
from samewise.training.tensor_file import read_tensors

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

huggingface_hub.constants.HF_HUB_OFFLINE = True  # no test reaches the network

# The networks here are tiny, and one thread keeps runs in this process and in others comparable bit for bit.
os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
torch.set_num_threads(1)

TINY = {"width": 4, "batch": 8, "device": "cpu"}


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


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


def write_pairs(folder, count, futures=1, seed=0):
    """Float fields of 16x16. A target is its condition's level, far from 0, plus noise of deviation 2."""
    rng = np.random.default_rng(seed)
    (folder / "condition").mkdir(parents=True)
    for number in range(count):
        level = rng.standard_normal()
        np.save(folder / f"condition/{number}.npy", np.full((16, 16), level))
        for future in range(futures):
            target = 300 + 10 * level + 2 * rng.standard_normal((16, 16, 1))
            write_image(folder / f"target/{number}/{future}", target.astype(np.float32))
    return folder


def small_paper(*arguments, paper=recipes.paper):
    settings = paper(*arguments)
    return replace(settings, architecture=replace(settings.architecture, latent=16, candidates=8, style_width=16))


def augment_strongly(patch):
    """Any score counts as overfitting, so that augmentation is soon at work and its state matters."""
    observe, adjust = AdaptiveAugment.observe, AdaptiveAugment.adjust
    patch.setattr(AdaptiveAugment, "observe", lambda self, scores: observe(self, torch.ones_like(scores)))
    patch.setattr(AdaptiveAugment, "adjust", lambda self, _: adjust(self, 2000))


def edge_mismatch(first, second):
    return 1 - (edge_map(first) * edge_map(second)).sum(1)


def cli(*arguments):
    main([str(argument) for argument in arguments])


def before_each_step(patch, action):
    step = GeneratorTrainee.step
    patch.setattr(GeneratorTrainee, "step", lambda self, now: action(now) or step(self, now))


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
def generator(squares, tmp_path_factory, private_cache):
    """A finished run that has learnt to draw squares."""
    run = tmp_path_factory.mktemp("generator")
    samewise.train("generator", squares, run, images=32_000, width=8, device="cpu")
    return run


@pytest.fixture(scope="session")
def translator(squares, tmp_path_factory, private_cache):
    """A finished run that has learnt to recolour squares, from a teacher of its own."""
    run = tmp_path_factory.mktemp("translator")
    samewise.train("translator", squares, run, images=12_000, width=8, device="cpu")
    return run


@pytest.fixture(scope="session")
def local(tmp_path_factory):
    folder, _ = tmp_path_factory.mktemp("weights"), torch.manual_seed(0)
    save_file(timm.create_model("resnet18", zero_init_last=False).state_dict(), folder / "resnet.safetensors")
    layers = vgg.make_layers(vgg.cfgs["D"])
    for weight in layers.parameters():
        torch.nn.init.kaiming_normal_(weight) if weight.ndim > 1 else torch.nn.init.zeros_(weight)
    torch.save(layers.state_dict(prefix="features."), folder / "vgg.pth")
    return {"weights": folder / "resnet.safetensors", "vgg_weights": folder / "vgg.pth", "device": "cpu"}


@pytest.fixture(scope="session")
def fields(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fields")
    write_pairs(folder / "train", 300)
    write_pairs(folder / "test", 12, futures=4, seed=1)
    return folder


@pytest.fixture(scope="session")
def flow(fields, tmp_path_factory, private_cache):
    """A finished run that has learnt the fields."""
    run = tmp_path_factory.mktemp("flow")
    samewise.train("flow", fields, run, images=12_800, width=4, device="cpu", symmetry="periodic,square")
    return run


@pytest.fixture(scope="session")
def labelled_flow(squares, tmp_path_factory, private_cache):
    run = tmp_path_factory.mktemp("labelled")
    samewise.train("flow", squares, run, images=64, **TINY)
    return run


@pytest.fixture(scope="session")
def three_colours(tmp_path_factory):
    """Beside `squares`, it has one domain more, in another place in the order."""
    colours = {"blue": (0, 0, 255), "green": (0, 255, 0), "red": (255, 0, 0)}
    return write_squares(tmp_path_factory.mktemp("three"), colours, count=100)
