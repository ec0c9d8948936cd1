"""Converts between arrays and the layouts in which a program's buffers hold them."""

from collections.abc import Sequence

import numpy as np

from nano.architectures.spec import Decoder, Stack
from nano.arrays import Array, ceil_div, round_up
from nano.engines.protocol import Chunk
from nano.runtime.protocol import Runtime
from nano.weights.layout import TILE
from nano.weights.program import KEY_BLOCK, PAGE

_PAGES_PER_BLOCK = KEY_BLOCK // PAGE


def whole_blocks(pages: Sequence[int]) -> list[int]:
    """Pads a page table with its last page, to the whole blocks of keys that attention reads."""
    missing = -len(pages) % _PAGES_PER_BLOCK
    return [*pages, *[pages[-1]] * missing]


def page_table(rows: int) -> list[int]:
    """Returns the page table of an encoder, whose rows fill its cache from the first page on."""
    return whole_blocks(range(ceil_div(rows, PAGE)))


def as_in_buffer(rows: Array) -> Array:
    """Pads each row with zeros to whole tiles, and flattens the result."""
    missing = -rows.shape[1] % TILE
    return (np.pad(rows, [(0, 0), (0, missing)]) if missing else rows).ravel()


def read_activation(runtime: Runtime, buffer: str, rows: int, width: int) -> Array:
    """Reads the first rows of a buffer, without their padding."""
    return runtime.read(buffer, 0, rows * round_up(width, TILE)).reshape(rows, -1)[:, :width]


def write_inputs(runtime: Runtime, component: str, **buffers: Array | list[int]) -> None:
    for name, values in buffers.items():
        runtime.write(f"{component}.{name}", values)


def embedding_buffers(decoder: Decoder) -> list[str]:
    """Returns the buffers that take the parts of an embedding: the decoder's input, then each deep-stack injection."""
    return ["decoder.x", *(f"decoder.{layer}.injected" for layer in range(decoder.injections))]


def write_embeddings(runtime: Runtime, decoder: Decoder, chunk: Chunk, first: int) -> None:
    """Writes the chunk's rows that come from the host. The chunk starts at the step's row `first`.

    An embedding is a row for each of several buffers, side by side, and then any fields for its coordinates.
    """
    given = {key: chunk.embeddings[key] for key in chunk.keys if key < 0 and key in chunk.embeddings}
    if not given:
        return
    width = decoder.stack.width
    unused = np.zeros_like(next(iter(given.values())))
    rows = np.stack([given.get(key, unused) for key in chunk.keys])
    for number, buffer in enumerate(embedding_buffers(decoder)):
        part = rows[:, number * width : (number + 1) * width]
        runtime.write(buffer, as_in_buffer(part), first * round_up(width, TILE))


def write_rotaries(runtime: Runtime, component: str, stack: Stack) -> None:
    for name, rotary in stack.rotaries.items():
        runtime.write(f"{component}.{name}.frequencies", np.array(rotary.frequencies, np.float32))
        if rotary.axes:
            runtime.write(f"{component}.{name}.axes", list(rotary.axes))


def cut_patches(pixels: Array, size: int, frames: int = 1) -> Array:
    """Returns a row for each patch of a picture, with its values in the order of a convolution's weights."""
    down, across = (length // size for length in pixels.shape[:2])
    grid = pixels[: down * size, : across * size].reshape(down, size, across, size, 3, 1).transpose(0, 2, 4, 5, 1, 3)
    return np.broadcast_to(grid, (down, across, 3, frames, size, size)).reshape(down * across, -1)
