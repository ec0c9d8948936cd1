"""Finds the answer to a question in a text, from each token's logits for being its start and its end."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nano.arrays import Array
from nano.model.sentence_settings import softmax
from nano.prompt.encoder_inputs import Window

MAX_ANSWER_TOKENS = 30


@dataclass(frozen=True)
class Answer:
    """The words of a context that answer a question. They are `context[start:end]`."""

    text: str
    score: float
    start: int
    end: int
    no_answer_score: float
    """The score for the context having no answer. It means something only if the model was trained to say so."""


def _best_span(window: Window, logits: Array) -> tuple[float, int, int, float]:
    """Returns the score of a window's best answer, its range of characters, and the score of there being none."""
    count = len(window.words)
    # The first token stands for no answer, so it takes part in the softmax. The question's tokens do not.
    starts, ends = softmax(logits[:, [0, *range(window.first, window.first + count)]])
    scores = np.tril(np.triu(np.outer(starts[1:], ends[1:])), MAX_ANSWER_TOKENS - 1)
    first, last = divmod(int(scores.argmax()), count)
    return float(scores[first, last]), window.words[first][0], window.words[last][1], float(starts[0] * ends[0])


def best_answer(context: str, windows: Sequence[Window], logits: Sequence[Array]) -> Answer:
    """Returns the best answer in any window, widened to whole words. Each window's logits are [2, tokens]."""
    spans = list(map(_best_span, windows, logits))
    score, start, end, _ = max(spans)
    return Answer(context[start:end], score, start, end, min(span[-1] for span in spans))
