"""Measures how far a quantized model's predictions are from those of the unquantized one."""

import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np

from nano.arrays import Array
from nano.errors import InputError
from nano.files import read_text
from nano.model import NanoLLM

WINDOW_COUNT = 4
WINDOW_TOKENS = 512
_ROWS_AT_ONCE = 32


def _windows(model: NanoLLM, text: str, source: Path) -> list[list[int]]:
    """Cuts the start of the text into windows of tokens. Each begins with the BOS token, if a prompt does."""
    bos = model.tokenize("", add_special_tokens=True)[0, :1].tolist()
    tokens = model.tokenize(text)[0].tolist()
    length = min(WINDOW_TOKENS, model.config.max_length) - len(bos)
    windows = [bos + tokens[first : first + length] for first in range(0, WINDOW_COUNT * length, length)]
    if len(windows[0]) < 2:
        raise InputError(f"{source} has too little text to measure on.")
    return [window for window in windows if len(window) > 1]


def _log_probabilities(logits: Array) -> Array:
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def _compare(logits: Array, saved: IO[bytes], next_tokens: list[int]) -> Array:
    """Compares the model's logits with the reference's, which it reads from `saved`.

    Returns a row for each position: the model's loss, the reference's loss, the KL divergence, and whether the two
    have the same likeliest token.
    """
    reference_logits = np.frombuffer(saved.read(logits.nbytes), np.float32).reshape(logits.shape)
    model = _log_probabilities(logits)
    reference = _log_probabilities(reference_logits)
    targets = (range(len(logits)), next_tokens)
    divergence = (np.exp(reference) * (reference - model)).sum(-1)
    agreement = model.argmax(-1) == reference.argmax(-1)
    return np.stack([-model[targets], -reference[targets], divergence, agreement], axis=1)


def measure_quality(
    path: Path, load: Callable[[], NanoLLM], load_reference: Callable[[], NanoLLM]
) -> dict[str, object]:
    """Compares the two models on a text file. Only one is in memory at a time, so the reference's logits go to disk."""
    text = read_text(path)
    rows = []
    with tempfile.TemporaryFile() as saved:
        with load_reference() as reference:
            windows = _windows(reference, text, path)
            saved.writelines(reference.logits(window[:-1]).tobytes() for window in windows)
        saved.seek(0)
        with load() as model:
            if model.config.vocab_size != reference.config.vocab_size:
                raise InputError(
                    f"{reference.config.name} has another vocabulary, so it is no reference for this model."
                )
            for window in windows:
                logits = model.logits(window[:-1])
                for first in range(0, len(logits), _ROWS_AT_ONCE):
                    span = slice(first, first + _ROWS_AT_ONCE)
                    rows.append(_compare(logits[span], saved, window[1:][span]))
    loss, reference_loss, divergence, agreement = np.concatenate(rows).mean(0).tolist()
    return {
        "model": model.config.name,
        "quantization": model.config.quant,
        "positions": sum(map(len, rows)),
        "weights_mb": round(model.config.params_size, 1),
        "reference_weights_mb": round(reference.config.params_size, 1),
        "perplexity": round(math.exp(loss), 3),
        "reference_perplexity": round(math.exp(reference_loss), 3),
        "mean_kl": round(divergence, 6),
        "top_1_agreement": round(agreement, 4),
    }
