"""Reads FP8 weights as the floats that they stand for. A bundle has no such type, so a build rounds them again."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nano.arrays import Array, ceil_div
from nano.errors import ModelError
from nano.files import read_json_object
from nano.weights.stored import FLOATS, StoredTensor

_SCALE_ENDINGS = ("_scale_inv", "_scale")
"""What is added to a tensor's name to name its scales. Despite the first one, both kinds are factors."""
_USUAL_BLOCK = (128, 128)


def _e4m3() -> Array:
    """Returns the value of each byte. This type has no infinity, and only its largest magnitude is NaN."""
    exponent, fraction = np.divmod(np.arange(128), 8)
    values = np.where(exponent, np.ldexp(1 + fraction / 8, exponent - 7), np.ldexp(fraction / 8, -6))
    values[-1] = np.nan
    return np.concatenate([values, -values]).astype(np.float32)


_VALUES = {"F8_E4M3": _e4m3(), "F8_E5M2": (np.arange(256, dtype=np.uint16) << 8).view(np.float16)}
"""The value of each byte, for each of safetensors' dtype names."""


@dataclass(frozen=True)
class Float8Tensor(StoredTensor):
    """A matrix of FP8 values, a stack of such matrices, or some rows of either. It is read like one of float32."""

    stored: StoredTensor
    """The whole tensor as the file has it."""
    scales: StoredTensor | None
    block: tuple[int, int]
    """The rows and columns that share a scale, if the scales do not go by whole rows or matrices."""

    def expect(self, shape: tuple[int, ...], dtypes: Collection[str]) -> None:
        super().expect(shape, [self.dtype] if "F32" in dtypes else dtypes)
        self._grid()

    def _grid(self) -> tuple[StoredTensor, tuple[int, int]]:
        """Returns the scales, with the rows and columns that each one covers."""
        scales = self.scales
        if not scales or len(self.stored.shape) < 2:
            raise ModelError(
                f"{self.name} in {self.path} is FP8 with no scales that nano knows. Name the original model."
            )
        scales.expect(scales.shape, FLOATS)
        *stack, height, width = self.stored.shape
        if math.prod(scales.shape) == math.prod(stack):
            return scales, (height, width)
        for rows, columns in ((1, width), self.block):
            if scales.shape == (*stack, ceil_div(height, rows), ceil_div(width, columns)):
                return scales, (rows, columns)
        raise ModelError(f"{scales.name} in {scales.path} has shape {scales.shape}, which does not fit its weights.")

    def span(self, first: int, count: int) -> Array:
        scales, (block_rows, block_columns) = self._grid()
        height, width = self.stored.shape[-2:]
        first_row, skipped = divmod(self.start - self.stored.start + first, width)
        rows = np.arange(first_row, first_row + ceil_div(skipped + count, width))
        codes = self.stored.span(first_row * width, len(rows) * width).reshape(-1, width)

        scale_rows = rows // height * ceil_div(height, block_rows) + rows % height // block_rows
        across = ceil_div(width, block_columns)
        needed = scales.span(scale_rows[0] * across, (scale_rows[-1] - scale_rows[0] + 1) * across).reshape(-1, across)
        factors = needed[scale_rows - scale_rows[0]].repeat(min(block_columns, width), axis=1)[:, :width]
        values: Array = _VALUES[self.dtype][codes] * factors
        self._check_finite(values)
        return values.ravel()[skipped : skipped + count]


def _find_key(values: Any, keys: Collection[str]) -> Any:
    """Returns the first value that is set under any of the keys, at any depth."""
    if not isinstance(values, Mapping):
        return None
    found = (value if key in keys else _find_key(value, keys) for key, value in values.items())
    return next(filter(None, found), None)


def _read_block(path: Path) -> tuple[int, int]:
    """Returns the size of a block. The scales' shape cannot tell it, since the last block may be a part of one."""
    config = read_json_object(path / "config.json", ModelError) if (path / "config.json").is_file() else {}
    block = _find_key(config, ("weight_block_size", "block_structure")) or _USUAL_BLOCK
    if not isinstance(block, list | tuple) or len(block) != 2 or not all(type(n) is int and n > 0 for n in block):
        raise ModelError(f"config.json: the size of a block must be two positive integers, not {block!r:.80}.")
    return block[0], block[1]


def with_scales(tensors: dict[str, StoredTensor], path: Path) -> dict[str, StoredTensor]:
    """Returns the tensors of the checkpoint at `path`, with each one that is FP8 joined to its scales."""
    narrow = {name: tensor for name, tensor in tensors.items() if tensor.dtype in _VALUES}
    if not narrow:
        return tensors
    block = _read_block(path)
    joined: dict[str, StoredTensor] = {}
    for name, tensor in narrow.items():
        scales = next((tensors[name + ending] for ending in _SCALE_ENDINGS if name + ending in tensors), None)
        joined[name] = Float8Tensor(**vars(tensor), stored=tensor, scales=scales, block=block)
    return tensors | joined
