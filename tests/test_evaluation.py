"""Evaluation from end to end. The networks have seeded random weights from local files, so nothing is downloaded."""

import hashlib
import json
import os
import pickle
import shutil
from functools import partial
from html.parser import HTMLParser
from pathlib import Path

import huggingface_hub
import lpips
import numpy as np
import pytest
import tifffile
import timm
import torch
from conftest import TINY, write_squares
from PIL import Image
from safetensors.torch import save_file
from torch_fidelity import FeatureExtractorInceptionV3
from torchvision import transforms
from torchvision.models import vgg

import samewise
from samewise import SamewiseError
from samewise.cli import main
from samewise.data.cache import cache_root
from samewise.data.write import write_image
from samewise.evaluation import counterparts, features, scorer, table
from samewise.evaluation.features import FeatureNetwork
from samewise.evaluation.perceptual import Vgg
from samewise.layers.vgg import IMAGENET_DEVIATION, IMAGENET_MEAN, imagenet_input
from samewise.layers.weights import Weights
from samewise.translator.network import Painter

COLOURS = {"green": (0, 255, 0), "red": (255, 0, 0)}


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(scorer, "PERCEIVED", 8)
    monkeypatch.setattr(counterparts, "FEWEST_TO_PROJECT", 8)
    monkeypatch.setattr(counterparts, "MOST_TO_PROJECT", 8)


def write_blocks(folder, seeds, count=40):
    """Random blocks. Domains with one seed are true tuples."""
    for (name, colour), seed in zip(COLOURS.items(), seeds, strict=False):
        for number, blocks in enumerate(np.random.default_rng(seed).random((count, 2, 2, 1))):
            write_image(folder / name / f"{number:06d}", (blocks.repeat(8, 0).repeat(8, 1) * colour).astype("u1"))
    return folder


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blocks")
    write_blocks(folder / "train", (1, 2))
    write_blocks(folder / "test", (3, 3))
    write_blocks(folder / "val", (10, 11))  # not pairs, and so to be left out
    return folder


def test_real_images_score_perfectly_against_themselves(data, local):
    marginals, tuples = (samewise.evaluate(data / split, data, **local) for split in ("train", "test"))
    assert marginals["frechet"] < 1e-3 * tuples["frechet"]
    assert marginals["precision"] == marginals["recall"] == 1
    assert tuples["joint_frechet"] < 1e-3 * marginals["joint_frechet"]
    assert tuples["counterpart_error"] == 0
    assert tuples["dipd"] == pytest.approx(tuples["dipd_true"])


def test_each_fault_moves_its_own_scores(data, local, tmp_path):
    good, broken = (samewise.evaluate(write_blocks(tmp_path / str(s), (4, s)), data, **local) for s in (4, 5))
    assert broken["joint_frechet"] > 2 * good["joint_frechet"]
    assert broken["dipd"] > good["dipd"]
    assert "counterpart_error" not in good  # only its names are those of the test images

    for path in (tmp_path / "4/red").iterdir():
        path.write_bytes((data / "train/red/000000.png").read_bytes())
    collapsed = samewise.evaluate(tmp_path / "4", data, **local)
    red = collapsed["domains"]["red"]
    assert red["recall"] < 0.1 < 0.9 < red["precision"]
    assert red["lpips"] < 1e-6 < red["lpips_real"]
    assert red["frechet"] > 5 * good["domains"]["red"]["frechet"]
    assert collapsed["domains"]["green"]["frechet"] == good["domains"]["green"]["frechet"]
    assert collapsed["frechet"] == pytest.approx(np.mean([own["frechet"] for own in collapsed["domains"].values()]))


