"""Loads a GGUF model on llama.cpp."""

import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nano.arrays import round_up
from nano.device.cuda import Gpu
from nano.device.plan import Needs
from nano.engines.context import pages_for
from nano.engines.gguf import GgufFile
from nano.engines.llama import LlamaEngine, max_sequences
from nano.engines.llama_library import llama
from nano.engines.protocol import Engine
from nano.errors import MissingCompiler
from nano.model.loaders.base import LoadedEngine, Loader
from nano.model.loaders.gguf_source import GgufSource, quantization_of
from nano.model.loaders.needs import runtime_bytes
from nano.model.options import LoadOptions
from nano.prompt.gguf_tokenizer import GgufTokenizer, GgufTokenizerWithPictures
from nano.weights.program import MAX_ROWS, PAGE

if TYPE_CHECKING:
    from nano.engines.llama_projector import Projector

logger = logging.getLogger(__name__)

_CELL_BLOCK = 256
"""The number of rows to a multiple of which llama.cpp rounds its cache."""
_CUDA_BYTES = 400_000_000  # the driver, its context and cuBLAS. An allowance: it has not been measured.
_PROJECTOR_SCRATCH_BYTES = 300_000_000  # a tower's activations, which llama.cpp tells only once it has loaded it


def gguf_needs(file: GgufFile, on_gpu: bool, projector: Path | None = None) -> Needs:
    sequences = 2 * max_sequences(file)
    activations = MAX_ROWS * (16 * file.width + 4 * file.size("feed_forward_length"))
    return Needs(
        weights=file.nbytes,
        vision=projector.stat().st_size if projector else 0,
        scratch=4 * (activations + 2 * sequences * file.vocab_size) + (_PROJECTOR_SCRATCH_BYTES if projector else 0),
        runtime=runtime_bytes(file.vocab_size, has_vision=bool(projector)) + (_CUDA_BYTES if on_gpu else 0),
        cache=lambda context: (
            round_up(pages_for(context) * PAGE, _CELL_BLOCK) * file.row_bytes + sequences * file.state_bytes
        ),
        mapped=not on_gpu,
        on_gpu=on_gpu,
    )


class LlamaLoader(Loader):
    """Fetches a GGUF model, plans its memory and opens it on llama.cpp."""

    def __init__(self, source: GgufSource, options: LoadOptions) -> None:
        super().__init__(source.place, options)
        self._gguf = source

    def _open_projector(self, path: Path, on_gpu: bool, model: Any) -> "Projector":
        from nano.engines.llama_projector import Projector  # only now, since a build may lack its library

        return Projector(path, model, self.threads, on_gpu, crop=self.options.vision_scaling == "crop")

    def load(self, gpu: Gpu | None) -> LoadedEngine[Engine]:
        if gpu and not llama.llama_supports_gpu_offload():
            raise MissingCompiler(
                "llama-cpp-python was built without CUDA, or cannot start it. Build it again with: "
                "CMAKE_ARGS=-DGGML_CUDA=on pip install --force-reinstall --no-deps --no-cache-dir llama-cpp-python"
            )
        projector = self._gguf.fetch_projector(self.options.projector) if self.options.projector else None
        file = GgufFile(self._gguf.fetch())
        logger.debug("Loading %s.", file.path)
        needs = gguf_needs(file, bool(gpu), projector)
        plan = self.plan(needs, file.max_positions, gpu_free=gpu.free_bytes() if gpu else None)
        self.announce(plan, file.max_positions)
        tokenizer = GgufTokenizerWithPictures(file) if projector else GgufTokenizer(file)
        open_projector = partial(self._open_projector, projector, bool(gpu)) if projector else None
        engine = LlamaEngine(file, plan.context, self.threads, bool(gpu), open_projector)
        details = {
            "model_type": file.architecture,
            "quant": quantization_of(file.path.name),
            "target": "llama.cpp",
            "params_size": file.nbytes / 1e6,
            "device": "cuda" if gpu else "cpu",
        }
        return LoadedEngine(engine, plan, file.path.parent, file.path, None, details, tokenizer, engine.projector)
