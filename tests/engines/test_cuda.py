"""Whole tiny models on the GPU, against transformers in float64."""

import re

import numpy as np
import pytest
import torch

from nano import NanoError, NanoLLM
from nano.cache.prefix import Move
from nano.engines import self_test
from nano.engines.protocol import Chunk, OutputRequest
from nano.media.tiling import cut
from nano.weights.schemes import SCHEMES
from tests.support import oracle
from tests.support.oracle import random_tokens, relative_error

CLOSE = 5e-3


def errors_through_a_conversation(model, folder):
    """Prefill, batched decode, a fork and a removal, as the scheduler would ask for them."""
    engine, reference = model.backend.scheduler.engine, oracle.with_rounded_weights(folder, SCHEMES["q4"])
    first, second, branch = random_tokens(72, seed=1), random_tokens(22, seed=2), random_tokens(3, seed=3)
    mine, theirs, forked = [9, 2, 7, 4, 0], [5, 8], [9, 2, 6]

    def step(*parts):
        chunks = [
            Chunk(new, {}, pages, at, range(at, at + len(new)), OutputRequest(1, logits=True))
            for new, pages, at in parts
        ]
        return np.concatenate(engine.step(chunks))

    def slot(pages, row):
        return pages[row // 16] * 16 + row % 16

    def last(tokens):
        return oracle.logits(reference, tokens)[-1]

    errors = {
        "prefill": relative_error(
            step((first[:70], mine, 0), (second[:20], theirs, 0)), [last(first[:70]), last(second[:20])]
        )
    }
    step((first[70:71], mine, 70), (second[20:21], theirs, 20))
    errors["decode"] = relative_error(
        step((second[21:], theirs, 21), (first[71:], mine, 71)), [last(second), last(first)]
    )
    engine.move([Move(slot(mine, row), slot(forked, row), 0) for row in range(32, 37)])
    errors["fork"] = relative_error(step((branch, forked, 37))[0], last(first[:37] + branch))
    engine.move([Move(slot(mine, row), slot(mine, row - 25), -25) for row in range(30, 72)])
    errors["removal"] = relative_error(
        step((branch, mine, 47))[0], oracle.after_removal(reference, first, 5, 30, branch)[-1]
    )
    return errors


@pytest.mark.gpu
def test_a_language_model(gpu, tiny_folder):
    with NanoLLM(tiny_folder, device="cuda", quantization="q4") as model:
        errors = errors_through_a_conversation(model, tiny_folder)
    assert max(errors.values()) < CLOSE, errors


@pytest.mark.gpu
def test_a_vision_model_from_picture_to_logits(gpu, tiny_vlm_folder, cat):
    reference = oracle.load(tiny_vlm_folder, vision=True)
    tokens = [*random_tokens(4), *[reference.config.image_token_id] * 25, *random_tokens(3, seed=1)]
    with NanoLLM(tiny_vlm_folder, device="cuda", quantization="q0f16") as model:
        _, (tile,) = cut(model.backend.pictures.tiling, cat, "low")
        rows = [model.embed_tokens(tokens[:4]), model.embed_image(cat), model.embed_tokens(tokens[-3:])]
        found = model.logits(np.concatenate(rows, axis=1))
    pixels = torch.tensor(tile).permute(2, 0, 1)[None, None].double()
    assert relative_error(found, reference(torch.tensor([tokens]), pixel_values=pixels).logits[0].numpy()) < CLOSE


@pytest.mark.gpu
def test_replies_at_once_follow_the_reference(gpu, tiny_folder):
    """Near-ties may go either way, so each chosen token need only be as good as the reference's best."""
    reference, prompts = (
        oracle.with_rounded_weights(tiny_folder, SCHEMES["q4"]),
        [random_tokens(n, n) for n in (3, 20, 45)],
    )
    with NanoLLM(tiny_folder, quantization="q4") as model:
        assert model.config.device == "cuda"
        replies = [model.generate(prompt, max_new_tokens=8, min_new_tokens=8) for prompt in prompts]
        for prompt, reply in zip(prompts, [reply.wait().tokens for reply in replies], strict=True):
            logits = oracle.logits(reference, prompt + reply)[-9:-1]
            logits[:, 1] = -np.inf
            assert (logits.max(1) - logits[range(8), reply] < 0.02).all()


BUGS = {
    "no barriers": (r"__syncthreads\(\);", ""),
    "a wrong shuffle": (r"(__shfl_xor_sync\(.*), 2\);", r"\1, 4);"),
    "swapped fragments": (r"(mma_16x8x16\([^,]+, \w+), (\w+), (\w+),", r"\1, \3, \2,"),
}


def plant(emulated_gpu, bug):
    def change(source):
        changed, count = re.subn(*BUGS[bug], source)
        assert count
        return changed

    emulated_gpu.plant = change


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_refused_at_load_and_fails_the_comparison(emulated_gpu, tiny_folder, monkeypatch, bug):
    plant(emulated_gpu, bug)
    makes_nan = bug == "a wrong shuffle"  # The softmax gets another query's peak, and overflows.
    with pytest.raises(NanoError, match=f"failed the self-test.*{'met NaN' if makes_nan else 'is off by'}"):
        NanoLLM(tiny_folder, quantization="q4")
    assert emulated_gpu.state.allocated == 0
    monkeypatch.setattr(self_test, "check", lambda *arguments: None)
    with NanoLLM(tiny_folder, quantization="q4") as model:
        if makes_nan:
            with pytest.raises(NanoError, match="not finite"):
                errors_through_a_conversation(model, tiny_folder)
        else:
            assert not any(error < CLOSE for error in errors_through_a_conversation(model, tiny_folder).values())


def test_greedy_decoding_is_one_replay_a_token_and_copies_back_no_logits(emulated_gpu, tiny_folder):
    state = emulated_gpu.state
    with NanoLLM(tiny_folder, quantization="q4") as model:
        replays, copied = state.replays, state.bytes_to_host
        model.generate([20], max_new_tokens=10, min_new_tokens=10, speculate=False).wait()
        assert (state.replays - replays, state.bytes_to_host - copied) == (10, 10 * (128 + 16))  # tokens, and the flag
    assert (state.allocated, state.handles) == (0, 0)


def test_the_plan_covers_what_the_gpu_allocates(emulated_gpu, tiny_folder):
    with NanoLLM(tiny_folder, quantization="q4") as model:
        planned = sum(model.config.memory_plan[item] for item in ("weights", "kv_cache", "scratch"))
        assert 0.85 * planned < emulated_gpu.state.allocated < 1.15 * planned


def test_a_gpu_fault_reaches_the_reader(emulated_gpu, tiny_folder):
    with (
        NanoLLM(tiny_folder, quantization="q4") as model,
        pytest.raises(NanoError, match=r"cuEventSynchronize failed.*700"),
    ):
        emulated_gpu.state.fault = 700
        model.generate("a", streaming=False)


def test_running_out_of_memory_frees_what_was_taken(emulated_gpu, tiny_folder):
    emulated_gpu.state.capacity = 500_000
    with pytest.raises(NanoError, match="out of memory"):
        NanoLLM(tiny_folder, quantization="q4")
    assert (emulated_gpu.state.allocated, emulated_gpu.state.handles) == (0, 0)


def test_steps_of_every_size_find_their_graphs_built(emulated_gpu, tiny_folder):
    with NanoLLM(tiny_folder, quantization="q4") as model:
        engine, built = model.backend.scheduler.engine, emulated_gpu.state.graphs_built
        emulated_gpu.watch_blocks(lambda *block: False)  # Only the graphs matter here.
        for rows in (1, 2, 7, 9, 17, 33, 65, 129, 256):
            engine.move([Move(row, row + 256, 0) for row in range(rows)])
            for outputs in {min(rows, count) for count in (0, 1, 3, 9, 32)}:
                engine.step([Chunk([5] * rows, {}, range(16), 0, range(rows), OutputRequest(outputs))])
        assert emulated_gpu.state.graphs_built == built


@pytest.mark.parametrize("staging", [1 << 21, 1000])
def test_no_copy_with_pageable_memory_holds_the_gil(emulated_gpu, tiny_folder, monkeypatch, staging):
    """The small staging buffer makes most copies take the path that a large picture's takes."""
    monkeypatch.setattr("nano.runtime.cuda._STAGING_BYTES", staging)
    with NanoLLM(tiny_folder, quantization="q4") as model:  # whose self-test checks what is copied
        model.generate([20], max_new_tokens=2, do_sample=True).wait()
    assert emulated_gpu.state.pageable_bytes_with_gil == 0
