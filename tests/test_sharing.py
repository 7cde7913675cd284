"""ONNX, the hub and videos."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from conftest import TINY, cli, small_paper, write_squares
from huggingface_hub import ModelCard
from PIL import Image, ImageSequence

import samewise
from samewise import SamewiseError
from samewise.data.reading import read_image
from samewise.flow import ensembles
from samewise.generator import recipes
from samewise.generator.model import Generator
from samewise.sharing import onnx_file
from samewise.training.locations import hub_id


def run_onnx(path, **inputs):
    """With channels last, as the Python API has them."""
    return onnxruntime.InferenceSession(path).run(None, inputs)[0].transpose(0, 2, 3, 1)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_an_exported_generator_draws_the_same_tuples(squares, generator, tmp_path, monkeypatch, recipe):
    monkeypatch.setattr(recipes, "paper", small_paper)
    if recipe == "paper":
        samewise.train("generator", squares, generator := tmp_path / "run", images=16, recipe=recipe, size=18, **TINY)
    path, model = samewise.export(generator, tmp_path, onnx=True), samewise.load(generator, "cpu")
    length = model.network.eps_randomness + model.network.noise_randomness
    noise = np.stack([np.random.default_rng([0, number]).standard_normal(length, np.float32) for number in range(5)])
    for number, wanted in enumerate(model.sample(5).values()):
        assert np.abs(run_onnx(path, noise=noise, domain=np.full(5, number)) - wanted).max() < 0.6
    metadata = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["samewise"])["domains"] == ["green", "red"]
    assert os.fsencode(Path(samewise.__file__).parent) not in path.read_bytes()


def test_an_exported_translator_translates_the_same_and_lands_beside_its_model(translator, squares, tmp_path, capsys):
    shutil.copy(translator / "model.safetensors", file := tmp_path / "colours.safetensors")
    cli("export", file, "--onnx")
    assert capsys.readouterr().out == f"{tmp_path / 'colours.onnx'}\n"
    images, model = np.stack([read_image(squares / f"green/{n}.png") for n in range(5)]), samewise.load(file, "cpu")
    inputs = {"image": images.transpose(0, 3, 1, 2).astype(np.float32), "domain": np.ones(5, np.int64)}
    inputs["noise"] = np.random.default_rng(0).standard_normal((1, 8), np.float32).repeat(5, 0)
    for variety, wanted in (0, model.translate(images, "red")), (1, model.translate(images, "red", count=1)[0]):
        found = run_onnx(tmp_path / "colours.onnx", **inputs, variety=np.full(5, variety, np.float32))
        assert np.abs(found - wanted).max() < 0.6
    with pytest.raises(SamewiseError, match="would be overwritten"):
        samewise.export(file, onnx=True)


@pytest.mark.parametrize("which", ["flow", "labelled_flow"])
def test_an_exported_flow_draws_the_same_targets(which, request, tmp_path):
    model = samewise.load(request.getfixturevalue(which), "cpu")
    path, field = samewise.export(model, tmp_path / "a.onnx", onnx=True), np.full((1, 16, 16, 1), 0.5, np.float32)
    if model.domains:
        keys, conditions, wanted = [0], np.ones(4, np.int64), model.sample(4)["red"]
    else:
        keys, wanted = ensembles.keys_of(model.inputs(field)), model.translate(field[0], 4)
        conditions = field.transpose(0, 3, 1, 2).repeat(4, 0)
    noise = ensembles.noise_for(keys, range(4), model.network.noise_size, ensembles.Request(4, 0, 1)).numpy()
    assert np.abs(run_onnx(path, condition=conditions, noise=noise) - wanted).max() < (0.6 if model.domains else 0.01)


def test_stargans_networks_export_exactly(squares, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_file, "TOLERANCE", 1e-4)
    samewise.train("translator", squares, tmp_path, images=8, recipe="stargan", **TINY)
    assert samewise.export(tmp_path, onnx=True) == tmp_path / "model.onnx"


def test_an_export_that_disagrees_is_not_written(trained, tmp_path, monkeypatch):
    run = onnxruntime.InferenceSession.run
    monkeypatch.setattr(
        onnxruntime.InferenceSession, "run", lambda *call: [run(*call)[0] + 2 * 255 * onnx_file.TOLERANCE]
    )
    with pytest.raises(SamewiseError, match="differs from PyTorch"):
        samewise.export(trained, tmp_path, onnx=True)
    assert not list(tmp_path.iterdir())


def test_a_hub_folder_has_the_model_and_a_card_with_names_as_text_and_no_paths(tmp_path):
    data = write_squares(tmp_path / "secret", {"<b>a|": (255, 0, 0), "[b](c)": (0, 255, 0)}, count=2)
    model = samewise.train("generator", data, tmp_path / "run", images=16, **TINY)
    folder = samewise.export(tmp_path / "run", tmp_path / "hub", hub=True)
    assert sorted(path.name for path in folder.iterdir()) == ["README.md", "grid.png", "model.safetensors"]
    assert samewise.load(folder).inspect() == model.inspect()
    card = ModelCard.load(folder / "README.md")
    assert card.data.library_name == "samewise"
    assert r"| \<b\>a\|, \[b\]\(c\) |" in card.text
    assert "16 images seen" in card.text
    assert not any(b"secret" in path.read_bytes() for path in folder.iterdir())


def test_a_translators_hub_folder_shows_no_training_image(translator, tmp_path):
    samewise.export(translator, tmp_path, hub=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["README.md", "model.safetensors"]


def test_a_model_loads_by_its_hub_id_and_then_needs_no_network(trained, tmp_path):
    content = (trained / "model.safetensors").read_bytes()

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path == "/us/squares/resolve/main/model.safetensors" else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", len(content))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(content)

    def inspect(name, **settings):
        own = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        own |= {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "NO_PROXY": "*"}
        command = sys.executable, "-m", "samewise", "inspect", name
        return subprocess.run(command, env=own | settings, cwd=tmp_path, capture_output=True, text=True)

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        found, missing = inspect("us/squares"), inspect("us/circles")
        hub.shutdown()
    assert "green, red" in found.stdout
    assert "the hub gave no model of that name" in missing.stderr
    assert inspect("hf://us/squares", HF_HUB_OFFLINE="1").stdout == found.stdout


def test_a_slip_in_a_local_path_is_not_sent_to_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    assert not any(map(hub_id, ["models/typo", "runs/typo", "./a/b", "a/b.safetensors", "a/b/c", "../a", "/a/b", "a"]))
    assert hub_id("hf://runs/typo@v1").group("id", "revision") == ("runs/typo", "v1")


def test_samples_are_written_as_they_are_drawn_and_load_as_true_tuples(trained, tmp_path, monkeypatch):
    tuples = Generator.tuples

    def watched(*call):
        for number, members in enumerate(tuples(*call)):
            assert number == 0 or (tmp_path / f"red/{number - 1:06d}.png").exists()
            yield members

    monkeypatch.setattr(Generator, "tuples", watched)
    samewise.load(trained).write_samples(tmp_path, 300)
    assert [domain.count for domain in samewise.check(tmp_path).domains] == [300, 300]


@pytest.fixture
def stored_translator():
    """Its styles differ, where those of a good translator of squares do not."""
    return Path(__file__).parent / "stored/translator-1.safetensors"


def frames_of(path):
    """One for each 25th of a second, since a GIF holds equal frames as one."""
    frames = (
        (np.asarray(frame.convert("RGB")), frame.info["duration"]) for frame in ImageSequence.Iterator(Image.open(path))
    )
    return np.stack([pixels for pixels, duration in frames for _ in range(duration // 40)]).astype(int)


@pytest.mark.parametrize(
    ("which", "across"),
    [
        ("generator", "content"),
        ("trained", "style"),
        ("generator", "domains"),
        ("translator", "domains"),
        ("stored_translator", "style"),
        ("flow", "content"),
        ("labelled_flow", "style"),
        ("labelled_flow", "domains"),
    ],
)
def test_a_video_moves_in_small_steps_and_ends_where_it_began(which, across, request, squares, fields, tmp_path):
    image = squares / "green/0.png" if "translator" in which else None
    image = fields / "test/condition/0.npy" if which == "flow" else image
    frames = frames_of(samewise.video(request.getfixturevalue(which), tmp_path / "a.gif", across, image, seconds=3))
    steps = np.abs(frames - np.roll(frames, 1, 0)).mean((1, 2, 3))
    assert len(frames) == 75
    assert steps[0] <= steps[1:].max() < np.abs(frames - frames[0]).mean((1, 2, 3)).max()


def test_a_walk_through_the_domains_changes_colour_and_keeps_the_squares(generator, tmp_path):
    frames = frames_of(samewise.video(generator, tmp_path / "a.gif", "domains", seconds=2))[:, 16:]
    green, red = (frames[number, ..., own] - frames[number, ..., 2] > 127 for number, own in ((0, 1), (25, 0)))
    assert (green & red).sum() / (green | red).sum() > 0.8


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_an_mp4_shows_what_the_gif_does_whatever_its_name(generator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "a.gif", "http:a; b/-c.mp4":
        cli("video", generator, "--out", name, "--seconds", 1)
    wanted = frames_of("a.gif")
    command = "ffmpeg", "-i", "file:http:a; b/-c.mp4", "-f", "rawvideo", "-pix_fmt", "rgb24", "pipe:"
    found = np.frombuffer(subprocess.run(command, capture_output=True, check=True).stdout, np.uint8)
    assert np.abs(found.reshape(wanted.shape) - wanted).mean() < 12


@pytest.mark.parametrize(
    ("which", "name", "options", "cause"),
    [
        ("trained", "a.avi", {}, ".gif or .mp4"),
        ("trained", "a.mp4", {}, "needs the ffmpeg program"),
        ("trained", "a.gif", {"input": "a.png"}, "only to those"),
        ("labelled_flow", "a.gif", {}, "nothing would move"),
        ("translator", "a.gif", {}, "--input"),
    ],
)
def test_a_video_that_cannot_be_made_names_the_cause(which, name, options, cause, request, tmp_path, monkeypatch):
    run = request.getfixturevalue(which)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SamewiseError, match=cause):
        samewise.video(run, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
