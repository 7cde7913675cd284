"""One sitting of a run, as the process that leads it or as one that helps."""

import gc
import sys
import time
from dataclasses import replace
from typing import Any

import torch

from samewise.choices import Kind
from samewise.errors import Interrupted, PeerLost, SamewiseError
from samewise.flow.trainee import FlowTrainee
from samewise.generator.trainee import GeneratorTrainee
from samewise.progress import say
from samewise.training.launch import helper_arguments, join, with_helpers
from samewise.training.loop import fit
from samewise.training.machine import require_devices
from samewise.training.options import SMALLEST_BATCH
from samewise.training.run import Run
from samewise.training.saves import is_finished
from samewise.training.seat import Seat
from samewise.training.setup import prepare
from samewise.training.trainee import Trainee
from samewise.translator.trainee import TranslatorTrainee

TRAINEES: dict[Kind, type[Trainee[Any]]] = {
    "generator": GeneratorTrainee,
    "translator": TranslatorTrainee,
    "flow": FlowTrainee,
}
OUT_OF_MEMORY = (
    "Memory ran out; free some or give a smaller --micro-batch and resume, or start a new run with a smaller --size "
    "or --width."
)


def lead(run: Run, given: Seat | None, started: float) -> None:
    options = run.read_config().options
    if is_finished(run):
        say(f"{run.folder} has already used its whole budget; give --minutes or --images to extend it.")
        join(given or Seat())
    elif given:
        _train(run, given, started)
    else:
        require_devices(options.device, options.devices)
        with with_helpers(__name__, run.folder, options.devices) as seat:
            _train(run, seat, started)


def follow(run: Run, seat: Seat) -> None:
    join(seat)  # by which time the leader has made its plan
    if not is_finished(run):
        config = run.read_config()
        try:
            fit(prepare(TRAINEES[config.kind], run, config, seat), run, config, time.monotonic())
        except MemoryError, torch.OutOfMemoryError:
            raise SamewiseError(OUT_OF_MEMORY) from None


def _train(run: Run, seat: Seat, started: float) -> None:
    """When a lone device's memory runs out, it goes on from the last save with half as many images at once."""
    while True:
        config, trainee = run.read_config(), None
        try:
            trainee = prepare(TRAINEES[config.kind], run, config, seat)
            join(seat)
            fit(trainee, run, config, started)
            return
        except MemoryError, torch.OutOfMemoryError:
            at_once = min(trainee.batch(0), config.options.micro_batch or sys.maxsize) if trainee else 0
        if seat.count > 1 or at_once <= SMALLEST_BATCH:
            raise SamewiseError(OUT_OF_MEMORY)
        half = max(at_once // 2 // SMALLEST_BATCH, 1) * SMALLEST_BATCH
        say(f"Memory ran out; going on with --micro-batch {half}.")
        run.write_config(replace(run.read_config(), options=replace(config.options, micro_batch=half)))
        started = time.monotonic() if run.state.exists() else started
        del trainee
        gc.collect()


if __name__ == "__main__":
    folder, own = helper_arguments()
    try:
        follow(Run(folder), own)
    except Interrupted, PeerLost:  # the leader says so
        pass
    except SamewiseError as error:
        sys.exit(f"Error in process {own.rank}: {error}")
