import errno
import gzip
import io
import os
import resource
import shutil
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import write_squares
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import samewise
from samewise import SamewiseError
from samewise.data import mnist, shards
from samewise.data.cache import load_images
from samewise.data.layout import find_layout, match_names
from samewise.data.source import Entry

TWO = {"a": (255, 0, 0), "b": (0, 0, 255)}


@pytest.fixture
def data(tmp_path):
    return write_squares(tmp_path / "data", TWO, count=3)


@pytest.fixture
def decoded(monkeypatch):
    """The files that get decoded."""
    calls, decode = [], shards.decode
    monkeypatch.setattr(shards, "decode", lambda file, size: calls.append(file.name) or decode(file, size))
    return calls


def layout_of(names):
    return find_layout([Entry(name, 1, 0) for name in names.split()], Path("data"))


@pytest.mark.parametrize("wrapper", ["", "export/", "downloads/export/"])
@pytest.mark.parametrize(
    ("names", "counts", "held_out"),
    [
        ("cat/1.png cat/2024/june/1.JPG dog/1.png", {"cat": 2, "dog": 1}, 0),
        ("train/cat/1.png train/dog/1.png val/cat/1.png test/dog/1.png", {"cat": 1, "dog": 1}, 2),
        ("Train/cat/1.png Train/dog/1.png", {"cat": 1, "dog": 1}, 0),
        ("trainA/1.png trainB/1.png testA/1.png testB/1.png", {"A": 1, "B": 1}, 2),
        ("train_a/1.png train_b/1.png test_a/1.png", {"a": 1, "b": 1}, 1),
        ("training_set/cat/1.png training_set/dog/1.png Validation/cat/1.png", {"cat": 1, "dog": 1}, 1),
        ("cat/1.png dog/1.png test/cat/1.png", {"cat": 1, "dog": 1}, 1),
        ("cat/train/1.png cat/test/1.png dog/train/1.png", {"cat": 1, "dog": 1}, 1),
        ("control/1.png test/1.png", {"control": 1, "test": 1}, 0),
        ("cat/1.png dog/1.png cover.png", {"cat": 1, "dog": 1}, 0),
        ("trains/1.png testing/1.png", {"testing": 1, "trains": 1}, 0),
        ("car/1.png plane/1.png train/1.png", {"car": 1, "plane": 1, "train": 1}, 0),
        ("bus_stop/1.png train_station/1.png", {"bus_stop": 1, "train_station": 1}, 0),
        (
            "afhq/train/cat/flickr_cat_000002.jpg afhq/train/dog/1.jpg afhq/train/wild/1.jpg afhq/val/cat/2.jpg",
            {"cat": 1, "dog": 1, "wild": 1},
            1,
        ),
        (
            "celeba_hq/train/female/1.jpg celeba_hq/train/male/2.jpg celeba_hq/val/male/3.jpg",
            {"female": 1, "male": 1},
            1,
        ),
        ("monet2photo/trainA/1.jpg monet2photo/trainB/1.jpg", {"A": 1, "B": 1}, 0),
        (
            "monet2photo/trainA/1.jpg monet2photo/trainB/1.jpg monet2photo/testB/3.jpg cezanne2photo/testB/3.jpg "
            "cezanne2photo/trainA/1.jpg cezanne2photo/trainB/1.jpg cezanne2photo/trainB/2.jpg",
            {"cezanne": 1, "monet": 1, "photo": 2},
            1,
        ),
        ("e\u0301te\u0301/1.png hiver/1.png", {"\u00e9t\u00e9": 1, "hiver": 1}, 0),
        ("day2night/1.png night2day/1.png", {"day2night": 1, "night2day": 1}, 0),
    ],
)
def test_layouts(wrapper, names, counts, held_out):
    layout = layout_of(" ".join(wrapper + name for name in names.split()))
    assert {name: len(entries) for name, entries in layout.domains.items()} == counts
    assert sum(map(len, layout.held_out.values())) == held_out


