"""Progress on standard error: a bar on a terminal, plain lines anywhere else."""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Self

import rich.progress
from rich.console import Console, RenderableType
from rich.text import Text

SECONDS_BETWEEN_LINES = 10


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class _Bar(rich.progress.Progress):
    def get_renderables(self) -> Iterable[RenderableType]:
        yield from super().get_renderables()
        yield from (Text(task.fields["footer"]) for task in self.tasks if task.fields.get("footer"))


class Progress:
    """Shows how far a job is, the time left at the pace it has kept since `done`, and below them its `footer`."""

    def __init__(self, title: str, done: float = 0.0) -> None:
        self.title, self.done_before, self.footer = title, done, ""
        self.started = self.last_line = time.monotonic()
        self.bar = _Bar(
            rich.progress.TextColumn(title, markup=False),
            rich.progress.BarColumn(bar_width=20),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
            refresh_per_second=2,
        )
        self.task = self.bar.add_task("", total=1)
        self.on_terminal = sys.stderr.isatty()

    def __enter__(self) -> Self:
        if self.on_terminal:
            self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.on_terminal:
            self.bar.stop()

    def show(self, done: float, detail: str = "") -> None:
        now = time.monotonic()
        left = (now - self.started) * (1 - done) / max(done - self.done_before, 1e-6)
        text = f"{done:4.0%}  {timedelta(seconds=round(left))} left  {detail}".rstrip()
        if self.on_terminal:
            self.bar.update(self.task, completed=done, description=text, footer=self.footer)
        elif now - self.last_line >= SECONDS_BETWEEN_LINES:
            self.last_line = now
            say(f"{self.title} {text}\n{self.footer}".rstrip())


def track[T](items: Iterable[T], total: float, title: str) -> Iterator[T]:
    with Progress(title) as progress:
        for number, item in enumerate(items, 1):
            yield item
            progress.show(min(number / total, 1))
