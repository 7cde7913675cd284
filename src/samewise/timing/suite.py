"""The benchmark: made-up data, a process for each figure, and one list of rows."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Annotated, Any, Literal, get_args

import numpy as np
from PIL import Image
from pydantic import Field
from pydantic.dataclasses import dataclass

from samewise.choices import Device
from samewise.data.pairs import SIDES
from samewise.errors import SamewiseError
from samewise.progress import say
from samewise.schema import STRICT, validated
from samewise.training.options import LARGEST_SIDE, SMALLEST_SIDE, Options
from samewise.training.run_config import RunConfig

Task = Literal["generator", "translator", "flow", "data", "evaluation"]
Row = dict[str, Any]
FEW, MANY, SCORED = 32, 1000, 64  # files a folder: to train on and translate, to load, and to evaluate
DOMAINS = "a", "b", "c"


@dataclass(frozen=True, config=STRICT)
class Request:
    tasks: tuple[Task, ...] = get_args(Task)
    sizes: tuple[Annotated[int, Field(ge=SMALLEST_SIDE, le=LARGEST_SIDE)], ...] = (32, 64, 256)
    seconds: Annotated[float, Field(gt=0)] = 2
    recipe: str = "default"
    width: int | None = None
    device: Device | None = None


def benchmark(**options: Any) -> dict[str, Any]:
    """Time this machine. The options are `tasks`, `sizes`, `seconds`, `recipe`, `width` and `device`.

    The result has `machine` and `rows`, and is fit for JSON.
    """
    request, rows = validated(Request, **options), []
    for kind in set(request.tasks) - {"data", "evaluation"}:
        validated(
            RunConfig, kind=kind, data=".", options=validated(Options, recipe=request.recipe, width=request.width)
        )
    with TemporaryDirectory() as folder:
        bench = Bench(request, Path(folder))
        rows.append({"task": "--help", "size": None} | bench.command("", "--help"))
        for task, size in product(request.tasks, request.sizes):
            say(f"Timing {task} at {size} pixels")
            found = bench.data(size) if task == "data" else bench.scores(size) if task == "evaluation" else None
            rows += [{"task": task, "size": size} | row for row in found or bench.model(task, size)]
    return {"request": asdict(request), "machine": bench.machine, "rows": rows}


class Bench:
    def __init__(self, request: Request, folder: Path) -> None:
        self.request, self.folder = request, folder
        self.machine = self._case("machine", seconds=request.seconds, device=request.device)
        self.device = self.machine["device"]

    def model(self, kind: str, size: int) -> Iterator[Row]:
        request, place = self.request, self.folder / f"{kind}-{size}"
        data = _write_images(place / "data", SIDES if kind == "flow" else DOMAINS, FEW, size)
        timing = {"seconds": request.seconds, "device": self.device}
        options = {"size": size, "recipe": request.recipe} | ({"width": request.width} if request.width else {})
        trained = self._case("training", kind=kind, data=data, out=place / "run", **timing, **options)
        yield self._row("training", trained, self.machine["precision"])
        flags = (f"--{name}={value}" for name, value in (options | {"device": self.device}).items())
        yield self.command("training, one step", "train", kind, data, "--out", place / "short", "--images=1", *flags)

        yield self._row("inference", self._case("inference", model=place / "run", **timing), "float32")
        output = "--out", place / "drawn", "--device", self.device
        if kind == "generator":
            yield self.command("inference", "sample", place / "run", "--count=24", *output, images=24 * len(DOMAINS))
        else:
            inputs = (data / SIDES[0],) if kind == "flow" else (data / DOMAINS[0], "--to", DOMAINS[1])
            yield self.command("inference", "translate", place / "run", *inputs, *output, images=FEW)

    def data(self, size: int) -> Iterator[Row]:
        data = _write_images(self.folder / f"data-{size}", DOMAINS, MANY, size)
        for work in "first load", "from the cache":
            yield self._row(work, self._case("loading", data=data, size=size))
        yield self.command("from the cache", "check", data, f"--size={size}", images=MANY * len(DOMAINS))

    def scores(self, size: int) -> Iterator[Row]:
        weights = {name: self.folder / f"{name}.safetensors" for name in ("weights", "vgg_weights")}
        # Two copies, since features are cached.
        first, second = (_write_images(self.folder / f"scored-{size}-{n}", DOMAINS, SCORED, size, n) for n in (1, 2))
        images, options = SCORED * len(DOMAINS), weights | {"count": SCORED, "device": self.device}
        yield self._row("scores", self._case("evaluation", data=first, **options) | {"images": images})
        flags = (f"--{name.replace('_', '-')}={value}" for name, value in options.items())
        yield self.command("scores", "evaluate", second, second, *flags, images=images)

    def command(self, work: str, *arguments: object, images: int | None = None) -> Row:
        _, seconds, gigabytes = self._run("samewise", *arguments)
        row = self._row(work, {"seconds": seconds, "gigabytes": gigabytes} | ({"images": images} if images else {}))
        return row | {"through": "command", "seconds": round(seconds, 2)}

    def _row(self, work: str, figures: Row, precision: str | None = None) -> Row:
        row, seconds = {"work": work, "through": "API"}, figures["seconds"]
        if "images" in figures:
            row["images_per_second"] = round(figures["images"] / seconds, 1)
        if precision:
            row["share_of_ceiling"] = round(figures["operations"] / seconds / self.machine["ceilings"][precision], 3)
        return row | {name: figures[name] for name in ("gigabytes", "gpu_gigabytes", "settings") if name in figures}

    def _case(self, name: str, **arguments: object) -> Row:
        output, _, gigabytes = self._run("samewise.timing.cases", name, json.dumps(arguments, default=str))
        return json.loads(output) | {"gigabytes": gigabytes}

    def _run(self, module: str, *arguments: object) -> tuple[bytes, float, float]:
        """A process's output, wall time and peak memory."""
        environment = os.environ | {"SAMEWISE_CACHE": str(self.folder / "cache")}
        command, started = [sys.executable, "-P", "-m", module, *map(str, arguments)], time.perf_counter()
        with (
            TemporaryFile() as messages,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=messages, env=environment) as process,
        ):
            assert process.stdout
            output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            if status:
                messages.seek(0)
                last = messages.read().decode(errors="replace").strip().rpartition("\n")[2]
                cause = last.rpartition("Error: ")[2] if os.WIFEXITED(status) else "it was killed; try smaller --sizes."
                raise SamewiseError(f"Timing {arguments[0]} failed: {cause}")
        return output, seconds, round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, 2)


def _write_images(folder: Path, names: tuple[str, ...], count: int, size: int, seed: int = 0) -> Path:
    """JPEGs of smooth noise."""
    rng = np.random.default_rng(seed)
    for name, number in product(names, range(count)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        coarse = Image.fromarray(rng.integers(256, size=(size // 4, size // 4, 3), dtype=np.uint8))
        coarse.resize((size, size)).save(folder / name / f"{number}.jpg")
    return folder
