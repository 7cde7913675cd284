"""The commands that measure."""

from pathlib import Path
from typing import Literal

import samewise
from samewise.choices import Device, FeatureName
from samewise.cli import reports


def evaluate(
    model: str,
    data: Path,
    /,
    json: bool = False,
    features: FeatureName = "fast",
    count: int | None = None,
    seed: int = 0,
    weights: Path | None = None,
    vgg_weights: Path | None = None,
    device: Device | None = None,
    temperature: float | None = None,
) -> None:
    """Score realism, variety and alignment against real images, per domain and overall.

    Args:
        model: A run folder, a .safetensors file, a hub id, or a folder or zip of images with one folder per domain.
        data: The real images. A test split that is paired by name gives true tuples to compare with.
        json: Print one JSON object.
        features: fast is ResNet-18. Only fid, the standard Inception, gives FID. inception is torchvision's.
        count: The most images a domain, on each side. By default 1,000, or all of a folder's if it has more.
        seed: Decides which images are drawn.
        weights: A local file for the feature network, in place of a download.
        vgg_weights: The same for VGG-16, which LPIPS and DIPD use.
        device: By default a GPU if there is one.
        temperature: Of a flow's samples; 1.
    """
    result = samewise.evaluate(**{name: value for name, value in locals().items() if name != "json"})
    if json:
        reports.print_json(result)
    else:
        reports.print_scores(result)


def report(
    run: Path,
    /,
    out: Path | None = None,
    data: Path | None = None,
    features: FeatureName = "fast",
    count: int | None = None,
    seed: int = 0,
    weights: Path | None = None,
    vgg_weights: Path | None = None,
    device: Device | None = None,
) -> None:
    """Write a run's tuples, scores, curves and t-SNE as one HTML page.

    Args:
        run: A run folder, finished or not.
        out: A new file. By default RUN/report.html, which is renewed each time.
        data: The real images. By default those that the run trained on.
        features: As for evaluate.
        count: As for evaluate.
        seed: As for evaluate.
        weights: As for evaluate.
        vgg_weights: As for evaluate.
        device: By default a GPU if there is one.
    """
    print(samewise.report(**locals()))


def benchmark(
    tasks: tuple[Literal["generator", "translator", "flow", "data", "evaluation"], ...] | None = None,
    sizes: tuple[int, ...] = (32, 64, 256),
    seconds: float = 2,
    recipe: str = "default",
    width: int | None = None,
    device: Device | None = None,
    json: bool = False,
) -> None:
    """Time training, inference, loading and evaluation on this machine, with peak memory.

    Args:
        tasks: By default all.
        sizes: Sides of the images.
        seconds: How long each repeated piece of work is timed for.
        recipe: As for train.
        width: By default that of a ten-minute run.
        device: By default a GPU if there is one.
        json: Print one JSON object.
    """
    options = {name: value for name, value in locals().items() if name != "json" and value is not None}
    (reports.print_json if json else reports.print_timings)(samewise.benchmark(**options))


ALL = evaluate, report, benchmark
