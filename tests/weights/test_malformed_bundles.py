"""A bundle whose checksums fit, but whose content is malformed, as one from another tool may be."""

import json
import shutil
import zlib
from pathlib import Path

import pytest

from nano.weights.bundle import MANIFEST, Bundle, DamagedBundle

RELEASED = Path(__file__).parents[1] / "data/release-0.1/vlm"
TARGET = "x86-portable"
ABSENT = object()


def change(path, keys, value):
    holder = content = json.loads(path.read_text())
    for key in keys[:-1]:
        holder = holder[next(iter(holder)) if key is ... else key]
    if value is ABSENT:
        del holder[keys[-1]]
    else:
        holder[keys[-1]] = value
    if path.name == MANIFEST:
        sealed = {key: member for key, member in content.items() if key not in ("format", "crc32")}
        content["crc32"] = zlib.crc32(json.dumps(sealed, sort_keys=True).encode())
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("file", "keys", "value", "message"),
    [
        (MANIFEST, ["origin"], ABSENT, "has no origin"),
        (MANIFEST, ["tensors", ..., "offset"], ABSENT, "has no offset"),
        (MANIFEST, ["tensors", ..., "offset"], -1, "offset cannot be -1"),
        (MANIFEST, ["tensors", ..., "nbytes"], 10**9, "beyond the end of weights.bin"),
        (MANIFEST, ["tensors", ..., "matrix"], 3, "matrix cannot be 3"),
        (MANIFEST, ["kernels", TARGET, "code"], "../other.so", "no checksum for '../other.so'"),
        (MANIFEST, ["kernels", TARGET, "extra"], 1, "unknown key 'extra'"),
        (MANIFEST, ["files", "config.json", "bytes"], ABSENT, "no checksum for 'config.json'"),
        (MANIFEST, ["files", ".."], {"bytes": 0, "crc32": 0}, "outside its folder"),
        (f"{TARGET}.json", ["buffers", ..., "per"], [], r"per cannot be \[\]"),
        (f"{TARGET}.json", ["buffers", ..., "size"], 0.5, "size cannot be 0.5"),
        (f"{TARGET}.json", ["routines"], "none", "routines cannot be 'none'"),
    ],
)
def test_it_is_reported_as_damaged(tmp_path, file, keys, value, message):
    folder = shutil.copytree(RELEASED, tmp_path / "bundle", ignore=shutil.ignore_patterns("*.so"))
    change(folder / file, keys, value)
    with pytest.raises(DamagedBundle, match=message):
        Bundle(folder).program(TARGET)


def test_a_number_of_thousands_of_digits_is_damage(tmp_path):
    (tmp_path / MANIFEST).write_text(f'{{"format": 1, "crc32": {"9" * 5000}}}')
    with pytest.raises(DamagedBundle):
        Bundle(tmp_path)
