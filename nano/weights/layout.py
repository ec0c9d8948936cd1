"""How a matrix lies in memory: as tiles of 32 output rows, each read front to back by one kernel task.

A quantized tile is a run of blocks, one per group of 32 inputs. A block starts with the 32 rows' float16 scales.
Then come strips of [32 rows, 4 bytes]: each row's 4 bytes are one lane of an integer dot product, so no kernel
sums across lanes. At 8 bits, strip s holds inputs 4s to 4s+3. At 4 bits it holds level + 8 for inputs 8s to 8s+3
in the low nibbles and for 8s+4 to 8s+7 in the high ones. If the matrix has zero points, the block ends with
one int8 for each of the 32 rows. A dense tile is float16 [inputs, 32 rows].
"""

from dataclasses import dataclass

import numpy as np

from nano.arrays import Array
from nano.weights.quantize import GROUP, Quantized

TILE = 32
SCALE_BYTES = 2 * TILE
STRIP_BYTES = 4 * TILE


@dataclass(frozen=True)
class MatrixFormat:
    """A matrix's padded shape and precision. Both sizes are multiples of 32."""

    rows: int
    columns: int
    bits: int
    ordered: bool = False
    """Whether column c multiplies input order[c], where the order is the int32 tensor `<name>.order`."""
    zero_points: bool = False

    @property
    def dense(self) -> bool:
        return self.bits == 16

    @property
    def tiles(self) -> int:
        return self.rows // TILE

    @property
    def groups(self) -> int:
        return self.columns // GROUP

    @property
    def strips_end(self) -> int:
        """The offset in a block at which its zero points start."""
        return TILE * GROUP * self.bits // 8 + (0 if self.dense else SCALE_BYTES)

    @property
    def block_bytes(self) -> int:
        zero_point_bytes = TILE if self.zero_points else 0
        return self.strips_end + zero_point_bytes

    @property
    def tile_bytes(self) -> int:
        return self.groups * self.block_bytes

    @property
    def nbytes(self) -> int:
        return self.tiles * self.tile_bytes


def pack_dense(weights: Array) -> bytes:
    return weights.astype("<f2").reshape(-1, TILE, weights.shape[1]).transpose(0, 2, 1).tobytes()


def _by_block(values: Array) -> Array:
    """Rearranges [rows, groups] as [tiles, groups, 32 rows], viewed as 32-bit words."""
    return np.ascontiguousarray(values.reshape(-1, TILE, values.shape[1]).transpose(0, 2, 1)).view("<u4")


def pack(matrix: Quantized, bits: int) -> bytes:
    """Returns a quantized matrix's bytes in the layout above."""
    tiles = len(matrix.levels) // TILE
    groups = matrix.scales.shape[1]
    quads = matrix.levels.reshape(tiles, TILE, groups, 8, 4)
    if bits == 4:
        nibbles = (quads + 8).view(np.uint8)
        quads = nibbles[:, :, :, 0::2] | nibbles[:, :, :, 1::2] << 4
    words = np.ascontiguousarray(quads).view("<u4")[..., 0]
    strips = np.ascontiguousarray(words.transpose(0, 2, 3, 1)).reshape(tiles, groups, -1)
    zeros = [] if matrix.zeros is None else [_by_block(matrix.zeros)]
    return np.concatenate([_by_block(matrix.scales.astype("<f2")), strips, *zeros], axis=-1).tobytes()


def unpack(data: Array, form: MatrixFormat, rows: Array) -> Quantized:
    """Returns the chosen rows of a quantized matrix, exactly as they were packed. `data` is uint8."""
    tile, lane = np.divmod(rows, TILE)
    blocks = data.reshape(form.tiles, form.groups, form.block_bytes)
    scales = blocks[:, :, :SCALE_BYTES].view("<f2")[tile, :, lane]
    strips = blocks[:, :, SCALE_BYTES : form.strips_end].reshape(form.tiles, form.groups, -1, TILE, 4)
    quads = strips[tile, :, :, lane]
    if form.bits == 4:
        quads = np.stack([quads & 15, quads >> 4], axis=-2) - np.uint8(8)
    zeros = blocks[tile, :, form.strips_end + lane].view(np.int8) if form.zero_points else None
    return Quantized(quads.view(np.int8).reshape(len(rows), form.columns), scales, zeros)


def read_rows(data: Array, form: MatrixFormat, rows: Array) -> Array:
    """Returns the chosen rows of a dense or quantized matrix, as float32."""
    if not form.dense:
        return unpack(data, form, rows).values()
    tile, lane = np.divmod(rows, TILE)
    return np.asarray(data.view("<f2").reshape(form.tiles, form.columns, TILE)[tile, :, lane], np.float32)
