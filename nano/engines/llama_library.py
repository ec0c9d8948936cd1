"""llama.cpp's C interface, as llama-cpp-python binds it, with its log sent to ours."""

import logging
from collections import deque
from pathlib import Path
from typing import Any

from nano.errors import ModelError

try:
    import llama_cpp
except (ImportError, OSError, RuntimeError) as cause:  # the last two are from a shared library that does not load
    raise ModelError(
        f"GGUF models need llama-cpp-python: {cause}. From nano's checkout, run: pip install '.[gguf]'"
    ) from None

logger = logging.getLogger(__name__)

llama: Any = llama_cpp
_ERROR = 4  # in ggml_log_level
_errors: deque[str] = deque(maxlen=4)


def _log(level: int, text: bytes, _: object) -> None:
    line = text.decode(errors="replace").strip()
    logger.debug("%s", line)
    if level == _ERROR and line:
        _errors.append(line)


log_callback = llama.llama_log_callback(_log)
llama.llama_log_set(log_callback, None)
llama.llama_backend_init()


def last_error() -> str:
    """Returns why the latest call failed, and clears the log. The first error is the cause of the others."""
    reason = _errors[0].rstrip(".") if _errors else "it gives no reason"
    _errors.clear()
    return reason


def load_model(path: Path, *, on_gpu: bool = False, vocabulary_only: bool = False) -> Any:
    """Loads a model wholly on the first GPU, or wholly on the CPU."""
    parameters = llama.llama_model_default_params()
    parameters.vocab_only = vocabulary_only
    parameters.split_mode = llama.LLAMA_SPLIT_MODE_NONE
    parameters.n_gpu_layers = -1 if on_gpu else 0
    parameters.main_gpu = 0 if on_gpu else -1
    _errors.clear()
    model = llama.llama_model_load_from_file(bytes(path), parameters)
    if not model:
        raise ModelError(f"llama.cpp cannot load {path}: {last_error()}.")
    return model
