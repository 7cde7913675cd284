"""The recipes, and the choice of size and width from the data, the machine and the budget."""

from dataclasses import replace

from samewise.choices import Device
from samewise.errors import SamewiseError
from samewise.generator.config import AdversarialSettings, Architecture, Content, Settings, WarmStartSettings
from samewise.layers.resample import pyramid
from samewise.training.machine import nominal_flops
from samewise.training.muon import MuonSettings
from samewise.training.options import LARGEST_SIDE, SMALLEST_SIDE, Options, Size, split_recipe

WIDTHS = 16, 32, 64, 128, 256
IMAGES_PER_CHANNEL = 12_500  # that a network needs to see, for each channel of its width
ALWAYS_AFFORDABLE_SIDE = 64


def choose_size(typical: Size, options: Options, device: Device) -> Size:
    """The files' own size and shape, reduced until the narrowest network could see enough images."""
    longest = LARGEST_SIDE
    while True:
        scale = min(longest / max(typical), 1)
        height, width = (max(round(side * scale), SMALLEST_SIDE) for side in typical)
        if options.images:  # the machine plays no part; twice the side needs twice the images
            affordable = options.images * ALWAYS_AFFORDABLE_SIDE / longest
        else:
            affordable = _images_in_time((height, width), WIDTHS[0], options, device)
        if longest <= ALWAYS_AFFORDABLE_SIDE or affordable >= WIDTHS[0] * IMAGES_PER_CHANNEL:
            return height, width
        longest //= 2


def choose_settings(size: Size, options: Options, device: Device) -> Settings:
    base, method = split_recipe(options.recipe)
    settings = _choose_base(base, size, options, device)
    architecture = replace(settings.architecture, method=method, posed=bool(options.pairs))  # type: ignore[arg-type]
    if options.style_dimension:
        return replace(settings, architecture=_fix_style(architecture, options.style_dimension), sparsity=0)
    sparsity = settings.sparsity if options.sparsity is None else options.sparsity
    return replace(settings, architecture=architecture, sparsity=sparsity)


def for_fine_tuning(settings: Settings, source: int | None) -> Settings:
    """A warm start blurs what the network knows, so it is gentle if the canvas can keep its domain, the `source`."""
    if not settings.warm_start:
        return settings
    own = replace(settings.warm_start, is_inherited=True, source=source)
    return replace(settings, warm_start=own if source is None else replace(own, rate=own.rate / 4))


def _fix_style(architecture: Architecture, dimension: int) -> Architecture:
    """Content with a path of its own keeps its size. Otherwise style takes its share of the same latents."""
    latent = architecture.latent + (dimension - architecture.candidates if architecture.content else 0)
    if not architecture.content and not 2 <= dimension <= latent:
        raise SamewiseError(
            f"This recipe has {latent} latents, and its rescaling leaves only the sign of a single one; "
            f"give a style dimension from 2 to {latent}."
        )
    return replace(architecture, method="fixed-mask", candidates=dimension, latent=latent)


def _choose_base(base: str, size: Size, options: Options, device: Device) -> Settings:
    if base == "paper":
        return paper(size, options.width, options.batch)
    fitting = [
        width
        for width in WIDTHS
        if width <= _published_width(size)
        and (options.images or _images_in_time(size, width, options, device)) >= width * IMAGES_PER_CHANNEL
    ]
    batch = 8 if max(size) > 256 else 16 if device == "cpu" else 32
    recipe = plain if base == "plain" else default
    return recipe(size, options.width or max(fitting, default=WIDTHS[0]), options.batch or batch)


