"""The invertible map z = f(x), after Glow (Kingma and Dhariwal, 2018). It never sees the condition."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from samewise.flow.config import Architecture, LevelShape
from samewise.flow.unet import Conv, channels_last, zeroed

HAAR = (1, 1, 1, 1), (1, -1, 1, -1), (1, 1, -1, -1), (1, -1, -1, 1)
LARGEST_INPUT = 12.0  # of a coupling's network, which bounds its shift, so that no chain of them overflows
OUTPUT_GAIN, SCALE_GAIN, PLACE_GAIN = 0.1, 3.0, 0.3  # which set how quickly each learns


def mixed(matrix: Tensor, x: Tensor) -> Tensor:
    """A 1x1 convolution, always in float32."""
    with torch.autocast(x.device.type, enabled=False):
        return (matrix @ x.flatten(2)).view_as(x)


class Inversion(nn.Module):
    """Of a matrix. An export sets the result as `fixed`, since ONNX cannot invert."""

    fixed: Tensor | None = None

    def forward(self, matrix: Tensor) -> Tensor:
        return matrix.inverse() if self.fixed is None else self.fixed


class Scale(nn.Module):
    """Ends a level. It shifts and scales each channel, and each place unless `size` is 1x1.

    Couplings can do little of either, and the prior would otherwise keep its mask open to supply it.
    """

    def __init__(self, channels: int, size: tuple[int, int]) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.zeros(channels, 1, 1))
        self.places = nn.Parameter(torch.zeros(2 * channels, *size))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        shift, log_scale = self._affine()
        return (x - shift) * log_scale.exp(), log_scale.expand(x.shape[1:]).sum()

    def inverse(self, z: Tensor) -> Tensor:
        shift, log_scale = self._affine()
        return z / log_scale.exp() + shift

    def _affine(self) -> tuple[Tensor, Tensor]:
        shift, log_scale = (PLACE_GAIN * self.places).chunk(2)
        return shift, log_scale + SCALE_GAIN * self.log_scale


class Mix(nn.Module):
    """ActNorm and an invertible 1x1 convolution, which starts by rolling the channels."""

    def __init__(self, channels: int, roll: int) -> None:
        super().__init__()
        self.matrix = nn.Parameter(torch.eye(channels).roll(roll, 0))
        self.log_scale = nn.Parameter(torch.zeros(channels))
        self.shift = nn.Parameter(torch.zeros(channels, 1, 1))
        self.invert = Inversion()

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        matrix = self.matrix * self.log_scale.exp()
        return mixed(matrix, x) + self.shift, matrix.slogdet()[1] * x.shape[2] * x.shape[3]

    def inverse(self, z: Tensor) -> Tensor:
        return mixed(self.invert(self.matrix * self.log_scale.exp()), z - self.shift)


class Coupling(nn.Module):
    """The first `given` channels shift and scale the others."""

    def __init__(self, channels: int, given: int, width: int, periodic: bool) -> None:
        super().__init__()
        self.parts = [given, channels - given]
        self.layers = nn.Sequential(
            Conv(given, width, periodic),
            nn.SiLU(),
            nn.Conv2d(width, width, 1),
            nn.SiLU(),
            zeroed(Conv(width, 2 * (channels - given), periodic)),
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        given, rest = x.split(self.parts, 1)
        shift, log_scale = self._affine(given)
        return torch.cat([given, (rest - shift) * log_scale.exp()], 1), log_scale.sum((1, 2, 3))

    def inverse(self, z: Tensor) -> Tensor:
        given, rest = z.split(self.parts, 1)
        shift, log_scale = self._affine(given)
        return torch.cat([given, rest / log_scale.exp() + shift], 1)

    def _affine(self, given: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.layers(channels_last(given.clamp(-LARGEST_INPUT, LARGEST_INPUT)))
        shift, scale = (OUTPUT_GAIN * outputs.to(given.dtype, memory_format=torch.contiguous_format)).chunk(2, 1)
        return shift, 2 * (scale / 2).tanh()


class Level(nn.Module):
    """Space to depth, a fixed whitening, then steps. The last standardises the channels that leave."""

    mean: Tensor
    whitening: Tensor

    def __init__(self, inputs: int, shape: LevelShape, size: tuple[int, int], periodic: bool) -> None:
        super().__init__()
        channels, self.kept = 4 * inputs, shape.kept * inputs
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("whitening", torch.eye(channels))
        self.invert, self.steps, rolled = Inversion(), nn.ModuleList(), 0
        for left in reversed(range(shape.steps)):
            # Every quarter gets its turn, and the last step finds the channels in their first order.
            roll = (0, 2, 1, 3)[left % 4] * inputs
            given = self.kept if not left and 0 < self.kept < channels else channels // 2
            self.steps += [Mix(channels, roll - rolled), Coupling(channels, given, shape.width, periodic)]
            rolled = roll
        self.steps.append(Scale(channels, (1, 1) if periodic else size))

    def fit(self, x: Tensor) -> None:
        """Whiten the Haar transform of `x` in order, so that the local means come first and are what goes on."""
        haar = torch.einsum("bp,cd->bcdp", torch.tensor(HAAR) / 2, torch.eye(x.shape[1])).reshape(4 * x.shape[1], -1)
        rows = F.pixel_unshuffle(x, 2).transpose(0, 1).flatten(1).cpu().double()
        haar = haar.double()
        covariance = haar @ rows.cov() @ haar.T
        variances = covariance.diagonal().view(4, -1)  # by band and channel, each of which has units of its own
        variances += 1e-4 * variances.amax(0) + 1e-16
        self.mean.copy_(rows.mean(1)[:, None, None])
        self.whitening.copy_(torch.linalg.solve_triangular(torch.linalg.cholesky(covariance), haar, upper=False))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = mixed(self.whitening, F.pixel_unshuffle(x, 2).contiguous() - self.mean)
        total = self.whitening.slogdet()[1] * x.shape[2] * x.shape[3]
        for step in self.steps:
            x, log_determinant = step(x)
            total = total + log_determinant
        return x, total

    def inverse(self, z: Tensor) -> Tensor:
        for step in reversed(self.steps):
            z = step.inverse(z)  # type: ignore[operator]
        return F.pixel_shuffle(mixed(self.invert(self.whitening), z) + self.mean, 2)


class Invertible(nn.Module):
    """Latents are flat, with the finest level first. `shapes` has each level's channels, height and width."""

    def __init__(self, config: Architecture, channels: int) -> None:
        super().__init__()
        levels: list[Level] = []
        self.shapes: list[tuple[int, int, int]] = []
        for number, shape in enumerate(config.levels):
            levels.append(Level(channels, shape, config.size_at(number), config.periodic))
            self.shapes.append(((4 - shape.kept) * channels, *config.size_at(number)))
            channels *= shape.kept
        self.levels, self.ordered = nn.ModuleList(levels), levels

    def split(self, latents: Tensor) -> list[Tensor]:
        parts = latents.split([math.prod(shape) for shape in self.shapes], -1)
        return [part.unflatten(-1, shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def fit(self, x: Tensor) -> None:
        for level in self.ordered:
            level.fit(x)
            x = level(x)[0][:, : level.kept]

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The latents, and log |det dz/dx|."""
        latents, total = [], x.new_zeros(len(x))
        for level, shape in zip(self.ordered, self.shapes, strict=True):
            both, log_determinant = level(x)
            x, leaving = both.split([level.kept, shape[0]], 1)
            latents.append(leaving.flatten(1))
            total = total + log_determinant
        return torch.cat(latents, 1), total

    def inverse(self, latents: Tensor) -> Tensor:
        parts = self.split(latents)
        x = parts[-1][:, :0]
        for level, part in zip(reversed(self.ordered), reversed(parts), strict=True):
            x = level.inverse(torch.cat([x, part], 1))
        return x
