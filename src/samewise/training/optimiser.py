"""Fused Adam that skips a non-finite update without waiting for the device."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from samewise import peers
from samewise.training.muon import Muon, MuonSettings, is_kernel

Losses = dict[str, Tensor]
Scalar = float | Tensor  # a tensor in a step that is replayed


class Adam(nn.Module):
    """A module, so that its moments are saved and restored with everything else that a run holds."""

    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        betas: tuple[float, float],
        weight_decay: float = 0,
        slower: Iterable[tuple[Iterable[nn.Parameter], float]] = (),
        muon: MuonSettings | None = None,
        muon_apart: tuple[Iterable[nn.Parameter], MuonSettings] | None = None,
    ) -> None:
        """`slower` has further parameters, each group with its share of the rate. All must be on their device.

        With `muon`, that steps the convolution kernels among `parameters` instead. `muon_apart` names some of
        `parameters` whose kernels have other settings.
        """
        super().__init__()
        parameters = list(parameters)
        kernels = [weight for weight in parameters if muon and is_kernel(weight)]
        others = [weight for weight in parameters if not (muon and is_kernel(weight))]
        apart = set(muon_apart[0] if muon_apart else ())
        self.muon = Muon([weight for weight in kernels if weight not in apart], muon) if muon else None
        self.muon_apart = Muon([weight for weight in kernels if weight in apart], muon_apart[1]) if muon_apart else None
        groups = [{"params": list(group), "share": share} for group, share in ((others, 1.0), *slower)]
        self.adam = torch.optim.Adam(groups, betas=betas, weight_decay=weight_decay, fused=True)
        self.weights = [weight for group in self.adam.param_groups for weight in group["params"]]
        for number, weight in enumerate(self.weights):
            self.adam.state[weight] = {
                "step": weight.new_zeros(()),
                "exp_avg": torch.zeros_like(weight),
                "exp_avg_sq": torch.zeros_like(weight),
            }
            for name, tensor in self.adam.state[weight].items():
                self.register_buffer(f"{name}_{number}", tensor)
        self.weights += kernels
        self.parts = 1  # of each step, whose gradients are pooled
        self.pooled: dict[tuple[str, ...], tuple[int, Tensor]] = {}

    def descend(self, losses: Losses, rate: Scalar, only: nn.Module | None = None) -> Losses:
        """Step all weights, or `only` one module's, down the sum of `losses`. Returns them with the gradient's norm."""
        values = torch.stack(list(losses.values()))
        values.sum().backward(inputs=list(only.parameters()) if only else self.weights)
        values, gradients = values.detach(), [weight.grad for weight in self.weights if weight.grad is not None]
        if self.parts * peers.count() > 1 and not self._pool(tuple(losses), [values, *gradients]):
            for weight in self.weights:
                weight.grad = None
            return dict(zip(losses, values, strict=True))
        norm = nn.utils.get_total_norm(gradients)
        broken = ~(values.sum() + norm).isfinite()
        # The attribute through which torch's GradScaler makes a fused optimiser skip a step.
        self.adam.found_inf = broken.float()  # type: ignore[attr-defined]
        for group in self.adam.param_groups:
            group["lr"] = rate * group["share"]
            group["capturable"] = broken.is_cuda and torch.cuda.is_current_stream_capturing()
        if not (broken.is_mps and broken):  # Apple's kernel has not always honoured it
            self.adam.step()
        self.adam.zero_grad()
        for muon in filter(None, (self.muon, self.muon_apart)):
            muon.step(rate, broken)
        return dict(zip(losses, values, strict=True)) | {f"{next(iter(losses))}_gradient": norm}

    def _pool(self, names: tuple[str, ...], tensors: list[Tensor]) -> bool:
        """Whether this is a step's last part. If so, `tensors` become their means over all parts and processes."""
        flat, done = torch.cat([tensor.flatten() for tensor in tensors]), 0
        if names in self.pooled:
            done, earlier = self.pooled.pop(names)
            flat += earlier
        if done + 1 < self.parts:
            self.pooled[names] = done + 1, flat
            return False
        means = peers.mean(flat.div_(self.parts)).split([tensor.numel() for tensor in tensors])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view(tensor.shape))
        return True