def default(size: Size, width: int, batch: int) -> Settings:
    """The best that we have measured. docs/generator.md gives the reason for each departure from the paper."""
    convolutions, candidates = 2 * len(pyramid(size)) - 1, 8
    return Settings(
        architecture=Architecture(
            size=size,
            width=width,
            max_width=_max_width(size, width),
            latent=candidates + min(max(max(size) - 16, 16), 128),
            candidates=candidates,
            flow="sigmoid",
            content=Content(layers=min(5, convolutions - 2), components=64),
            style_width=min(4 * width, 512),
            mapping_depth=2,
            mapping_rate=0.1,
            noise=False,
            image_skips=False,
            encoder=True,
            looks=True,
        ),
        warm_start=WarmStartSettings(
            share=0.3,
            batch=2 * batch,
            rate=0.02,
            muon=MuonSettings(gain=6, momentum=0.9),
            look_steps=80,
            reconstruction=48 * max(size),
            drawings=0.3,
            canvas=2,
            leak=0.3,
            anchor=20,
        ),
        adversarial=AdversarialSettings(
            batch=batch,
            generator_rate=0.003,
            discriminator_rate=0.01,
            look_share=0.1,
            generator_muon=MuonSettings(gain=8, momentum=0.8),
            discriminator_muon=MuonSettings(gain=4, momentum=0.8),
            ramp_share=0.03,
            decay_share=0.75,
            same_domain_groups=True,
            reuse_fakes=True,
            clip=True,
            canvas=0.5,
            recognition=0.5,
            detail_gain=4,
            label_depth=0,
            r1_gamma=0.5 * max(size[0] * size[1] / 64**2, 1),
            path_length=0,
            style_mixing=0,
            augmentations=("blit", "geometry"),  # colour could hide what tells the domains apart
            augment_target=0.6,
            augment_limit=0.6,
            augment_ramp_images=200_000,
        ),
        sparsity=0.15,
        spared_entries=1,
        average_share=0.02,
        average_longest=20_000,
    )


def plain(size: Size, width: int, batch: int) -> Settings:
    """The default's small networks and quick schedule, with none of its aids: the paper's loss and optimiser alone."""
    ours = default(size, width, batch)
    candidates = ours.architecture.latent - ours.architecture.candidates
    return replace(
        ours,
        architecture=replace(
            ours.architecture, content=None, latent=2 * candidates, candidates=candidates, encoder=False, looks=False
        ),
        warm_start=None,
        adversarial=replace(
            ours.adversarial,
            canvas=0,
            recognition=0,
            detail_gain=0,
            generator_muon=None,
            discriminator_muon=None,
        ),
        sparsity=0.1,
        spared_entries=0,
    )


def paper(size: Size, width: int | None = None, batch: int | None = None) -> Settings:
    """The settings behind the published figures: StyleGAN2-ADA's automatic ones, with the flow and the mask."""
    side = max(size)
    width = width or _published_width(size)
    batch = batch or min(4096 // side // 4 * 4, 32)
    rate = 0.002 if side >= 1024 else 0.0025
    return Settings(
        architecture=Architecture(
            size=size,
            width=width,
            max_width=_max_width(size, width),
            latent=512,
            candidates=256,
            flow="selu",
            content=None,
            style_width=512,
            mapping_depth=2,
            mapping_rate=0.01,
            noise=True,
            image_skips=True,
        ),
        warm_start=None,
        adversarial=AdversarialSettings(
            batch=batch,
            generator_rate=rate,
            discriminator_rate=rate,
            look_share=0,
            generator_muon=None,
            discriminator_muon=None,
            ramp_share=0,
            decay_share=0,
            same_domain_groups=False,
            reuse_fakes=False,
            clip=False,
            canvas=0,
            recognition=0,
            detail_gain=0,
            label_depth=8,
            r1_gamma=0.0002 * size[0] * size[1] / batch,
            path_length=2,
            style_mixing=0.9,
            augmentations=("blit", "geometry", "colour"),
            augment_target=0.6,
            augment_limit=1,
            augment_ramp_images=500_000,
        ),
        sparsity=0.1,
        spared_entries=0,
        average_share=0.05,
        average_longest=batch * 10_000 / 32,
    )


def _published_width(size: Size) -> int:
    return min((32768 if max(size) >= 512 else 16384) // max(size), 512)


def _max_width(size: Size, width: int) -> int:
    return min(width * (4 if max(size) <= 64 else 8 if max(size) <= 256 else 16), 512)


def _images_in_time(size: Size, width: int, options: Options, device: Device) -> float:
    """A step costs about twelve forward passes, each of two 3x3 convolutions a level."""
    levels = default(size, width, batch=16).architecture.levels
    flops = 12 * sum(2 * 18 * channels**2 * height * breadth for (height, breadth), channels in levels)
    return options.seconds * nominal_flops(device) / flops
