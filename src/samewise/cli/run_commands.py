"""The commands that train."""

from pathlib import Path
from typing import Any

import samewise
from samewise.choices import Device, Kind, Precision


def demo(minutes: float = 5, out: Path | None = None) -> None:
    """Learn to draw one digit in seven colours, from real digits with no pairs.

    Args:
        minutes: Wall time of the whole command.
        out: A new folder, which ends with grid.png. By default runs/demo.
    """
    print(samewise.demo(minutes, out))


def train(
    kind: Kind | None = None,
    data: Path | None = None,
    /,
    out: Path | None = None,
    config: Path | None = None,
    minutes: float | None = None,
    images: int | None = None,
    size: str | None = None,
    seed: int | None = None,
    recipe: str | None = None,
    width: int | None = None,
    batch: int | None = None,
    micro_batch: int | None = None,
    device: Device | None = None,
    devices: int | None = None,
    precision: Precision | None = None,
    sparsity: float | None = None,
    style_dimension: int | None = None,
    pairs: Path | None = None,
    teacher: str | None = None,
    symmetry: str | None = None,
    vgg_weights: Path | None = None,
    start_from: str | None = None,
    tensorboard: bool = False,
) -> None:
    """Train a model. What you leave out is chosen from the data, the machine and the budget.

    Args:
        kind: A generator draws one content in every domain. A translator puts your own image into another domain.
            A flow draws many possible targets for one condition.
        data: A folder or zip with one folder of images per domain. For a flow, folders called condition and target
            whose names match, or a folder per label.
        out: A new run folder.
        config: A TOML, YAML or JSON file that gives whatever is left out here, and any of the recipe's settings.
            A run's config.json repeats that run.
        minutes: Wall time of the whole command; 10 if there is no budget.
        images: A budget in real images shown. With it, a CPU run repeats bit for bit.
        size: One side, or HEIGHTxWIDTH.
        seed: Decides all randomness; 0.
        recipe: default is our best, paper has the published settings, and plain is the paper's loss on our small
            networks. The paper's baselines are concat, tgan, cogan and sigmoid-mask; default+concat and the like put
            one on another base. A translator takes default, paper or stargan, the baseline without a teacher.
            A flow takes default, the baselines cvae, punet and vunet, or some of its losses: flow, flow+recons or
            flow+recons+squeeze.
        width: Channels of the networks at full size.
        batch: Images per step, a multiple of 8.
        micro_batch: The most images on a device at once. A larger batch is split, and its gradients added up.
        device: By default a GPU if there is one.
        devices: How many of this machine's GPUs, or CPU processes, share each batch; 1.
        precision: By default bf16 where the hardware has it.
        sparsity: The weight of the mask's penalty, lambda, in place of the recipe's.
        style_dimension: A fixed number of style latents, in place of the learnt mask.
        pairs: For a generator, a few true tuples: a folder with one folder per domain, whose names match.
        teacher: A generator for a translator to learn from. Without one, the run trains its own first.
        symmetry: What a flow's data obey, with commas between: periodic (edges wrap around), square (flips and
            quarter turns) and sign (both sides negated). None is assumed.
        vgg_weights: For the vunet recipe, a local file for VGG-16, in place of a download.
        start_from: A model of the same kind to fine-tune. Domains may be added, dropped or changed.
        tensorboard: Also log to RUN/tensorboard.
    """
    options: dict[str, Any] = locals() | {"tensorboard": tensorboard or None}
    model = samewise.train(**options)
    print(model.path and model.path.parent)


def resume(
    run: Path,
    /,
    minutes: float | None = None,
    images: int | None = None,
    devices: int | None = None,
    micro_batch: int | None = None,
) -> None:
    """Go on with a stopped run to the end of its budget, or extend a finished one.

    Args:
        run: The run folder.
        minutes: Further wall time for a finished run.
        images: Or further images.
        devices: In place of the run's own number.
        micro_batch: In place of the run's own.
    """
    samewise.resume(**locals())
    print(run)


ALL = demo, train, resume
