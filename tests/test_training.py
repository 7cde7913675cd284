import json
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import TINY, assert_same_run, augment_strongly, before_each_step, log_of, small_paper, write_squares
from PIL import Image

import samewise
from samewise import SamewiseError
from samewise.generator import recipes, warm_start
from samewise.generator.adversarial import Adversarial
from samewise.generator.discriminator import Discriminator
from samewise.generator.warm_start import WarmStart
from samewise.training import budget, loop
from samewise.training.machine import choose_device
from samewise.training.optimiser import Adam
from samewise.training.options import Options
from samewise.training.run import Run
from samewise.training.tensor_file import read_tensors
from samewise.translator.reader import Reader


def test_it_learns_aligned_varied_tuples_without_pairs(generator):
    tuples = samewise.load(generator).sample(200)
    green, red = tuples["green"][..., 1] > 127, tuples["red"][..., 0] > 127
    assert max(tuples["green"][..., [0, 2]].mean(), tuples["red"][..., 1:].mean()) < 5
    assert red.sum((1, 2)).mean() == pytest.approx(49, rel=0.2)
    assert (green & red).sum() / (green | red).sum() > 0.85
    assert (red & np.roll(red, 1, 0)).sum() / (red | np.roll(red, 1, 0)).sum() < 0.4
    assert min(log_of(generator)[-1]["alignment"].values()) > 0.85
    assert list(log_of(generator)[-1]["variety"].values()) == pytest.approx([1, 1], abs=0.15)


