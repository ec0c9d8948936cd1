"""A bundle: a folder with all that a model needs to run. docs/bundles.md describes the format."""

import json
import mmap
import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from nano.arrays import Array
from nano.errors import ModelError
from nano.files import flush_to_disk, read_json_object
from nano.weights.layout import MatrixFormat, read_rows
from nano.weights.program import Program
from nano.weights.records import read_record
from nano.weights.row_table import LAYER_EMBEDDINGS

FORMAT = 1
MANIFEST = "nano-bundle.json"
WEIGHTS = "weights.bin"
SELF_TEST = "self-test.json"
_PIECE = 1 << 23


class DamagedBundle(ModelError):
    """A bundle has a file that is missing, cut short or altered."""


@dataclass(frozen=True)
class Entry:
    """Where a tensor lies in the weights file."""

    offset: int
    nbytes: int
    matrix: MatrixFormat | None
    """The format of a matrix, or None for a float32 vector."""


@dataclass(frozen=True)
class Origin:
    """The checkpoint from which a bundle was built."""

    name: str
    folder: str
    fingerprint: str
    """A digest that changes when the checkpoint's files do."""


@dataclass(frozen=True)
class Kernels:
    """The files of one target's kernels, and what compiled them."""

    code: str
    program: str
    interface: int
    compiler: str
    """A digest of the code that generated them."""
    cuda: int | None = None
    """The major release of CUDA that compiled them."""
    source: str | None = None
    """The file with the CUDA C, which is for people and for tests."""

    @property
    def files(self) -> list[str]:
        return [name for name in (self.code, self.program, self.source) if name]


@dataclass(frozen=True)
class Manifest:
    """The content of nano-bundle.json, without the checksums."""

    origin: Origin
    quantization: str
    tensors: dict[str, Entry]
    kernels: dict[str, Kernels]
    """The kernels of each target, by the name that `Target.kernels` gives."""
    calibration_photos: int = 0
    """How many photos calibration saw. A manifest that does not say comes from a release that used none."""


def checksum(path: Path) -> dict[str, int]:
    size = crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            size += len(block)
            crc = zlib.crc32(block, crc)
    return {"bytes": size, "crc32": crc}


def seal(folder: Path, manifest: Manifest) -> None:
    """Writes the manifest, which makes the folder a bundle, once everything else is safely on disk."""
    files = sorted(folder.iterdir())
    for path in files:
        flush_to_disk(path)
    content = {**asdict(manifest), "files": {path.name: checksum(path) for path in files}}
    (folder / MANIFEST).write_text(json.dumps({"format": FORMAT, "crc32": _crc_of(content), **content}))
    flush_to_disk(folder / MANIFEST)
    flush_to_disk(folder)


def _crc_of(content: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True).encode())


def is_built_file(name: str) -> bool:
    """Whether only a bundle would hold such a file. That shows one for what it is even when half of it is missing."""
    is_kernel_file = re.fullmatch(r"(sm_|x86-|arm-)[\w-]+\.(json|so|cu|cubin)", name)
    return name in (MANIFEST, WEIGHTS, SELF_TEST) or bool(is_kernel_file)


