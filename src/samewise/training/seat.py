"""A process's place in a job. Light to import, since a process must know at once if it leads."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Seat:
    rank: int = 0
    local_rank: int = 0  # on its own machine
    count: int = 1
    address: str = ""  # where they meet


def given_seat() -> Seat | None:
    """That of a process which torchrun or SLURM's srun has started beside others."""
    if "TORCHELASTIC_RUN_ID" not in os.environ and os.environ.get("SLURM_STEP_NUM_TASKS", "1") == "1":
        return None
    from lightning_fabric.plugins.environments.slurm import SLURMEnvironment
    from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment

    job = TorchElasticEnvironment() if TorchElasticEnvironment.detect() else SLURMEnvironment(auto_requeue=False)
    host = f"[{job.main_address}]" if ":" in job.main_address else job.main_address
    return Seat(job.global_rank(), job.local_rank(), job.world_size(), f"tcp://{host}:{job.main_port}")
