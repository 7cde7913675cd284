"""The manual's examples run, on tiny data and budgets, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import cli, write_squares
from PIL import Image

import samewise
from samewise.layers.weights import Weights
from samewise.studio import server
from samewise.studio.page import build_page
from samewise.training.budget import Budget

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SMALLER = {"dataset chc": "--size 16 --count 40 --test-count 4 --target-time 10", "video": "--seconds 1"}
SMALLER |= dict.fromkeys(("evaluate", "report"), "--count 8")


class Understood(Exception):
    """Ends a command that is too long to run, or has a PLACEHOLDER, once its options are parsed."""


@pytest.fixture(scope="module")
def workspace(flow, fields, tmp_path_factory):
    """What the examples take for granted."""
    folder = tmp_path_factory.mktemp("workspace")
    seasons = {"summer": (0, 255, 0), "winter": (255, 255, 255)}
    write_squares(folder / "photos", seasons, count=12)
    write_squares(folder / "more-photos", seasons | {"autumn": (255, 128, 0)}, count=12)
    shutil.copytree(folder / "photos/summer", folder / "holiday")
    shutil.copytree(fields, folder / "fields")
    shutil.copytree(flow, folder / "runs/fields")
    Image.open(folder / "holiday/0.png").save(folder / "beach.jpg")
    tifffile.imwrite(folder / "start.tif", np.zeros((16, 16), np.float32))
    options = {"images": 96, "width": 4}
    samewise.train("generator", folder / "photos", folder / "runs/seasons", **options)
    samewise.train(
        "translator", folder / "photos", folder / "runs/translator", teacher=folder / "runs/seasons", **options
    )
    return folder


@pytest.fixture
def small(monkeypatch, local):
    start = Budget.__init__
    monkeypatch.setattr(Budget, "__init__", lambda self, *rest: start(self, *rest) or setattr(self, "images", 96))
    monkeypatch.setattr(
        Weights, "find", lambda origin, *_: Weights(local["vgg_weights" if "vgg" in origin else "weights"], origin)
    )
    monkeypatch.setattr(server, "serve", lambda subject, _, device: build_page(subject, device))


def run_command(line):
    words = shlex.split(line, comments=True)
    if words[:1] != ["samewise"] or "METHOD" in words:
        return
    if words[1] == "benchmark" or any(word.split("/")[0].isupper() for word in words):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(Understood):
            for name in "benchmark", "dataset", "evaluate", "load", "train":
                patch.setattr(samewise, name, understood)
            cli(*(1 if word == "COUNT" else word for word in words[1:]))
        return
    if "--out" in words:
        shutil.rmtree(words[words.index("--out") + 1], ignore_errors=True)
    extra = [option for start, own in SMALLER.items() if line.startswith(f"samewise {start}") for option in own.split()]
    cli(*(word if shutil.which("ffmpeg") else word.replace(".mp4", ".gif") for word in words[1:]), *extra)


def understood(*_, **__):
    raise Understood


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_the_examples_run(page, workspace, small, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "copy"))
    for language, code in BLOCK.findall(page.read_text()):
        if language == "toml":  # its first line is a comment with its name
            Path(code.split()[1]).write_text(code)
        elif language == "python":
            exec(code, {"samewise": samewise})
        elif "truth.py" not in code and "chc.py" not in code:
            for line in code.replace("\\\n", " ").splitlines():
                run_command(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
