"""JPEGs that lack their end, colour profiles, and the kinds of file that cameras write."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageFile

from nano.errors import InputError
from nano.media.pictures import Picture, read_pixels
from tests.support import heif
from tests.support.pictures import difference, saved, turned

JPEGS = {
    "baseline": ("RGB", {}),
    "progressive": ("RGB", {"progressive": True}),
    "restarts": ("RGB", {"restart_marker_rows": 1}),
    "grey": ("L", {}),
    "cmyk": ("CMYK", {}),
    "turned": ("RGB", {"exif": turned()}),
}


@pytest.fixture(params=JPEGS)
def jpeg(request, cat):
    mode, options = JPEGS[request.param]
    return saved(cat.convert(mode), "JPEG", quality=90, **options)


def test_a_jpeg_that_lacks_its_last_bytes_is_shown(jpeg):
    whole = Picture(jpeg)
    for file in (jpeg[:-1], jpeg[:-2], jpeg[:-2] + bytes(70_000), jpeg + b"a trailer"):
        assert Picture(file).digest == whole.digest
    assert difference(read_pixels(jpeg[:-300]), whole.image()) < 2
    assert not ImageFile.LOAD_TRUNCATED_IMAGES


@pytest.mark.parametrize("kept", [0.1, 0.5])
def test_a_jpeg_that_has_lost_much_is_refused(jpeg, kept):
    start = jpeg[: int(kept * len(jpeg))]
    for file in (start, start.ljust(len(jpeg), b"\0")):
        with pytest.raises(InputError, match="cut short"):
            Picture(file)


def test_a_jpeg_that_is_really_grey_has_lost_nothing(caplog):
    file = saved(Image.new("RGB", (640, 480), "grey"), "JPEG")
    assert (read_pixels(file[:-2]) == 128).all() and not caplog.messages


def test_a_jpeg_that_is_cut_at_a_restart_marker_is_refused(cat):
    file = saved(cat, "JPEG", restart_marker_rows=1)
    for cut in (file.index(b"\xff\xd5"), file.index(b"\xff\xd5") + 2):
        with pytest.raises(InputError, match="cut short"):
            Picture(file[:cut])


def test_a_few_lost_rows_get_a_warning(cat, caplog):
    file = saved(cat.resize((400, 800)), "JPEG")
    read_pixels(file[: len(file) * 96 // 100])
    assert "is cut short, so its last" in caplog.text


def test_an_mpo_gives_its_first_picture(cat):
    file = saved(cat, "MPO", save_all=True, append_images=[cat.rotate(180)], quality=95)
    assert difference(read_pixels(file), cat) < 2.5


@pytest.mark.parametrize(("format", "disposal"), [("GIF", 2), ("PNG", 1)])
def test_an_animation_gives_its_first_frame(cat, format, disposal):
    first = cat.convert("L").convert("RGBA" if format == "PNG" else "L")
    file = saved(first, format, save_all=True, append_images=[first.rotate(180)], disposal=disposal)
    assert difference(read_pixels(file), first.convert("RGB")) == 0


def test_an_avif_is_turned_once(cat):
    assert difference(read_pixels(saved(cat, "AVIF", exif=turned(), quality=90, speed=10)), np.rot90(cat, -1)) < 3


# Each has its primaries as columns of XYZ under D50, and its gamma.
SRGB = np.array([[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]])
PROPHOTO = np.array([[0.7977, 0.1352, 0.0313], [0.2880, 0.7119, 0.0001], [0, 0, 0.8249]]), 1.8
DISPLAY_P3 = np.array([[0.5151, 0.2920, 0.1571], [0.2412, 0.6922, 0.0666], [-0.0011, 0.0419, 0.7841]]), 2.2
ADOBE_RGB = np.array([[0.6097, 0.2053, 0.1492], [0.3111, 0.6257, 0.0632], [0.0195, 0.0609, 0.7446]]), 2.2


def icc_profile(primaries, gamma):
    def xyz(values):
        return b"XYZ " + struct.pack(">4x3i", *np.rint(65536 * np.array(values)).astype(int))

    white = xyz([0.9642, 1, 0.8249])
    tags = {b"wtpt": white}
    for name, column in zip(b"rgb", primaries.T, strict=True):
        tags[b"%cXYZ" % name] = xyz(column)
        tags[b"%cTRC" % name] = b"curv" + struct.pack(">4xIH6x", 1, round(256 * gamma))
    start = 132 + 12 * len(tags)
    table = b"".join(struct.pack(">4s2I", name, start + 20 * number, 20) for number, name in enumerate(tags))
    header = struct.pack(
        ">I4xI12s12x4s28x12s48x", start + 20 * len(tags), 0x02100000, b"mntrRGB XYZ ", b"acsp", white[8:]
    )
    return header + struct.pack(">I", len(tags)) + table + b"".join(tags.values())


def stored_in(image, primaries, gamma):
    signal = np.asarray(image) / 255
    light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    wide = (light @ SRGB.T @ np.linalg.inv(primaries).T).clip(0, 1)
    return Image.fromarray(np.rint(255 * wide ** (1 / gamma)).astype(np.uint8))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "JPEG"])
def test_a_wide_gamut_is_converted(cat, format):
    stored = stored_in(cat, *PROPHOTO)
    file = saved(stored, format, icc_profile=icc_profile(*PROPHOTO), **({"quality": 98} if format == "JPEG" else {}))
    assert difference(stored, cat) > 12 and difference(read_pixels(file), cat) < 2.5
    assert Picture(Image.open(io.BytesIO(file))).digest == Picture(file).digest


@pytest.mark.parametrize(
    "profile", [icc_profile(*DISPLAY_P3), icc_profile(*ADOBE_RGB), b"damaged"], ids=["P3", "Adobe", "bad"]
)
def test_everyday_profiles_leave_the_pixels_that_transformers_sees(cat, profile):
    assert Picture(saved(cat, "PNG", icc_profile=profile)).digest == Picture(cat).digest


def test_an_iphones_profile_is_applied(cat):
    stored = stored_in(cat, *DISPLAY_P3)
    file = heif.phone_photo(stored, heif.colours(2, 2, 6), heif.box(b"colr", b"prof", icc_profile(*DISPLAY_P3)))
    assert difference(read_pixels(file), cat) < 2.2 < difference(stored, cat)


@pytest.mark.parametrize("orientation", [1, 2, 6, 7])
def test_a_picture_too_long_for_any_model_is_shrunk_evenly(cat, orientation):
    long = cat.resize((40_002, 21))
    stored = {1: None, 2: Image.Transpose.FLIP_LEFT_RIGHT, 6: Image.Transpose.ROTATE_90, 7: Image.Transpose.TRANSVERSE}
    image = long if orientation == 1 else long.transpose(stored[orientation])
    assert difference(read_pixels(saved(image, "PNG", exif=turned(orientation), compress_level=1)), long.reduce(3)) < 1


def test_a_photo_is_scaled_to_the_side_asked_for(cat):
    large = cat.resize((1500, 1000))
    assert difference(read_pixels(saved(large, "BMP"), 900), large.resize((900, 600))) < 0.01
    assert difference(read_pixels(saved(large, "JPEG", quality=95), 300), large.resize((300, 200))) < 2
    assert difference(read_pixels(saved(cat, "BMP"), 900), cat) == 0
