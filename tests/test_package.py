import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from PIL import Image

import samewise
from samewise import SamewiseError, errors

ROOT = Path(__file__).parent.parent


def test_the_wheel_is_pure_python_and_its_demo_runs_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    own = [path.relative_to(ROOT / "src") for path in (ROOT / "src").rglob("*.*") if "__pycache__" not in path.parts]
    assert all((site / path).exists() for path in own)

    script = "import samewise, samewise.cli; print(samewise.__file__); samewise.cli.main(['demo', '--minutes=0.05'])"
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert printed.split() == [str(site / "samewise/__init__.py"), "runs/demo/grid.png"]
    assert Image.open(tmp_path / "runs/demo/grid.png").width > 7 * 64
    assert len(list(tmp_path.glob("runs/demo/digits/train/*/*.png"))) == 4900


def test_every_public_name_is_there():
    assert all(callable(getattr(samewise, name)) for name in dir(samewise))


def test_a_missing_extra_is_named_before_any_work(squares, trained, tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    with pytest.raises(SamewiseError, match=r"\[tensorboard\]"):
        samewise.train("generator", squares, tmp_path, tensorboard=True)
    with pytest.raises(SamewiseError, match=r"\[onnx\]"):
        samewise.export(trained, tmp_path, onnx=True)
    assert not list(tmp_path.iterdir())
