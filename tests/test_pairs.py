"""Finding pairs, and NumPy files."""

import io
import shutil

import numpy as np
import pytest
import tifffile
from conftest import write_pairs, write_squares

import samewise
from samewise import SamewiseError
from samewise.data.decode import decode
from samewise.data.pairs import load_held_out_pairs, load_pairs
from samewise.data.write import write_image

SIZE = 16, 16


def write(folder, *names):
    for shade, name in enumerate(names):
        write_image(folder / name, np.full((*SIZE, 1), shade, np.uint8))
    return folder


def names(pairs):
    return [(pairs.conditions.names[first], pairs.targets.names[second]) for first, second in pairs.rows]


def decoded(array):
    np.save(file := io.BytesIO(), array)
    return decode(io.BytesIO(file.getvalue()))[0]


@pytest.mark.parametrize(
    ("condition", "target"),
    [("condition", "target"), ("set/train/Conditions", "set/train/Targets"), ("condition/train", "target/train")],
)
def test_pairs_match_by_name_with_one_target_or_several(condition, target, tmp_path):
    matches = [("a.1", "a.1"), ("b", "b/x"), ("b", "b/y"), ("deep/b", "deep/b")]
    write(tmp_path, *(path for own, other in matches for path in (f"{condition}/{own}", f"{target}/{other}")))
    assert names(load_pairs(tmp_path, SIZE)) == [(f"{condition}/{a}.png", f"{target}/{b}.png") for a, b in matches]


def test_orphans_are_listed_and_left_out(tmp_path):
    data = write(tmp_path / "data", "condition/a", "target/a", "condition/alone", "target/stray")
    write(data, "condition/twice", "target/twice", "target/broken", "masks/a")
    np.save(data / "condition/twice.npy", np.zeros(SIZE, np.uint8))
    (data / "condition/broken.png").touch()
    summary = samewise.check(data, 16, tmp_path / "dump")
    assert [(domain.name, domain.count) for domain in summary.domains] == [("condition", 1), ("target", 1)]
    assert {name: reason.split()[:2] for name, reason in summary.skipped.items()} == {
        "condition/alone.png": ["no", "target"],
        "condition/broken.png": ["empty", "file"],
        "condition/twice.npy": ["another", "condition"],
        "condition/twice.png": ["another", "condition"],
        "masks/a.png": ["outside", "the"],
        **{f"target/{name}.png": ["no", "single"] for name in ("broken", "stray", "twice")},
    }
    assert names(load_pairs(tmp_path / "dump", SIZE)) == [("condition/a.png", "target/a/00.png")]


def test_an_orphan_has_no_say_in_the_depth_or_the_range(tmp_path):
    clean = load_pairs(write_pairs(tmp_path, 4), SIZE).summary
    write(tmp_path, "target/overview")
    np.save(tmp_path / "condition/stray.npy", np.full(SIZE, -9999.0))
    found = load_pairs(tmp_path, SIZE).summary
    assert (found.format, found.condition_format, found.digest) == (clean.format, clean.condition_format, clean.digest)


def test_validation_pairs_serve_where_the_test_folder_has_only_conditions(tmp_path):
    write(tmp_path, "train/condition/a", "train/target/a", "val/condition/b", "val/target/b", "test/condition/c")
    held_out = load_held_out_pairs(tmp_path, load_pairs(tmp_path, SIZE))
    assert names(held_out) == [("val/condition/b.png", "val/target/b.png")]


def test_a_signed_8_bit_tiff_keeps_its_signs():
    spins = 2 * np.eye(4, dtype=np.int8) - 1
    tifffile.imwrite(file := io.BytesIO(), spins, photometric="minisblack")
    np.testing.assert_array_equal(decode(io.BytesIO(file.getvalue()))[0][..., 0], spins.astype("f4"), strict=True)


@pytest.mark.parametrize(
    ("files", "cause"),
    [(("condition/a", "target/b"), "named after a condition"), (("input/a", "target/a"), "condition and target")],
)
def test_a_set_with_no_pairs_says_why(files, cause, tmp_path):
    with pytest.raises(SamewiseError, match=cause):
        load_pairs(write(tmp_path, *files), SIZE)


def test_each_side_keeps_its_own_channels_and_depth_in_a_zip_too(tmp_path):
    rng = np.random.default_rng(0)
    condition, target = rng.integers(0, 256, (*SIZE, 3), np.uint8), rng.integers(0, 4096, (*SIZE, 1), np.uint16)
    write_image(tmp_path / "data/condition/a", condition)
    (tmp_path / "data/target").mkdir()
    np.save(tmp_path / "data/target/a.npy", target)
    shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "data")
    pairs = load_pairs(tmp_path / "packed.zip", SIZE)
    np.testing.assert_array_equal(pairs.conditions.pixels[0], condition, strict=True)
    np.testing.assert_array_equal(pairs.targets.pixels[0], target, strict=True)


def test_validation_shares_no_condition_with_training_even_under_another_name(tmp_path):
    write_pairs(tmp_path, 60, futures=2)
    for number in range(60):
        shutil.copy(tmp_path / f"condition/{number}.npy", tmp_path / f"condition/copy{number}.npy")
        shutil.copy(tmp_path / f"target/{number}/0.tif", tmp_path / f"target/copy{number}.tif")
    parts = load_pairs(tmp_path, SIZE).split()
    train, held_out = ({float(image.mean()) for image in part.conditions_at(part.rows[:, 0])} for part in parts)
    assert (len(train), len(held_out), len(parts[1].rows)) == (57, 3, 9)
    assert not train & held_out


def test_test_pairs_stay_out_of_training(fields):
    pairs = load_pairs(fields, SIZE)
    assert (len(pairs.rows), len(load_held_out_pairs(fields, pairs).rows)) == (300, 48)


def test_every_label_is_drawn_equally_often_and_has_its_share_of_validation(tmp_path):
    write_squares(tmp_path, {"few": 100}, count=30)
    write_squares(tmp_path, {"many": 200}, count=300)
    train, held_out = load_pairs(tmp_path, SIZE).split()
    assert set(held_out.rows[:, 0]) == {0, 1}
    assert train.draw(2000, np.random.default_rng(0))[:, 0].mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    "saved",
    [lambda a: a, np.asfortranarray, lambda a: a.astype(">f4"), lambda a: a[None], lambda a: a[..., None].astype("i8")],
)
def test_an_array_gives_the_same_field_however_it_is_saved(saved):
    field = np.arange(-10.0, 10).reshape(4, 5)
    np.testing.assert_array_equal(decoded(saved(field)), field[..., None].astype(np.float32), strict=True)


@pytest.mark.parametrize(
    "array", [np.zeros(9), np.zeros((8, 8, 2)), np.zeros((5, 8, 8)), np.zeros((8, 8), complex), np.full((8, 8), None)]
)
def test_an_array_that_is_no_field_is_named(array):
    with pytest.raises(ValueError, match="not one real field"):
        decoded(array)


def test_arrays_count_in_domains_unless_they_lie_beside_pictures(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "field.npy", np.eye(16))
    assert samewise.check(tmp_path, 16).format.dtype == "float32"
    assert list(samewise.check(write(tmp_path, "a/0", "b/0"), 16).skipped) == ["a/field.npy", "b/field.npy"]
