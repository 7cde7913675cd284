"""The device and precision that a job runs with."""

import ctypes
import logging
import platform
from typing import TYPE_CHECKING, Literal

import torch

from samewise.choices import Device, Precision
from samewise.errors import SamewiseError
from samewise.training.options import Size

if TYPE_CHECKING:
    from lightning_fabric import Fabric

# What a whole training step sustains, roughly. They only size the networks, and are fixed so that runs repeat.
FLOPS_PER_CPU_THREAD = 2e11
FLOPS = {"mps": 1.5e12, "cuda": 1.5e13}


def choose_device(device: Device | None) -> Device:
    present: dict[Device, bool] = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    if device and not present[device]:
        raise SamewiseError(f"This machine has no {device} device; use --device cpu.")
    return device or next(name for name, found in present.items() if found)


def require_devices(device: Device | None, count: int) -> None:
    """Processes can share a CPU, but not a GPU."""
    device = choose_device(device)
    if device != "cpu" and count > (present := torch.get_device_module(device).device_count()):
        raise SamewiseError(f"This machine has {present} {device} device(s), not {count}; give --devices {present}.")


def choose_precision(device: Device) -> Precision:
    """bf16 only where the hardware computes in it: emulated, it is slower than float32."""
    if device == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"
    return "bf16" if device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16") else "float32"


def nominal_flops(device: Device) -> float:
    # Small convolutions gain little from more than a few threads.
    return FLOPS_PER_CPU_THREAD * min(torch.get_num_threads(), 8) ** 0.75 if device == "cpu" else FLOPS[device]


def start_fabric(device: Device, precision: Precision, local_rank: int = 0) -> Fabric:
    # Here, since opening a model needs none of it.
    from lightning_fabric import Fabric
    from lightning_fabric.plugins.environments.lightning import LightningEnvironment

    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    if device == "cuda":
        torch.backends.cudnn.benchmark = True
        if local_rank:  # a scheduler may show each process its own GPU alone
            torch.cuda.set_device(local_rank % torch.cuda.device_count())
    mode: Literal["bf16-mixed", "32-true"] = "bf16-mixed" if precision == "bf16" else "32-true"
    # Naming the environment stops Fabric from probing for a cluster, which starts MPI where it is installed.
    devices = [torch.cuda.current_device()] if device == "cuda" else 1
    return Fabric(accelerator=device, devices=devices, precision=mode, plugins=[LightningEnvironment()])


def keep_freed_memory(device: str, size: Size) -> None:
    """glibc hands large blocks back to the system, and every pass then pays to fault them in again.

    Keeping even the largest costs about 70% more memory, so large images go without.
    """
    if device != "cpu" or platform.libc_ver()[0] != "glibc":
        return
    trim_threshold, mmap_threshold, most_mappings = -1, -3, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 2**30)
    libc.mallopt(mmap_threshold, 2**25)
    libc.mallopt(most_mappings, 0 if size[0] * size[1] <= 256**2 else 2**16)
