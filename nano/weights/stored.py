"""A tensor in a file, read in parts so that it never has to be in memory whole."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nano.arrays import Array
from nano.errors import ModelError

FLOATS = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}
STORAGE = FLOATS | {"I64": "<i8", "I32": "<i4", "U32": "<u4", "I16": "<i2", "I8": "i1", "U8": "u1"}
STORAGE |= {"F8_E4M3": "u1", "F8_E5M2": "u1"}
"""The numpy storage type for each of safetensors' dtype names."""
_MAPPED_AT_ONCE = 1 << 24


@dataclass(frozen=True)
class StoredTensor:
    """A tensor's type and shape, and its range of bytes in a file."""

    name: str
    path: Path
    dtype: str
    shape: tuple[int, ...]
    start: int
    stop: int

    def expect(self, shape: tuple[int, ...], dtypes: Collection[str]) -> None:
        if self.shape != shape:
            raise ModelError(f"{self.name} in {self.path} has shape {self.shape}, but config.json implies {shape}.")
        if self.dtype not in dtypes:
            raise ModelError(f"{self.name} in {self.path} is {self.dtype}; nano reads {', '.join(dtypes)}.")
        if self.stop - self.start != math.prod(shape) * self._storage.itemsize:
            raise ModelError(f"{self.path} is damaged: {self.name} has the wrong length. Download it again.")

    @property
    def _storage(self) -> np.dtype[np.generic]:
        return np.dtype(STORAGE[self.dtype])

    def _check_finite(self, values: Array, may_be_infinite: bool = False) -> None:
        if np.isnan(values).any() if may_be_infinite else not np.isfinite(values).all():
            raise ModelError(f"{self.name} in {self.path} holds NaN or infinity. The checkpoint is damaged.")

    def _decode(self, values: Array, may_be_infinite: bool = False) -> Array:
        """Converts floats to float32, and refuses NaN and infinity. Integers are returned unchanged."""
        if self.dtype not in FLOATS:
            return values
        if self.dtype == "BF16":
            values = (values.astype(np.uint32) << 16).view(np.float32)
        self._check_finite(values, may_be_infinite)
        return values.astype(np.float32, copy=False)

    def span(self, first: int, count: int) -> Array:
        """Reads `count` consecutive values from the flattened tensor."""
        offset = self.start + first * self._storage.itemsize
        return self._decode(np.fromfile(self.path, self._storage, count, offset=offset))

    def bound(self) -> float:
        """Reads a scalar that limits other values, and so may be infinite."""
        values = np.fromfile(self.path, self._storage, 1, offset=self.start)
        return float(self._decode(values, may_be_infinite=True)[0])

    def whole(self) -> Array:
        return self.span(0, math.prod(self.shape)).reshape(self.shape)

    def as_bytes(self, rows: int) -> "StoredTensor":
        return replace(self, dtype="U8", shape=(rows, (self.stop - self.start) // rows))

    def _map(self, start: int, stop: int) -> Array:
        offset = self.start + start * self.shape[1] * self._storage.itemsize
        return np.asarray(np.memmap(self.path, self._storage, "r", offset, (stop - start, self.shape[1])))

    def take(self, indexes: Array, axis: int) -> Array:
        """Reads some rows (axis 0) or some columns (axis 1) of a matrix. Either way, each is a row of the result."""
        height, width = self.shape
        if axis == 0:
            return self._decode(self._map(0, height)[indexes])
        # A column touches every page, and touched pages count as our memory while mapped. So map a band at a time.
        step = max(_MAPPED_AT_ONCE // (width * self._storage.itemsize), 1)
        bands = [self._map(start, min(start + step, height))[:, indexes] for start in range(0, height, step)]
        return self._decode(np.ascontiguousarray(np.concatenate(bands).T))


def check_present(path: Path) -> None:
    if not path.is_file():
        raise ModelError(f"{path} is missing. Download it again, or name a folder with safetensors or torch weights.")
    with path.open("rb") as file:
        if file.read(12) == b"version http":
            raise ModelError(f"{path} is a Git LFS pointer, not the weights. Run `git lfs pull` in that folder.")


def check_length(path: Path, tensors: Collection[StoredTensor]) -> None:
    size = path.stat().st_size
    expected = max((tensor.stop for tensor in tensors), default=0)
    if size < expected:
        raise ModelError(f"{path} is truncated: it has {size:,} of {expected:,} bytes. Download it again.")
