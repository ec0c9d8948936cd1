"""A GGUF model's vision tower, which llama.cpp calls a multimodal projector and runs in its library mtmd."""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from nano.arrays import Array
from nano.engines.llama_library import last_error, llama, log_callback
from nano.errors import InputError, ModelError, NanoError
from nano.media.processor import Grid
from nano.media.whole import MEDIA_MARKER, WholePicture
from nano.weights.program import MAX_ROWS

try:
    from llama_cpp import mtmd_cpp
except (ImportError, OSError, RuntimeError) as cause:
    raise ModelError(
        f"This llama-cpp-python has no library for pictures: {cause}. Install it again without -DLLAVA_BUILD=OFF."
    ) from None

mtmd: Any = mtmd_cpp
mtmd.mtmd_helper_log_set(log_callback, None)

_LARGEST_TWO_WAY_PICTURE = 1280
"""The rows in llama.cpp's batch if a picture's rows see each other, which they can only within one batch."""


class Projector(WholePicture):
    """Is a model's tiling, and puts its pictures into sequences. A picture's rows include the tokens around it."""

    token = row_token = placeholder = MEDIA_MARKER

    def __init__(self, path: Path, model: Any, threads: int, on_gpu: bool, crop: bool) -> None:
        super().__init__(crop)
        parameters = mtmd.mtmd_context_params_default()
        parameters.use_gpu = on_gpu
        parameters.n_threads = threads
        parameters.print_timings = False
        parameters.media_marker = MEDIA_MARKER.encode()
        self._lock = threading.Lock()
        """Keeps `close` from freeing the context while a caller's thread counts a picture's rows."""
        self._context = mtmd.mtmd_init_from_file(bytes(path), model, parameters)
        if not self._context:
            raise ModelError(f"llama.cpp cannot load the projector {path}: {last_error()}.")
        if not mtmd.mtmd_support_vision(self._context):
            self.close()
            raise ModelError(f"The projector {path} is not for pictures.")
        is_two_way = mtmd.mtmd_decode_use_non_causal(self._context, None)
        self.batch_rows = _LARGEST_TWO_WAY_PICTURE if is_two_way else MAX_ROWS

    @contextmanager
    def _chunks(self, grid: Grid, pixels: Array | None) -> Iterator[Any]:
        """Gives llama.cpp's tokens and tiles for a picture. Without `pixels`, they are good only for counting."""
        height, width = grid
        data = None if pixels is None else pixels.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
        marker = MEDIA_MARKER.encode()
        with ExitStack() as resources:
            bitmap = mtmd.mtmd_bitmap_init(width, height, data)
            resources.callback(mtmd.mtmd_bitmap_free, bitmap)
            chunks = mtmd.mtmd_input_chunks_init()
            resources.callback(mtmd.mtmd_input_chunks_free, chunks)
            text = mtmd.mtmd_input_text(marker, len(marker), False, True)
            if mtmd.mtmd_tokenize(self._context, chunks, ctypes.byref(text), (ctypes.c_void_p * 1)(bitmap), 1):
                raise InputError(f"llama.cpp cannot take a picture of {width} x {height} pixels: {last_error()}.")
            yield chunks

    def _count_rows(self, grid: Grid) -> int:
        with self._lock:
            if not self._context:
                raise NanoError("The model was closed.")
            with self._chunks(grid, None) as chunks:
                return int(mtmd.mtmd_helper_get_n_tokens(chunks))

    def decode(self, pixels: Array, context: Any, sequence: int, position: int) -> int:
        """Encodes uint8 [height, width, 3], adds it to a sequence, and returns the position that follows it."""
        following = llama.llama_pos(position)
        with self._chunks(pixels.shape[:2], pixels) as chunks:
            arguments = (position, sequence, self.batch_rows, False, ctypes.byref(following))
            if status := mtmd.mtmd_helper_eval_chunks(self._context, context, chunks, *arguments):
                raise ModelError(f"llama.cpp failed on a picture with status {status}: {last_error()}.")
        return int(following.value)

    def close(self) -> None:
        with self._lock:
            mtmd.mtmd_free(self._context)
            self._context = None
