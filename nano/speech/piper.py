"""Runs a Piper voice's network on onnxruntime, in bounded time and memory."""

import atexit
import importlib.util
import threading
import weakref
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from nano.arrays import Array
from nano.deadline import Deadline
from nano.device import memory
from nano.device.arbiter import arbiter
from nano.device.shares import MemoryClaim
from nano.errors import ModelError
from nano.speech.onnx_split import SplitNetwork

MOST_PHONEMES = 240
"""The phonemes of one run of the encoder at the normal speed. Its memory grows with their number."""
TIMEOUT = 30.0
"""The seconds that one run may take."""
GROWING_WINDOWS = (32, 48, 96)
"""The frames of the first runs of the vocoder, when the first sound is awaited. A frame is about 12 ms."""
WINDOW = 128
"""The frames of its other runs. Its memory grows with their number."""
_OVERLAP = 12
"""How many frames to either side affect a sample. It is 8 for voices of medium quality, and 10 for high."""

_LIBRARY_BYTES = 65_000_000
_WORK_BYTES = 100_000_000
_COPIES_WHILE_LOADING = 3
_ONLY_FATAL = 4
_EXIT_SECONDS = 5.0

_networks: "weakref.WeakSet[PiperNetwork]" = weakref.WeakSet()


@atexit.register
def _end_runs() -> None:
    """Keeps all threads out of onnxruntime, since one that returns from it while Python exits aborts the process."""
    for network in list(_networks):
        network.end_runs()


def check_onnxruntime() -> None:
    if not importlib.util.find_spec("onnxruntime"):
        raise ModelError("Speaking needs onnxruntime. From nano's checkout, run: pip install '.[voice]'")


def _reason(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rpartition(" : ")[2].rstrip(".")


def _session(model: bytes, threads: int, keeps_memory: bool) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _ONLY_FATAL
    # Idle threads would spin on the cores that the language model needs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_cpu_mem_arena = keeps_memory
    options.enable_mem_pattern = False  # One would be kept for each length of input.
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    session.disable_fallback()
    session._model_bytes = None  # This second copy of the weights serves only the fallback.
    return session


class PiperNetwork:
    """Turns phoneme ids into samples. The runs of several callers take turns, and those that are `live` go first."""

    def __init__(self, path: Path, threads: int) -> None:
        self._name = path.stem
        self._lock = threading.Lock()
        self._deadline = Deadline()
        self._sessions: dict[str, Any] = {}
        self._claim = MemoryClaim(f"the voice {self._name}")
        _networks.add(self)
        size = path.stat().st_size
        lasting = _LIBRARY_BYTES + size + _WORK_BYTES
        self._claim.resize(max(lasting, _LIBRARY_BYTES + _COPIES_WHILE_LOADING * size))
        try:
            self._load(path, threads)
        except Exception as error:  # onnxruntime's errors have no common base
            self.close()
            advice = "If the file is damaged, delete it and get it again."
            raise ModelError(f"Cannot load the voice {path}: {_reason(error)}. {advice}") from None
        memory.return_freed_heap()
        self._claim.resize(lasting)

    def _load(self, path: Path, threads: int) -> None:
        network = SplitNetwork(memoryview(path.read_bytes()))
        encoder = network.encoder()
        vocoder = network.vocoder()
        del network
        # An arena never shrinks. It halves the vocoder's time, whose windows are short, and gains the encoder little.
        self._sessions["vocoder"] = _session(vocoder, threads, keeps_memory=True)
        del vocoder
        self._sessions["encoder"] = _session(encoder, threads, keeps_memory=False)
        self._frames_name = self._sessions["vocoder"].get_inputs()[0].name

    @property
    def is_open(self) -> bool:
        return bool(self._sessions)

    def close(self) -> None:
        self._sessions = {}
        memory.return_freed_heap()
        self._claim.release()

    def end_runs(self) -> None:
        """Refuses further runs, and waits a while for one that is under way."""
        self._sessions = {}
        if self._lock.acquire(timeout=_EXIT_SECONDS):
            self._lock.release()

    def encode(self, ids: list[int], scales: tuple[float, float, float], speaker: int | None, live: bool) -> Array:
        """Returns the frames. `scales` are those of the noise, of the length and of the noise in the length."""
        inputs: dict[str, Array] = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array(scales, np.float32),
        }
        if speaker is not None:
            inputs["sid"] = np.array([speaker], np.int64)
        return self._run("encoder", inputs, live)

    def vocode(self, frames: Array, live: bool, first_windows: tuple[int, ...] = ()) -> Iterator[Array]:
        """Yields the samples of one window of frames after another. They equal those of one run on all the frames."""
        count = frames.shape[-1]
        windows = iter(first_windows)
        start = 0
        while start < count:
            end = start + next(windows, WINDOW)
            if end + _OVERLAP >= count:
                end = count
            before = min(start, _OVERLAP)
            window = frames[..., start - before : end + _OVERLAP]
            samples = self._run("vocoder", {self._frames_name: window}, live)
            yield samples.reshape(window.shape[-1], -1)[before : before + end - start].ravel()
            start = end

    def _run(self, half: str, inputs: dict[str, Array], live: bool) -> Array:
        import onnxruntime

        options = onnxruntime.RunOptions()
        options.log_severity_level = _ONLY_FATAL

        def cancel() -> None:
            options.terminate = True

        if not live:
            arbiter.give_way()
        with arbiter.speech_first() if live else nullcontext(), self._lock:
            session = self._sessions.get(half)
            if session is None:
                raise ModelError(f"The voice {self._name} is closed.")
            try:
                output: Array = self._deadline.run(lambda: session.run(None, inputs, options)[0], TIMEOUT, cancel)
            except TimeoutError:
                advice = "If the machine is this busy, choose a voice of lower quality."
                raise ModelError(f"The voice {self._name} made no sound within {TIMEOUT:g} s. {advice}") from None
            except Exception as error:
                raise ModelError(f"The voice {self._name} failed: {_reason(error)}.") from error
        if not np.isfinite(output).all():
            raise ModelError(f"The voice {self._name} gave values that are NaN or infinite. Its file may be damaged.")
        return output
