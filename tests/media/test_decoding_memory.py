"""Decoding stays within the memory that it borrows, and leaves little behind."""

import gc
import io
import json
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageFile, PngImagePlugin

from nano import ChatHistory
from nano.device import memory, shares
from nano.errors import Busy, InputError, TooLarge
from nano.media import decoding, pictures
from nano.media.formats.pillow import PillowReader
from nano.media.pictures import Picture, read_pixels
from nano.model.loaders import open_clip
from nano.prompt.pictures import PictureLayout
from tests.support import heif
from tests.support.commands import python
from tests.support.graphs import until
from tests.support.pictures import blank_png, difference, open_descriptors, saved, turned, with_png_size

MB = 1_000_000
MEASURE = """
import json, os, re, sys
from nano.device import shares
from nano.media.pictures import Picture

def status(name):
    return 1024 * int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1])

borrow, loans = shares.borrow_memory, []
shares.borrow_memory = lambda what, size: loans.append(size) or borrow(what, size)
for path in sys.argv[1:]:
    if os.fork():
        os.wait()
        continue
    Picture(path + ".small")  # This brings in the decoder's code.
    file = open(path, "rb").read()
    before = status("VmRSS")
    picture = Picture(file)
    print(json.dumps([path, max(loans), status("VmHWM") - before, status("VmRSS") - before]), flush=True)
    os._exit(0)
"""


