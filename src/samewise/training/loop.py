"""The training loop that every kind of model uses."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from typing import Any

from samewise import peers
from samewise.errors import Interrupted, SamewiseError, Unwritable
from samewise.progress import Progress, say
from samewise.training.budget import Budget, Position, extend
from samewise.training.monitor import FAILURES_TO_STOP, Monitor
from samewise.training.options import Options
from samewise.training.records import Records
from samewise.training.run import Run
from samewise.training.run_config import RunConfig
from samewise.training.running_scores import Scores
from samewise.training.saves import restore_state, save
from samewise.training.stepper import Stepper
from samewise.training.trainee import Trainee

SECONDS_BETWEEN_LOOKS = 0.5
# Each happens after this share of the budget or this many seconds, whichever comes first.
LOG_EVERY, SAVE_EVERY, PREVIEW_EVERY = (0.01, 10), (0.05, 30), (0.1, 600)
WRITING_SHARE = 0.1  # of the time, past which saves and previews wait for their seconds
SCORE_EVERY, SCORING_SHARE = (0.02, 600), 0.02
DOMAINS_TO_SHOW = 8


class Timer:
    def __init__(self, share: float, seconds: float, position: Position) -> None:
        self.share, self.seconds, self.position = share, seconds, position
        self.last = position.progress, position.seconds

    def rings(self, least_seconds: float = 0) -> bool:
        progress, seconds = now = self.position.progress, self.position.seconds
        waited = seconds - self.last[1]
        share_has_passed = progress // self.share > self.last[0] // self.share
        due = progress == 1 or waited > self.seconds or (share_has_passed and waited >= least_seconds)
        if due:
            self.last = now
        return due


def fit(trainee: Trainee[Any], run: Run, config: RunConfig, started: float) -> None:
    """Train from the run's saved state, if it has one, to the end of its last budget."""
    position, leg, log_bytes = restore_state(trainee, run)
    if not peers.rank():
        run.rewind_log(log_bytes)
        if position.steps:
            trainee.save_models()
    peers.copy_leader(trainee)
    allowances = config.options, *config.extensions
    with _deferred_signals() as signals:
        while position.progress < 1 or leg.number < len(config.extensions):
            if position.progress == 1:
                if not peers.rank():
                    trainee.delivered().save(run.model_at(position.images))
                leg = extend(position, leg, allowances[leg.number + 1], trainee.settled)
            _spend(Budget(allowances[leg.number], position, leg, started), trainee, run, config.options, signals)
            started = time.monotonic()
    if not peers.rank():
        say(f"Trained on {position.images:,} images in {position.seconds / 60:.1f} minutes.")
        if position.steps == 1 and not config.options.images:
            say("Start-up used the whole budget. The images are now cached; train again, with more minutes.")


def _spend(budget: Budget, trainee: Trainee[Any], run: Run, options: Options, signals: list[int]) -> None:
    position = budget.position
    with closing(Stepper(trainee, options, budget)) as stepper:
        if peers.rank():
            while position.progress < 1 and not stepper.stop:
                stepper.step(signals)
            if position.progress == 1:
                trainee.finish()
        else:
            try:
                with closing(Records(trainee, run, position.images, tensorboard=options.tensorboard)) as records:
                    _lead(stepper, records, run, signals)
            except Unwritable as error:
                raise Unwritable(f"{error} `samewise resume {run.folder}` then goes on from the last save.") from None
        peers.meet()  # no process leaves before the leader has saved
    if stepper.stop and position.progress < 1:
        message = f"Stopped at {budget.used:.0%}; continue with `samewise resume {run.folder}`."
        raise Interrupted(message, stepper.stop)


def _lead(stepper: Stepper, records: Records, run: Run, signals: list[int]) -> None:
    """Step, and between steps keep the display, the log, the previews and the saves."""
    trainee, budget, position, monitor = stepper.trainee, stepper.budget, stepper.budget.position, Monitor()
    log, saving, preview, score = (
        Timer(*every, position) for every in (LOG_EVERY, SAVE_EVERY, PREVIEW_EVERY, SCORE_EVERY)
    )
    last_look, scoring_pause = time.monotonic(), 0.0

    with Progress("Training", budget.used) as display:
        while position.progress < 1 and not stepper.stop:
            monitor.add(stepper.step(signals))
            stopping = bool(stepper.stop)
            if position.progress < 1 and not stopping and time.monotonic() < last_look + SECONDS_BETWEEN_LOOKS:
                continue

            if failing := monitor.collect():
                raise SamewiseError(_describe_failure(failing, run))
            if position.progress == 1:
                trainee.finish()
            status, scores, scoring_since = trainee.status(), {}, time.monotonic()
            if not stopping and score.rings(scoring_pause):
                scores = trainee.scores()
                display.footer, status = _describe_scores(scores), status | records.judge(scores)
                earlier, budget.scoring_seconds = budget.scoring_seconds, time.monotonic() - scoring_since
                scoring_pause = min(earlier, budget.scoring_seconds) / SCORING_SHARE  # one slow turn is no guide
            details = [f"{name.replace('_', ' ')} {value:,.6g}" for name, value in status.items()]
            display.show(budget.used, "  ".join([f"{position.images:,} images", *details]))
            if log.rings() or scores or stopping:
                records.log(asdict(position) | monitor.report() | status | scores)
            writing_since, pause = time.monotonic(), budget.writing_seconds / WRITING_SHARE
            if not stopping and preview.rings(pause):
                records.preview(position.images)
            if position.progress == 1 or (monitor.last_step_was_finite and (saving.rings(pause) or stopping)):
                save(trainee, run, position, budget.leg)
            last_look = time.monotonic()
            budget.writing_seconds = max(budget.writing_seconds, last_look - writing_since)


def _describe_scores(scores: Scores) -> str:
    """A line per score. Of many domains, it shows the lowest."""
    lines = []
    for name, values in scores.items():
        lowest = sorted(values, key=values.__getitem__)[:DOMAINS_TO_SHOW]
        shown = "  ".join(f"{domain} {value:.2f}" for domain, value in values.items() if domain in lowest)
        lines.append(f"  {name}{'' if len(lowest) == len(values) else ', lowest'}: {shown}")
    return "\n".join(lines)


def _describe_failure(loss: str, run: Run) -> str:
    kept = f"the last good state is kept in {run.folder}" if run.state.exists() else "no good state was reached"
    return (
        f"Training stopped because the {loss} loss was not finite {FAILURES_TO_STOP} times in a row; {kept}. "
        "Try a new run with --precision float32 or another --seed."
    )


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Note Ctrl-C and SIGTERM, so that the step ends and is saved. A second Ctrl-C stops at once."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and received:
            raise KeyboardInterrupt
        received.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