@pytest.mark.parametrize("place", ["test/{}/", "set/val/{}/", "{}/test/", "test{}/", "test_{}/"])
def test_held_out_images_are_paired_by_their_path_without_the_domain_or_the_suffix(place):
    files = {"A": "1.png 2.png x/1.png 3.png 3.jpg", "B": "0.png x/1.png 1.jpg 3.png"}
    training = place.replace("test", "train").replace("val", "train")
    names = [place.format(domain) + name for domain, own in files.items() for name in own.split()]
    held_out = layout_of(" ".join([*names, *(training.format(domain) + "1.png" for domain in files)])).held_out
    matches = match_names({domain: [entry.name for entry in entries] for domain, entries in held_out.items()})
    assert matches == {"A": [0, 2], "B": [2, 1]}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("", "holds no images"),
        ("a/notes.txt b/notes.txt", "holds no images"),
        ("1.png 2.png", "no domain folders"),
        ("cat/1.png cat/2.png", r"only one domain \(cat\)"),
        ("train/cat/1.png test/cat/1.png", r"only one domain \(cat\)"),
        ("train/1.png test/1.png", "no domain folders"),
        ("car/1.png train/steam/1.png train/diesel/1.png", "a split or a domain"),
        ("a/1.png ..\\b/1.png", "cannot name a domain"),
    ],
)
def test_unusable_layouts_name_the_cause(names, message):
    with pytest.raises(SamewiseError, match=message):
        layout_of(names)


def test_litter_is_ignored_and_every_bad_file_is_named(data):
    for name in ".DS_Store", "a/Thumbs.db", "a/._0.png", "__MACOSX/a/0.png", ".ipynb_checkpoints/0.png", "a/notes.txt":
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(data / "a/0.png", data / name)
    (data / "a/empty.png").touch()
    (data / "a/cut.png").write_bytes((data / "a/0.png").read_bytes()[:50])
    (data / "b/page.jpg").write_text("<html>")
    (data / "b/loop").symlink_to(data)
    tifffile.imwrite(data / "b/holes.tif", np.full((16, 16), np.nan, np.float32))
    summary = samewise.check(data, 16)
    assert [(domain.name, domain.count) for domain in summary.domains] == [("a", 3), ("b", 3)]
    reasons = {
        "a/cut.png": "cannot be read",
        "a/empty.png": "empty",
        "a/notes.txt": "not an image",
        "b/holes.tif": "NaN",
    }
    reasons["b/page.jpg"] = "known image format"
    assert summary.skipped.keys() == reasons.keys()
    assert all(reason in summary.skipped[name] for name, reason in reasons.items())


def test_a_domain_with_nothing_readable_is_an_error(data):
    (data / "c").mkdir()
    (data / "c/0.png").touch()
    with pytest.raises(SamewiseError, match="Domain c has no readable image"):
        samewise.check(data, 16)


@pytest.mark.parametrize("side", [12_000, 100_000])
def test_a_pixel_bomb_is_refused_from_its_header(data, side):
    png = bytearray((data / "a/0.png").read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (data / "a/bomb.png").write_bytes(png)
    with pytest.raises(SamewiseError, match=r"a/bomb\.png has more than 120,000,000 pixels"):
        samewise.check(data, 16)


@pytest.mark.parametrize("pattern", ["{}/{}", "wrapper/{}/{}", "./{}/{}", "/{}/{}", "wrapper\\{}\\{}"])
def test_a_zip_gives_the_same_as_its_folder(data, tmp_path, pattern):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr(pattern.format("a", ""), b"")
        for path in data.glob("*/*"):
            archive.writestr(pattern.format(path.parent.name, path.name), path.read_bytes())
    assert samewise.check(tmp_path / "data.zip", 16) == samewise.check(data, 16)


def test_a_zip_bomb_is_refused_from_its_directory_under_a_memory_cap(data, tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number in range(10):
            archive.writestr(f"{'ab'[number % 2]}/{number}.png", b"")
            archive.filelist[-1].file_size = 2**29
    (data / "a/bomb.pgm").write_bytes(b"P5 60000 60000 255 ")
    for path, cause in (tmp_path / "bomb.zip", "5.0 GiB, past the limit"), (data, "more than 120,000,000 pixels"):
        result = subprocess.run(
            [sys.executable, "-m", "samewise", "check", path, "--size=16"],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29)),
            capture_output=True,
            text=True,
        )
        assert cause in result.stderr