def test_running_scores_are_logged_and_shown_and_leave_training_as_it_is(
    squares, trained, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_LOOKS", 0)
    monkeypatch.setattr(loop, "SCORING_SHARE", 1e9)
    monkeypatch.setattr("samewise.progress.SECONDS_BETWEEN_LINES", 0)
    samewise.train("generator", squares, tmp_path, images=320, **TINY)
    assert_same_run(trained, tmp_path)
    assert all(list(record["variety"]) == list(record["alignment"]) == ["green", "red"] for record in log_of(tmp_path))
    assert f"alignment: green {log_of(tmp_path)[-1]['alignment']['green']:.2f}  red" in capsys.readouterr().err


def test_a_run_folder_holds_everything(trained):
    names = {path.name for path in trained.iterdir() if not path.name.startswith(".")}
    assert names == {
        "best.safetensors",
        "config.json",
        "log.jsonl",
        "model.safetensors",
        "previews",
        "state.safetensors",
    }
    assert log_of(trained)[-1]["progress"] == 1
    assert log_of(trained)[-1]["images"] == 320
    assert json.loads((trained / "config.json").read_text())["plan"]["size"] == [16, 16]
    assert (trained / "previews/0000000320.png").is_file()


def test_the_seed_decides_the_result_and_torchs_own_generator_is_left_alone(squares, trained, tmp_path):
    state = torch.get_rng_state()
    for seed in 0, 1:
        samewise.train("generator", squares, tmp_path / str(seed), images=320, seed=seed, **TINY)
    assert_same_run(trained, tmp_path / "0")
    assert (tmp_path / "1/model.safetensors").read_bytes() != (trained / "model.safetensors").read_bytes()
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("recipe", ["default", "paper", "plain+tgan", "default+cogan"])
def test_a_run_stopped_in_every_phase_ends_as_an_unbroken_one(squares, tmp_path, monkeypatch, recipe):
    augment_strongly(monkeypatch)
    monkeypatch.setattr(recipes, "paper", small_paper)
    options = {"images": 400, "recipe": recipe, **TINY}
    samewise.train("generator", squares, tmp_path / "unbroken", **options)
    assert log_of(tmp_path / "unbroken")[-1]["augmentation"] > 0.1

    before_each_step(monkeypatch, lambda step: step.number in (3, 9, 10, 33) and signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt, match="samewise resume"):
        samewise.train("generator", squares, tmp_path / "broken", **options)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            samewise.resume(tmp_path / "broken")
    samewise.resume(tmp_path / "broken")
    assert_same_run(tmp_path / "unbroken", tmp_path / "broken")


def test_a_process_killed_at_the_start_terminated_and_killed_again_ends_as_an_unbroken_one(squares, tmp_path):
    run = tmp_path / "broken"

    def stop(arguments, number, is_time):
        process = subprocess.Popen([sys.executable, "-m", "samewise", *map(str, arguments)], stderr=subprocess.PIPE)
        while not is_time() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        return process.communicate()[1].decode(), process.returncode

    options = [f"--{name}={value}" for name, value in TINY.items()]
    stop(
        ["train", "generator", squares, "--out", run, "--images=2400", *options], signal.SIGKILL, Run(run).config.exists
    )
    message, code = stop(["resume", run], signal.SIGTERM, Run(run).state.exists)
    assert (code, "samewise resume" in message, "Traceback" in message) == (143, True, False)
    logged = Run(run).log.stat().st_size
    assert stop(["resume", run], signal.SIGKILL, lambda: Run(run).log.stat().st_size > logged)[1] == -signal.SIGKILL
    samewise.resume(run)
    samewise.train("generator", squares, tmp_path / "unbroken", images=2400, **TINY)
    assert_same_run(tmp_path / "unbroken", run)


def test_resuming_a_finished_run_changes_nothing(trained):
    before = {path: path.read_bytes() for path in trained.glob("[!.]*.*")}
    samewise.resume(trained)
    assert before == {path: path.read_bytes() for path in trained.glob("[!.]*.*")}


def test_resume_refuses_changed_data_and_keeps_the_run(tmp_path, monkeypatch):
    data = write_squares(tmp_path / "data", {"a": (255, 0, 0), "b": (0, 255, 0)}, count=2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        before_each_step(patch, lambda _: signal.raise_signal(signal.SIGINT))
        samewise.train("generator", data, tmp_path / "run", images=64, **TINY)
    Image.new("RGB", (16, 16)).save(data / "a/new.png")
    with pytest.raises(SamewiseError, match="have changed"):
        samewise.resume(tmp_path / "run")
    (data / "a/new.png").unlink()
    samewise.resume(tmp_path / "run")
    assert log_of(tmp_path / "run")[-1]["progress"] == 1


def test_train_never_overwrites(squares, trained, tmp_path):
    with pytest.raises(SamewiseError, match="already holds a run"):
        samewise.train("generator", squares, trained, images=8)
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(SamewiseError, match="already exists"):
        samewise.train("generator", squares, tmp_path, images=8)
    with pytest.raises(SamewiseError, match="would count as data"):
        samewise.train("generator", squares, squares / "run", images=8)


def test_a_second_trainer_is_kept_out(trained):
    with Run(trained).held(), pytest.raises(SamewiseError, match="Another process"):
        samewise.resume(trained)


def test_refused_data_leaves_no_run_behind(tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(SamewiseError, match="no images"):
        samewise.train("generator", tmp_path / "empty", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("loss", [lambda w: w.sum() * torch.nan, lambda w: (w - w.detach()).sqrt().sum()])
def test_a_non_finite_loss_or_gradient_changes_nothing(loss):
    weight = torch.nn.Parameter(torch.ones(3))
    optimiser = Adam([weight], (0.9, 0.99))
    optimiser.descend({"loss": weight.sum()}, 0.1)
    before = [tensor.clone() for tensor in (weight, *optimiser.buffers())]
    optimiser.descend({"loss": loss(weight)}, 0.1)
    assert all(map(torch.equal, before, (weight, *optimiser.buffers()), strict=True))
    optimiser.descend({"loss": weight.sum()}, 0.1)
    assert weight.tolist() == pytest.approx([0.8] * 3)


def test_in_bf16_the_penalty_stays_in_float32(squares, tmp_path, monkeypatch):
    seen, forward = set(), Discriminator.forward

    def watched(self, images, domains):
        seen.add((sys._getframe(3).f_code.co_name, torch.is_autocast_enabled("cpu")))
        return forward(self, images, domains)

    monkeypatch.setattr(Discriminator, "forward", watched)
    samewise.train("generator", squares, tmp_path, images=16, recipe="plain", precision="bf16", **TINY)
    assert seen == {("_score", True), ("_r1", False)}
    assert not any(record["skipped"] for record in log_of(tmp_path))


def test_a_translators_penalty_does_too(squares, tmp_path, monkeypatch):
    seen, forward = set(), Reader.forward

    def watched(self, images, domains):
        if self.outputs == 1:  # the discriminator
            seen.add((images.is_leaf and images.requires_grad, torch.is_autocast_enabled("cpu")))
        return forward(self, images, domains)

    monkeypatch.setattr(Reader, "forward", watched)
    samewise.train("translator", squares, tmp_path, images=8, recipe="stargan", precision="bf16", **TINY)
    assert seen == {(True, False), (False, True)}


@pytest.mark.parametrize(("cuda", "mps", "chosen"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")])
def test_the_best_device_is_chosen_and_a_missing_one_named(monkeypatch, cuda, mps, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.mps, "is_available", lambda: mps)
    assert choose_device(None) == chosen
    with nullcontext() if cuda else pytest.raises(SamewiseError, match="no cuda device"):
        choose_device("cuda")


def poison_scores(patch, is_time):
    score = Adversarial._score
    steps = []
    before_each_step(patch, steps.append)
    patch.setattr(
        Adversarial, "_score", lambda *call: [x * (torch.nan if is_time(steps[-1]) else 1) for x in score(*call)]
    )


def test_a_few_non_finite_steps_are_skipped(squares, tmp_path, monkeypatch):
    poison_scores(monkeypatch, lambda step: step.number in (12, 13, 20))
    model = samewise.train("generator", squares, tmp_path, images=320, **TINY)
    assert sum(record["skipped"] for record in log_of(tmp_path)) == 3
    assert all(weight.isfinite().all() for weight in model.network.parameters())


def test_repeated_ones_stop_the_run_name_the_loss_and_keep_the_last_good_state(squares, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_LOOKS", 0)
    monkeypatch.setattr(loop, "WRITING_SHARE", float("inf"))  # or a slow disk would thin out the saves
    with monkeypatch.context() as patch, pytest.raises(SamewiseError, match="discriminator loss was not finite"):
        poison_scores(patch, lambda step: step.number >= 15)
        samewise.train("generator", squares, tmp_path, images=320, **TINY)
    assert 12 <= read_tensors(tmp_path / "state.safetensors")[1]["position"]["steps"] <= 15
    samewise.resume(tmp_path)
    assert_same_run(trained, tmp_path)


@pytest.mark.parametrize("kind", ["generator", "translator"])
def test_a_slow_search_for_looks_does_not_use_up_the_warm_start(squares, tmp_path, monkeypatch, kind):
    clock, search, step, seen = SimpleNamespace(now=time.monotonic()), warm_start.search_looks, WarmStart.step, []

    def slow_search(*arguments):
        clock.now += 300
        return search(*arguments)

    def quick_step(self, network, now, progress, sparsity):
        clock.now += 1
        seen.append(progress)
        if len(seen) == 3:
            signal.raise_signal(signal.SIGINT)
        return step(self, network, now, progress, sparsity)

    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(warm_start, "search_looks", slow_search)
    monkeypatch.setattr(WarmStart, "step", quick_step)
    with pytest.raises(KeyboardInterrupt):
        samewise.train(kind, squares, tmp_path, minutes=10, **TINY)
    assert 0 == seen[0] < seen[1] < seen[2] < 0.2
    assert log_of(tmp_path)[-1]["seconds"] == pytest.approx(303, abs=1)


def test_minutes_cover_start_ups_and_all_sittings_and_schedules_still_run_from_0_to_1(monkeypatch):
    now, position, seen = 1000.0, budget.Position(), []
    monkeypatch.setattr(budget.time, "monotonic", lambda: now)
    for stop_at in 0.5, 1:
        started, now = now, now + 10
        sitting = budget.Budget(Options(minutes=1), position, budget.Leg(), started)
        while position.progress < stop_at:
            seen.append(position.progress)
            now += 0.25
            sitting.advance(8)
        now += 5000  # a pause between sittings is free
    assert 60 - budget.SECONDS_TO_FINISH - 0.5 <= position.seconds <= 60 - budget.SECONDS_TO_FINISH
    assert seen[0] == 0
    assert 0 < np.diff([*seen, 1]).min() <= np.diff([*seen, 1]).max() < 0.02
