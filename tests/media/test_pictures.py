import io
import struct
import sys
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

from nano import NanoError
from nano.media.picture_files import names_picture
from nano.media.pictures import Picture
from nano.media.processor import CENTRED_COLOURS, Normalization
from nano.media.tiles import Tiles
from nano.media.tiling import cut
from tests.support.servers import serve


def saved(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def pixels(source):
    return np.asarray(Picture(source).image()).astype(int)


def rotated(image):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise for viewing
    return saved(image.transpose(Image.Transpose.ROTATE_90), "PNG", exif=exif)


SAME_PIXELS = {
    "exif rotation": rotated,
    "exif rotation, opened by the caller": lambda image: Image.open(io.BytesIO(rotated(image))),
    "webp": lambda image: saved(image, "WEBP", lossless=True),
    "cmyk": lambda image: saved(image.convert("CMYK"), "TIFF"),
    "opaque rgba": lambda image: np.asarray(image.convert("RGBA")),
    "numpy": np.asarray,
    "numpy, 0 to 1": lambda image: np.asarray(image) / 255,
    "numpy, 0 to 255": lambda image: np.asarray(image, np.float32),
    "numpy, 16 bits": lambda image: np.asarray(image).astype(np.uint16) * 257,
    "numpy, 8 bits in 16": lambda image: np.asarray(image).astype(np.uint16),
    "numpy, not contiguous": lambda image: np.asarray(image)[:, :, ::-1].copy()[:, :, ::-1],
    "torch, channels first": lambda image: torch.tensor(np.array(image)).permute(2, 0, 1),
    "torch, a batch of one": lambda image: (
        (torch.tensor(np.array(image)) / 255).permute(2, 0, 1)[None].requires_grad_()
    ),
    "torch, channels last": lambda image: torch.tensor(np.array(image)),
}


@pytest.mark.parametrize("form", SAME_PIXELS)
def test_every_form_gives_the_same_pixels(cat, form):
    picture = Picture(SAME_PIXELS[form](cat))
    np.testing.assert_array_equal(picture.image(), cat)
    assert picture.digest == Picture(picture.file()).digest == Picture(cat).digest


# How each EXIF orientation stores an upright picture, from the standard's table of first rows and columns.
STORED_AS = {
    0: lambda upright: upright,  # not valid, but some cameras write it
    1: lambda upright: upright,
    2: lambda upright: upright[:, ::-1],
    3: lambda upright: upright[::-1, ::-1],
    4: lambda upright: upright[::-1],
    5: lambda upright: upright.swapaxes(0, 1),
    6: lambda upright: upright[:, ::-1].swapaxes(0, 1),
    7: lambda upright: upright[::-1, ::-1].swapaxes(0, 1),
    8: lambda upright: upright[::-1].swapaxes(0, 1),
}


def exif_with_a_damaged_tag(orientation):
    """XResolution is text here, which Pillow can read but not write."""
    tags = struct.pack("<HHIHH", 0x0112, 3, 1, orientation, 0) + struct.pack("<HHI4s", 0x011A, 2, 4, b"bad\0")
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)


@pytest.mark.parametrize("orientation", STORED_AS)
def test_every_orientation_is_turned_upright_even_beside_a_damaged_tag(orientation):
    upright = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    stored = STORED_AS[orientation](upright)
    file = saved(Image.fromarray(stored), "PNG", exif=exif_with_a_damaged_tag(orientation))
    np.testing.assert_array_equal(pixels(file), upright)

    opened = Image.open(io.BytesIO(file))
    picture = Picture(opened)
    np.testing.assert_array_equal(opened, stored)
    assert opened.getexif()[0x0112] == orientation
    opened.paste("black", (0, 0, *opened.size))
    np.testing.assert_array_equal(picture.image(), upright)


def test_a_turned_picture_keeps_its_transparency():
    file = saved(Image.new("P", (4, 2), 0), "PNG", transparency=0, exif=exif_with_a_damaged_tag(6))
    np.testing.assert_array_equal(pixels(file), np.full((4, 2, 3), 255))


def test_a_cmyk_jpeg_is_not_inverted(cat):
    assert np.abs(pixels(saved(cat.convert("CMYK"), "JPEG", quality=95)) - np.asarray(cat)).mean() < 3


def test_grey_in_8_and_16_bits(cat):
    grey = np.asarray(cat.convert("L"))
    deep = Image.fromarray(grey.astype(np.uint16) * 257)
    for source in (grey, grey[:, :, None], saved(cat.convert("L"), "PNG"), saved(deep, "PNG"), saved(deep, "TIFF")):
        np.testing.assert_array_equal(pixels(source), np.stack([grey] * 3, -1))


def test_transparency_shows_white():
    palette = Image.new("P", (4, 4), 0)
    for source in (Image.new("RGBA", (4, 4)), Image.new("LA", (4, 4)), saved(palette, "GIF", transparency=0)):
        assert (pixels(source) == 255).all()