@pytest.mark.parametrize(("field", "value", "cause"), [("flag_bits", 1, "password"), ("compress_type", 9, "method")])
def test_a_zip_that_cannot_be_unpacked_says_why(data, tmp_path, field, value, cause):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.write(data / "a/0.png", "a/0.png")
        setattr(archive.filelist[0], field, value)
    with pytest.raises(SamewiseError, match=cause):
        samewise.check(tmp_path / "data.zip", 16)


@given(
    st.dictionaries(
        st.from_regex(r"[a-su\u00e9\u732b][\u00e9a-zA-Z0-9_ .+-]{0,6}", fullmatch=True), st.integers(1, 4), min_size=2
    ),
    st.sampled_from(["{domain}/{name}", "{split}/{domain}/{name}", "{domain}/{split}/{name}"]),
    st.sampled_from(["", "export/", "a/b/"]),
    st.sampled_from(["", "2024/june/"]),
    st.randoms(),
)
def test_any_domains_are_found_in_any_layout_and_order(counts, pattern, wrapper, inner, rng):
    names = [
        wrapper + pattern.format(split=split, domain=domain, name=f"{inner}{split}{number}.JPG")
        for domain, count in counts.items()
        for split in (["train", "val"] if "split" in pattern else ["train"])
        for number in range(count)
    ]
    rng.shuffle(names)
    layout = find_layout([Entry(name, 1, 0) for name in [*names, f"{wrapper}notes.txt"]], Path("data"))
    assert {domain: len(entries) for domain, entries in layout.domains.items()} == counts
    assert {domain: len(own) for domain, own in layout.held_out.items()} == (counts if "split" in pattern else {})
    assert list(layout.skipped) == [f"{wrapper}notes.txt"]


def test_zip_members_cannot_reach_outside_the_dump(data, tmp_path):
    with zipfile.ZipFile(tmp_path / "odd.zip", "w") as archive:
        for name in "a/0.png", "b/0.png", "../up/0.png", "a/../../up.png":
            archive.writestr(name, (data / "a/0.png").read_bytes())
    samewise.check(tmp_path / "odd.zip", 16, tmp_path / "deep/dump")
    written = (tmp_path / "deep").rglob("*.png")
    assert sorted(str(path.relative_to(tmp_path)) for path in written) == ["deep/dump/a/0.png", "deep/dump/b/0.png"]


def test_the_dump_is_what_the_model_sees_and_equal_stems_do_not_collide(data, tmp_path):
    Image.new("RGB", (40, 20), "lime").save(data / "a/0.bmp")
    samewise.check(data, 16, tmp_path / "dump")
    assert sorted(path.name for path in (tmp_path / "dump/a").iterdir()) == ["0-2.png", "0.png", "1.png", "2.png"]
    np.testing.assert_array_equal(Image.open(tmp_path / "dump/a/0.png"), Image.new("RGB", (16, 16), "lime"))
    np.testing.assert_array_equal(Image.open(tmp_path / "dump/b/1.png"), Image.open(data / "b/1.png"))


