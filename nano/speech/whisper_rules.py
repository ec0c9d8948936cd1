"""The rules on which token Whisper may write next, and the checks that find it in a loop."""

import re
import zlib
from collections.abc import Sequence

import numpy as np

from nano.arrays import Array
from nano.speech.whisper_tokens import SECONDS_PER_TIMESTAMP, WhisperTokens

_LATEST_FIRST_TIMESTAMP = round(1.0 / SECONDS_PER_TIMESTAMP)
_LOOP_REPEATS = 3
_LOOP_TOKENS = 12


def log_sum_exp(logits: Array) -> float:
    largest = float(logits.max())
    if largest == -np.inf:
        return largest
    return largest + float(np.log(np.exp(logits - largest).sum()))


def mask_logits(logits: Array, written: Sequence[int], tokens: WhisperTokens, timestamps: bool) -> None:
    """Sets the logits of the tokens that may not follow `written` to minus infinity."""
    logits[tokens.symbols] = -np.inf
    logits[tokens.start : tokens.first_timestamp] = -np.inf
    if not written:
        logits[[tokens.space, tokens.end]] = -np.inf
    if timestamps:
        _apply_timestamp_rules(logits, written, tokens)
    else:
        logits[tokens.first_timestamp :] = -np.inf


def _apply_timestamp_rules(logits: Array, written: Sequence[int], tokens: WhisperTokens) -> None:
    """Puts each segment between two timestamps, which never fall and never give it a length of zero."""
    first = tokens.first_timestamp
    if not written:
        logits[:first] = -np.inf
        logits[first + _LATEST_FIRST_TIMESTAMP + 1 :] = -np.inf
        return
    latest = next(token for token in reversed(written) if token >= first)
    if written[-1] < first:  # within a segment
        logits[first : latest + 1] = -np.inf
    elif len(written) > 1 and written[-2] < first:  # after its end
        logits[: tokens.end] = -np.inf
        logits[first:latest] = -np.inf
    else:  # after its start
        logits[first:] = -np.inf
    if log_sum_exp(logits[first:]) > logits[:first].max():
        logits[:first] = -np.inf


def compression_ratio(text: str) -> float:
    data = text.encode()
    return len(data) / len(zlib.compress(data))


def is_doubled(text: str) -> bool:
    """Returns whether a text starts over and goes on alike to its end, as it does when the context is too short."""
    letters = re.sub(r"\W", "", text.lower())
    return any(letters.startswith(letters[start:]) for start in range(1, len(letters) * 2 // 3 + 1))


def loop_start(text_tokens: Sequence[int]) -> int | None:
    """Returns the index at which the tokens begin to repeat themselves, if they end in a loop."""
    sequence = np.asarray(text_tokens)
    for period in range(1, len(sequence) // _LOOP_REPEATS + 1):
        differences = np.flatnonzero(sequence[period:] != sequence[:-period])
        first_round = int(differences[-1]) + 1 if len(differences) else 0
        if len(sequence) - first_round >= max(_LOOP_REPEATS * period, _LOOP_TOKENS):
            return first_round + period
    return None
