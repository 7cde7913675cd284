import shutil

import pytest
from PIL import Image

import samewise
from samewise import SamewiseError

ATTRIBUTES = ["Black_Hair", "Blond_Hair", "Eyeglasses", "Male", "Mustache", "Pale_Skin"]
FACES = {
    1: "Black_Hair",
    2: "Black_Hair Eyeglasses Male",
    3: "Blond_Hair",
    4: "Black_Hair Male Mustache",
    5: "Pale_Skin",
    6: "Male",
    162_770: "Black_Hair Male",
    162_771: "Blond_Hair",
    182_638: "Black_Hair",
}
ROWS = [[f"{n:06d}.jpg", *("1" if name in own else "-1" for name in ATTRIBUTES)] for n, own in FACES.items()]
ORIGINAL = f"{len(ROWS)}\n{' '.join(ATTRIBUTES)} \n" + "".join("  ".join(row) + "\n" for row in ROWS)
KAGGLE = "".join(",".join(row) + "\n" for row in [["image_id", *ATTRIBUTES], *ROWS])
CELEBA5 = {
    "train/Black_Hair": [1, 162_770],
    "train/Blond_Hair": [3],
    "train/Eyeglasses": [2],
    "train/Mustache": [4],
    "train/Pale_Skin": [5],
    "val/Blond_Hair": [162_771],
    "test/Black_Hair": [182_638],
}


@pytest.fixture
def celeba(tmp_path):
    """Flat grey stands in for the faces. The uncropped photos are larger."""
    for folder, side in ("Img/img_align_celeba", 16), ("Img/img_celeba", 24):
        (tmp_path / "source" / folder).mkdir(parents=True)
        for number in FACES:
            Image.new("L", (side, side), 99).save(tmp_path / "source" / folder / f"{number:06d}.jpg")
    (tmp_path / "source/Anno").mkdir()
    (tmp_path / "source/Anno/list_attr_celeba.txt").write_text(ORIGINAL)
    return tmp_path / "source"


def contents(folder):
    return {
        own.relative_to(folder).as_posix(): sorted(int(path.stem) for path in own.iterdir())
        for own in folder.glob("*/*")
    }


@pytest.mark.parametrize(
    "table",
    [
        ORIGINAL,
        ORIGINAL.replace("\n", "\r\n"),
        KAGGLE,
        "\ufeff" + KAGGLE.replace(",", ";") + ";;;;;;\n",
        KAGGLE.replace("-1", "0"),
        KAGGLE.replace("-1", "FALSE").replace(",1", ",TRUE").replace(",", "\t"),
        KAGGLE.replace(",", ";").replace("-1", "\u22121,00"),
        "My faces,,\nExported,today\n\n" + KAGGLE.replace("_", " ").replace("\n", ',,"a note, with a comma"\n'),
        KAGGLE.removeprefix("image_id"),
        "".join(f"{number or ''},{line}\n" for number, line in enumerate(KAGGLE.replace("-1", "-1.0").splitlines())),
    ],
)
def test_each_face_goes_to_its_rarest_domain_and_official_split(celeba, tmp_path, table):
    (celeba / "Anno/list_attr_celeba.txt").write_bytes(table.encode())
    out = samewise.dataset("celeba5", tmp_path / "out", celeba)
    assert contents(out) == CELEBA5
    assert samewise.check(out).size == (16, 16)


def test_zipped_copies_give_the_same_set(celeba, tmp_path):
    whole = shutil.make_archive(tmp_path / "archive", "zip", celeba)
    shutil.make_archive(celeba / "img_align_celeba", "zip", celeba / "Img", "img_align_celeba")
    shutil.rmtree(celeba / "Img")
    for name, source in ("first", whole), ("second", celeba):
        assert contents(samewise.dataset("celeba5", tmp_path / name, source)) == CELEBA5


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ("male", {"train/Male": [2, 4, 6, 162_770], "train/not_Male": [1, 3, 5]}),
        (
            "Black_Hair+not_Male, Male+not_Black_Hair",
            {"train/Black_Hair+not_Male": [1], "train/Male+not_Black_Hair": [6]},
        ),
    ],
)
def test_any_attributes_make_domains(celeba, tmp_path, attributes, expected):
    found = contents(samewise.dataset("celeba", tmp_path / "out", celeba, attributes))
    assert {name: own for name, own in found.items() if name.startswith("train")} == expected


@pytest.mark.parametrize(
    ("table", "attributes", "message"),
    [
        (ORIGINAL.encode(), "Blonde", "no column 'Blonde'.*Blond_Hair"),
        (ORIGINAL.encode(), "Mustache+not_Male", "No training face"),
        (ORIGINAL.encode()[:-8], "Male", "Line 11"),
        (ORIGINAL.encode("utf-16"), "Male", "UTF-8"),
        (b"", "Male", "needs headings"),
        (KAGGLE.replace("jpg,-1", "jpg,n/a").encode(), "Black_Hair", "Line 4 .* has 'n/a'"),
    ],
)
def test_a_bad_request_names_the_cause_and_writes_nothing(celeba, tmp_path, table, attributes, message):
    (celeba / "Anno/list_attr_celeba.txt").write_bytes(table)
    with pytest.raises(SamewiseError, match=message):
        samewise.dataset("celeba", tmp_path / "out", celeba, attributes)
    assert not (tmp_path / "out").exists()
