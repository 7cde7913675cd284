"""Training a flow, using it and scoring it. The fields' true law is known: see `write_pairs`."""

import json
import math
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
import torch
from conftest import TINY, assert_same_run, log_of, write_pairs
from PIL import Image

import samewise
from samewise import SamewiseError
from samewise.cli import main
from samewise.data.pairs import load_pairs
from samewise.errors import Interrupted
from samewise.evaluation import ensembles, metrics, probes, table
from samewise.flow.trainee import FlowTrainee
from samewise.flow.validation import Best

TRUE_BITS = math.log2(2 * math.sqrt(2 * math.pi * math.e))
TRUE_CRPS = 2 / math.sqrt(math.pi)


def run(*arguments):
    main([str(argument) for argument in arguments])


def level(value):
    return np.full((16, 16), value, np.float32)


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(ensembles, "PERCEIVED_PAIRS", 4)
    monkeypatch.setattr(probes, "STEPS", 60)


@pytest.mark.parametrize("value", [-1, 0.5])
def test_ensembles_follow_the_true_law_in_the_datas_units(flow, value):
    ensemble = samewise.load(flow).translate(level(value), count=64)
    assert (ensemble.shape, ensemble.dtype) == ((64, 16, 16, 1), np.float32)
    assert ensemble.mean() == pytest.approx(300 + 10 * value, abs=1)
    assert ensemble.std(0).mean() == pytest.approx(2, rel=0.3)


def test_the_likelihood_is_near_the_true_one_and_prefers_the_right_condition(flow):
    model, targets = samewise.load(flow), 305 + 2 * np.random.default_rng(0).standard_normal((8, 16, 16, 1))
    nats = model.log_likelihood(targets, level(0.5))
    assert -nats.mean() / 256 / math.log(2) == pytest.approx(TRUE_BITS, abs=0.15)
    assert model.log_likelihood(targets[0], level(0.5)) == pytest.approx(nats[0], abs=0.01)
    assert (model.log_likelihood(targets, level(-0.5)) < nats - 3).all()


def test_the_mask_closes_on_what_the_condition_does_not_decide(flow):
    facts = samewise.load(flow).inspect()
    assert 0 < facts["specific_dimension"] <= 64
    assert sum(level["specific_dimension"] for level in facts["levels"]) == facts["specific_dimension"]


def test_a_member_depends_on_its_condition_seed_and_number_alone(flow):
    model, batch = samewise.load(flow), np.stack([level(0.1), level(0.2)])[..., None]
    both = model.translate(batch, count=3)
    np.testing.assert_allclose(model.translate(batch[1], count=2), both[:2, 1], atol=0.01)
    assert abs(np.corrcoef(both[:, 0].ravel(), both[:, 1].ravel())[0, 1]) < 0.2
    assert not np.allclose(model.translate(batch[1], seed=1), both[0, 1], atol=1)
    assert np.ptp(model.translate(batch[0], count=3, temperature=0), 0).max() < 0.01


def test_translate_writes_ensembles_with_their_mean_and_spread(flow, fields, tmp_path):
    command = "translate", flow, fields / "test/condition", "--out", tmp_path, "--count", 3, "--statistics"
    run(*command, "--temperature", 0.8)
    *members, mean, spread = (
        tifffile.imread(tmp_path / f"5/{name}.tif") for name in ("00", "01", "02", "mean", "spread")
    )
    expected = samewise.load(flow).translate(fields / "test/condition/5.npy", 3, temperature=0.8)
    np.testing.assert_allclose(members, expected[..., 0], atol=0.01)
    np.testing.assert_allclose([mean, spread], [np.mean(members, 0), np.std(members, 0, ddof=1)], atol=1e-3)
    with pytest.raises(SystemExit, match="already exists"):
        run(*command)


def test_edits_likelihood_and_the_mask_from_the_command_line(flow, fields, tmp_path, capsys):
    target, other = fields / "test/target/0/0.tif", fields / "test/target/1/0.tif"
    condition, new = fields / "test/condition/0.npy", fields / "test/condition/1.npy"
    run("likelihood", flow, target, "--condition", condition)
    assert float(capsys.readouterr().out) == samewise.load(flow).log_likelihood(target, condition)

    run("swap", flow, target, "--condition", condition, "--to", new, "--out", tmp_path / "swap")
    swapped, real = tifffile.imread(tmp_path / "swap/swapped.tif"), tifffile.imread(target)
    assert swapped.mean() == pytest.approx(tifffile.imread(other).mean(), abs=2)
    assert np.corrcoef(swapped.ravel(), real.ravel())[0, 1] > 0.9

    run("redraw", flow, target, "--part", "invariant", "--count", 2, "--out", tmp_path / "redraw")
    redrawn = tifffile.imread(tmp_path / "redraw/01.tif")
    assert redrawn.mean() == pytest.approx(real.mean(), abs=1)
    assert np.corrcoef(redrawn.ravel(), real.ravel())[0, 1] < 0.5

    run("interpolate", flow, target, other, "--steps", 2, "--out", tmp_path / "grid")
    np.testing.assert_allclose(tifffile.imread(tmp_path / "grid/00-00.tif"), real, atol=0.01)
    run("inspect", flow, "--out", tmp_path)
    assert "of 256 latents" in capsys.readouterr().out
    assert len(Image.open(tmp_path / "mask.png").getcolors(10_000)) > 3


