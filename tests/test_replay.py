"""A GPU records a step once and replays it. Without one, these check that every step could be replayed."""

import copy
from dataclasses import replace

import pytest
import torch
from conftest import TINY, augment_strongly, small_paper
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import samewise
from samewise.generator import recipes
from samewise.sitting import TRAINEES
from samewise.training.runner import Replayer, Runner, as_input, signature

TRANSFERS = "_local_scalar_dense", "nonzero", "lift_fresh", "_unique2", "_linalg_check_errors"


@pytest.fixture(
    params=[
        ("generator", "squares", "default", 640),
        ("generator", "squares", "paper", 400),
        ("generator", "squares", "plain+tgan", 160),
        ("translator", "squares", "default", 800),
        ("translator", "squares", "stargan", 200),
        ("flow", "fields", "default", 80),
        ("flow", "squares", "default", 80),
        ("flow", "squares", "cvae", 80),
        ("flow", "fields", "vunet", 80),
    ],
    ids=lambda case: "-".join(case[:3]),
)
def case(request, local, tmp_path, monkeypatch):
    """The class that trains, and a function that runs it."""
    kind, data, recipe, images = request.param
    options = TINY | {"recipe": recipe, "images": images, "precision": "float32"}
    options |= {"vgg_weights": local["vgg_weights"]} if recipe == "vunet" else {}
    options |= {"symmetry": "periodic"} if data == "fields" else {}
    augment_strongly(monkeypatch)
    monkeypatch.setattr(recipes, "paper", small_paper)
    folder = request.getfixturevalue(data)
    return TRAINEES[kind], lambda device: samewise.train(kind, folder, tmp_path, **options | {"device": device})


class Operations(TorchDispatchMode):
    """Each operation with its numbers, which is what a graph would fix."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        numbers = [value for value in tree_leaves((arguments, options)) if isinstance(value, int | float)]
        self.seen.append((operation.overloadpacket.__name__, numbers))
        return operation(*arguments, **(options or {}))


def test_calls_of_one_signature_do_the_same_and_never_wait_for_the_device(case, monkeypatch):
    calls = {}

    def watched(self, work, *arguments):
        inputs = tree_map(lambda value: as_input(value, self.device), arguments)
        own = calls.setdefault(signature(work, arguments), [])
        if len(own) == 4:
            return work(*inputs)
        with Operations() as operations:
            losses = work(*inputs)
        own.append(operations.seen)
        return losses

    monkeypatch.setattr(Runner, "__call__", watched)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    case[1]("cpu")
    assert len(calls) <= 12
    assert any(len(own) == 4 for own in calls.values())
    for _, *later in calls.values():
        assert all(operations == later[0] for operations in later)
        assert not any(name in TRANSFERS for operations in later for name, _ in operations)


@pytest.mark.gpu
def test_a_replayed_step_is_the_step_itself(case, monkeypatch):
    (trainee, train), agreed = case, []
    step = trainee.step

    def twice(self, now):
        assert isinstance(now.run, Replayer)
        before, plain = copy.deepcopy(self.state_dict()), Runner(self.device)
        plain.rng.set_state(now.run.rng.get_state())
        wanted = step(self, replace(now, rng=copy.deepcopy(now.rng), normal=plain.normal, run=plain))
        after = copy.deepcopy(self.state_dict())
        self.load_state_dict(before)
        losses = step(self, now)
        torch.testing.assert_close(losses, wanted, rtol=0.02, atol=0.01)
        start, true, found = (
            torch.cat([state[name].flatten() for name, _ in self.named_parameters()])
            for state in (before, after, self.state_dict())
        )
        agreed.append((found - true).norm() <= 0.05 * (true - start).norm())
        return losses

    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setattr(trainee, "step", twice)
    train("cuda")
    assert len(agreed) >= 10
    assert all(agreed[1:])  # Adam's first update is the sign of the gradient, even where that is rounding noise
