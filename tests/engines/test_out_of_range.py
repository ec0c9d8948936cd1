"""NaN and overflow on the GPU end the request that caused them, and no other."""

import threading

import numpy as np
import pytest

from nano import NanoError, NanoLLM
from nano.engines.protocol import Chunk, OutputRequest
from tests.support.oracle import random_tokens

pytestmark = pytest.mark.gpu
OPTIONS = {"max_new_tokens": 3, "min_new_tokens": 3}


@pytest.fixture
def model(gpu, tiny_folder):
    with NanoLLM(tiny_folder, quantization="q4", device="cuda") as model:
        yield model


def with_value(model, tokens, value):
    embedding = np.array(model.embed_tokens(tokens))
    embedding[0, 2, 5] = value
    return embedding


def spoil(model, tensor, value):
    """Overwrites the start of a tensor on the GPU, and returns the function that puts it right."""
    runtime = model.backend.scheduler.engine._runtime
    data = np.asarray(value).reshape(-1).view(np.uint8)
    before = np.empty_like(data)
    runtime._gpu.enter()
    runtime._copy_out(runtime._addresses[tensor], before)
    runtime._copy_in(runtime._addresses[tensor], data)
    return lambda: runtime._copy_in(runtime._addresses[tensor], before)


def test_a_bad_row_ends_its_own_request_and_leaves_the_others_and_the_pages_right(model):
    prompts = [random_tokens(count, seed=count) for count in (4, 18)]
    expected = [model.generate(prompt, **OPTIONS).wait().tokens for prompt in prompts]
    scheduler, release = model.backend.scheduler, threading.Event()
    sizes, step = [], scheduler.engine.step
    scheduler.engine.step = lambda chunks: sizes.append(len(chunks)) or (release.wait(60) and step(chunks))
    good = [model.generate(prompt, **OPTIONS) for prompt in prompts]
    bad = [
        model.generate(with_value(model, prompts[1], 3e30), **OPTIONS, **sampling)
        for sampling in ({}, {"do_sample": True}, {"do_sample": True, "temperature": 2.0})
    ]
    release.set()
    for reply in bad:
        with pytest.raises(NanoError, match="not finite"):
            reply.wait()
    assert max(sizes) > 2 and scheduler.breakdown is None
    assert [reply.wait().tokens for reply in good] == expected
    assert [model.generate(prompt, **OPTIONS).wait().tokens for prompt in prompts] == expected


def test_each_place_where_numbers_can_go_wrong_is_reported_and_poisons_no_page(model):
    engine = model.backend.scheduler.engine

    def step(rows, want):
        return engine.step([Chunk(random_tokens(rows), {}, [0, 1], 0, range(rows), want)])[0]

    expected = step(3, OutputRequest(1, logits=True))
    faults = [
        ("decoder.embedding", np.full(32, np.nan, np.float16)),  # the scales of the first 32 tokens
        ("decoder.0.attention_norm", np.float32(1e7)),  # an operand overflows
        ("decoder.0.qkv", np.float16(np.inf)),  # a query
        ("decoder.1.up", np.float16(np.nan)),
        ("decoder.1.down", np.float16(np.nan)),  # only the final norm sees it
        ("decoder.head", np.float16(np.nan)),  # one logit
    ]
    for number, (tensor, value) in enumerate(faults):
        restore = spoil(model, tensor, value)
        with pytest.raises(NanoError, match="not finite"):
            step(20, OutputRequest(1, logits=number % 2 == 0))
        restore()
        np.testing.assert_array_equal(step(3, OutputRequest(1, logits=True)), expected, tensor)


def test_a_tower_reports_it_too_and_the_next_picture_is_right(gpu, tiny_vlm_folder):
    pixels = np.random.default_rng(0).normal(size=(24, 24, 3)).astype(np.float32)
    with NanoLLM(tiny_vlm_folder, quantization="q0f16", device="cuda") as model:
        engine = model.backend.scheduler.engine
        engine.encode_tile(pixels)
        expected = engine.read_tile()
        for value in (np.nan, 1e6):
            with pytest.raises(NanoError, match="not finite"):
                engine.encode_tile(np.full((36, 36, 3), value, np.float32))
            engine.encode_tile(pixels)
            np.testing.assert_array_equal(engine.read_tile(), expected)