def test_labels_are_sampled_and_swapped_by_name(labelled_flow, squares, tmp_path):
    run("sample", labelled_flow, "--count", 2, "--temperature", 0.8, "--out", tmp_path)
    model = samewise.load(labelled_flow)
    written = np.asarray(Image.open(tmp_path / "red/000001.png"))
    np.testing.assert_array_equal(written, model.sample(2, temperature=0.8)["red"][1])
    np.testing.assert_array_equal(model.swap(squares / "red/0.png", "red", "red"), Image.open(squares / "red/0.png"))
    with pytest.raises(SamewiseError, match="one of green, red"):
        model.log_likelihood(squares / "red/0.png", "blue")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("sample {flow} --out out", "conditions are images"),
        ("sample {labelled} --out out --truncation 0.5", "--truncation is not for a flow"),
        ("translate {labelled} {target} --out out", "conditions are labels"),
        ("translate {flow} {condition} --out out --to red", "--to is not for a flow"),
        ("translate {flow} {condition} --out out --statistics", "--count of 2"),
        ("translate {flow} {condition} --out out --temperature -1", "temperature"),
        ("likelihood {flow} {condition} --condition {target}", "far outside"),
        ("redraw {flow} {target} --part specific --out out", "with a condition"),
        ("interpolate {flow} {target} {target} --steps 1 --out out", "2 to 32"),
        ("evaluate {labelled} {fields}", "the data's are images"),
        ("train flow {fields} --out run --symmetry mirror", "periodic, square, sign"),
        ("train flow {fields} --out run --symmetry sign", "mirrors values about 0"),
        ("train flow {fields} --out run --size 16x32 --symmetry periodic", "no longer wrap around"),
        ("train flow {fields} --out run --size 18", "multiples of 4"),
        ("train flow {fields} --out run --recipe paper", "one of default, flow"),
        ("train flow {fields} --out run --recipe cvae --sparsity 1", "no squeeze loss"),
        ("train generator {fields} --out run --symmetry sign", "for flows"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(arguments, cause, flow, labelled_flow, fields, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = {"target": fields / "test/target/0/0.tif", "condition": fields / "test/condition/0.npy"}
    with pytest.raises(SystemExit, match=cause):
        run(*(word.format(flow=flow, labelled=labelled_flow, fields=fields, **paths) for word in arguments.split()))
    assert not list(tmp_path.iterdir())


def test_an_interrupted_run_ends_as_an_unbroken_one(fields, tmp_path, monkeypatch):
    options, step = TINY | {"images": 160, "symmetry": "square"}, FlowTrainee.step
    samewise.train("flow", fields, tmp_path / "whole", **options)
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(
            FlowTrainee, "step", lambda self, now: (now.number == 9 and signal.raise_signal(15)) or step(self, now)
        )
        samewise.train("flow", fields, tmp_path / "broken", **options)
    samewise.resume(tmp_path / "broken")
    assert_same_run(tmp_path / "whole", tmp_path / "broken")


def test_a_label_that_gains_much_outweighs_two_that_lose_a_little(three_colours):
    pairs = load_pairs(three_colours, (16, 16)).split()[1]
    batches = SimpleNamespace(device="cpu", read=lambda rows, _: (torch.from_numpy(rows[:, 0]),) * 2)
    network = torch.nn.Linear(1, 1)
    network.noise_size = 1
    best = Best(network, batches, pairs, 8)
    for at, by_label in (0.25, [100.0, 5, 5]), (0.5, [5.0, 6, 6]), (1, [6.0, 6, torch.nan]):
        objective = SimpleNamespace(held_out=lambda _, labels, *__, own=by_label: torch.tensor(own)[labels])
        best.consider(network, objective, at)
    assert best.progress == 0.5


def test_a_run_that_gets_worse_delivers_its_best_weights(tmp_path, monkeypatch):
    data, step = write_pairs(tmp_path / "data", 40), FlowTrainee.step

    def spoil(self, now):
        if now.progress >= 0.5:
            self.network.flow.levels[0].steps[0].shift.data.fill_(20)
        return step(self, now)

    monkeypatch.setattr(FlowTrainee, "step", spoil)
    model = samewise.train("flow", data, tmp_path / "run", images=160, **TINY)
    assert 0 < log_of(tmp_path / "run")[-1]["best_at"] <= 0.5
    assert model.network.flow.levels[0].steps[0].shift.abs().max() < 1
    assert samewise.load(tmp_path / "run/last.safetensors").network.flow.levels[0].steps[0].shift.min() > 10


def test_crps_is_that_of_the_law_whatever_the_ensembles_size():
    for count in 2, 16:
        assert metrics.crps(2 * torch.randn(count, 50_000), 2 * torch.randn(3, 50_000)) == pytest.approx(
            TRUE_CRPS, 0.02
        )


def test_evaluate_finds_the_true_law(flow, fields, local, tmp_path):
    scores = json.loads(json.dumps(samewise.evaluate(flow, fields, count=48, **local), allow_nan=False))
    assert scores["bits_per_dimension"] == pytest.approx(TRUE_BITS, abs=0.15)
    assert scores["shuffled_gap"] > 5
    assert [scores["crps"], scores["crps_real"]] == pytest.approx([TRUE_CRPS] * 2, rel=0.1)
    assert max(scores[key] for key in ("condition_error", "condition_error_real", "specific_probe_error")) < 0.2
    assert scores["invariant_probe_error"] > 0.7
    assert {"Frechet", "c-LPIPS", "CRPS"} < {row[0] for row in table.rows(scores) if row[2]}
    assert "Ensembles" in samewise.report(flow, tmp_path / "page.html", count=8, **local).read_text()


def test_a_flat_test_set_with_copies_of_its_conditions_scores_as_a_nested_one(flow, fields, local, tmp_path):
    shutil.copytree(fields / "train", tmp_path / "train")
    for side in "condition", "target":
        (tmp_path / "test" / side).mkdir(parents=True)
    for target in (fields / "test/target").glob("*/*"):
        name = f"{int(target.parent.name):02d}-{target.stem}"
        shutil.copy(target, tmp_path / f"test/target/{name}.tif")
        shutil.copy(fields / f"test/condition/{target.parent.name}.npy", tmp_path / f"test/condition/{name}.npy")
    flat, nested = (samewise.evaluate(flow, data, count=48, **local) for data in (tmp_path, fields))
    assert flat["crps_real"] == pytest.approx(nested["crps_real"])
    assert flat["frechet"] == pytest.approx(nested["frechet"], rel=0.5)


def test_an_interpolation_ends_on_an_image_past_the_training_range(flow):
    model = samewise.load(flow)
    high = level(model.description.pixels.high + 1)
    np.testing.assert_allclose(model.interpolate(level(300), high, 2)[1, 1, ..., 0], high, atol=0.05)
    with pytest.raises(SamewiseError, match="NaN"):
        model.translate(level(np.nan))


def test_the_probe_finds_a_leak(flow, fields, local):
    model = samewise.load(flow)
    for mask in model.network.squeeze.levels:
        mask.zero_()
    scores = samewise.evaluate(model, fields, count=48, **local)
    assert scores["invariant_probe_error"] < 0.2
    assert scores["shuffled_gap"] == 0


def test_labels_are_scored_on_validation_where_there_is_no_test_split(labelled_flow, squares, local):
    scores = samewise.evaluate(labelled_flow, squares, **local)
    assert (scores["condition_error_real"], scores["chance_error"]) == (0, 0.5)
    assert "validation" in scores["notes"][0]


@pytest.mark.parametrize("recipe", ["cvae", "punet", "vunet"])
def test_a_baseline_learns_the_mean_and_has_no_likelihood(recipe, fields, squares, local, tmp_path):
    options = TINY | {"recipe": recipe} | ({"vgg_weights": local["vgg_weights"]} if recipe == "vunet" else {})
    model = samewise.train("flow", fields, tmp_path / "fields", images=2400, **options)
    ensemble = model.translate(level(1), count=8)
    assert ensemble.mean() == pytest.approx(310, abs=3)
    assert ensemble.std(0).mean() > 0
    assert "bits_per_dimension" not in samewise.evaluate(model, fields, count=8, **local)
    with pytest.raises(SamewiseError, match="baseline"):
        model.log_likelihood(ensemble[0], level(1))
    assert samewise.train("flow", squares, tmp_path / "labels", images=16, **options).sample(1)["red"].shape[3] == 3


def test_a_flow_of_format_1_gives_the_same_target():
    stored = Path(__file__).parent / "stored"
    target = samewise.load(stored / "flow-1.safetensors", "cpu").translate(level(0.5))
    np.testing.assert_allclose(target[..., 0], tifffile.imread(stored / "flow-1.tif"), atol=0.01)
