"""Fine-tuning, extending a budget, the best model and TensorBoard."""

import shutil
import signal

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import TINY, assert_same_run, before_each_step, cli, log_of, write_squares
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import samewise
from samewise import SamewiseError
from samewise.data.cache import load_images
from samewise.generator.trainee import GeneratorTrainee
from samewise.sitting import TRAINEES
from samewise.training import loop
from samewise.training.request import compose
from samewise.training.run import Run
from samewise.training.running_scores import RunningScores, overall
from samewise.training.setup import prepare


def inherited(kind, parent, data, folder):
    """The trainee of a fine-tuning run, before its first step."""
    config, run = compose({"kind": kind, "data": data, "out": folder, "start_from": parent, "device": "cpu"}, None)
    run.write_config(config)
    return prepare(TRAINEES[kind], run, config)


def test_a_generator_gains_a_domain_far_sooner_than_a_new_one_learns(generator, three_colours, tmp_path, capsys):
    options = {"images": 1600, "device": "cpu"}
    tuned = samewise.train("generator", three_colours, tmp_path / "tuned", start_from=generator, **options)
    said = capsys.readouterr().err
    assert "% of the network, 100.0% of the discriminator. Kept domains: green, red. New domains: blue." in said
    fresh = samewise.train("generator", three_colours, tmp_path / "fresh", width=8, **options)

    def error(model):
        """From the nearest real square, in the new domain."""
        real = load_images(three_colours, (16, 16)).take(range(100)).reshape(100, -1)
        made = model.sample(50)["blue"].reshape(50, 1, -1)
        return np.abs(made.astype(int) - real).mean(2).min(1).mean()

    assert error(tuned) < 0.3 * error(fresh)


def test_a_translators_kept_domains_start_as_they_were(translator, three_colours, tmp_path):
    old, new = samewise.load(translator, "cpu"), inherited("translator", translator, three_colours, tmp_path)
    images, latents = torch.rand(2, 3, 16, 16), torch.randn(2, 8)
    for use in (
        (lambda net, domains: net.mapping(latents, domains)),
        (lambda net, domains: net.style_of(images, domains)),
    ):
        torch.testing.assert_close(use(new.network, torch.tensor([1, 2])), use(old.network, torch.tensor([0, 1])))
    torch.testing.assert_close(new.network.painter.state_dict(), old.network.painter.state_dict())


def test_a_flows_labels_follow_their_names(labelled_flow, tmp_path, capsys):
    data = write_squares(tmp_path / "data", {"red": (255, 0, 0), "white": (255, 255, 255)})
    shutil.copy(Run(labelled_flow).model, alone := tmp_path / "alone.safetensors")
    old, new = samewise.load(alone, "cpu").network, inherited("flow", alone, data, tmp_path / "run").network
    torch.testing.assert_close(new.encoder.table, torch.stack([old.encoder.table[1], old.encoder.table.mean(0)]))
    torch.testing.assert_close(new.flow.state_dict(), old.flow.state_dict())
    assert "no decoder. Kept domains: red. New domains: white. Dropped domains: green." in capsys.readouterr().err


def test_a_fine_tuning_run_resumes_without_its_parent(trained, three_colours, tmp_path, monkeypatch):
    shutil.copytree(trained, parent := tmp_path / "parent")
    options = {"start_from": parent, "images": 160, "batch": 8, "device": "cpu"}
    samewise.train("generator", three_colours, tmp_path / "unbroken", **options)
    before_each_step(monkeypatch, lambda step: step.number == 0 and signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        samewise.train("generator", three_colours, tmp_path / "broken", **options)
    shutil.rmtree(parent)
    samewise.resume(tmp_path / "broken")
    assert_same_run(tmp_path / "unbroken", tmp_path / "broken")


def test_a_run_lends_its_design_and_is_not_repeated_from_a_changed_parent(fields, tmp_path):
    samewise.train("flow", fields, parent := tmp_path / "parent", images=16, recipe="cvae", symmetry="periodic", **TINY)
    child = samewise.train(config=parent / "config.json", out=tmp_path / "child", start_from=parent)
    assert (
        samewise.train("flow", fields, tmp_path / "other", start_from=parent, images=8).description == child.description
    )
    shutil.copy(child.path, Run(parent).model)
    with pytest.raises(SamewiseError, match="has changed since"):
        samewise.train(config=tmp_path / "child/config.json", out=tmp_path / "again")


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("flow", {}, "is a generator, and this needs a flow"),
        ("generator", {"size": 32}, "leave --size out"),
        ("generator", {"width": 8}, "its own width"),
        ("generator", {"settings": {"architecture": {"mapping_depth": 7}}}, "sets the architecture"),
        ("generator", {"recipe": "plain"}, "another design"),
    ],
)
def test_a_parent_that_does_not_fit_is_refused(trained, squares, tmp_path, kind, options, cause):
    with pytest.raises(SamewiseError, match=cause):
        samewise.train(kind, squares, tmp_path / "run", start_from=trained, images=8, **options)
    assert not (tmp_path / "run").exists()


