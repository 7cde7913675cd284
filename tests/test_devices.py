"""Runs that share each batch out, between real processes or between parts of a step."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import replicas
import torch
from conftest import TINY, log_of, write_squares
from safetensors.torch import load_file

import samewise
from samewise import SamewiseError
from samewise.generator.trainee import GeneratorTrainee
from samewise.training.launch import LOOPBACKS
from samewise.training.muon import MuonSettings
from samewise.training.optimiser import Adam
from samewise.training.run import Run

OPTIONS = TINY | {"batch": 16}
LOCAL = {"GLOO_SOCKET_IFNAME": LOOPBACKS.get(sys.platform, "")}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def command(squares, run, *extra):
    flags = (f"--{name}={value}" for name, value in OPTIONS.items())
    return [sys.executable, "-m", "samewise", "train", "generator", squares, "--out", run, *flags, *extra]


@pytest.fixture(scope="module")
def job(squares, fields, tmp_path_factory):
    """What two processes under torchrun leave."""
    out = tmp_path_factory.mktemp("job")
    many = write_squares(out / "many", {str(shade): (50 * shade, 255, 0) for shade in range(5)}, count=4)
    data = json.dumps({"squares": squares, "fields": fields, "many": many}, default=str)
    launcher = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"
    arguments = f"--master-port={free_port()}", replicas.__file__, out, data
    subprocess.run([*launcher, *arguments], check=True, timeout=900, env=os.environ | LOCAL)
    return out


@pytest.mark.parametrize("case", replicas.CASES)
def test_replicas_stay_identical_and_one_process_writes(job, case):
    torch.testing.assert_close(*(load_file(job / f"{case}-{rank}.safetensors") for rank in (0, 1)), rtol=0, atol=0)
    first, second = (json.loads((job / f"{case}-{rank}.json").read_text()) for rank in (0, 1))
    assert {"model.safetensors", "log.jsonl"} <= {Path(path).name for path in first}
    assert second == []
    assert log_of(job / case)[-1]["progress"] == 1


def test_the_batch_is_shared_out_and_augmentation_is_at_work(job):
    last = log_of(job / "paper")[-1]
    assert (last["steps"], last["images"]) == (20, 320)
    assert last["augmentation"] > 0


@pytest.fixture
def running(squares, tmp_path):
    """A leader that has saved, and its helper."""
    arguments = command(squares, tmp_path, "--devices=2", "--images=4800")
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as leader:
        while not Run(tmp_path).state.exists() and leader.poll() is None:
            time.sleep(0.01)
        yield leader, psutil.Process(leader.pid).children()[0]
        leader.kill()


def test_a_killed_helper_ends_the_job_and_the_run_resumes_on_one_device(running, tmp_path):
    leader, helper = running
    addresses = [link.laddr.ip for pid in (leader.pid, helper.pid) for link in psutil.Process(pid).net_connections()]
    assert addresses and set(addresses) <= {"127.0.0.1", "::1"}
    helper.kill()
    message = leader.communicate(timeout=60)[1]
    assert (leader.returncode, "Another process" in message, "Traceback" in message) == (1, True, False)
    samewise.resume(tmp_path, devices=1)
    assert log_of(tmp_path)[-1]["images"] == 4800


def test_a_killed_leader_ends_its_helper(running):
    leader, helper = running
    leader.kill()
    leader.communicate(timeout=60)  # the helper holds the same pipe open for as long as it lives
    assert not psutil.wait_procs([helper], 10)[1] or helper.status() == psutil.STATUS_ZOMBIE


def test_a_signal_to_a_helper_saves_and_stops_all(running, tmp_path):
    leader, helper = running
    helper.terminate()
    assert "samewise resume" in leader.communicate(timeout=60)[1]
    assert leader.returncode == 128 + signal.SIGTERM


def test_two_devices_fine_tune_and_extend(trained, three_colours, tmp_path):
    samewise.train(
        "generator", three_colours, tmp_path, start_from=trained, images=64, batch=16, device="cpu", devices=2
    )
    samewise.resume(tmp_path, images=32)
    assert (log_of(tmp_path)[-1]["progress"], log_of(tmp_path)[-1]["images"]) == (1, 96)


def test_a_run_of_one_device_resumes_on_two(squares, tmp_path, monkeypatch, capsys):
    step, before = GeneratorTrainee.step, dict(os.environ)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(GeneratorTrainee, "step", lambda *call: signal.raise_signal(signal.SIGINT) or step(*call))
        samewise.train("generator", squares, tmp_path, images=320, **OPTIONS)
    samewise.resume(tmp_path, devices=2)
    assert "on 2 cpu devices" in capsys.readouterr().err
    assert log_of(tmp_path)[-1]["images"] == 320
    assert not torch.distributed.is_initialized()
    assert os.environ.get("GLOO_SOCKET_IFNAME") == before.get("GLOO_SOCKET_IFNAME")


def test_the_tasks_of_srun_train_one_run(squares, tmp_path):
    shared = {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2", "SLURM_NTASKS_PER_NODE": "1", "SLURM_LOCALID": "0"}
    shared |= {"SLURM_NODELIST": "127.0.0.1", "MASTER_PORT": str(free_port())} | LOCAL
    tasks = [
        subprocess.Popen(
            command(squares, tmp_path, "--images=160"),
            env=os.environ | shared | {"SLURM_PROCID": rank},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    first, second = (task.communicate(timeout=300)[1] for task in tasks)
    assert [task.returncode for task in tasks] == [0, 0]
    assert "on 2 cpu devices" in first and "Recipe" not in second


def test_the_parts_of_a_step_add_up_to_the_whole_batch():
    images, networks = torch.randn(2, 8, 4, 3, 3), [torch.nn.Conv2d(4, 4, 3) for _ in range(2)]
    networks[1].load_state_dict(networks[0].state_dict())
    for network, parts in zip(networks, (1, 4), strict=True):
        optimiser = Adam(network.parameters(), (0.9, 0.99), muon=MuonSettings(1, 0.9))
        optimiser.parts = parts
        for batch in images:
            for some in batch.chunk(parts):
                losses = optimiser.descend({"loss": network(some).square().mean()}, 0.1)
        network.last = losses
    torch.testing.assert_close(*((network.state_dict(), network.last) for network in networks), atol=1e-4, rtol=1e-4)


def test_when_memory_runs_out_the_batch_stays_and_is_split(squares, tmp_path, monkeypatch):
    step, room = GeneratorTrainee.step, 16

    def cramped(self, now):
        if now.portion(self.batch(now.progress)) > room:
            raise torch.OutOfMemoryError
        return step(self, now)

    monkeypatch.setattr(GeneratorTrainee, "step", cramped)
    samewise.train("generator", squares, tmp_path / "fits", images=640, **TINY | {"batch": 32})
    assert Run(tmp_path / "fits").read_config().options.micro_batch == 16
    assert (log_of(tmp_path / "fits")[-1]["steps"], log_of(tmp_path / "fits")[-1]["images"]) == (3 + 14, 640)
    room = 4
    with pytest.raises(SamewiseError, match="Memory ran out"):
        samewise.train("generator", squares, tmp_path / "never", images=640, **OPTIONS)
