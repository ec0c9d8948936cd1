"""`WhisperModel`, which gives Whisper's logits for a sound and the tokens so far. `nano.speech` makes text of them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np

from nano.architectures.families import read_whisper_spec
from nano.architectures.spec import AudioEncoder
from nano.arrays import Array, ceil_div
from nano.engines.audio import AudioEncoderRunner
from nano.engines.compiled import CompiledEngine
from nano.engines.protocol import Chunk, OutputRequest
from nano.errors import ContextError, InputError, ModelError, NanoError
from nano.model.encoder_model import EncoderModel, parse_encoder_options
from nano.model.loaders.compiled import load_committed
from nano.model.options import LoadOptions
from nano.model.sharing import Shared
from nano.weights.program import MAX_OUTPUTS, MAX_ROWS, PAGE
from nano.weights.source import CheckpointSource


def parse_options(given: dict[str, Any]) -> LoadOptions:
    """Checks the load options of a Whisper model, without loading it."""
    return parse_encoder_options("speech model", given)


class Window:
    """One encoded sound, with the tokens whose rows have been computed against it.

    The next sound gets a new window, so no row can outlive its sound.
    """

    def __init__(self, engine: CompiledEngine, features: Array) -> None:
        engine.runner(AudioEncoderRunner).encode(features)
        self.features = features.copy()
        self.is_held = False
        """Whether a caller has its turn at the engine."""
        self._engine = engine
        self._cached: list[int] = []

    def _check(self, tokens: list[int], positions: list[int]) -> None:
        limits = self._engine.limits
        if not self.is_held:
            raise NanoError("A window can be used only inside its `with` block.")
        if len(tokens) > limits.context:
            raise ContextError(f"Whisper reads at most {limits.context} tokens, not {len(tokens)}.")
        if not tokens or min(tokens) < 0 or max(tokens) >= limits.vocab_size:
            raise InputError(f"Give one token or more, each from 0 to {limits.vocab_size - 1}.")
        if not 0 < len(positions) <= MAX_OUTPUTS or not all(-len(tokens) <= each < len(tokens) for each in positions):
            raise InputError(f"positions must be from 1 to {MAX_OUTPUTS} indices into the {len(tokens)} tokens.")

    def _extend(self, tokens: list[int], stop: int, outputs: int) -> Array:
        """Computes the rows after the cached ones, up to `stop`, and returns the logits of the last `outputs`."""
        start = len(self._cached)
        pages = range(ceil_div(stop, PAGE))
        chunk = Chunk(tokens[start:stop], {}, pages, start, range(start, stop), OutputRequest(outputs, logits=True))
        (logits,) = self._engine.step([chunk])
        self._cached += chunk.keys
        return logits

    def logits(self, tokens: Sequence[int], positions: Sequence[int] | None = None) -> Array:
        """Returns float32 [len(positions), vocab_size]: the logits after those of the tokens, by default the last.

        It computes only the rows after the prefix that `tokens` shares with the last call's.
        """
        tokens = list(map(int, tokens))
        positions = [-1] if positions is None else list(map(int, positions))
        self._check(tokens, positions)
        positions = [position % len(tokens) for position in positions]
        pairs = enumerate(zip(self._cached, tokens, strict=False))
        shared = next((number for number, (old, new) in pairs if old != new), len(self._cached))
        del self._cached[min(shared, *positions) :]

        found: dict[int, Array] = {}
        while pending := set(positions) - found.keys():
            # A step gives logits for its last rows only, so it ends with a position that is wanted.
            first = min(pending)
            reach = min(len(self._cached) + MAX_ROWS, first + MAX_OUTPUTS)
            stop = max((position + 1 for position in pending if position < reach), default=reach)
            rows = range(first, stop)
            found |= zip(rows, self._extend(tokens, stop, len(rows)), strict=True)
        logits = np.stack([found[position] for position in positions])
        if not np.isfinite(logits).all():
            raise ModelError("Whisper's output is not finite. Its weights or the sound's features are out of range.")
        return logits


class WhisperModel(EncoderModel):
    """A Whisper model on the compiled engine. Any number of threads may use one, a window at a time."""

    _shared: ClassVar[Shared["WhisperModel"]] = Shared(EncoderModel._is_open)

    parse_options = staticmethod(parse_options)

    def __init__(self, model: str | os.PathLike[str], **options: Any) -> None:
        parsed = parse_options(options)
        source = CheckpointSource.parse(model, options.get("api_token"), parsed.revision)
        loaded = load_committed(source, parsed, read_whisper_spec)

        def free() -> None:
            loaded.engine.close()
            loaded.plan.release()

        super().__init__(free)
        self._engine = loaded.engine
        self._latest: Window | None = None
        decoder = loaded.engine.spec.decoder
        assert isinstance(decoder.encoder, AudioEncoder)
        self._stride = decoder.encoder.stride
        self.name = str(source.folder or source.name)
        self.folder = loaded.folder
        """The folder with the model's configs and tokenizer."""
        self.target: str = loaded.details["target"]
        """The name of the kernels that it runs, such as sm_87."""
        self.mel_bins = decoder.encoder.mel_bins
        self.max_frames = decoder.encoder.frames
        self.max_tokens = decoder.max_positions
        self.vocab_size = decoder.vocab_size

    @staticmethod
    def from_pretrained(model: str | os.PathLike[str], use_cache: bool = False, **options: Any) -> "WhisperModel":
        """Loads a model. With `use_cache`, the same model and options give the same instance."""
        if not use_cache:
            return WhisperModel(model, **options)
        key = (CheckpointSource.parse(model), parse_options(options))
        return WhisperModel._shared.get(key, lambda: WhisperModel(model, **options))

    def _check(self, features: Array) -> None:
        frames = features.shape[-1] if features.ndim else 0
        if features.shape != (self.mel_bins, frames) or not 0 < frames <= self.max_frames or frames % self._stride:
            raise InputError(
                f"{self.name} reads {self.mel_bins} mel bins by an even number of frames up to {self.max_frames}, "
                f"not features of shape {features.shape}."
            )
        if not np.isfinite(features).all():
            raise InputError("The sound's features are not finite. Look for NaN or infinity among its samples.")

    @contextmanager
    def window(self, features: Array) -> Iterator[Window]:
        """Holds the engine, and encodes log-mel features [mel_bins, frames] unless they are the latest window's."""
        features = np.asarray(features, np.float32)
        self._check(features)
        with self._turn():
            window = self._latest
            if window is None or not np.array_equal(window.features, features):
                self._latest = None  # An encoder that fails has spoilt the old sound's keys too.
                window = self._latest = Window(self._engine, features)
            window.is_held = True
            try:
                yield window
            finally:
                window.is_held = False