def png_header(width, height):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0), b"IDAT"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("no/such/cat.jpg", "no/such/cat.jpg: No such file"),
        (b"<html>Not found</html>", "not a picture"),
        (b"", "not a picture"),
        (png_header(11000, 11000), "too large"),
        (png_header(90000, 90000), "too large"),
        (np.zeros((0, 5, 3), np.uint8), "no pixels"),
        (np.zeros((2, 8, 8, 3), np.uint8), "not a picture"),
        (np.full((8, 8, 3), np.nan), "values run from"),
        (np.linspace(-1, 1, 192).reshape(8, 8, 3), "values run from"),
        (42, "from a int"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_pictures_are_refused(source, message):
    with pytest.raises(NanoError, match=message):
        Picture(source)


def test_a_truncated_photo_is_refused(cat):
    with pytest.raises(NanoError, match="broken"):
        Picture(saved(cat, "JPEG")[:5000])


def test_the_size_limit_is_adjustable(cat, monkeypatch):
    monkeypatch.setenv("NANO_MAX_MEGAPIXELS", "0.1")
    with pytest.raises(NanoError, match=r"451 x 300 is over 0\.1 megapixels"):
        Picture(cat)


def test_urls(cat):
    with serve(lambda path: (200, {}, saved(cat, "PNG")) if "cat" in path else (404, {}, b"")) as server:
        assert Picture(f"{server.url}/cät.png?name=cat").digest == Picture(cat).digest
        with pytest.raises(NanoError, match=r"dog\.png: HTTP Error 404") as failure:
            Picture(f"{server.url}/dog.png?key=secret")
    assert "secret" not in str(failure.value)


def test_paths_are_told_from_sentences(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my cat.png").touch()
    assert all(map(names_picture, ["CAT.JPG", "my cat.png", "./no such.webp", "https://host/a.jpeg?size=2#top"]))
    assert not any(map(names_picture, ["How do I open cat.jpg", "https://host/page?q=a.png", "long " * 999 + "a.png"]))


@pytest.mark.parametrize("detail", ["low", "high"])
@pytest.mark.parametrize("size", [(451, 300), (300, 451), (64, 64), (333, 41), (7, 500), (129, 97), (1, 1)])
@pytest.mark.parametrize("longest", [32, 128])
def test_tiles_equal_the_processors(cat, size, detail, longest):
    picture = cat.resize(size)
    processor = Idefics3ImageProcessorPil(size={"longest_edge": longest}, max_image_size={"longest_edge": 32})
    expected = processor(
        [[picture]], do_image_splitting=detail == "high", return_row_col_info=True, return_tensors="pt"
    )
    tiling = Tiles(32, 4, longest, Image.Resampling.LANCZOS, Normalization(1 / 255, *CENTRED_COLOURS), False)
    grid, tiles = cut(tiling, picture, detail)
    assert grid == (expected["rows"][0][0], expected["cols"][0][0])
    np.testing.assert_allclose(np.stack(list(tiles)), expected["pixel_values"][0].permute(0, 2, 3, 1), atol=1e-6)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "TIFF", "WEBP"])
def test_every_orientation_is_applied_as_pillow_does(cat, orientation, format):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(cat, format, exif=exif)
    np.testing.assert_array_equal(pixels(data), ImageOps.exif_transpose(Image.open(io.BytesIO(data))))


def test_pixels_normalized_for_another_model_are_refused(cat):
    with pytest.raises(NanoError, match="Pass plain pixels"):
        Picture((np.asarray(cat) / 255 - 0.45) / 0.22)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "AVIF", "TIFF", "GIF"])
@pytest.mark.filterwarnings("ignore")
def test_corrupt_files_are_read_or_refused_clearly(cat, format):
    random, refused = np.random.default_rng(0), 0
    for _ in range(100):
        data = np.frombuffer(saved(cat.resize((24, 16)), format), np.uint8).copy()
        data[random.integers(0, len(data), 6)] = random.integers(0, 256, 6)
        try:
            Picture(data.tobytes())
        except NanoError:
            refused += 1
    assert refused


def test_a_huge_jpeg_is_decoded_smaller(cat):
    assert Picture(saved(cat.resize((8400, 600)), "JPEG")).image().size == (2100, 150)


@pytest.mark.parametrize(("format", "mapped"), [("rgb8", True), ("bgra8", False), ("rgba32f", True)])
def test_a_stand_in_for_a_cuda_image(cat, format, mapped, monkeypatch):
    """As in jetson-utils, only a mapped image can be read, and only after a synchronize."""
    rgb = np.asarray(cat)
    planes = [rgb[..., ::-1] if "bgr" in format else rgb, *[np.zeros_like(rgb[..., :1])] * ("a" in format)]
    image, pending = type("cudaImage", (SimpleNamespace,), {})(format=format, mapped=mapped), []
    values = np.concatenate(planes, 2).astype(np.float32 if "32f" in format else np.uint8)
    utils = SimpleNamespace(
        cudaAllocMapped=lambda like: SimpleNamespace(mapped=True),
        cudaMemcpy=lambda dst, src: pending.append(dst),
        cudaDeviceSynchronize=lambda: [setattr(each, "values", values) for each in (image, *pending) if each.mapped],
        cudaToNumpy=lambda source: source.values,
    )
    monkeypatch.setitem(sys.modules, "jetson_utils", utils)
    assert (pixels(image) == rgb).all()
