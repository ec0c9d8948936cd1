"""Event logs as an earlier run left them."""

import io
import json
import os

import numpy as np
from PIL import Image


def noise_jpeg(seed):
    """A small picture that differs from that of any other seed."""
    pixels = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    Image.fromarray(pixels).resize((48, 32)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def write_event(folder, number, record, jpeg=None, date=None):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"event-{number:012}.json"
    if jpeg:
        path.with_suffix(".jpg").write_bytes(jpeg)
        record = record | {"snapshot": path.with_suffix(".jpg").name}
    path.write_text(json.dumps(record))
    if date is not None:
        os.utime(path, (date, date))
    return path
