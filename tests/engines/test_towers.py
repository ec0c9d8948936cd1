"""Pictures and clips in the newer families, as tiny random checkpoints, against transformers and its processors."""

import numpy as np
import pytest
import torch
from huggingface_hub import snapshot_download

from nano import ChatHistory, NanoLLM
from nano.model.defaults import VIDEO_MODEL
from tests.support import oracle
from tests.support.oracle import random_tokens, relative_error
from tests.support.other_checkpoints import tiny_mllama, tiny_qwen2_5_vl
from tests.support.processors import processors
from tests.support.towers import SEEING, tiny_mistral3
from tests.support.video import write_video

CLOSE = 6e-3
"""Weights and the cache have 11 bits, and torchvision's resizing may differ from Pillow's by one level in 255."""
QUESTION = {"type": "text", "text": "the red door"}
SMALL_VIDEO_MODEL = VIDEO_MODEL.replace("500M", "256M")


@pytest.fixture(scope="module")
def process():
    with processors() as function:
        yield function


@pytest.fixture
def folder(made_once, name):
    return made_once(name, SEEING[name])


def chat_of(model, content):
    history = ChatHistory(model)
    for part in content:
        history.append("user", **{part["type"]: part[part["type"]]})
    return history


def assert_same_prompt(history, inputs, config):
    """The rows of pictures and clips have keys of their own, where transformers has a placeholder."""
    ids = inputs["input_ids"][0].tolist()
    placeholders = {config.image_token_id, getattr(config, "video_token_id", None)}
    assert [max(key, -1) for key in history.rows().keys] == [-1 if id_ in placeholders else id_ for id_ in ids]


def assert_sees_alike(model, folder, content, process):
    """Checks the prefill, and then a reply whose tokens are decoded from the cache."""
    inputs, history = process(folder, content), chat_of(model, content)
    reference = oracle.load(folder, vision=True, attn_implementation="eager")
    assert_same_prompt(history, inputs, reference.config)
    reply = history.generate(max_new_tokens=5, min_new_tokens=5, logprobs=0).wait()
    length = inputs["input_ids"].shape[1]
    for name, filler in {"input_ids": reply.tokens, "attention_mask": [1] * 5}.items():
        inputs[name] = torch.cat([inputs[name], torch.tensor([filler])], 1)
    for name in inputs.keys() & {"token_type_ids", "mm_token_type_ids"}:
        inputs[name] = torch.nn.functional.pad(inputs[name], (0, 5))
    expected = reference(**inputs).logits[0]
    found = model.logits(chat_of(model, content).embed_chat()[0])
    assert relative_error(found, expected[:length].numpy()) < CLOSE
    scores = expected[length - 1 : -1].log_softmax(-1)[range(5), reply.tokens]
    np.testing.assert_allclose([score.logprob for score in reply.scores], scores, atol=0.04)


def two_pictures(cat):
    first, second = ({"type": "image", "image": cat.resize(size)} for size in ((70, 45), (16, 24)))
    return [first, QUESTION, second, QUESTION]


@pytest.mark.parametrize("name", [name for name in SEEING if "video" not in name])
def test_a_chat_about_two_pictures(folder, cat, process):
    with NanoLLM(folder, quantization="q0f16", image_detail="high") as model:
        assert_sees_alike(model, folder, two_pictures(cat), process)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["gemma 3 with pictures", "gemma 4 with pictures"])
def test_a_picture_on_the_gpu(folder, cat, process, gpu):
    with NanoLLM(folder, quantization="q0f16", device="cuda") as model:
        assert_sees_alike(model, folder, two_pictures(cat)[:2], process)


@pytest.mark.parametrize("name", ["gemma 3 with pictures"])
def test_a_picture_that_sees_itself_is_never_cut_by_the_end_of_a_step(folder, cat, process):
    with NanoLLM(folder, quantization="q0f16") as model:
        words = "x" * (model.config.prefill_chunk_size - 20)
        assert_sees_alike(model, folder, [{"type": "text", "text": words}, *two_pictures(cat)[:2]], process)


