"""Sending what the host drew to the device."""

import numpy as np
import torch
from torch import Tensor


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Only CUDA is known to be safe without waiting, once `array` is freed."""
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")