def is_bundle(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


class Bundle:
    """Reads a bundle's folder: its manifest, programs and weights."""

    def __init__(self, folder: Path, unsealed: Manifest | None = None) -> None:
        """Reads the manifest only, and `verify` checks the other files. Only the builder passes `unsealed`."""
        self.folder = folder
        self.files: dict[str, dict[str, int]] = {}
        self.manifest = unsealed or self._read_manifest()

    def _read_manifest(self) -> Manifest:
        try:
            data = read_json_object(self.folder / MANIFEST, DamagedBundle)
        except DamagedBundle as cause:
            raise self._damaged(str(cause).removesuffix(".")) from None
        version = data.pop("format", None)
        crc = data.pop("crc32", None)
        if isinstance(version, int) and version > FORMAT:
            raise ModelError(
                f"The bundle {self.folder} has format {version}, and this nano reads {FORMAT}. Upgrade nano."
            )
        if version != FORMAT or crc != _crc_of(data):
            raise self._damaged(f"{MANIFEST} has changed")
        known = {field.name: data[field.name] for field in fields(Manifest) if field.name in data}
        try:
            self.files = read_record(dict[str, dict[str, int]], data.get("files"), f"{MANIFEST}/files")
            manifest: Manifest = read_record(Manifest, known, MANIFEST)
        except ValueError as cause:
            raise self._damaged(str(cause)) from None
        self._check_files(manifest)
        return manifest

    def _check_files(self, manifest: Manifest) -> None:
        """Checks that all that the manifest refers to lies within the files that `verify` checks."""
        if not all(name.strip(".") and name.isprintable() and "/" not in name for name in self.files):
            raise self._damaged("it names files outside its folder")
        code = [name for kernels in manifest.kernels.values() for name in (kernels.code, kernels.program)]
        sources = [kernels.source for kernels in manifest.kernels.values() if kernels.source]
        for name in (WEIGHTS, *code, *sources, *self.files):
            if self.files.get(name, {}).keys() != {"bytes", "crc32"}:
                raise self._damaged(f"{MANIFEST} has no checksum for {name!r}")
        for name, entry in manifest.tensors.items():
            if entry.offset + entry.nbytes > self.files[WEIGHTS]["bytes"]:
                raise self._damaged(f"the tensor {name!r} lies beyond the end of {WEIGHTS}")

    def _damaged(self, symptom: str) -> DamagedBundle:
        return DamagedBundle(f"The bundle {self.folder} is damaged: {symptom}. Copy or build it again.")

    def verify(self, with_kernels: bool = True, only: str | None = None) -> None:
        """Checks the size and checksum of every file, or of the `only` one, and raises DamagedBundle if one is off."""
        skipped = {name for kernels in self.manifest.kernels.values() for name in kernels.files} | {SELF_TEST}
        for name, expected in self.files.items():
            if (name in skipped and not with_kernels) or only not in (None, name):
                continue
            try:
                found = checksum(self.folder / name)
            except PermissionError:
                raise ModelError(f"You may not read {self.folder / name}. Change its owner or permissions.") from None
            except OSError as cause:
                raise self._damaged(f"{name} cannot be read ({cause.strerror})") from None
            if found["bytes"] != expected["bytes"]:
                raise self._damaged(f"{name} has {found['bytes']:,} of {expected['bytes']:,} bytes")
            if found != expected:
                raise self._damaged(f"{name} fails its checksum")

    @property
    def weight_bytes(self) -> int:
        return sum(entry.nbytes for entry in self.manifest.tensors.values())

    @property
    def matrices(self) -> dict[str, MatrixFormat]:
        return {name: entry.matrix for name, entry in self.manifest.tensors.items() if entry.matrix}

    def program(self, target: str) -> Program:
        name = self.manifest.kernels[target].program
        try:
            program: Program = read_record(Program, read_json_object(self.folder / name, DamagedBundle), name)
        except ValueError as cause:
            raise self._damaged(str(cause)) from None
        return program

    def map_weights(self, resident: bool = False) -> dict[str, Array]:
        """Returns each tensor's bytes. They are mapped, not copied, so processes that run one bundle share them.

        `resident` reads them all now. A table of which the host reads single rows is left out.
        """
        flags = mmap.MAP_SHARED | (mmap.MAP_POPULATE if resident else 0)
        tensors: dict[str, Array] = {}
        in_order = sorted(self.manifest.tensors.items(), key=lambda item: item[1].offset)
        with (self.folder / WEIGHTS).open("rb") as file:
            for is_table, run in groupby(in_order, lambda item: item[0] == LAYER_EMBEDDINGS):
                entries = dict(run)
                if is_table:
                    continue
                first = min(entry.offset for entry in entries.values()) // mmap.PAGESIZE * mmap.PAGESIZE
                size = max(entry.offset + entry.nbytes for entry in entries.values()) - first
                data = np.frombuffer(mmap.mmap(file.fileno(), size, flags, mmap.PROT_READ, offset=first), np.uint8)
                tensors |= {name: data[entry.offset - first :][: entry.nbytes] for name, entry in entries.items()}
        return tensors

    def read_tensor(self, name: str) -> Array:
        entry = self.manifest.tensors[name]
        return np.fromfile(self.folder / WEIGHTS, np.uint8, entry.nbytes, offset=entry.offset)

    def values(self, name: str) -> Array:
        """Reads a whole tensor as float32."""
        data = self.read_tensor(name)
        form = self.manifest.tensors[name].matrix
        return read_rows(data, form, np.arange(form.rows)) if form else data.view(np.float32)

    def stream_tensor(self, name: str) -> Iterator[tuple[int, bytes]]:
        """Yields offsets and pieces, and drops each from the page cache, since a Jetson's GPU needs that memory."""
        entry = self.manifest.tensors[name]
        with (self.folder / WEIGHTS).open("rb", buffering=0) as file:
            for start in range(0, entry.nbytes, _PIECE):
                piece = os.pread(file.fileno(), min(_PIECE, entry.nbytes - start), entry.offset + start)
                os.posix_fadvise(file.fileno(), entry.offset + start, len(piece), os.POSIX_FADV_DONTNEED)
                yield start, piece

    def leave_page_cache(self) -> None:
        with (self.folder / WEIGHTS).open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
