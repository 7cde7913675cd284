"""What is timed through the API. Each case runs as a process of its own, so that its peak memory is its own."""

import json
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file

import samewise
from samewise.choices import Device, Kind
from samewise.evaluation.features import DESIGNS
from samewise.generator.model import Generator
from samewise.layers.adaptive import AdaptiveAugment
from samewise.sitting import TRAINEES
from samewise.timing.arithmetic import ceiling, operations_in, seconds_for
from samewise.training.machine import choose_device, choose_precision, keep_freed_memory, start_fabric
from samewise.training.options import Options
from samewise.training.run import Run
from samewise.training.run_config import RunConfig
from samewise.training.runner import Runner, runner_for
from samewise.training.setup import prepare
from samewise.training.trainee import Step

Figures = dict[str, Any]
STEPS = {1: 8, 2: 4, 4: 3, 16: 1}  # of every sixteen steps, how many do what the step of this number does
PROGRESS, AUGMENTATION = 0.8, 0.3
PIXELS_TO_DRAW = 2**18


def machine(seconds: float, device: Device | None) -> Figures:
    device = choose_device(device)
    precision = choose_precision(device)
    start_fabric(device, precision)
    keep_freed_memory(device, (64, 64))
    return {
        "device": device,
        "name": torch.cuda.get_device_name() if device == "cuda" else f"{torch.get_num_threads()} CPU thread(s)",
        "torch": str(torch.__version__),
        "precision": precision,
        "ceilings": {own: ceiling(device, own, seconds) for own in dict.fromkeys((precision, "float32"))},
    }


def training(kind: Kind, data: str, out: str, seconds: float, device: Device, **options: Any) -> Figures:
    """Steps of the last phase, with lazy regularisers in their true share. It leaves a model in `out`."""
    run, config = Run(Path(out)), RunConfig(kind, Path(data), Options(device=device, **options))
    trainee = prepare(TRAINEES[kind], run, config)
    runner, augments = Runner(trainee.device), [own for own in trainee.modules() if isinstance(own, AdaptiveAugment)]

    def step(number: int) -> None:
        for augment in augments:
            augment.probability, augment.steps = AUGMENTATION, 0
        trainee.step(Step(number, 1000, PROGRESS, np.random.default_rng(number), runner.normal, runner))

    step(1)  # a phase's first step prepares it
    operations = sum(count * operations_in(partial(step, number)) for number, count in STEPS.items())
    runner = runner_for(trainee.device, trainee.is_replayable)
    for number in [*STEPS] * 3 if device == "cuda" else ():  # which records them
        step(number)
    taken = sum(count * seconds_for(partial(step, n), device, seconds / len(STEPS)) for n, count in STEPS.items())
    trainee.save_models()
    figures = {"images": sum(STEPS.values()) * trainee.batch(PROGRESS), "seconds": taken, "operations": operations}
    return figures | {"settings": ", ".join(trainee.describe().split(", ")[:2])}


def inference(model: str, seconds: float, device: Device) -> Figures:
    opened: Any = samewise.load(model, device)
    count = max(PIXELS_TO_DRAW // opened.size[0] ** 2, 1)
    if isinstance(opened, Generator):
        work, count = partial(opened.sample, count), count * len(opened.domains)
    else:
        images = np.random.default_rng(0).integers(256, size=(count, *opened.size, 3), dtype=np.uint8)
        work = partial(opened.translate, images, *opened.domains[:1])
    return {"images": count, "operations": operations_in(work), "seconds": seconds_for(work, device, seconds)}


def loading(data: str, size: int) -> Figures:
    started = time.perf_counter()
    images = sum(domain.count for domain in samewise.check(data, size).domains)
    return {"images": images, "seconds": time.perf_counter() - started}


def evaluation(data: str, count: int, weights: str, vgg_weights: str, device: Device) -> Figures:
    """Of a folder against itself. It leaves the weights, which are random: they cost the same, and need no download."""
    import timm
    from torchvision.models import vgg

    save_file(timm.create_model(DESIGNS["fast"].architecture).state_dict(), weights)
    save_file(vgg.make_layers(vgg.cfgs["D"]).state_dict(prefix="features."), vgg_weights)
    started = time.perf_counter()
    samewise.evaluate(data, data, count=count, weights=weights, vgg_weights=vgg_weights, device=device)
    return {"seconds": time.perf_counter() - started}


if __name__ == "__main__":
    result = globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    if torch.cuda.is_initialized():
        result["gpu_gigabytes"] = round(torch.cuda.max_memory_reserved() / 1e9, 2)
    print(json.dumps(result))
