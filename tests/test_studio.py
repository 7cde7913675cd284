"""The studio in a real browser. Set SCREENSHOTS to a folder to keep a picture of each page."""

import io
import os
import shutil
import signal
import subprocess
import sys
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError

import numpy as np
import psutil
import pytest
from conftest import TINY, write_squares
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import samewise
from samewise.data.write import draw_grid
from samewise.training.run import Run

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
expect.set_options(timeout=60_000)
fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def studio(browser, request, tmp_path):
    """Opens a model's page. It must ask nothing of any other host, and leave no upload behind."""

    @contextmanager
    def opened(model):
        (temporary := tmp_path / "temporary").mkdir()
        command, own = [sys.executable, "-m", "samewise", "studio", model], os.environ | {"TMPDIR": str(temporary)}
        own |= {"GRADIO_SHARE": "True", "GRADIO_SERVER_NAME": "0.0.0.0"}  # which must change nothing
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=own) as process:
            try:
                address, outside = process.stdout.readline().strip(), []
                assert {link.laddr.ip for link in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}
                page = browser.new_page(viewport={"width": 1280, "height": 900})
                page.route(
                    lambda url: not url.startswith(address),
                    lambda route: (outside.append(route.request.url), route.abort()),
                )
                page.goto(address)
                yield page
                keep_screenshot(page, request.node.name)
                page.close()
                assert outside == []
            finally:
                process.send_signal(signal.SIGINT)
        assert process.returncode == 0
        assert not list(temporary.glob("samewise-*"))

    return opened


def keep_screenshot(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def picture(page, label):
    return page.locator(".picture", has=page.get_by_text(label, exact=True)).locator("img")


def pixels_of(image):
    return np.asarray(Image.open(io.BytesIO(fetch(image.get_attribute("src")).read())))


def set_number(page, label, value, changing):
    before = changing.get_attribute("src")
    page.get_by_label(label, exact=True).fill(str(value))
    expect(changing).not_to_have_attribute("src", before)


def test_a_generators_grid_follows_its_seed_truncation_and_style(studio, trained):
    model = samewise.load(trained)
    with studio(trained) as page:
        grid = picture(page, "Tuples")
        for label, value in ("Seed", 4), ("number input for Truncation", 0.5), ("number input for Style 2", 3):
            set_number(page, label, value, grid)
        expect(page.get_by_label("range slider for Style")).to_have_count(model.inspect()["style_dimension"])
        tuples = np.stack(list(model.sample(16, 4, 0.5, shift=np.eye(8)[1] * 3).values()), 1)
        np.testing.assert_array_equal(pixels_of(grid), draw_grid(tuples, model.description.pixels, model.domains))

        with pytest.raises(HTTPError, match="400"):
            fetch(urllib.request.Request(page.url, headers={"Host": "elsewhere.example"}))
        with pytest.raises(HTTPError, match="403"):
            fetch(f"{page.url}gradio_api/file={trained / 'config.json'}")


def test_a_dropped_image_is_translated_and_downloaded_at_its_own_size(studio, translator, squares, tmp_path):
    Image.open(squares / "green/0.png").resize((50, 40)).save(photo := tmp_path / "my photo.heic")
    (broken := tmp_path / "broken.png").write_text("no picture")
    model, reference = samewise.load(translator), squares / "red/1.png"
    with studio(translator) as page:
        page.get_by_label("Into the domain").click()
        page.get_by_role("option", name="red").click()
        page.locator("input[type=file]").first.set_input_files(broken)
        expect(page.get_by_text("broken.png: not in a known image format.", exact=True)).to_be_visible()
        page.get_by_label("Clear").first.click()
        expect(page.locator("input[type=file]")).to_have_count(2)
        page.locator("input[type=file]").first.set_input_files(photo)
        result = picture(page, "Translation")
        np.testing.assert_array_equal(pixels_of(result), model.translate(photo, "red"))

        before = result.get_attribute("src")
        page.locator("input[type=file]").last.set_input_files(reference)
        expect(result).not_to_have_attribute("src", before)
        with page.expect_download() as download:
            page.get_by_text("Download at full size").click()
        assert download.value.suggested_filename == "my photo-red.png"
        saved = Image.open(download.value.path())
        np.testing.assert_array_equal(saved, model.translate(photo, "red", reference))


def test_a_flow_shows_an_ensemble_its_mean_and_spread_and_both_redraws(studio, flow, fields):
    condition, model = fields / "test/condition/0.npy", samewise.load(flow)
    with studio(flow) as page:
        page.locator("input[type=file]").first.set_input_files(condition)
        members, own = model.translate(condition, 16), model.description.pixels
        wanted = 255 * (members.mean(0) - own.low) / (own.high - own.low)
        assert np.abs(pixels_of(picture(page, "Mean")) - wanted).max() <= 1
        expect(page.locator(".picture img")).to_have_count(5)
        set_number(page, "number input for Temperature", 0, spread := picture(page, "Spread, with the widest white"))
        assert pixels_of(spread).max() <= 1


def test_a_run_in_progress_shows_its_previews_and_curves_with_names_as_text(studio, tmp_path):
    data = write_squares(tmp_path / "data", {"<img src=x>": (255, 0, 0), "b": (0, 255, 0)})
    samewise.train("generator", data, tmp_path / "first", images=64, **TINY)
    (run := Run(tmp_path / "run")).write_config(Run(tmp_path / "first").read_config())
    with studio(run.folder) as page:
        expect(page.get_by_text("The run is starting")).to_be_visible()
        samewise.resume(run.folder)
        expect(page.get_by_text("100% done: 64 images")).to_be_visible()
        expect(page.get_by_text("<img src=x>")).to_be_visible()
        expect(page.get_by_alt_text("alignment")).to_be_visible()
        np.testing.assert_array_equal(
            pixels_of(picture(page, "Latest preview")), Image.open(max(run.previews.iterdir()))
        )
        keep_screenshot(page, "progress")
        page.get_by_role("tab", name="Model").click()
        page.get_by_text("Load the latest save").click()
        expect(picture(page, "Tuples")).to_be_visible()
