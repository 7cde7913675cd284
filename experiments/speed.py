"""Images a second of each kind's training steps and of its trained model, once start-up is over."""

import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import tyro
from common import markdown_table

import samewise
from samewise.data.write import write_image
from samewise.flow.trainee import FlowTrainee
from samewise.generator.trainee import GeneratorTrainee
from samewise.layers.adaptive import AdaptiveAugment
from samewise.training.options import Options
from samewise.training.run import Run, RunConfig
from samewise.training.runner import Replayer, Runner
from samewise.training.setup import prepare
from samewise.training.trainee import Step
from samewise.translator.trainee import TranslatorTrainee

TRAINEES = {"generator": GeneratorTrainee, "translator": TranslatorTrainee, "flow": FlowTrainee}
CASES = (
    "generator/default/64",
    "generator/default/256",
    "generator/paper/256",
    "translator/default/64",
    "translator/default/256",
    "flow/default/64",
)
CYCLE = 16  # steps, after which every lazy regulariser has had its turn
PROGRESS, AUGMENTATION = 0.8, 0.3


def write_noise(folder, kind, side):
    rng = np.random.default_rng(0)
    for name in ("condition", "target") if kind == "flow" else "abc":
        for number in range(32):
            write_image(folder / name / str(number), rng.integers(256, size=(side, side, 3), dtype=np.uint8))
    return folder


def stepper(trainee, runner):
    """A function that takes a cycle of steps in the last phase, and returns how many images they saw."""

    def cycle():
        for module in trainee.modules():
            if isinstance(module, AdaptiveAugment):
                module.probability, module.steps = AUGMENTATION, 0
        for number in range(CYCLE):
            losses = trainee.step(Step(number, 1000, PROGRESS, np.random.default_rng(number), runner.normal, runner))
        assert all(loss.isfinite() for loss in losses.values())
        return CYCLE * trainee.batch(PROGRESS)

    return cycle


def drawer(kind, model, images):
    def draw():
        if kind == "generator":
            return sum(map(len, model.sample(128).values()))
        return len(model.translate(images, "a") if kind == "translator" else model.translate(images))

    return draw


def per_second(work, seconds, warm_up=1):
    for _ in range(warm_up):
        work()
    count, started = 0, time.perf_counter()
    while time.perf_counter() < started + seconds:
        count += work()
    return f"{count / (time.perf_counter() - started):,.0f}"


def measure(case, seconds):
    kind, recipe, side = case.split("/")
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        config = RunConfig(kind, write_noise(Path(folder, "data"), kind, int(side)), Options(size=side, recipe=recipe))
        trainee = prepare(TRAINEES[kind], Run(Path(folder)), config)
        plain, replayed, memory = per_second(stepper(trainee, Runner(trainee.device)), seconds), "", ""
        if trainee.device.type == "cuda":
            replay = stepper(trainee, Replayer(trainee.device))
            replayed = per_second(replay, seconds, warm_up=3)
            memory = f"{torch.cuda.memory_reserved() / 1e9:.1f}"
            del replay
        images = np.random.default_rng(0).integers(256, size=(128, int(side), int(side), 3), dtype=np.uint8)
        trainee.write_model(trainee.run.model)
        drawn = per_second(drawer(kind, samewise.load(trainee.run.model), images), seconds)
    row = [kind, recipe, side, trainee.describe().split(", after")[0], plain, replayed, memory, drawn]
    print(*row, flush=True)
    return row


def main(cases: tuple[str, ...] = CASES, seconds: float = 2):
    """Print a table, for a GPU if there is one. Networks have the width of a ten-minute run.

    Args:
        cases: Each is KIND/RECIPE/SIDE.
        seconds: How long each figure is timed for.
    """
    headings = ["Kind", "Recipe", "Pixels", "Settings", "Training", "Replayed", "GB on the GPU", "Drawing"]
    print(markdown_table(headings, [measure(case, seconds) for case in cases]))


if __name__ == "__main__":
    tyro.cli(main)
