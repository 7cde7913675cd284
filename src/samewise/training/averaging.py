"""The moving average of a network's weights, which is what a run delivers."""

import copy

import torch
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn


class Average[Network: nn.Module](nn.Module):
    """The half-life is `share` of the images seen, up to `longest`, so early weights fade on any budget."""

    def __init__(self, live: Network, share: float, longest: float) -> None:
        super().__init__()
        self.network = copy.deepcopy(live).requires_grad_(False)
        self.averaged, self.live = list(self.network.parameters()), list(live.parameters())
        self.buffer_pairs = list(zip(self.network.buffers(), live.buffers(), strict=True))
        self.share, self.longest = share, longest

    @torch.no_grad()
    def update(self, batch: int, images_seen: int) -> None:
        half_life = min(self.share * images_seen, self.longest)
        get_ema_multi_avg_fn(0.5 ** (batch / half_life))(self.averaged, self.live, None)
        for kept, current in self.buffer_pairs:
            kept.copy_(current)