def test_files_are_decoded_once_and_again_when_they_change(data, decoded):
    (data / "a/0.png").unlink()
    Image.new("RGB", (16, 16)).save(data / "a/0.bmp")
    first = load_images(data, (16, 16))
    assert isinstance(first.pixels, np.memmap)
    assert load_images(data, (16, 16)).summary == first.summary
    (data / "notes.txt").touch()
    assert list(load_images(data, (16, 16)).summary.skipped) == ["notes.txt"]
    assert len(decoded) == 6

    before = (data / "a/0.bmp").stat()  # the same length and modification time, but other pixels
    Image.new("RGB", (16, 16), "white").save(data / "a/0.bmp")
    os.utime(data / "a/0.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load_images(data, (16, 16)).pixels[0].min() == 255
    assert first.pixels[0].min() == 0, "a run in progress keeps its own data"
    (data / "b/0.png").unlink()
    assert len(load_images(data, (16, 16)).pixels) == 5


def test_a_failing_disk_is_not_remembered_as_a_bad_file(data, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="Input/output"):
        patch.setattr(shards, "decode", fail)
        load_images(data, (16, 16))
    assert len(load_images(data, (16, 16)).pixels) == 6


def test_a_cleaned_cache_is_rebuilt(data):
    Path(load_images(data, (16, 16)).pixels.filename).unlink()
    assert len(load_images(data, (16, 16)).pixels) == 6


def test_an_interrupted_first_pass_keeps_what_it_decoded(data, decoded, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("samewise.data.cache._convert", stop)
        load_images(data, (16, 16))
    assert len(load_images(data, (16, 16)).pixels) == len(decoded) == 6


def test_domains_are_drawn_evenly_whatever_their_counts(tmp_path):
    write_squares(tmp_path, {"many": (255, 0, 0)}, count=100)
    write_squares(tmp_path, {"one": (0, 255, 0), "other": (0, 0, 255)}, count=1)
    images, rng = load_images(tmp_path, (16, 16)), np.random.default_rng(0)
    domains = np.concatenate([images.draw_domains(8, 4, rng) for _ in range(500)])
    assert np.bincount(domains) / len(domains) == pytest.approx([1 / 3] * 3, abs=0.03)
    np.testing.assert_array_equal(images.draw(domains, rng).mean((1, 2)).argmax(1), domains)


def test_deep_files_among_8_bit_ones_are_scaled_unless_that_is_ambiguous(data):
    Image.fromarray(np.full((16, 16), 200 * 257, np.uint16)).save(data / "a/0.png")
    assert (load_images(data, (16, 16)).pixels[0] == 200).all()
    Image.fromarray(np.full((16, 16), 4000, np.uint16)).save(data / "a/0.png")
    with pytest.raises(SamewiseError, match=r"a/0\.png is uint16 and a/1\.png is uint8"):
        load_images(data, (16, 16))


def idx(count):
    digits = np.arange(1, count + 1, dtype=np.uint8).repeat(28 * 28)
    return gzip.compress(struct.pack(">4I", 2051, count, 28, 28) + digits.tobytes(), mtime=0)


def test_mnist7_is_unpaired_for_training_and_paired_for_testing(tmp_path):
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(idx(14))
    (tmp_path / "t10k-images.idx3-ubyte").write_bytes(gzip.decompress(idx(2)))
    out = samewise.dataset("mnist7", tmp_path / "out", tmp_path)
    assert sorted(np.max(Image.open(path)) for path in out.glob("train/*/*")) == list(range(1, 15))
    assert Image.open(out / "test/purple/000001.png").getpixel((16, 16)) == (2, 0, 2)
    summary = samewise.check(out)
    assert ([domain.count for domain in summary.domains], summary.held_out, summary.size) == ([2] * 7, 14, (32, 32))


def test_a_download_is_used_only_if_its_checksum_is_right(tmp_path, monkeypatch):
    monkeypatch.setattr("urllib.request.urlopen", lambda *_, **__: io.BytesIO(idx(7)))
    with pytest.raises(SamewiseError, match="wrong checksum"):
        samewise.dataset("mnist7", tmp_path)
    monkeypatch.setattr(mnist, "SHA256", dict.fromkeys(mnist.SHA256, mnist.hashlib.sha256(idx(7)).hexdigest()))
    assert len(list(samewise.dataset("mnist7", tmp_path).glob("train/*/*"))) == 7
