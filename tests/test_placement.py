"""What can be checked of a GPU's steps without one. The meta device stands in for it."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import TINY, small_paper
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from samewise.flow.network import Funs
from samewise.generator import recipes
from samewise.layers.adaptive import AdaptiveAugment
from samewise.schema import as_json
from samewise.sitting import TRAINEES
from samewise.training.optimiser import Adam
from samewise.training.options import Options
from samewise.training.run import Run
from samewise.training.runner import as_input
from samewise.training.trainee import Step


class Strays(TorchDispatchMode):
    """The operations that mix tensors of the host with those of the device, or use float64, which Apple's GPUs lack."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        tensors = [x for x in tree_leaves((arguments, options)) if isinstance(x, torch.Tensor) and x.ndim]
        if len({tensor.device for tensor in tensors}) > 1 or any(x.dtype == torch.float64 for x in tensors):
            self.found.append(operation)
        if operation.overloadpacket is torch.ops.aten._fused_adam_:  # which the meta device lacks
            return None
        return operation(*arguments, **(options or {}))


def build(kind, recipe, data, device, folder):
    trainee, options = TRAINEES[kind], Options(recipe=recipe, **TINY)
    fabric = SimpleNamespace(device=torch.device(device), autocast=nullcontext)
    return trainee(
        as_json(trainee.choose_settings((16, 16), options, "cpu")), trainee.load(data, (16, 16)), fabric, Run(folder)
    )


@pytest.mark.parametrize(
    ("kind", "recipe", "progress"),
    [
        ("generator", "default", 0.1),
        ("generator", "default", 0.5),
        ("generator", "paper", 0.5),
        ("translator", "default", 0.21),
        ("translator", "default", 0.3),
        ("translator", "stargan", 0.5),
        ("flow", "default", 0.5),
    ],
)
def test_a_step_keeps_its_tensors_on_the_device(squares, tmp_path, monkeypatch, kind, recipe, progress):
    monkeypatch.setattr(recipes, "paper", small_paper)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(Funs, "fit", lambda *_: None)  # it reads values, as the next two would
    trainee, strays = build(kind, recipe, squares, "meta", tmp_path), Strays()
    trainee.prior_is_fitted, trainee.validations = True, 26
    for module in trainee.modules():
        if isinstance(module, AdaptiveAugment):
            module.probability = 0.5

    def run(work, *arguments):
        inputs = tree_map(lambda value: as_input(value, trainee.device), arguments)
        with strays:
            return work(*inputs)

    for number in 16, 17:
        rng = np.random.default_rng(0)
        losses = trainee.step(Step(number, 100, progress, rng, lambda *shape: torch.empty(shape, device="meta"), run))
        assert losses and all(loss.is_meta for loss in losses.values())
    assert strays.found == []


@pytest.mark.filterwarnings("ignore:Dynamo detected a call")
@pytest.mark.parametrize(
    ("kind", "progress"),
    [("generator", 0.1), ("generator", 0.5), ("translator", 0.21), ("translator", 0.5), ("flow", 0.5)],
)
def test_all_the_losses_of_a_step_compile_as_one_graph(squares, tmp_path, monkeypatch, kind, progress):
    """Updates are left out, as are the penalties of every 16th step, since compiled code has no second derivative."""
    trainee = build(kind, "default", squares, "cpu", tmp_path)
    trainee.prior_is_fitted, trainee.validations = True, 26
    monkeypatch.setattr(Adam, "descend", lambda self, losses, *_: losses)

    def step(wrap):
        def run(work, *arguments):
            return wrap(work)(*tree_map(lambda value: as_input(value, trainee.device), arguments))

        return trainee.step(Step(1, 100, progress, np.random.default_rng(0), lambda *shape: torch.ones(shape), run))

    wanted = step(lambda work: work)
    torch.testing.assert_close(step(lambda work: torch.compile(work, fullgraph=True, backend="eager")), wanted)


@pytest.mark.parametrize("kind", ["generator", "translator"])
def test_default_augmentation_adapts_up_to_a_cap_and_leaves_colours_alone(squares, tmp_path, kind):
    augment = build(kind, "default", squares, "cpu", tmp_path).adversarial.augment
    for _ in range(32):
        augment.observe(torch.ones(8))
        augment.adjust(10**6)
    assert augment.probability == 0.6
    assert set(augment.draw((8, 3, 16, 16), np.random.default_rng(0))) == {"blit", "geometry"}
