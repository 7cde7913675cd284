"""Kills, full disks and read-only folders: the last good model opens, and the message names the cause."""

import ctypes
import errno
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from conftest import TINY, assert_same_run

import samewise
from samewise import SamewiseError, files
from samewise.training import loop, saves
from samewise.training.run import Run

COMMAND = sys.executable, "-m", "samewise"


def resume_saving_always(run, saved):
    """With a save at every step, most moments are in the middle of one."""
    loop.SECONDS_BETWEEN_LOOKS, loop.SAVE_EVERY, save = 0, (1, 0), loop.save
    loop.save = lambda *call: (save(*call), saved.send(True))
    samewise.resume(run)


def test_fifty_kills_at_random_moments_lose_nothing(squares, tmp_path):
    options = {"images": 4000, "settings": {"warm_start": {"look_steps": 1}}, **TINY}
    samewise.train("generator", squares, tmp_path / "unbroken", **options)
    run, rng = Run(tmp_path / "killed"), np.random.default_rng(0)
    run.write_config(Run(tmp_path / "unbroken").read_config())
    context, seen = multiprocessing.get_context("forkserver"), set()
    context.set_forkserver_preload(["samewise.sitting", "samewise.api.models", "torch._dynamo", "conftest"])
    for number in range(50):
        heard, told = context.Pipe(duplex=False)
        (process := context.Process(target=resume_saving_always, args=(run.folder, told))).start()
        if number % 5:  # the others die while starting
            assert heard.poll(120)
        time.sleep(rng.uniform(0, 0.15))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        for path in filter(Path.exists, (run.model, run.best)):
            samewise.load(path, "cpu").sample(1)
            seen.add(path.read_bytes())
        assert run.state.exists() or not run.model.exists()
    assert len(seen) >= 40
    samewise.resume(run.folder)
    assert_same_run(tmp_path / "unbroken", run.folder)


def test_a_full_disk_is_named_and_the_run_goes_on_once_there_is_room(squares, trained, tmp_path, monkeypatch):
    """Each sitting, the disk fills in the middle of a later write."""
    run, write, spoilt = Run(tmp_path), Path.write_bytes, set()

    def filling(path, content):
        if run.model.exists() and next(left) <= 0:
            write(path, content[: len(content) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, content)

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_LOOKS", 0)
    monkeypatch.setattr(loop, "WRITING_SHARE", float("inf"))
    for writes in range(8):
        left = count(writes, -1)
        with monkeypatch.context() as patch, pytest.raises(SamewiseError, match=r"No space left.*free some") as error:
            patch.setattr(Path, "write_bytes", filling)
            samewise.resume(tmp_path) if writes else samewise.train("generator", squares, tmp_path, images=320, **TINY)
        spoilt.add(Path(str(error.value).partition(" could not")[0]))
        assert not list(tmp_path.rglob("*.partial"))
        samewise.load(tmp_path).sample(1)
    assert {run.model, run.state} < spoilt
    with run.log.open("a") as log:
        log.write('{"steps": 9')
    samewise.resume(tmp_path)
    assert_same_run(trained, tmp_path)


def as_a_user(*arguments, **environment):
    def obey_permissions():
        drop_from_bounding_set, override_permissions = 24, 1
        assert os.geteuid() or not ctypes.CDLL(None).prctl(drop_from_bounding_set, override_permissions, 0, 0, 0)

    command, own = [*COMMAND, *map(str, arguments)], os.environ | environment
    return subprocess.run(command, preexec_fn=obey_permissions, env=own, capture_output=True, text=True)


def test_a_read_only_folder_is_named_and_its_model_still_works(squares, trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    run.chmod(0o555)
    for result, cause in (
        (as_a_user("resume", run, "--images=8"), "could not be written (Permission denied)"),
        (as_a_user("train", "generator", squares, "--out", run / "new"), "could not be written (Permission denied)"),
        (as_a_user("check", squares, "--size=16", SAMEWISE_CACHE=str(run)), "set SAMEWISE_CACHE"),
    ):
        assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
        assert cause in result.stderr
    assert as_a_user("sample", run, "--out", tmp_path / "out").returncode == 0
    run.chmod(0o755)
    assert Run(run).read_config() == Run(trained).read_config()


def test_of_two_trainers_started_on_one_folder_one_trains_and_one_is_told(squares, trained, tmp_path):
    options = [f"--{name}={value}" for name, value in TINY.items()]
    command = [*COMMAND, "train", "generator", squares, "--out", tmp_path, "--images=320", *options]
    processes = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    (_, winner), (message, loser) = sorted(((p.communicate()[1], p.returncode) for p in processes), key=lambda r: r[1])
    assert (winner, loser) == (0, 1)
    assert "Another process is training" in message or "already holds a run" in message
    assert_same_run(trained, tmp_path)


@pytest.mark.parametrize("replacement", ["cut", "model", "other"])
def test_a_damaged_state_is_named_and_the_model_stays(trained, labelled_flow, tmp_path, replacement):
    run = Run(shutil.copytree(trained, tmp_path / "run"))
    other = {"cut": run.state, "model": run.model, "other": Run(labelled_flow).state}[replacement].read_bytes()
    run.state.write_bytes(other[:-10] if replacement == "cut" else other)
    with pytest.raises(SamewiseError, match=r"state\.safetensors"):
        samewise.resume(run.folder, images=8)
    assert run.model.read_bytes() == Run(trained).model.read_bytes()


def test_a_run_that_has_lost_its_state_is_not_started_over(trained, tmp_path):
    (run := Run(shutil.copytree(trained, tmp_path / "run"))).state.unlink()
    with pytest.raises(SamewiseError, match=r"is gone.*--start-from"):
        samewise.resume(run.folder)
    assert (run.model.read_bytes(), run.log.read_bytes()) == (
        Run(trained).model.read_bytes(),
        Run(trained).log.read_bytes(),
    )


def test_an_extension_that_fills_the_disk_goes_on_later(trained, tmp_path, monkeypatch):
    broken, unbroken = (shutil.copytree(trained, tmp_path / name) for name in ("broken", "unbroken"))

    def full(path, *_):
        with files.writing(path):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(SamewiseError, match="No space left"):
        patch.setattr(saves, "write_tensors", full)
        samewise.resume(broken, images=40)
    samewise.resume(broken)
    samewise.resume(unbroken, images=40)
    assert_same_run(unbroken, broken)
