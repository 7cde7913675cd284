"""Using a trained translator on arrays and on files."""

import json
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

import samewise
from samewise import SamewiseError
from samewise.cli import main
from samewise.data.images import distinct
from samewise.data.pixel_format import PixelFormat
from samewise.translator.model import Translator
from samewise.translator.network import Painter
from samewise.translator.scale import LARGEST_AREA, at_full_size, resize, working_size


@pytest.fixture(scope="module")
def model(translator):
    return samewise.load(translator, "cpu")


@pytest.fixture(scope="module")
def green(squares):
    return np.asarray(Image.open(squares / "green/0.png"))


def names_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


@given(st.integers(1, 90), st.integers(1, 90))
def test_any_size_comes_back_as_it_went_in(model, height, width):
    assert model.translate(np.zeros((height, width, 3), np.uint8), "red").shape == (height, width, 3)


@given(st.integers(1, 10**5), st.integers(1, 100))
def test_no_shape_makes_the_networks_work_grow_past_a_bound(height, width):
    assert np.prod(working_size((height, width), (64, 64))) <= 2 * LARGEST_AREA * 64 * 64


@pytest.mark.parametrize("matrix", [-torch.eye(3), torch.eye(3).roll(1, 0), torch.full((3, 3), 1 / 3)])
def test_detail_finer_than_the_model_is_recoloured_as_the_rest_is(matrix):
    def recolour(images):
        return torch.einsum("ab,nbhw->nahw", matrix, images)

    full = resize(torch.randn(1, 3, 12, 16), (180, 240)) / 3 + torch.randn(1, 3, 180, 240) / 5
    small = resize(full, (18, 24))
    error = (at_full_size(full, small, recolour(small)) - recolour(full)).abs().mean()
    assert error < 0.05 * (resize(recolour(small), (180, 240)) - recolour(full)).abs().mean()


def test_stripes_that_the_model_cannot_see_survive_in_the_new_colour(model, green):
    large = green.repeat(16, 0).repeat(16, 1)
    top, left = 16 * np.argwhere(green[..., 1])[0]
    large[::2] = large[::2] // 5 * 4
    column = model.translate(large, "red")[top + 32 : top + 80, left + 56].astype(int)
    assert (column[1::2, 0] - column[::2, 0]).mean() > 25
    assert column[:, 1].mean() < 15


def test_a_thin_line_on_an_empty_page_is_recoloured_too():
    full = torch.ones(1, 1, 1024, 1024)
    full[..., 500, :] = -1
    small = resize(full, (16, 16))
    assert at_full_size(full, small, -small)[..., 500, :].min() > 0.8


def test_deep_spots_keep_their_height_and_another_scale_is_refused(model, monkeypatch):
    monkeypatch.setattr(Painter, "forward", lambda self, images, styles: images)
    deep = Translator(model.network, replace(model.description, pixels=PixelFormat(3, "uint16", 100, 3000)))
    stars = np.full((256, 256, 3), 500, np.uint16)
    stars[40, 50] = stars[200, 90] = 40_000
    assert np.abs(deep.translate(stars, "red").astype(int) - stars).max() < 50
    with pytest.raises(SamewiseError, match="far outside"):
        deep.translate(stars * 16, "red")


def test_an_edited_or_transparent_pillow_image_counts_as_it_looks(model, green, tmp_path):
    tags = Image.Exif()
    tags.update({ExifTags.Base.ImageWidth: 16, ExifTags.Base.ImageLength: 16, ExifTags.Base.Orientation: 6})
    Image.fromarray(green).save(tmp_path / "tagged.jpg", exif=tags)
    assert model.translate(Image.open(tmp_path / "tagged.jpg").resize((40, 24)), "red").shape == (40, 24, 3)
    Image.fromarray(green).quantize().save(tmp_path / "clear.png", transparency=0)
    from_file = model.translate(tmp_path / "clear.png", "red")
    assert np.array_equal(model.translate(Image.open(tmp_path / "clear.png"), "red"), from_file)


def test_the_longest_name_is_kept(model, squares, tmp_path):
    image = Path(shutil.copy(squares / "green/0.png", tmp_path / f"{'n' * 251}.png"))
    assert model.write_translations(image, tmp_path / "out", "red") == [tmp_path / "out" / image.name]


def test_files_pillow_images_arrays_and_batches_agree(model, squares, green):
    expected = model.translate(green, "red")
    for image in squares / "green/0.png", Image.fromarray(green), Image.fromarray(green).quantize():
        assert np.array_equal(model.translate(image, "red"), expected)
    batch = model.translate(np.stack([green[::-1], green]), "red")
    assert np.abs(batch[1].astype(int) - expected).max() <= 1


def test_random_styles_follow_the_seed_and_not_the_count(model):
    three = model.styles("red", count=3, seed=1)
    assert torch.equal(model.styles("red", count=2, seed=1), three[:2])
    assert len(torch.cat([three, model.styles("red", count=3, seed=2)]).unique(dim=0)) == 6


def test_a_reference_gives_its_own_style_from_a_file_or_an_array_of_any_size(model, squares, tmp_path):
    large = Image.open(squares / "red/0.png").resize((50, 70))
    large.save(tmp_path / "large.png")
    assert torch.equal(model.styles("red", tmp_path / "large.png"), model.styles("red", np.asarray(large)))
    assert not torch.equal(model.styles("red", squares / "red/0.png"), model.styles("red", squares / "red/1.png"))


