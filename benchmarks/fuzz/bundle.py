"""Opens a bundle in which one JSON file is fuzzed, as far as nano goes before it loads the kernels.

An input is a line that names the file, and then its content. It is tried as it is, and then with checksums that fit,
as a bundle from another tool would have them. The kernels' libraries are empty files.
"""

import json
import zlib
from contextlib import suppress
from pathlib import Path

from benchmarks.fuzz import harvest
from benchmarks.fuzz.mutation import Mutator
from benchmarks.fuzz.oracles import expect, may_refuse
from nano.architectures.families import read_any_spec
from nano.builder.contents import contents_of_bundle, fits
from nano.builder.recipe import Recipe
from nano.weights.bundle import MANIFEST, WEIGHTS, Bundle

WORDS = harvest.keywords("nano/weights/bundle.py", "nano/weights/program.py", "nano/architectures/*.py")
_TARGET = "x86-portable"
_FUZZED = (MANIFEST, "config.json", f"{_TARGET}.json")


def _checksum(content: bytes) -> dict[str, int]:
    return {"bytes": len(content), "crc32": zlib.crc32(content)}


def _sealed(manifest: dict) -> bytes:
    content = {key: value for key, value in manifest.items() if key not in ("format", "crc32")}
    return json.dumps(manifest | {"crc32": zlib.crc32(json.dumps(content, sort_keys=True).encode())}).encode()


def _with_checksums(files: dict[str, bytes]) -> dict[str, bytes]:
    checksums = {name: _checksum(content) for name, content in files.items() if name != MANIFEST}
    return files | {MANIFEST: _sealed(json.loads(files[MANIFEST]) | {"files": checksums})}


def _original(name: str) -> dict[str, bytes]:
    """Returns the files of a bundle that the first release built, with shorter routines and no native code."""
    folder = harvest.ROOT / "tests/data/release-0.1" / name
    files = {path.name: b"" if path.suffix == ".so" else path.read_bytes() for path in folder.iterdir()}
    program = json.loads(files[f"{_TARGET}.json"])
    program["routines"] = {routine: launches[:2] for routine, launches in program["routines"].items()}
    return _with_checksums(files | {f"{_TARGET}.json": json.dumps(program).encode()})


_BUNDLES = {name: _original(name) for name in ("vlm", "clip")}


def seeds() -> list[bytes]:
    return [f"{name}/{file}\n".encode() + files[file] for name, files in _BUNDLES.items() for file in _FUZZED]


def mutate(data: bytes, mutator: Mutator) -> bytes:
    path, content = data.split(b"\n", 1)
    return path + b"\n" + json.dumps(mutator.value(json.loads(content))).encode()


def _write(folder: Path, files: dict[str, bytes]) -> None:
    names = _FUZZED if folder.exists() else files
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / name).write_bytes(files[name])


def _check_damage_is_seen(folder: Path, file: str, content: bytes) -> None:
    Bundle(folder).verify()
    original = _BUNDLES[folder.name][file]
    if file == MANIFEST:
        is_same = json.loads(_sealed(json.loads(content))) == json.loads(content)
    else:
        is_same = _checksum(content) == _checksum(original)
    expect(is_same, "A damaged bundle passes its checks")


def _check_opening(folder: Path) -> None:
    bundle = Bundle(folder)
    contents = contents_of_bundle(bundle, Recipe())
    spec = read_any_spec(contents.config)
    bundle.verify()
    named = [*bundle.files, *(name for kernels in bundle.manifest.kernels.values() for name in kernels.files)]
    expect(all((folder / name).is_file() and "/" not in name for name in named), "A file is not in the bundle", named)
    expect(bundle.weight_bytes >= 0, "The weights have a negative size")
    for name, data in bundle.map_weights().items():
        expect(len(data) == bundle.manifest.tensors[name].nbytes, f"A tensor lies outside {WEIGHTS}", name)
    if _TARGET in bundle.manifest.kernels:
        sizes = bundle.program(_TARGET).sizes(pages=4)
        expect(all(type(size) is int and size >= 0 for size in sizes.values()), "A buffer has no proper size", sizes)
    if fits(bundle.manifest, spec):
        bundle.values(min(bundle.matrices))


def check(data: bytes) -> None:
    path, _, content = data.partition(b"\n")
    name, _, file = path.decode(errors="replace").partition("/")
    if name not in _BUNDLES or file not in _FUZZED:
        return
    folder = Path(name)
    files = _BUNDLES[name] | {file: content}
    _write(folder, files)
    with may_refuse():
        _check_damage_is_seen(folder, file, content)

    with suppress(ValueError, AttributeError, RecursionError):  # A manifest that is no JSON object cannot be sealed.
        _write(folder, files | {MANIFEST: _sealed(json.loads(content))} if file == MANIFEST else _with_checksums(files))
    with may_refuse():
        _check_opening(folder)
