import json
import re
import subprocess
import sys

import pytest
from conftest import cli, write_squares
from PIL import Image


def test_train_sample_inspect(squares, tmp_path, capsys):
    cli("train", "generator", squares, "--out", tmp_path / "run", "--images", 64, "--size", "16x24", "--width", 4)
    printed = capsys.readouterr()
    assert printed.out == f"{tmp_path / 'run'}\n"
    assert all(choice in printed.err for choice in ("green (200)", "16x24", "8-bit RGB", "width 4", "batch"))

    cli("sample", tmp_path / "run", "--count", 2, "--out", tmp_path / "out", "--seed", 3)
    written = sorted(str(path.relative_to(tmp_path / "out")) for path in (tmp_path / "out").rglob("*.*"))
    assert written == ["green/000000.png", "green/000001.png", "grid.png", "red/000000.png", "red/000001.png"]
    assert Image.open(tmp_path / "out/red/000001.png").size == (24, 16)

    capsys.readouterr()
    cli("inspect", tmp_path / "run/model.safetensors", "--json")
    assert json.loads(capsys.readouterr().out)["domains"] == ["green", "red"]
    cli("inspect", tmp_path / "run")
    assert "17 needed, 2 present: not met" in capsys.readouterr().out


def test_check_prints_names_as_text(tmp_path, capsys):
    write_squares(tmp_path, {"[bold]:cat:": (255, 0, 0), "b": (0, 255, 0)}, count=2)
    (tmp_path / "b/[red]empty.png").touch()
    cli("check", tmp_path)
    assert all(map(capsys.readouterr().out.__contains__, ["[bold]:cat:", "16x16", "b/[red]empty.png: empty file"]))
    cli("check", tmp_path, "--json", "--size", 32)
    report = json.loads(capsys.readouterr().out)
    assert (report["size"], report["domains"][1]["count"], list(report["skipped"])) == (
        [32, 32],
        2,
        ["b/[red]empty.png"],
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("check missing", "missing does not exist"),
        ("check . --size 9000", "from 16 to 1024"),
        ("check .", "holds no images"),
        ("train generator missing --out run", "does not exist"),
        ("train generator data --out run --minutes 1 --images 8", "not both"),
        ("train generator data --out run --minutes nan", "minutes"),
        ("train generator data --out run --batch 12", "multiple of 8"),
        ("train generator data --out run --recipe concat+default", "BASE+METHOD"),
        ("train generator data --out run --recipe cogan --sparsity 1", "cogan has no mask"),
        ("train generator data --out run --style-dimension 2 --sparsity 1", "replaces the learnt mask"),
        ("evaluate missing .", "missing does not exist"),
        ("evaluate . . --count 3", "count"),
        ("evaluate . . --weights missing.pth", "missing.pth"),
        ("report .", "not a run folder"),
        ("dataset celeba5 --out out", "--source"),
        ("dataset celeba --out out --source .", "--attributes"),
        ("train generator data", "--out"),
        ("train --out run", "a kind of model"),
        ("train --config missing.toml", "missing.toml is not a file"),
        ("train generator data --out run --start-from missing", "missing does not exist"),
        ("export missing", "--onnx"),
        ("export missing --hub", "--out"),
        ("video missing --out walk.gif --seconds 0", "seconds"),
        ("studio missing", "missing does not exist"),
        ("resume .", "not a run folder"),
        ("sample . --out out", "model.safetensors does not exist"),
        ("dataset mnist7 --out out --source .", "no train-images"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing_behind(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as stop:
        cli(*arguments.split())
    assert cause in stop.value.code
    assert "\n" not in stop.value.code
    assert not list(tmp_path.iterdir())


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "samewise", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "sample" in result.stdout
    assert not {"torch", "numpy", "pydantic"} & set(result.stderr.split())


def test_every_long_phase_shows_the_time_left(three_colours, local, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("samewise.progress.SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setenv("SAMEWISE_CACHE", str(tmp_path / "cache"))
    weights = "--weights", local["weights"], "--vgg-weights", local["vgg_weights"]
    for command in (
        ("check", three_colours),
        ("train", "generator", three_colours, "--out", tmp_path / "run", "--images=16", "--recipe=plain"),
        ("sample", tmp_path / "run", "--out", tmp_path / "out"),
        ("translate", tmp_path / "run", tmp_path / "out/red/000000.png", "--out", tmp_path / "new", "--refine=0"),
        ("video", tmp_path / "run", "--out", tmp_path / "walk.gif", "--seconds=1"),
        ("evaluate", tmp_path / "out", three_colours, "--count=8", *weights),
    ):
        cli(*command)
        assert re.search(r"\d+%  \d:\d\d:\d\d left", capsys.readouterr().err)