def test_names_subfolders_and_depths_are_kept_and_bad_files_are_named(translator, green, tmp_path, capsys):
    source, out = tmp_path / "in", tmp_path / "out"
    green = green // 2 + np.uint8([0, 60, 0])  # so that outputs are not all black or saturated
    (source / "sub").mkdir(parents=True)
    for name in "a.png", "a.bmp", "a-2.png", "sub/v1.2.png":
        Image.fromarray(green).save(source / name)
    (source / "deep.png").write_bytes(imagecodecs.png_encode(green.astype(np.uint16) * 257))
    tifffile.imwrite(source / "float.tif", green.astype(np.float32) / 255, photometric="rgb")
    tifffile.imwrite(source / "kelvin.tif", green.astype(np.float32) + 273, photometric="rgb")
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    Image.fromarray(green).resize((64, 40)).save(source / "turned.jpg", exif=tags)
    (source / "broken.png").write_bytes(b"not a picture")
    (source / "notes.txt").write_text("hello")
    before = {name: (source / name).read_bytes() for name in names_in(source)}

    main(["translate", str(translator), str(source), "--to", "red", "--out", str(out)])
    said = capsys.readouterr().err
    assert all(part in said for part in ("broken.png", "notes.txt", "kelvin.tif", "called a-3", "1 larger", "3 of 10"))
    assert names_in(out) == ["a-2.png", "a-3.png", "a.png", "deep.png", "float.tif", "sub/v1.2.png", "turned.png"]
    plain, deep = (imagecodecs.imread(out / name) for name in ("a.png", "deep.png"))
    assert deep.dtype == np.uint16
    assert (deep % 257).any()
    assert np.abs(deep / 257 - plain).max() < 1
    assert np.abs(tifffile.imread(out / "float.tif") * 255 - plain).max() < 1
    assert Image.open(out / "turned.png").size == (40, 64)
    assert before == {name: (source / name).read_bytes() for name in names_in(source)}


def test_a_count_gives_a_folder_for_each_image_of_a_zip(model, squares, green, tmp_path):
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        archive.write(squares / "green/0.png", "x/0.png")
    written = model.write_translations(tmp_path / "in.zip", tmp_path / "out", "red", count=2, seed=4)
    assert names_in(tmp_path / "out") == ["x/0/00.png", "x/0/01.png"]
    assert np.array_equal(
        [imagecodecs.imread(path) for path in written], model.translate(green, "red", count=2, seed=4)
    )


def test_no_file_is_ever_replaced(model, squares, tmp_path):
    image = shutil.copy(squares / "green/0.png", tmp_path)
    with pytest.raises(SamewiseError, match="already exists"):
        model.write_translations(image, tmp_path, "red")
    with pytest.raises(SamewiseError, match="already exists"):
        model.write_translations(squares / "green", tmp_path, "red")
    with pytest.raises(SamewiseError, match="is inside"):
        model.write_translations(tmp_path, tmp_path / "out", "red")
    assert names_in(tmp_path) == ["0.png"]
    assert (tmp_path / "0.png").read_bytes() == (squares / "green/0.png").read_bytes()
    assert model.write_translations(squares / "green/1.png", tmp_path, "red") == [tmp_path / "1.png"]


@given(st.lists(st.sampled_from(["a", "A", "a-2", "A-3", "a-2-2", "b"]), max_size=8))
def test_stems_stay_apart_and_one_that_is_alone_keeps_its_name(stems):
    result, keys = distinct(stems), [stem.casefold() for stem in stems]
    assert len({stem.casefold() for stem in result}) == len(stems)
    assert all(new == old for new, old in zip(result, stems, strict=True) if keys.count(old.casefold()) == 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("translate {translator} {image} --to rde", "no domain called 'rde'; give --to one of green, red"),
        ("translate {translator} {image}", "give --to one of green, red"),
        ("translate {translator} {image} --to red --count 2 --reference {image}", "not both"),
        ("translate {translator} {image} --to red --count 0", "count = 0"),
        ("translate {translator} {image} --to red --reference {translator}/log.jsonl", "not in a known image format"),
        ("translate {translator} {translator}/log.jsonl --to red", "No image in"),
        ("translate {translator} missing --to red", "does not exist"),
        ("translate {generator} {image} --count 2", "--count is not for a generator"),
        ("sample {translator}", "is a translator, and this needs a generator"),
    ],
)
def test_mistakes_get_one_sentence(translator, trained, squares, tmp_path, arguments, message):
    paths = {"translator": translator, "generator": trained, "image": squares / "green/0.png"}
    with pytest.raises(SystemExit, match=message):
        main([*(word.format(**paths) for word in arguments.split()), "--out", str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()


def test_a_stored_model_of_format_1_translates_as_it_did():
    stored = Path(__file__).parent / "stored"
    model = samewise.load(stored / "translator-1.safetensors", "cpu")
    image, *expected = np.split(np.asarray(Image.open(stored / "translator-1.png")), 4)
    made = [
        model.translate(image, "red"),
        model.translate(image, "red", image),
        *model.translate(image, "red", count=1),
    ]
    assert np.abs(np.array(made, int) - expected).max() <= 1


def test_the_model_file_is_enough(model, green, tmp_path, capsys):
    model.save(tmp_path / "copy.safetensors")
    assert np.array_equal(
        samewise.load(tmp_path / "copy.safetensors").translate(green, "red"), model.translate(green, "red")
    )
    main(["inspect", str(tmp_path / "copy.safetensors"), "--json"])
    assert json.loads(capsys.readouterr().out)["kind"] == "translator"
    main(["inspect", str(tmp_path / "copy.safetensors")])
    assert "green, red" in capsys.readouterr().out
