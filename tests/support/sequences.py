"""Checks of an engine's handling of sequences, against a model of transformers that has no cache."""

import numpy as np
import torch

from tests.support.oracle import random_tokens

EIGHT = {"max_new_tokens": 8, "min_new_tokens": 8, "logprobs": 0}


def logits(reference, tokens):
    return reference(torch.tensor([tokens]), use_cache=False).logits[0]


def assert_follows(reference, prompt, response, tolerance):
    """Each token is the reference's choice, near-ties aside, and has the reference's probability."""
    tokens = response.wait(60).tokens
    scores = logits(reference, prompt + tokens[:-1])[len(prompt) - 1 :].log_softmax(-1).numpy()
    chosen = scores[range(len(tokens)), tokens]
    np.testing.assert_allclose([score.logprob for score in response.scores], chosen, atol=tolerance)
    np.testing.assert_allclose(chosen, np.delete(scores, 1, axis=1).max(-1), atol=tolerance)  # the end is held off


def check_second_turn(model, reference, tolerance):
    first = random_tokens(270)  # more than one step takes
    reply = model.generate(first, **EIGHT)
    assert_follows(reference, first, reply, tolerance)
    second = first + reply.tokens + random_tokens(5, seed=1)
    reply = model.generate(second, **EIGHT)
    assert_follows(reference, second, reply, tolerance)
    assert (reply.stats.cached_tokens, reply.stats.input_tokens) == (277, 6)


def check_interleaving(model, reference, tolerance):
    """More requests than a recurrent model has seats. They begin alike, and branch inside a page."""
    start = random_tokens(21, seed=2)
    model.generate(start, max_new_tokens=0).wait()
    prompts = [start + random_tokens(3 + 9 * number, seed=3 + number) for number in range(6)]
    with model.backend.scheduler.queue.changed:  # so that all arrive before the first step
        replies = [model.generate(prompt, **EIGHT) for prompt in prompts]
    for prompt, reply in zip(prompts, replies, strict=True):
        assert_follows(reference, prompt, reply, tolerance)
    assert replies[0].stats.cached_tokens == len(start)
