"""A file as people really save it gives what a viewer shows."""

import io
import zipfile

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

import samewise
from samewise.data.decode import SUFFIXES, decode, measure

ROWS, COLUMNS = np.mgrid[:32, :48]
RGB = np.stack([8 * ROWS, 5 * COLUMNS, 255 - 3 * ROWS - 2 * COLUMNS], -1).astype(np.uint8)
PICTURE = Image.fromarray(RGB)
SIZE = 32, 48


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return io.BytesIO(file.getvalue())


def tiff(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return io.BytesIO(file.getvalue())


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


FORMS = {
    "progressive": lambda: saved(PICTURE, "JPEG", quality=95, progressive=True),
    "cmyk": lambda: saved(PICTURE.convert("CMYK"), "JPEG", quality=95),
    "palette": lambda: saved(PICTURE.quantize(256), "GIF"),
    "webp": lambda: saved(PICTURE, "WEBP", lossless=True),
    "heic": lambda: saved(PICTURE, "HEIF", quality=95),
    "lzw": lambda: saved(PICTURE, "TIFF", compression="tiff_lzw"),
    "opaque": lambda: saved(PICTURE.convert("RGBA"), "PNG"),
    "large": lambda: saved(PICTURE.resize((1500, 1000)), "JPEG", quality=95),
    "letterboxed": lambda: saved(Image.fromarray(np.pad(RGB, ((9, 9), (0, 0), (0, 0)))), "PNG"),
    "srgb": lambda: saved(
        PICTURE, "PNG", icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    ),
    "damaged tags": lambda: saved(PICTURE, "PNG", exif=b"Exif\0\0nonsense"),
    "damaged profile": lambda: saved(PICTURE, "PNG", icc_profile=b"nonsense"),
}
STORED_AS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    7: Image.Transpose.TRANSVERSE,
    6: Image.Transpose.ROTATE_90,
    8: Image.Transpose.ROTATE_270,
}


@pytest.mark.parametrize("kind", sorted(set(SUFFIXES.values()) & set(Image.SAVE)))
def test_whatever_pillow_writes_is_read_from_a_zip_as_pillow_shows_it(kind, tmp_path):
    suffix, shown = next(suffix for suffix in SUFFIXES if SUFFIXES[suffix] == kind), {}
    with zipfile.ZipFile(tmp_path / "set.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for mode in "1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK", "YCbCr", "LAB":
            try:
                image = Image.open(file := saved(PICTURE.resize((32, 32)).convert(mode), kind))
                shown[mode] = np.asarray(image.convert("RGBA").convert("RGB").resize((32, 32), Image.LANCZOS), int)
            except OSError, ValueError, KeyError:  # not in this format
                continue
            for domain in "ab":
                archive.writestr(f"wrapper/{domain}/{mode}{suffix.upper()}", file.getvalue())
    assert samewise.check(tmp_path / "set.zip", 32, tmp_path / "seen").skipped == {}
    for mode, wanted in shown.items():
        assert np.abs(np.asarray(Image.open(tmp_path / f"seen/a/{mode}.png").convert("RGB")) - wanted).mean() < 2, mode


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_picture(form):
    assert np.abs(decode(FORMS[form](), SIZE)[0] - RGB.astype(int)).mean() < 4


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_orientation_is_applied_once(kind, orientation):
    file = saved(PICTURE.transpose(STORED_AS[orientation]), kind, exif=exif(orientation).tobytes())
    pixels, original = decode(file, SIZE)
    assert original == SIZE
    assert np.abs(pixels - RGB.astype(int)).mean() < 4


def test_measuring_reads_only_the_header():
    for file in saved(PICTURE, "PNG"), io.BytesIO(imagecodecs.png_encode(RGB.astype(np.uint16))):
        assert measure(io.BytesIO(file.read(60))) == SIZE


def test_a_profile_with_other_primaries_is_converted_to_srgb():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_and_green_swapped = srgb.replace(b"rXYZ", b"....").replace(b"gXYZ", b"rXYZ").replace(b"....", b"gXYZ")
    pixels, _ = decode(saved(PICTURE, "PNG", icc_profile=red_and_green_swapped), SIZE)
    assert np.abs(pixels - RGB[..., [1, 0, 2]].astype(int)).mean() < 2


@pytest.mark.parametrize(
    "file",
    [
        saved(Image.new("RGBA", (16, 16)), "PNG"),
        saved(Image.new("LA", (16, 16)), "PNG"),
        saved(Image.new("P", (16, 16)), "GIF", transparency=0),
        io.BytesIO(imagecodecs.png_encode(np.zeros((16, 16, 4), np.uint16))),
    ],
)
def test_transparency_is_white(file):
    pixels, _ = decode(file, (16, 16))
    assert (pixels == np.iinfo(pixels.dtype).max).all()


def test_grey_saved_as_colour_is_one_channel():
    assert decode(saved(PICTURE.convert("L").convert("RGB"), "JPEG"), SIZE)[0].shape == (*SIZE, 1)


DEEP = RGB.astype(np.uint16) * 200 + 7


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        (io.BytesIO(imagecodecs.png_encode(DEEP)), DEEP),
        (saved(Image.fromarray(DEEP[..., 0]), "PNG"), DEEP[..., :1]),
        (tiff(DEEP, compression="lzw"), DEEP),
        (tiff(DEEP[..., 0], byteorder=">"), DEEP[..., :1]),
        (tiff(65535 - DEEP[..., 0], photometric="miniswhite"), DEEP[..., :1]),
        (tiff(DEEP.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"), DEEP),
        (tiff(np.rot90(DEEP), extratags=[(0x0112, "H", 1, 6)]), DEEP),
        (tiff(DEEP[..., 0] / -8), (DEEP[..., :1] / -8).astype(np.float32)),
    ],
)
def test_deep_files_keep_every_value(file, expected):
    np.testing.assert_array_equal(decode(file, SIZE)[0], expected, strict=True)


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (tiff(np.dstack([DEEP, DEEP[..., 0]]), photometric="rgb", extrasamples=["unspecified"]), "bands"),
        (tiff(DEEP[..., :2], photometric="minisblack", planarconfig="contig"), "bands"),
        (tiff(DEEP.transpose(2, 0, 1), imagej=True), "stack"),
        (tiff(RGB.transpose(2, 0, 1), imagej=True), "stack"),
        (saved(PICTURE, "TIFF", save_all=True, append_images=[PICTURE.rotate(180)]), "stack"),
    ],
)
def test_tiffs_with_more_than_one_picture_are_refused(file, reason):
    with pytest.raises(ValueError, match=reason):
        decode(file, SIZE)


def test_a_thumbnail_does_not_make_a_tiff_a_stack():
    file = saved(PICTURE, "TIFF", save_all=True, append_images=[PICTURE.reduce(4)])
    assert np.array_equal(decode(file, SIZE)[0], RGB)