def large_files(image):
    """Returns a file for each way in which a decoder takes memory."""
    width, height = image.size
    grey = image.convert("L")
    return {
        "palette.png": saved(grey.convert("P"), "PNG", transparency=3, compress_level=1),
        "rgba.png": blank_png(2 * width, 3 * height),
        "interlaced.png": blank_png(width, height, bits=16, interlaced=True),
        "tall.png": blank_png(1, width * height // 2),
        "wide.png": blank_png(width * height // 2, 1, bits=16),
        "turned.jpg": saved(image, "JPEG", exif=turned()),
        "progressive.jpg": saved(image, "JPEG", progressive=True, subsampling=0),
        "turned.webp": saved(image, "WEBP", method=0, exif=turned()),
        "animated.gif": saved(grey, "GIF", save_all=True, append_images=[grey.rotate(180)], disposal=2),
        "one-strip.tif": saved(image, "TIFF", compression="packbits", strip_size=2**30, exif=turned()),
        "plain.bmp": saved(image, "BMP"),
        "turned.heic": heif.large_photo((2 * width, 2 * height), heif.turn_left(1)),
    }


def test_the_loan_covers_the_peak_and_nothing_large_outlives_it(cat, tmp_path):
    large = large_files(cat.resize((2400, 1600), Image.Resampling.NEAREST))
    for name, small in large_files(cat.resize((24, 16))).items():
        (tmp_path / name).write_bytes(large[name])
        (tmp_path / f"{name}.small").write_bytes(small)
    result = python("-c", MEASURE, *large, cwd=tmp_path)
    measured = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(measured) == len(large), result.stderr
    for name, loan, peak, left in measured:
        assert loan / 3 < peak <= loan and left < 6 * MB, name


@pytest.fixture
def lend(monkeypatch):
    """Sets the memory that can be lent, and forgets the files that were decoded with another amount."""

    def set_limit(size):
        monkeypatch.setattr(shares, "_work_room", lambda *_: (size, "memory_limit"))

    pictures._known_file.cache_clear()
    yield set_limit
    pictures._known_file.cache_clear()


@pytest.mark.parametrize("size", [(9990, 9990), (1, 50_000_000), (50_000_000, 1)])
def test_what_does_not_fit_is_refused_from_its_header(lend, monkeypatch, size):
    lend(300 * MB)
    monkeypatch.setattr(ImageFile.ImageFile, "load_prepare", lambda image: pytest.fail("It was decoded."))
    with pytest.raises(TooLarge, match=rf"\({size[0]} x {size[1]}\) needs [\d,]+ MB, but memory_limit .* Shrink it"):
        Picture(with_png_size(blank_png(1, 1), *size))


def test_the_largest_picture_fits_the_largest_loan(lend):
    lend(shares.MOST_FOR_WORK)
    with pytest.raises(InputError, match="broken"):  # It got its loan, and only then turned out to have no pixels.
        Picture(with_png_size(blank_png(1, 1), 10_000, 10_000))


def test_a_phones_photos_fit_the_least_memory_that_is_ever_lent(lend, cat, caplog):
    lend(30 * MB)
    decoding._warn_of_shrinking.cache_clear()
    grey = cat.convert("L")
    largest = Picture(saved(grey.resize((8064, 6048), Image.Resampling.NEAREST), "JPEG", exif=turned()))
    assert largest.size == (1512, 2016) and not caplog.messages
    usual = Picture(saved(cat.resize((4032, 3024), Image.Resampling.NEAREST), "JPEG", exif=turned()))
    assert usual.size == usual.image().size == (1512, 2016) and "Memory is short" in caplog.text
    assert difference(usual.image().resize((300, 451)), np.rot90(cat, -1)) < 3
    assert read_pixels(heif.large_photo((4032, 3024), heif.turn_left(3))).shape == (2016, 1512, 3)


def test_a_photo_that_no_longer_fits_is_decoded_smaller(lend):
    file = saved(Image.new("RGB", (4032, 3024)), "JPEG")
    lend(500 * MB)
    picture = Picture(file)
    assert picture.size == (4032, 3024) and not picture.pixels_in_memory
    lend(30 * MB)
    assert picture.image().size == Picture(file).size == (2016, 1512)


def test_a_model_still_sees_a_photo_that_was_accepted_with_more_memory(lend, tiny_vlm, cat):
    lend(500 * MB)
    history = ChatHistory(tiny_vlm)
    history.append("user", image=saved(cat.resize((4032, 3024)), "JPEG"), text="What is this?")
    lend(30 * MB)
    assert len(history.generate(max_new_tokens=3, min_new_tokens=3).wait().tokens) == 3


def test_a_photo_whose_tiles_would_change_with_its_size_must_be_sent_again(lend):
    class TileForEachMegapixel:
        fingerprint = ""

        def layout(self, size, detail):
            return (1, 1), [1] * (size[0] * size[1] // 10**6)

        def markup(self, grid):
            return ""

    file = saved(Image.new("RGB", (4032, 3024)), "JPEG")
    layout = PictureLayout(TileForEachMegapixel(), "high")
    lend(500 * MB)
    tiles = layout.place(Picture(file)).tiles
    lend(30 * MB)
    with pytest.raises(Busy, match="Send it again"):
        tiles[0].media.preprocess()
    assert (len(tiles), len(layout.place(Picture(file)).tiles)) == (12, 3)


def test_large_decodes_take_turns_and_a_small_one_passes(lend, monkeypatch, cat):
    lend(75 * MB)
    decode, started, may_end = PillowReader.decode, [], threading.Event()

    def held_if_large(reader):
        if reader.stored_size != cat.size:
            started.append(reader)
            assert may_end.wait(60)
        return decode(reader)

    monkeypatch.setattr(PillowReader, "decode", held_if_large)
    with ThreadPoolExecutor(3) as pool:
        large = [pool.submit(Picture, blank_png(2000, 2000 + extra, colour_type=0)) for extra in range(3)]
        try:
            until(lambda: len(shares._waiting) == 2 and started)
            assert Picture(saved(cat, "JPEG")).size == cat.size and len(started) == 1
        finally:
            may_end.set()
        assert [each.result().size for each in large] == [(2000, 2000), (2000, 2001), (2000, 2002)]


def test_an_error_does_not_keep_the_half_decoded_picture():
    file = blank_png(4000, 4000)
    memory.return_freed_heap()
    before = memory.resident_bytes()
    with pytest.raises(InputError, match="broken") as kept:
        Picture(file[: len(file) * 9 // 10])
    assert kept.value and memory.resident_bytes() - before < 20 * MB


def test_a_huge_file_is_not_kept(cat, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "LARGEST_FILE_IN_MEMORY", 100_000)
    cat.save(tmp_path / "cat.bmp")
    picture = Picture(tmp_path / "cat.bmp")
    (tmp_path / "cat.bmp").unlink()
    assert picture.file_bytes_in_memory == picture.pixels_in_memory == 0
    assert difference(picture.image(), cat) == 0 and Picture(picture.file()).digest == picture.digest


def test_a_chat_keeps_few_files_in_memory_and_closes_the_others(tiny_vlm):
    files = [saved(Image.new("RGB", (1000, 1000), (shade, 0, 0)), "BMP") for shade in range(12)]
    gc.collect()
    descriptors = open_descriptors()
    history = ChatHistory(tiny_vlm)
    for file in files:
        history.append("user", image=file)
    assert sum(message.value.file_bytes_in_memory for message in history) < 25 * MB
    assert [message.value.file() for message in history] == files
    history.reset()
    assert open_descriptors() <= descriptors


def test_decodes_that_hang_do_not_hold_up_a_cameras_frame(tiny_vlm, cat, monkeypatch):
    def ask(image):
        history = ChatHistory(tiny_vlm)
        history.append("user", image=image, text="What?")
        return history.generate(max_new_tokens=1)

    files = [Picture(saved(cat.rotate(angle), "JPEG")) for angle in range(4)]
    for picture in files:
        picture.compact()
    decode, has_begun, may_end = PillowReader.decode, threading.Event(), threading.Event()
    monkeypatch.setattr(PillowReader, "decode", lambda reader: has_begun.set() or (may_end.wait(90) and decode(reader)))
    try:
        waiting = [ask(picture) for picture in files]
        assert has_begun.wait(30)
        assert ask(np.asarray(cat)).wait(30).finish_reason and not any(reply.stopped for reply in waiting)
    finally:
        may_end.set()
    assert all(reply.wait(30).finish_reason for reply in waiting)


def test_a_thin_strip_is_cut_before_open_clip_enlarges_it(cat):
    strip = Image.new("RGB", (16_000, 2))
    strip.putpixel((8000, 1), (255, 0, 0))
    middle = open_clip._middle(strip)
    assert middle.size == (64, 2) and middle.getpixel((32, 1)) == (255, 0, 0)
    assert open_clip._middle(cat) is cat


def test_a_pngs_texts_are_not_kept_but_its_orientation_is():
    texts, file = PngImagePlugin.PngInfo(), io.BytesIO()
    texts.add_itxt("XML:com.adobe.xmp", '<rdf:Description tiff:Orientation="6"/>')
    for number in range(20):
        texts.add_itxt(f"note {number}", "\N{CAT}" + "a" * MB, zip=True)
    Image.new("RGB", (30, 20)).save(file, "PNG", pnginfo=texts)
    tracemalloc.start()
    try:
        assert Picture(file.getvalue()).image().size == (20, 30)
        assert tracemalloc.get_traced_memory()[1] < 20 * MB  # All the texts take 80 MB.
    finally:
        tracemalloc.stop()