def test_an_extension_stays_in_the_last_phase_and_keeps_the_finished_model(trained, tmp_path, monkeypatch):
    runs, seen = [shutil.copytree(trained, tmp_path / name) for name in ("unbroken", "broken")], []
    before_each_step(monkeypatch, lambda step: seen.append(step.progress))
    cli("resume", runs[0], "--images", 800)
    assert seen == sorted(seen)
    assert (seen[0], log_of(runs[0])[-1]["progress"], log_of(runs[0])[-1]["images"]) == (0.3, 1, 1120)
    assert Run(runs[0]).model_at(320).read_bytes() == Run(trained).model.read_bytes() != Run(runs[0]).model.read_bytes()

    before_each_step(monkeypatch, lambda step: step.number == 50 and signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        samewise.resume(runs[1], images=800)
    with pytest.raises(SamewiseError, match="has not finished"):
        samewise.resume(runs[1], images=800)
    samewise.resume(runs[1])
    assert_same_run(*runs)


def test_a_signal_at_the_end_of_one_budget_stops_the_next(trained, tmp_path, monkeypatch):
    samewise.resume(run := shutil.copytree(trained, tmp_path / "first"), images=80)
    monkeypatch.setattr(GeneratorTrainee, "finish", lambda _: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(KeyboardInterrupt):
        samewise.train(config=run / "config.json", out=tmp_path / "second")
    assert log_of(tmp_path / "second")[-1]["images"] == 328


def test_minutes_extend_a_budget_of_images(trained, tmp_path):
    samewise.resume(run := shutil.copytree(trained, tmp_path / "run"), minutes=0.001)
    assert (log_of(run)[-1]["progress"], log_of(run)[-1]["images"]) == (1, 328)


def test_a_refused_extension_leaves_the_run_finished(tmp_path):
    data = write_squares(tmp_path / "data", {"a": (255, 0, 0), "b": (0, 255, 0)}, count=2)
    samewise.train("generator", data, tmp_path / "run", images=32, **TINY)
    before = Run(tmp_path / "run").read_config()
    Image.new("RGB", (16, 16)).save(data / "a/new.png")
    with pytest.raises(SamewiseError, match="have changed"):
        samewise.resume(tmp_path / "run", images=16)
    assert Run(tmp_path / "run").read_config() == before


def test_the_best_model_is_kept_beside_the_last_across_sittings(squares, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_LOOKS", 0)
    monkeypatch.setattr(loop, "SCORING_SHARE", 1e9)
    scores, saved = iter([0.1, 0.6, 0.2, 0.5, 0.4, 0.3]), []

    def scripted(self, _):
        saved.append(self.model.sample(2)["red"].tobytes())
        return next(scores)

    monkeypatch.setattr(GeneratorTrainee, "overall", scripted)
    samewise.train("generator", squares, run := tmp_path / "run", images=32, **TINY)
    samewise.resume(run, images=24)
    assert [record["score"] for record in log_of(run)] == [0.1, 0.6, 0.2, 0.5, 0.4, 0.3]
    assert [samewise.load(path, "cpu").sample(2)["red"].tobytes() for path in (Run(run).best, run)] == saved[1::4]
    assert saved[1] != saved[-1]


def test_the_score_falls_with_blur_noise_collapse_and_misalignment(squares):
    images = load_images(squares, (16, 16))
    true = np.stack([images.take(range(32)), images.take(range(32))[..., [1, 0, 2]]], 1)
    blurred = F.avg_pool3d(torch.from_numpy(true).float().movedim(-1, 2), (1, 3, 3), 1, (0, 1, 1)).movedim(2, -1)
    noisy = (true + np.random.default_rng(0).normal(0, 30, true.shape)).clip(0, 255)
    shuffled = np.stack([true[:, 0], np.roll(true[:, 1], 1, 0)], 1)
    best, *others = (
        overall(RunningScores(images).measure(tuples))
        for tuples in (true, blurred.numpy(), noisy, true[[0] * 32], shuffled)
    )
    assert best > 0.85
    assert max(others) < 0.8 * best


def test_tensorboard_shows_the_log_and_the_previews(squares, tmp_path):
    samewise.train("generator", squares, tmp_path, images=64, tensorboard=True, **TINY)
    samewise.resume(tmp_path, images=16)
    events = EventAccumulator(str(Run(tmp_path).board)).Reload()
    logged = {record["images"]: record["variety"]["red"] for record in log_of(tmp_path) if "variety" in record}
    assert {event.step: event.value for event in events.Scalars("variety/red")} == pytest.approx(logged)
    assert {64, 80} <= logged.keys()
    assert events.Images("preview")[-1].step == 80
