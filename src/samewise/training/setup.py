"""From a run's request to something that can train: the machine, the data and the kind's settings."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from samewise.choices import Device
from samewise.data.images import ImageSet, Summary
from samewise.data.known_tuples import KnownTuples, load_known_tuples
from samewise.data.pairs import Pairs
from samewise.errors import SamewiseError, require_extra
from samewise.progress import say
from samewise.schema import as_json, merged
from samewise.training.locations import model_file
from samewise.training.machine import choose_device, choose_precision, keep_freed_memory, start_fabric
from samewise.training.options import Options
from samewise.training.parent import Parent
from samewise.training.run import Run
from samewise.training.run_config import Plan, RunConfig
from samewise.training.seat import Seat
from samewise.training.trainee import Trainee

SKIPS_TO_NAME = 5


def prepare(kind: type[Trainee[Any]], run: Run, config: RunConfig, seat: Seat | None = None) -> Trainee[Any]:
    """Make the choices that the request leaves open, or keep to those of a run that has begun, and print them."""
    options, plan, seat = config.options, config.plan, seat or Seat()
    device = choose_device(options.device)
    precision = options.precision or choose_precision(device)
    if config.has_begun and not config.data.exists():
        raise SamewiseError(f'{config.data} is gone; restore it, or put its new path under "data" in {run.config}.')
    if options.tensorboard:
        require_extra("tensorboard", "tensorboard")
    parent = None if run.state.exists() else _parent(kind, options)
    if plan and parent and plan.parent_digest != parent.digest:
        raise SamewiseError(
            f"{parent.path} has changed since this run was planned; start from a copy of the earlier model, or anew."
        )
    size = plan.size if plan else parent.model.size if parent else options.size
    images = kind.load(config.data, size or (lambda typical: kind.choose_size(typical, options, device)))
    summary = images.summary
    known = load_known_tuples(options.pairs, summary) if options.pairs else None
    digest = summary.digest + (known.images.summary.digest if known else "")
    if plan and config.has_begun and plan.data_digest != digest:
        places = f"{config.data} or {options.pairs}" if known else config.data
        raise SamewiseError(
            f"The images in {places} have changed since this run began; restore them or start a new run."
        )
    settings = plan.settings if plan else _settings(kind, images, options, device, parent)
    keep_freed_memory(device, summary.size)
    fabric = start_fabric(device, precision, seat.local_rank)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(np.random.default_rng(options.seed).integers(2**63)))
        trainee = kind(settings, images, fabric, run)
    if parent:
        trainee.inherit(parent)
    if seat.rank:
        return trainee
    origins = (
        (plan.request_digest, plan.parent_digest) if plan else (config.request_digest, parent.digest if parent else "")
    )
    run.write_config(replace(config, plan=Plan(summary.size, digest, device, precision, settings, *origins)))

    _describe_data(summary)
    if known:
        _describe_known(known)
    if parent:
        say(parent.describe(trainee.domains))
    budget = ", then ".join(
        f"{own.images:,} images" if own.images else f"{own.seconds / 60:g} minutes"
        for own in (options, *config.extensions)
    )
    place = f"{seat.count} {device} devices" if seat.count > 1 else device
    say(f"Recipe {options.recipe}: {trainee.describe()}; {precision} on {place}; {budget}; seed {options.seed}.")
    return trainee


def _parent(kind: type[Trainee[Any]], options: Options) -> Parent | None:
    if not options.start_from:
        return None
    model = kind.model_type.read(model_file(options.start_from), "cpu")
    if options.size not in (None, model.size):
        raise SamewiseError(f"{options.start_from} draws {model.size[0]}x{model.size[1]} images; leave --size out.")
    return Parent(model, options.start_from)


def _settings(
    kind: type[Trainee[Any]], images: ImageSet | Pairs, options: Options, device: Device, parent: Parent | None
) -> dict[str, Any]:
    size = images.summary.size
    if not parent:
        return merged(as_json(kind.choose_settings(size, options, device)), options.settings)
    chosen = kind.choose_settings(size, replace(options, width=parent.width), device)
    own = merged(as_json(kind.adapt_settings(chosen, parent, images)), options.settings)
    return own | {"architecture": parent.architecture(own["architecture"], options)}


def _describe_data(summary: Summary) -> None:
    say("Domains: " + ", ".join(f"{domain.name} ({domain.count:,})" for domain in summary.domains) + ".")
    for name, reason in list(summary.skipped.items())[:SKIPS_TO_NAME]:
        say(f"Skipped {name}: {reason}.")
    if len(summary.skipped) > SKIPS_TO_NAME:
        say(f"Skipped {len(summary.skipped) - SKIPS_TO_NAME:,} more; `samewise check` lists them all.")
    say(f"Images: {summary.size[0]}x{summary.size[1]}, {summary.formats}.")


def _describe_known(known: KnownTuples) -> None:
    unmatched = known.unmatched
    rest = (
        f"; {len(unmatched):,} file(s) are unreadable or lack a namesake, such as {unmatched[0]}" if unmatched else ""
    )
    say(f"Known pairs: {len(known.rows):,}{rest}.")
