"""Makes picture files, and measures what holding them takes."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image


def saved(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def turned(orientation=6):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif.tobytes()


def difference(pixels, expected):
    """Returns the mean difference between two pictures, which must have the same shape."""
    pixels, expected = np.asarray(pixels, int), np.asarray(expected, int)
    assert pixels.shape == expected.shape
    return np.abs(pixels - expected).mean()


def open_descriptors():
    return len(list(Path("/proc/self/fd").iterdir()))


def blank_png(width, height, bits=8, colour_type=6, interlaced=False):
    """Returns a small file of any size, in which every sample is 0. The default is transparent RGBA."""
    channels = {0: 1, 2: 3, 6: 4}[colour_type]
    length = (width * channels * bits // 8 + (8 if interlaced else 1)) * height
    packer = zlib.compressobj(1)
    data = b"".join(packer.compress(bytes(min(length - start, 2**20))) for start in range(0, length, 2**20))
    header = struct.pack(">2I5B", width, height, bits, colour_type, 0, 0, interlaced)
    chunks = [b"IHDR" + header, b"IDAT" + data + packer.flush(), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def with_png_size(file, width, height):
    """Returns a PNG whose header claims another size."""
    header = b"IHDR" + struct.pack(">2I", width, height) + file[24:29]
    return file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:]