def test_translations_into_one_domain_are_compared_with_their_counterparts(data, local, tmp_path):
    true = np.stack([Image.open(path) for path in sorted((data / "test/red").iterdir())])
    for number, pixels in enumerate(true // 2):
        write_image(tmp_path / "red" / f"{number:06d}", pixels)
    result = samewise.evaluate(tmp_path, data, **local)
    expected = np.mean(true - true // 2) / np.abs(np.diff(true.astype(int), axis=0)).mean()
    assert result["counterpart_error"] == pytest.approx(expected)
    assert list(result["domains"]) == ["red"]
    assert "dipd" not in result
    assert any("green" in note for note in result["notes"])


def test_a_domain_whose_translations_failed_still_counts(data, local, tmp_path):
    result = samewise.evaluate(write_blocks(tmp_path, (3, 12)), data, **local)
    assert result["domains"]["green"]["counterpart_error"] == 0
    assert result["counterpart_error"] == pytest.approx(0.5, abs=0.1)


def test_domains_may_have_unequal_counts(data, local, tmp_path, monkeypatch):
    monkeypatch.setattr(scorer, "PERCEIVED", 12)
    for path in sorted((write_blocks(tmp_path, (4, 4), 13) / "green").iterdir())[9:]:
        path.unlink()
    protocol = samewise.evaluate(tmp_path, data, **local)["protocol"]
    assert (protocol["generated"], protocol["dipd_tuples"], protocol["joint_tuples"]) == ({"green": 9, "red": 13}, 8, 9)


def test_numbered_test_images_that_are_not_pairs_give_no_true_tuples(local, tmp_path):
    write_blocks(tmp_path / "train", (1, 2))
    result = samewise.evaluate(write_blocks(tmp_path / "test", (3, 4)), tmp_path, **local)
    assert not {"joint_frechet", "counterpart_error"} & result.keys()
    assert any("unrelated" in note for note in result["notes"])


def test_a_model_scores_as_its_samples_do_and_finds_its_own_tuples_again(squares, local, tmp_path):
    model = samewise.load(Path(__file__).parent / "stored/generator-1.safetensors", "cpu")
    shutil.copytree(squares, tmp_path / "data/train")
    model.write_samples(tmp_path / "data/test", 40, seed=9).unlink()
    model.write_samples(tmp_path / "samples", 8)
    direct, written = (samewise.evaluate(s, tmp_path / "data", count=8, **local) for s in (model, tmp_path / "samples"))
    for key in "frechet", "pooled_frechet", "joint_frechet", "precision", "recall", "lpips_real", "dipd":
        assert direct[key] == pytest.approx(written[key], rel=1e-3)
    assert direct["counterpart_error"] < 0.1


def test_real_features_are_cached_until_the_data_or_the_weights_change(local, tmp_path, monkeypatch):
    real, made = write_blocks(tmp_path / "real", (6, 7), 8), write_blocks(tmp_path / "made", (8, 8), 8)
    seen, call = [], FeatureNetwork.__call__
    monkeypatch.setattr(FeatureNetwork, "__call__", lambda self, images: seen.append(len(images)) or call(self, images))

    def evaluate(**changes):
        seen.clear()
        return samewise.evaluate(made, real, **local | changes), sum(seen)

    first, work = evaluate()
    stored = set(cache_root().iterdir())
    assert (work, evaluate()) == (32, (first, 16))
    assert set(cache_root().iterdir()) == stored
    save_file(timm.create_model("resnet18").state_dict(), tmp_path / "resnet.safetensors")
    assert evaluate(weights=tmp_path / "resnet.safetensors")[1] == 32
    write_blocks(real, (9,), 8)
    assert evaluate()[0]["domains"]["green"]["frechet"] != first["domains"]["green"]["frechet"]


def test_deep_images_are_judged_on_the_real_datas_scale(local, tmp_path):
    for folder, gain in ("real", 1000), ("dim", 100):
        for name in "a", "b":
            (tmp_path / folder / name).mkdir(parents=True)
            for number, pixels in enumerate(np.random.default_rng(0).random((8, 16, 16))):
                tifffile.imwrite(tmp_path / folder / name / f"{number}.tif", (gain * pixels).astype("u2"))
    same, dim = (samewise.evaluate(tmp_path / folder, tmp_path / "real", **local) for folder in ("real", "dim"))
    assert (same["precision"], dim["precision"]) == (1, 0)
    with pytest.raises(SamewiseError, match="one depth"):
        samewise.evaluate(write_squares(tmp_path / "plain", {"a": (9, 9, 9)}), tmp_path / "real", **local)


def test_the_command_prints_a_table_or_json_with_its_protocol(trained, squares, local, capsys):
    arguments = ["evaluate", str(trained), str(squares), "--count", "8", "--seed", "3"]
    arguments += [f"--{name.replace('_', '-')}={value}" for name, value in local.items()]
    main([*arguments, "--json"])
    result = json.loads(capsys.readouterr().out)
    assert {"frechet", "kid", "kid_error", "precision", "recall", "dipd", "lpips"} <= result.keys()
    protocol = result["protocol"]
    assert protocol["generated"] == protocol["real"] == {"green": 8, "red": 8}
    assert (protocol["seed"], protocol["size"], protocol["features"]["input"]) == (3, [16, 16], [64, 64])
    assert protocol["features"]["sha256"] == hashlib.sha256(local["weights"].read_bytes()).hexdigest()
    main(arguments)
    overall = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("Overall"))
    assert overall.split()[2] == f"{result['frechet']:.2f}"


def test_only_the_standard_weights_give_fid(local, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        patch.setattr(torch, "load", lambda *_, **__: None)
        torch.save(FeatureExtractorInceptionV3("", ["2048"], "").state_dict(), tmp_path / "inception.pth")
    monkeypatch.setattr(FeatureExtractorInceptionV3, "INPUT_IMAGE_SIZE", 75)
    call = FeatureNetwork.__call__
    monkeypatch.setattr(FeatureNetwork, "__call__", lambda self, images: call(self, images)[:, :16])
    images, options = write_blocks(tmp_path / "data", (1, 2), 8), local | {"weights": tmp_path / "inception.pth"}
    other = samewise.evaluate(images, images, features="fid", **options)
    assert ("fid" in other, table.rows(other)[0][1]) == (False, "Frechet")
    monkeypatch.setattr(features, "FID_SHA256", other["protocol"]["features"]["sha256"])
    standard = samewise.evaluate(images, images, features="fid", **options)
    assert (standard["fid"], table.rows(standard)[0][1]) == (other["pooled_frechet"], "FID")


@pytest.mark.parametrize("name", ["fast", "fid", "inception", "dinov2"])
def test_weights_that_cannot_be_had_or_do_not_fit_are_an_error(name, data, local, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    with pytest.raises(SamewiseError, match=r"could not be downloaded.*--weights"):
        samewise.evaluate(data / "test", data, features=name)
    with pytest.raises(SamewiseError, match="does not hold the weights"):
        samewise.evaluate(data / "test", data, features=name, **local | {"weights": local["vgg_weights"]})


@pytest.mark.parametrize("name", ["fast", "fid"])
def test_a_weights_file_cannot_run_code(name, data, local, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "weights.pth").write_bytes(pickle.dumps(Payload(), 2))
    with pytest.raises(SamewiseError, match="not a complete"):
        samewise.evaluate(data / "test", data, features=name, **local | {"weights": tmp_path / "weights.pth"})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("colours", "count", "message"), [({"cyan": 9, "red": 9}, 8, "cyan, red.*green, red"), (COLOURS, 7, "at least 8")]
)
def test_unfit_folders_name_the_cause(colours, count, message, data, local, tmp_path):
    with pytest.raises(SamewiseError, match=message):
        samewise.evaluate(write_squares(tmp_path, colours, count), data, **local)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_lpips_is_its_authors(local, monkeypatch):
    network = torch.nn.ModuleDict({"features": vgg.make_layers(vgg.cfgs["D"])})
    network.load_state_dict(torch.load(local["vgg_weights"]))
    monkeypatch.setattr("torchvision.models.vgg16", lambda **_: network)
    images = 2 * torch.rand(4, 3, 64, 64) - 1
    with monkeypatch.context() as patch:  # the package's own weights are in a format that torch no longer vets
        patch.setattr(torch, "load", partial(torch.load, weights_only=False))
        expected = lpips.LPIPS(net="vgg", verbose=False)(images[::2], images[1::2]).flatten()
    perceived = Vgg(Weights(local["vgg_weights"], ""), (64, 64), "cpu").perceive([images])
    torch.testing.assert_close(perceived.lpips, expected.detach(), rtol=1e-3, atol=0)
    assert perceived.layouts.view(4, 512, 16).mean(2).abs().max() < 1e-2


@pytest.mark.parametrize("side", [32, 512])
def test_resizing_for_inception_is_stargan_v2s(side):
    pixels = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    normalise = transforms.Normalize(IMAGENET_MEAN, IMAGENET_DEVIATION)
    expected = normalise(transforms.ToTensor()(transforms.Resize((299, 299))(Image.fromarray(pixels))))
    ours = imagenet_input(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 127.5 - 1, (299, 299), "bilinear")
    assert (ours[0] - expected).abs().max() < 1.1 / 255 / 0.224  # Pillow rounds to 8 bits


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text.append(text)


def test_the_report_stands_alone_and_keeps_names_as_text(local, tmp_path):
    names = ["<script>alert(1)", "_$x^$ {{ 7*7 }} &amp; 猫"]
    images = write_squares(tmp_path / "data", dict(zip(names, COLOURS.values(), strict=True)), 8)
    samewise.train("generator", images, tmp_path / "<i>run", images=64, **TINY)
    path = samewise.report(tmp_path / "<i>run", count=8, **local)
    page = Page(path)
    assert {*names, "<i>run", table.OVERALL, "Style dimension", "Alignment", "Variety", "Generated"} <= set(page.text)
    assert not {"script", "link", "iframe"} & {tag for tag, _ in page.tags}
    assert all(attributes["src"].startswith("data:image/") for tag, attributes in page.tags if tag == "img")
    assert str(tmp_path) not in path.read_text("utf-8")
    with pytest.raises(SamewiseError, match="already exists"):
        samewise.report(tmp_path / "<i>run", path, **local)


def test_a_translator_that_changes_nothing_keeps_content_and_misses_the_domain(translator, data, local, monkeypatch):
    learnt = samewise.evaluate(translator, data, count=40, **local)
    monkeypatch.setattr(Painter, "forward", lambda self, images, styles: images)
    idle = samewise.evaluate(translator, data, count=40, **local)
    assert list(idle["pairs"]) == ["green/red", "red/green"]
    assert [idle[key] for key in ("dipd", "lpips", "lpips_reference")] == pytest.approx([0, 0, 0], abs=1e-4)
    assert idle["dipd_unrelated"] > 0.01
    assert idle["counterpart_error"] > 1 > learnt["counterpart_error"]
    assert idle["frechet"] == pytest.approx(idle["frechet_reference"], rel=1e-3)
    assert idle["frechet"] > learnt["frechet"]
    assert table.rows(idle)[1][0] == "green to red"


def test_a_translators_styles_count_as_variety(translator, data, local, monkeypatch):
    monkeypatch.setattr(
        Painter, "forward", lambda self, images, styles: images * (1e4 * styles[:, :1, None, None]).sin()
    )
    scores = samewise.evaluate(translator, data, count=400, **local)
    assert min(scores["lpips"], scores["lpips_reference"]) > 0.01
    assert scores["protocol"]["generated"] == {"green": 400, "red": 400}
    assert scores["protocol"]["inputs"] == 40


def test_a_translators_report_shows_its_inputs_and_says_when_they_were_trained_on(translator, local, tmp_path):
    page = Page(samewise.report(translator, tmp_path / "report.html", count=8, **local))
    assert {"Translations", "Input", "red to green", "Tuple"} <= set(page.text)
    assert any("training images are translated" in text for text in page.text)


def test_shared_content_falls_where_a_domain_shows_other_things(generator, squares, local, tmp_path):
    write_blocks(tmp_path, (1,))
    shutil.copytree(squares / "red", tmp_path / "red")
    alike, unlike = (samewise.evaluate(generator, data, count=40, **local)["domains"] for data in (squares, tmp_path))
    assert unlike["red"]["shared_content"] < 0.4 < 0.7 < alike["red"]["shared_content"]
