"""The recipes, and the choice of size and width from the data, the machine and the budget."""

from dataclasses import asdict, replace

from samewise.choices import Device
from samewise.generator import recipes as generator
from samewise.generator.model import Generator
from samewise.layers.resample import pyramid
from samewise.training.machine import nominal_flops
from samewise.training.muon import MuonSettings
from samewise.training.options import Options, Size
from samewise.translator.config import (
    AdversarialSettings,
    Architecture,
    LocalSettings,
    ReaderShape,
    Settings,
    SupervisedSettings,
    TeacherSettings,
    TupleSettings,
)

TEACHER_SHARE = 0.2  # of the budget
WIDTHS = 16, 32, 64
IMAGES_PER_CHANNEL = 10_000  # that a network needs to see, for each channel of its width


def choose_size(typical: Size, options: Options, device: Device) -> Size:
    """A given teacher's, or else what a generator can learn in a teacher's share. The baseline gets the same."""
    if options.teacher:
        return Generator.read(options.teacher, "cpu").size
    return generator.choose_size(typical, _for_teacher(options), device)


def choose_settings(size: Size, options: Options, device: Device) -> Settings:
    if options.recipe == "default":
        fitting = [w for w in WIDTHS if _images_in_budget(size, w, options, device) >= w * IMAGES_PER_CHANNEL]
        batch = 8 if device == "cpu" or max(size) > 256 else 16
        settings = default(size, options.width or max(fitting, default=WIDTHS[0]), options.batch or batch)
    else:
        settings = paper(size, options.width or min(2**14 // max(size), 512), options.batch or 8)
    truncation = 0.7 if options.recipe == "paper" else 1
    if options.teacher:
        return replace(settings, teacher=TeacherSettings(0, None, options.teacher, truncation))
    if options.recipe == "stargan":
        return settings
    own = asdict(generator.choose_settings(size, _for_teacher(options), device))
    return replace(settings, teacher=TeacherSettings(TEACHER_SHARE, own, None, truncation))


def default(size: Size, width: int, batch: int) -> Settings:
    """The best that we have measured. docs/translator.md gives the reason for each departure from the paper."""
    levels, max_width = max(len(pyramid(size)) - 2, 1), min(width * (2 if max(size) <= 64 else 8), 512)
    return Settings(
        architecture=Architecture(
            size=size,
            width=width,
            max_width=max_width,
            levels=levels,
            bottleneck=1,
            skips=True,
            normalised=False,
            latent=8,
            style=16,
            mapping_width=64,
            mapping_depth=2,
            encoder=ReaderShape(width // 2, max_width, levels + 1, levels + 1, patches=True),
            detail_gain=3,
        ),
        batch=batch,
        teacher=None,
        tuples=TupleSettings(batch=batch, typical_share=0.5, pixels=1, style=0, pull=0.1),
        supervised=SupervisedSettings(
            share=0.1, rate=0.002, muon=MuonSettings(gain=12, momentum=0.9, decay=0.1), cycle=0.5
        ),
        adversarial=AdversarialSettings(
            discriminator=ReaderShape(width, max_width, levels + 1, 1, patches=True, detail_gain=8, halves_late=True),
            rate=0.0007,
            discriminator_rate=0.003,
            muon=MuonSettings(gain=6, momentum=0.9, decay=0.1),
            discriminator_muon=MuonSettings(gain=8, momentum=0.8, decay=0.1),
            discriminator_momentum=0.5,
            mapping_share=0.1,
            weight_decay=0,
            ramp_share=0.05,
            decay_share=0.7,
            clip=True,
            own_domain=0.3,
            style=0.1,
            diversity=0.1,
            cycle=3,
            cycle_outward=False,
            cycle_typical_share=0.5,
            contrast=3,
            drift=0.7,
            local=LocalSettings(weight=6, rate=0.01, ramp=(0.25, 0.4)),
            tuples=2,
            tuples_share=0.2,
            r1_gamma=0.02,
            r1_every=16,
            augmentations=("blit", "geometry"),  # colour could hide what tells the domains apart
            augment_target=0.6,
            augment_limit=0.6,
            augment_ramp_images=100_000,
        ),
        average_share=0.05,
        average_longest=5_000,
    )


def paper(size: Size, width: int, batch: int) -> Settings:
    """StarGAN v2 as published for AFHQ, with the tuple loss. Without a teacher it is the baseline."""
    halvings = len(pyramid(size)) - 1
    max_width = min(8 * width, 512)
    reader = ReaderShape(width, max_width, halvings, halvings, patches=False)
    return Settings(
        architecture=Architecture(
            size=size,
            width=width,
            max_width=max_width,
            levels=max(halvings - 2, 1),
            bottleneck=2,
            skips=False,
            normalised=True,
            latent=16,
            style=64,
            mapping_width=512,
            mapping_depth=4,
            encoder=reader,
        ),
        batch=batch,
        teacher=None,
        tuples=TupleSettings(batch=batch, typical_share=0, pixels=1, style=1, pull=0),
        supervised=None,
        adversarial=AdversarialSettings(
            discriminator=reader,
            rate=1e-4,
            discriminator_rate=1e-4,
            muon=None,
            discriminator_muon=None,
            discriminator_momentum=0,
            mapping_share=0.01,
            weight_decay=1e-4,
            ramp_share=0,
            decay_share=0,
            clip=False,
            own_domain=1,
            style=1,
            diversity=2,
            cycle=1,
            cycle_outward=True,
            cycle_typical_share=0,
            contrast=0,
            drift=0,
            local=None,
            tuples=0.1,
            tuples_share=0,
            r1_gamma=1,
            r1_every=1,
            augmentations=("blit", "geometry"),
            augment_target=0.6,
            augment_limit=0.6,
            augment_ramp_images=500_000,
        ),
        average_share=0.05,
        average_longest=1386 * batch,  # a decay of 0.999 for each pair of steps
    )


def _for_teacher(options: Options) -> Options:
    return replace(
        options,
        minutes=None if options.images else TEACHER_SHARE * options.seconds / 60,
        images=options.images and max(round(TEACHER_SHARE * options.images), 1),
        recipe="paper" if options.recipe == "paper" else "default",
    )


def _images_in_budget(size: Size, width: int, options: Options, device: Device) -> float:
    """A step costs about fifteen forward passes, each of five 3x3 convolutions a level, all of one cost."""
    share = 1 if options.teacher else 1 - TEACHER_SHARE
    if options.images:
        return share * options.images
    flops = 15 * (len(pyramid(size)) - 1) * 5 * 18 * width**2 * size[0] * size[1]
    return share * options.seconds * nominal_flops(device) / flops
