"""Starting and joining the processes of a run."""

import atexit
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import torch.distributed as dist

from samewise import peers
from samewise.errors import PeerLost
from samewise.progress import say
from samewise.training.seat import Seat

PATIENCE = timedelta(hours=2)  # for a process that lives, and may be decoding images; a dead one is noticed at once
SECONDS_TO_NOTICE = 20
LOOPBACKS = {"linux": "lo", "darwin": "lo0"}


def join(seat: Seat) -> None:
    """Waits until all have come. A launcher's processes stay joined, since they may train again."""
    if seat.count > 1 and not dist.is_initialized():
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and dist.is_nccl_available() else "gloo"
        dist.init_process_group(backend, seat.address, PATIENCE, seat.count, seat.rank)
        atexit.register(_leave)
    peers.are_joined = seat.count > 1
    peers.meet()


def _leave() -> None:
    peers.are_joined = False
    if dist.is_initialized():
        dist.destroy_process_group()


@contextmanager
def with_helpers(module: str, folder: Path, count: int) -> Iterator[Seat]:
    """Lead `count` processes on this machine. The others run `module`, which calls `helper_arguments`.

    Fabric's own launcher would run the user's whole script again in each, and listen on the network.
    """
    if count == 1:
        yield Seat()
        return
    threads, over = torch.get_num_threads(), threading.Event()
    with ExitStack() as stack:
        seat = Seat(0, 0, count, f"file://{Path(stack.enter_context(TemporaryDirectory()), 'meeting').as_posix()}")
        for name in "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME":
            if name not in os.environ and sys.platform in LOOPBACKS:
                os.environ[name] = LOOPBACKS[sys.platform]
                stack.callback(os.environ.pop, name)
        torch.set_num_threads(max(threads // count, 1))
        stack.callback(torch.set_num_threads, threads)
        environment = os.environ | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(torch.get_num_threads()))
        for rank in range(1, count):
            own = json.dumps(asdict(replace(seat, rank=rank, local_rank=rank)))
            command = sys.executable, "-P", "-m", module, str(folder), own
            # In a session of its own, so that Ctrl-C reaches the leader alone.
            helper = subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True)
            stack.enter_context(helper)
            stack.callback(helper.kill)
            threading.Thread(target=_watch, args=(helper, over), daemon=True).start()
        stack.callback(_leave)
        stack.callback(over.set)
        yield seat


def helper_arguments() -> tuple[Path, Seat]:
    """From here on, this process ends when its leader does, which closes its input."""
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
    return Path(sys.argv[1]), Seat(**json.loads(sys.argv[2]))


def _watch(helper: subprocess.Popen[bytes], over: threading.Event) -> None:
    """A leader that waits at the meeting, or for a GPU, cannot be interrupted."""
    if helper.wait() and not over.wait(SECONDS_TO_NOTICE):
        say(f"Error: {PeerLost()}")
        os._exit(1)
