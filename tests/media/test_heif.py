"""HEIC and HEIF photos, against the pictures that they were made from and against libheif's programs."""

import struct
import subprocess

import numpy as np
import pytest
from PIL import Image

from nano import Agent
from nano.errors import InputError
from nano.media.pictures import Picture, read_pixels
from nano_plugins import VideoSource
from tests.support import heif
from tests.support.pictures import difference
from tests.support.tools import require_program


@pytest.fixture(scope="module")
def tiles(cat):
    return heif.encode_tiles(heif.cut_into_tiles(np.asarray(cat), 128))


def heif_enc(folder, *arguments):
    subprocess.run([require_program("heif-enc"), "-o", "out.heic", *arguments], cwd=folder, check=True)
    return folder / "out.heic"


QUICK = ("-q", "95", "-p", "preset=ultrafast")
TRANSFORMS = {
    "none": ([], lambda pixels: pixels),
    "left": ([heif.turn_left(1)], np.rot90),
    "half": ([heif.turn_left(2)], lambda pixels: np.rot90(pixels, 2)),
    "right": ([heif.turn_left(3)], lambda pixels: np.rot90(pixels, 3)),
    "top for bottom": ([heif.mirror(0)], np.flipud),
    "left for right": ([heif.mirror(1)], np.fliplr),
    "selfie": ([heif.turn_left(3), heif.mirror(1)], lambda pixels: np.fliplr(np.rot90(pixels, 3))),
    "mirror first": ([heif.mirror(1), heif.turn_left(3)], lambda pixels: np.rot90(np.fliplr(pixels), 3)),
    "crop first": ([heif.crop(251, 100, 30, -20), heif.turn_left(1)], lambda p: np.rot90(p[80:180, 130:381])),
    "crop last": ([heif.turn_left(1), heif.crop(100, 251, 30, -20)], lambda p: np.rot90(p)[80:331, 130:230]),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_grid_of_tiles_is_whole_and_upright(cat, tiles, name):
    properties, transform = TRANSFORMS[name]
    file = heif.grid_file(cat.size, 128, *tiles, *properties)
    assert difference(Picture(file).image(), transform(np.asarray(cat))) < 2.5


def test_libheif_shows_the_same_grid(cat, tiles, tmp_path):
    (tmp_path / "a.heic").write_bytes(heif.grid_file(cat.size, 128, *tiles, heif.turn_left(3)))
    subprocess.run([require_program("heif-convert"), "a.heic", "a.png"], cwd=tmp_path, check=True)
    assert difference(read_pixels(tmp_path / "a.heic"), Image.open(tmp_path / "a.png").convert("RGB")) < 1.5


@pytest.mark.parametrize(
    "options",
    [(), ("-t", "64"), ("-p", "chroma=444"), ("--matrix_coefficients=1",), ("--full_range_flag=0",)],
    ids=" ".join,
)
def test_what_libheif_writes_is_read_as_libheif_reads_it(cat, tmp_path, options):
    cat.save(tmp_path / "cat.png")
    file = heif_enc(tmp_path, *QUICK, *options, "cat.png")
    subprocess.run([require_program("heif-convert"), file, "back.png"], cwd=tmp_path, check=True)
    assert difference(read_pixels(file), Image.open(tmp_path / "back.png").convert("RGB")) < 1


def test_the_primary_of_several_pictures_is_read_with_its_transparency(cat, tmp_path):
    clear_left = cat.convert("RGBA")
    clear_left.paste((0, 0, 0, 0), (0, 0, 200, 300))
    clear_left.save(tmp_path / "1.png")
    cat.rotate(90).save(tmp_path / "2.png")
    expected = np.array(cat)
    expected[:, :200] = 255
    assert difference(read_pixels(heif_enc(tmp_path, *QUICK, "1.png", "2.png")), expected) < 2.5


@pytest.mark.parametrize("pixel_format", ["yuv420p10le", "yuv422p10le", "yuv444p12le"])
def test_more_than_eight_bits(cat, pixel_format):
    colours = heif.colours(matrix=1, full_range=False)
    file = heif.phone_photo(cat, colours, pixel_format=pixel_format, scale="out_color_matrix=bt709:out_range=tv")
    assert difference(read_pixels(file), cat) < 2.5


@pytest.mark.parametrize(("transfer", "mid_grey", "white"), [(16, 0.38, 0.58), (18, 0.38, 0.75)], ids=["PQ", "HLG"])
def test_hdr_is_tone_mapped(transfer, mid_grey, white):
    """The signals for an 18% grey card and for white paper are those of ITU-R BT.2408."""
    steps = np.rint(255 * np.repeat([0, mid_grey, white, 1], 32)).astype(np.uint8)
    image = Image.fromarray(np.tile(steps, (128, 1))).convert("RGB")
    black, grey, paper, glare = read_pixels(heif.phone_photo(image, heif.colours(9, transfer, 6)))[64, 16::32, 1]
    assert black < 3 and 90 < grey < 125 and 215 < paper < glare


def test_display_p3_becomes_srgb():
    """The colour is sRGB's pure red, by the conversions of CSS Color 4."""
    file = heif.phone_photo(Image.new("RGB", (64, 64), (234, 51, 35)), heif.colours(primaries=12))
    assert difference(read_pixels(file)[32, 32], (255, 0, 0)) < 8


def test_every_suffix_is_found_in_a_folder(cat, tiles, tmp_path):
    names = ["a.HEIC", "b.heif", "c.Hif", "d.jpg"]  # Some programs keep the name .jpg.
    for name in names:
        (tmp_path / name).write_bytes(heif.grid_file(cat.size, 128, *tiles))
    frames = []
    Agent(VideoSource(str(tmp_path)).add(frames.append)).run()
    assert [frame.source for frame in frames] == [str(tmp_path / name) for name in names]
    assert all(difference(frame.pixels, cat) < 2.5 for frame in frames)


def test_a_file_that_lacks_a_tile_or_lies_about_one_is_refused(cat, tiles):
    whole = heif.grid_file(cat.size, 128, *tiles)
    configuration, data = tiles
    large_tile = heif.encode_tiles([np.zeros((512, 512, 3), np.uint8)])
    for file, reason in [
        (whole[: len(whole) // 2], "cut short"),
        (heif.grid_file(cat.size, 128, configuration, data[:-1]), "lacks tiles"),
        (heif.grid_file(cat.size, 128, configuration, [*data[:-1], bytes(100)]), "cannot be decoded"),
        (heif.grid_file((64, 64), 64, *large_tile), "cannot be decoded"),
        (whole.replace(b"grid", b"iovl"), "type 'iovl'"),
        (whole.replace(struct.pack(">2I", 128, 128), struct.pack(">2I", 60000, 60000)), "too large"),
    ]:
        with pytest.raises(InputError, match=reason):
            Picture(file)


def test_a_damaged_header_is_read_or_refused_clearly(cat):
    whole = heif.phone_photo(cat.resize((100, 60)), heif.crop(90, 50, 0, 0), heif.turn_left(1), side=64)
    random, refused = np.random.default_rng(0), 0
    for _ in range(200):
        data = np.frombuffer(whole, np.uint8).copy()
        data[random.integers(12, whole.index(b"mdat"), 2)] = random.integers(0, 256, 2)
        try:
            read_pixels(data.tobytes())
        except InputError as error:
            assert len(str(error)) < 300
            refused += 1
    assert 0 < refused < 200
