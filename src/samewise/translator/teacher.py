"""A generator as a translator's teacher: trained first, or given. The rest of the translator sees only a callable."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import torch
from lightning_fabric import Fabric
from torch import Tensor, nn

from samewise.data.depth import rescaled
from samewise.data.images import ImageSet, Summary
from samewise.errors import SamewiseError
from samewise.generator.model import Generator
from samewise.generator.synthesis import Styles
from samewise.generator.trainee import GeneratorTrainee
from samewise.training.optimiser import Losses
from samewise.training.run import Run
from samewise.training.runner import Normal
from samewise.training.trainee import Step
from samewise.translator.config import TeacherSettings


class GeneratorTeacher(nn.Module):
    def __init__(self, settings: TeacherSettings, images: ImageSet, fabric: Fabric, run: Run) -> None:
        super().__init__()
        self.settings, self.pixels = settings, images.summary.format
        self.trainee = GeneratorTrainee(settings.settings, images, fabric, run) if settings.settings else None
        if self.trainee:
            self.model = self.trainee.model
        else:  # the run keeps a copy, so that it resumes whatever becomes of the original
            assert settings.given
            self.model = Generator.read(run.teacher if run.teacher.exists() else settings.given, str(fabric.device))
            _require_fit(self.model, settings.given, images.summary)
            if not run.teacher.exists():
                self.model.save(run.teacher)

    def learn(self, step: Step) -> Losses:
        assert self.trainee
        return self.trainee.step(replace(step, progress=step.progress / self.settings.share))

    @cached_property
    def centres(self) -> list[Styles]:
        domains = torch.arange(len(self.model.domains), device=self.model.device)
        return [self.model.network.centre(domain) for domain in domains]

    @torch.no_grad()
    def forward(self, sources: Tensor, targets: Tensor, normal: Normal) -> tuple[Tensor, Tensor]:
        network, domains = self.model.network, torch.cat([sources, targets])
        noise = normal(len(sources), network.noise_randomness).repeat(2, 1)
        with torch.autocast(sources.device.type, enabled=False):
            eps = network.eps(normal(len(sources), network.eps_randomness))
            styles = network.styles(eps.repeat(2, 1), domains)
            if self.settings.truncation != 1:
                start = torch.stack([centre.start for centre in self.centres])[domains]
                layers = zip(*(centre.layers for centre in self.centres), strict=True)
                centre = Styles(start, [torch.stack(layer)[domains] for layer in layers], domains)
                styles = styles.truncated(centre, self.settings.truncation)
        images = network.render(styles, noise).clamp(-1, 1)
        # Deep images are scaled by their own set's range.
        first, second = rescaled(images, self.model.description.pixels, self.pixels).chunk(2)
        return first, second


def _require_fit(teacher: Generator, path: Path, data: Summary) -> None:
    domains, pixels = tuple(domain.name for domain in data.domains), teacher.description.pixels
    if teacher.domains != domains:
        raise SamewiseError(
            f"The teacher {path} knows the domains {', '.join(teacher.domains)} and the data has {', '.join(domains)}; "
            "give a teacher of the same domains, or leave --teacher out to train one."
        )
    if teacher.size != data.size:
        raise SamewiseError(
            f"The teacher {path} draws {teacher.size[0]}x{teacher.size[1]} images, not {data.size[0]}x{data.size[1]}; "
            "leave --size out, or give a teacher of that size."
        )
    if (pixels.channels, pixels.dtype) != (data.format.channels, data.format.dtype):
        raise SamewiseError(
            f"The teacher {path} draws {pixels} and the data is {data.format}; leave --teacher out to train one."
        )