@pytest.mark.parametrize("name", ["qwen3.5 with pictures", "lfm2-vl"])
def test_questions_about_one_frame_share_the_state_after_it(folder, cat):
    with NanoLLM(folder, quantization="q0f16") as model:
        first, second = (chat_of(model, [two_pictures(cat)[0], {"type": "text", "text": text}]) for text in "ab")
        picture_end = max(row for row, key in enumerate(second.rows().keys) if key < 0) + 1
        first.generate(max_new_tokens=9).wait()
        assert second.generate(max_new_tokens=1).wait().stats.cached_tokens >= picture_end


ON_TRANSFORMERS = {"mllama": tiny_mllama, "qwen2.5-vl": tiny_qwen2_5_vl} | {
    name: SEEING[name] for name in ("qwen3.5 with pictures", "gemma 3 with pictures", "gemma 4 with pictures")
}


@pytest.mark.parametrize("name", ON_TRANSFORMERS)
def test_api_hf_shows_pictures_through_the_models_own_processor(made_once, name, cat, process):
    folder, content = made_once(name, ON_TRANSFORMERS[name]), two_pictures(cat)
    reference = oracle.load(folder, vision=True)
    with NanoLLM(folder, api="hf", threads=1) as model:
        for parts in (content[:2], content):
            reply = chat_of(model, parts).generate(max_new_tokens=6, min_new_tokens=6, logprobs=0).wait()
            options = {"min_new_tokens": 6, "max_new_tokens": 6, "output_logits": True, "return_dict_in_generate": True}
            expected = reference.generate(**process(folder, parts), do_sample=False, **options)
            assert reply.tokens == expected.sequences[0, -6:].tolist()
            scores = torch.cat(expected.logits).log_softmax(-1)[range(6), reply.tokens]
            np.testing.assert_allclose([score.logprob for score in reply.scores], scores, atol=0.02)


def test_ministral_3_runs_as_text(made_once):
    folder, tokens = made_once("mistral3", tiny_mistral3), random_tokens(40)
    with NanoLLM(folder, quantization="q0f16") as model:
        assert not model.has_vision
        assert relative_error(model.logits(tokens), oracle.logits(oracle.load(folder, vision=True), tokens)) < 3e-3


def moving_cat(path, cat, frames):
    write_video(path, [cat.rotate(7 * number) for number in range(frames)])
    return {"type": "video", "video": path}


@pytest.mark.parametrize("name", ["qwen3.5 with pictures", "qwen3-vl with video"])
@pytest.mark.parametrize("frames", [27, 62])
def test_a_clip_beside_a_picture(folder, cat, process, tmp_path, frames):
    """The shorter clip gives an odd number of frames. The longer one shows each of its frames smaller."""
    clip = moving_cat(tmp_path / "clip.mp4", cat, frames)
    with NanoLLM(folder, quantization="q0f16", image_detail="high") as model:
        assert_sees_alike(model, folder, [clip, QUESTION, two_pictures(cat)[2], QUESTION], process)


def test_smolvlm2_gets_the_prompt_and_the_pixels_of_its_processor(cat, process, tmp_path):
    content = [moving_cat(tmp_path / "clip.mp4", cat, 34), {"type": "text", "text": "What animal is it?"}]
    with NanoLLM(SMALL_VIDEO_MODEL, quantization="q8f16_0") as model:
        history = chat_of(model, content)
        inputs = process(snapshot_download(SMALL_VIDEO_MODEL, allow_patterns=["*.json", "*.txt"]), content)
        assert_same_prompt(history, inputs, model.config)
        rows = history.rows()
        batches = dict.fromkeys(tile.media for tile in rows.tiles.values())
        pixels = np.stack([frame for batch in batches for frame in batch.preprocess()])
        assert np.abs(pixels - inputs["pixel_values"][0].permute(0, 2, 3, 1).numpy()).mean() < 0.01
        assert "cat" in history.generate(streaming=False, max_new_tokens=12).lower()
