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
from samewise.sitting import TRAINEES
from samewise.training.options import Options
from samewise.training.run import Run
from samewise.training.runner import as_input
from samewise.training.trainee import Step


class Strays(TorchDispatchMode):
    """The operations that mix tensors of the host with those of the device."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        tensors = [x for x in tree_leaves((arguments, options)) if isinstance(x, torch.Tensor) and x.ndim]
        if len({tensor.device for tensor in tensors}) > 1:
            self.found.append(operation)
        if operation.overloadpacket is torch.ops.aten._fused_adam_:  # which the meta device lacks
            return None
        return operation(*arguments, **(options or {}))


def build(kind, recipe, data, device, folder):
    trainee, options = TRAINEES[kind], Options(recipe=recipe, **TINY)
    fabric = SimpleNamespace(device=torch.device(device), autocast=nullcontext)
    return trainee(trainee.choose_settings((16, 16), options, "cpu"), trainee.load(data, (16, 16)), fabric, Run(folder))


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
    trainee.prior_is_fitted, trainee.validations = True, 99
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
@pytest.mark.parametrize("kind", TRAINEES)
def test_the_networks_compile_as_one_graph(squares, tmp_path, kind):
    trainee = build(kind, "default", squares, "cpu", tmp_path)
    network, images, domains = trainee.network, torch.rand(8, 3, 16, 16), torch.arange(8) % 2

    def scores():
        if kind == "flow":
            return network.log_likelihood(network.prepare(domains), images)
        if kind == "translator":
            painted = network.painter(images, network.style_of(images, domains))
            return trainee.adversarial.discriminator(painted, domains)[0]
        painted = network.paint(network.styles(network.encoder(images)[0], domains), torch.zeros(8, 0))[0]
        return trainee.adversarial.discriminator(painted, domains)[0]

    torch.testing.assert_close(torch.compile(scores, fullgraph=True, backend="eager")(), scores())
