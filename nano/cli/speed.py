"""Times a loaded model as its users would: with the scheduler, sampling and preprocessing.

Nothing is cached or guessed, since what that gains depends on the text.
"""

import time
from typing import Any

import numpy as np

from nano.backends.response import StreamingResponse
from nano.chat import ChatHistory
from nano.model import NanoLLM

_random = np.random.default_rng(0)


def forget(model: NanoLLM) -> None:
    model.backend.scheduler.call(model.backend.scheduler.cache.clear)


def start_reply(model: NanoLLM, prompt_tokens: int, new_tokens: int) -> StreamingResponse:
    prompt = _random.integers(0, model.config.vocab_size, prompt_tokens)
    lengths: dict[str, Any] = {"max_new_tokens": new_tokens, "min_new_tokens": new_tokens}
    response: StreamingResponse = model.generate(prompt, speculate=False, **lengths)
    return response


def prefill_rate(model: NanoLLM, tokens: int) -> float:
    """Tokens per second, up to the first token of the reply."""
    forget(model)
    return float(start_reply(model, tokens, 1).wait().stats.prefill_rate)


def decode_rate(model: NanoLLM, tokens: int, depth: int = 0, clients: int = 1) -> float:
    """Tokens per second in all, over `tokens` steps that follow `depth` tokens of context."""
    forget(model)
    replies = [start_reply(model, max(depth, 1), tokens + 1) for _ in range(clients)]
    return clients * min(float(reply.wait().stats.decode_rate) for reply in replies)


def picture_seconds(model: NanoLLM, picture: Any = None, question: str = "What is in this picture?") -> float:
    """From a picture that the model has not seen, by default a VGA frame of noise, to the first token of the answer."""
    forget(model)
    picture = _random.integers(0, 256, (480, 640, 3), np.uint8) if picture is None else picture
    history, started = ChatHistory(model), time.perf_counter()
    history.append("user", image=picture, text=question)
    history.generate(max_new_tokens=1).wait()
    return time.perf_counter() - started
