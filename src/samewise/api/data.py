"""Checking data sets and writing ready-made ones. Most of it needs no torch."""

from pathlib import Path
from typing import Any, Literal

from samewise import files
from samewise.choices import Device
from samewise.data.cache import load_images
from samewise.data.celeba import CELEBA5, write_celeba
from samewise.data.images import Summary
from samewise.data.mnist import write_mnist7
from samewise.data.pairs import is_paired, load_pairs
from samewise.data.write import write_image
from samewise.errors import SamewiseError
from samewise.files import PathLike
from samewise.progress import track
from samewise.schema import validated
from samewise.training.options import Options


def check(data: PathLike, size: int | str | tuple[int, int] | None = None, dump: PathLike | None = None) -> Summary:
    """Read `data` as training would. `dump` is a new folder for each image as the model will see it."""
    options, paired = validated(Options, size=size), is_paired(Path(data))
    if dump:
        files.require_vacant(Path(dump))
        files.require_outside(Path(data), Path(dump))

    def default_size(typical: tuple[int, int]) -> tuple[int, int]:
        from samewise.flow import recipes as flow_recipes
        from samewise.generator import recipes as generator_recipes
        from samewise.training.machine import choose_device

        return (flow_recipes if paired else generator_recipes).choose_size(typical, options, choose_device(None))

    found = (load_pairs if paired else load_images)(Path(data), options.size or default_size)
    if dump:
        for stem, pixels in track(found.named(), sum(domain.count for domain in found.summary.domains), "Writing"):
            write_image(Path(dump) / stem, pixels)
    return found.summary


def dataset(
    name: Literal["mnist7", "celeba5", "celeba", "chc"],
    out: PathLike,
    source: PathLike = "download",
    attributes: str | None = None,
    device: Device | None = None,
    **simulation: Any,
) -> Path:
    """Write a ready-made data set.

    For mnist7, `source` is "download", "demo" or a folder of MNIST's idx files. For faces it is a copy of CelebA,
    which celeba splits by `attributes`. chc is simulated on `device`, and its options are `size`, `kappa`, `theta`,
    `time_step`, `condition_time`, `target_time`, `count`, `test_count`, `test_futures` and `seed`.
    """
    if name not in ("mnist7", "celeba5", "celeba", "chc"):
        raise SamewiseError(f"There is no data set called {name}; choose mnist7, celeba5, celeba or chc.")
    if (name == "celeba") != bool(attributes):
        raise SamewiseError("Give --attributes with celeba, and only with it, as in `celeba --attributes Smiling`.")
    if name == "chc":
        if source != "download":
            raise SamewiseError("chc is simulated, not read; give it no --source.")
        from samewise.data.cahn_hilliard import Simulation, write_chc
        from samewise.training.machine import choose_device

        write_chc(Path(out), validated(Simulation, **simulation), choose_device(device))
    elif simulation or device:
        raise SamewiseError(f"--{next(iter(simulation), 'device').replace('_', '-')} is for chc; leave it out.")
    elif name == "mnist7":
        write_mnist7(Path(out), source if isinstance(source, str) else Path(source))
    elif source == "download":
        raise SamewiseError("CelebA is not downloaded for you; give a folder or zip that holds it as --source.")
    else:
        files.require_outside(Path(source), Path(out))
        write_celeba(Path(out), Path(source), attributes or CELEBA5)
    return Path(out)
