"""Runs a Piper voice's network on onnxruntime, in bounded time and memory."""

import importlib.util
import threading
from pathlib import Path

import numpy as np

from nano.arrays import Array
from nano.deadline import Deadline
from nano.device import memory
from nano.device.shares import MemoryClaim
from nano.errors import ModelError

MOST_PHONEMES = 160
"""The phonemes of one run at the normal speed. The network's memory grows with the length of its sound."""
TIMEOUT = 30.0
"""The seconds that one run may take."""
_LIBRARY_BYTES = 40_000_000
_WORK_BYTES = 100_000_000
_ONLY_FATAL = 4


def check_onnxruntime() -> None:
    if not importlib.util.find_spec("onnxruntime"):
        raise ModelError("Speaking needs onnxruntime. Install it with: pip install 'nano-edge[voice]'")


def _reason(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rpartition(" : ")[2].rstrip(".")


class PiperNetwork:
    """Turns phoneme ids into samples, for one caller at a time."""

    def __init__(self, path: Path, threads: int) -> None:
        self._name = path.stem
        self._lock = threading.Lock()
        self._deadline = Deadline()
        self._claim = MemoryClaim(f"the voice {self._name}")
        self._claim.resize(path.stat().st_size + _LIBRARY_BYTES + _WORK_BYTES)
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = _ONLY_FATAL
        # Idle threads would spin on the cores that the language model needs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # The arena never shrinks, and a memory pattern is kept for each length of input.
        options.enable_cpu_mem_arena = False
        options.enable_mem_pattern = False
        try:
            self._session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors have no common base
            self._claim.release()
            advice = "If the file is damaged, delete it and get it again."
            raise ModelError(f"Cannot load the voice {path}: {_reason(error)}. {advice}") from None
        memory.return_freed_heap()

    @property
    def is_open(self) -> bool:
        return self._session is not None

    def close(self) -> None:
        self._session = None
        memory.return_freed_heap()
        self._claim.release()

    def run(self, ids: list[int], scales: tuple[float, float, float], speaker: int | None) -> Array:
        """Returns the samples. `scales` are those of the noise, of the length and of the noise in the length."""
        import onnxruntime

        inputs = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(scales, np.float32),
        }
        if speaker is not None:
            inputs["sid"] = np.array([speaker], np.int64)
        options = onnxruntime.RunOptions()
        options.log_severity_level = _ONLY_FATAL

        def cancel() -> None:
            options.terminate = True

        with self._lock:
            session = self._session
            if session is None:
                raise ModelError(f"The voice {self._name} is closed.")
            try:
                outputs = self._deadline.run(lambda: session.run(None, inputs, options), TIMEOUT, cancel)
            except TimeoutError:
                advice = "If the machine is this busy, choose a voice of lower quality."
                raise ModelError(f"The voice {self._name} made no sound within {TIMEOUT:g} s. {advice}") from None
            except Exception as error:
                raise ModelError(f"The voice {self._name} failed: {_reason(error)}.") from error
        samples = np.asarray(outputs[0], np.float32).ravel()
        if not np.isfinite(samples).all():
            raise ModelError(f"The voice {self._name} gave samples that are NaN or infinite. Its file may be damaged.")
        return samples
