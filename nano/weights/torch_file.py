"""Finds the tensors in a file from torch.save, without torch and without running any code that the file names."""

import io
import math
import pickle
import struct
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nano.errors import ModelError
from nano.weights.stored import STORAGE, StoredTensor

_DTYPES = {
    "DoubleStorage": "F64",
    "FloatStorage": "F32",
    "HalfStorage": "F16",
    "BFloat16Storage": "BF16",
    "LongStorage": "I64",
    "IntStorage": "I32",
    "ShortStorage": "I16",
    "CharStorage": "I8",
    "ByteStorage": "U8",
    "BoolStorage": "U8",
}
_MAX_PICKLE_BYTES = 100_000_000
_LOCAL_HEADER = struct.Struct("<26xHH")
"""A zip member's header, which ends with the lengths of the name and the extra field that follow it."""


class _View(NamedTuple):
    """A tensor as the pickle describes it: a view into one of the archive's storages."""

    dtype: str
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def is_contiguous(self) -> bool:
        steps = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        return all(size == 1 or a == b for size, a, b in zip(self.shape, self.strides, steps, strict=True))


class _StateDictReader(pickle.Unpickler):
    """A restricted unpickler. A pickle can call only what `find_class` returns, and that just collects arguments."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda data, offset, shape, strides, *_: _View(
                data[0], data[1], offset, tuple(shape), tuple(strides)
            )
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "torch" and name in _DTYPES:
            return _DTYPES[name]
        raise ModelError(f"it asks for {module}.{name}, and nano runs no code from a checkpoint")

    def persistent_load(self, pid: Any) -> tuple[str, str]:
        _, dtype, key, *_ = pid
        return dtype, key


def _locate(name: str, view: _View, path: Path, member: zipfile.ZipInfo) -> StoredTensor:
    """Returns the range of bytes in the zip file that holds the tensor."""
    if member.compress_type != zipfile.ZIP_STORED or not view.is_contiguous:
        raise ModelError(f"{name} is compressed or not contiguous")
    size = np.dtype(STORAGE[view.dtype]).itemsize
    first = size * view.offset
    last = size * (view.offset + math.prod(view.shape))
    if not 0 <= first <= last <= member.file_size:
        raise ModelError(f"{name} lies outside its data")
    with path.open("rb") as file:
        file.seek(member.header_offset)
        name_length, extra_length = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    data = member.header_offset + _LOCAL_HEADER.size + name_length + extra_length
    return StoredTensor(name, path, view.dtype, view.shape, data + first, data + last)


def _read(path: Path) -> list[StoredTensor]:
    with zipfile.ZipFile(path) as archive:
        members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
        with archive.open(members["data.pkl"]) as file:
            state = _StateDictReader(io.BytesIO(file.read(_MAX_PICKLE_BYTES))).load()
    if not isinstance(state, dict) or not all(isinstance(view, _View) for view in state.values()):
        raise ModelError("it is no state dict. From llm-awq, nano needs the file of --dump_quant, not of --dump_awq")
    return [_locate(str(name), view, path, members[f"data/{view.storage}"]) for name, view in state.items()]


def read_torch_file(path: Path) -> list[StoredTensor]:
    try:
        return _read(path)
    except ModelError as reason:
        raise ModelError(f"Cannot read {path}: {reason}.") from None
    except OSError:
        raise
    except Exception:  # a damaged pickle can raise nearly anything
        raise ModelError(f"{path} is truncated, or is not from torch 1.6 or later. Download it again.") from None
