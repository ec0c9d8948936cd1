import json
from pathlib import Path

import numpy as np
import pytest
import torch

import nano
from nano import NanoError, NanoLLM, StreamingResponse
from tests.support import oracle
from tests.support.oracle import random_tokens

COUNTING = "Here are the numbers: 1, 2, 3, 4,"


def test_public_names():
    names = "Agent BotFunctions ChatHistory ChatMessage ClipModel DetectorModel KVCache NanoError NanoLLM Pipeline"
    names += " Plugin Sound SpeechRecognizer StreamingResponse TextEncoderModel Video Voice bot_function"
    assert sorted(nano.__all__) == names.split()


def test_attributes(smollm):
    assert (smollm.has_embed, smollm.has_vision) == (True, False)
    assert json.loads(Path(smollm.config_path).read_text())["hidden_size"] == smollm.config["hidden_size"] == 576
    assert (Path(smollm.model_path) / "model.safetensors").exists()
    assert (smollm.config.api, smollm.config.quant, smollm.config.max_length) == ("mlc", "awq", 4096)


def test_use_cache_shares_an_instance(tiny_folder):
    with NanoLLM.from_pretrained(tiny_folder, use_cache=True) as model:
        assert NanoLLM.from_pretrained(model=f"{tiny_folder}/", api="MLC", use_cache=True, quantization="awq") is model
        assert NanoLLM.from_pretrained(tiny_folder) is not model
    with NanoLLM.from_pretrained(tiny_folder, use_cache=True) as reopened:
        assert reopened.generate("a", streaming=False, min_new_tokens=9)


def test_tokens_and_embeddings(smollm):
    text = "Héllo 猫<|im_end|>"
    tokens = smollm.tokenize(text)
    assert tokens.dtype == np.int32 and tokens.tolist() == [smollm.tokenizer.encode(text)]
    assert smollm.tokenize(text, dtype=torch.int64, return_tensors="pt").dtype == torch.int64
    with pytest.raises(NanoError, match="Did you mean 'truncation'"):
        smollm.tokenize(text, truncaton=True)
    assert smollm.tokenize(text, truncation=True, max_length=2).shape == (1, 2)
    for form in (tokens, tokens[0], tokens[0].tolist(), torch.tensor(tokens)):
        assert smollm.detokenize(form) == text
    assert smollm.detokenize(tokens, skip_special_tokens=True) == "Héllo 猫"

    embedding, same_tokens = smollm.embed_text(text, use_cache=True, return_tokens=True)
    table = oracle.load(smollm.model_path, torch.float32).get_input_embeddings()
    assert embedding.dtype == np.float32 and (same_tokens == tokens).all()
    assert oracle.relative_error(embedding, table(torch.tensor(tokens)).numpy()) < 0.01
    assert torch.equal(smollm.embed_tokens(tokens, return_tensors="pt"), torch.tensor(embedding))


def test_text_tokens_and_embeddings_give_one_reply(tiny, tiny_folder):
    """The embeddings come from another instance, so that this one cannot recognize them as tokens."""
    with NanoLLM(tiny_folder) as other:
        embedding = other.embed_text("the small cat")
    options = {"streaming": False, "min_new_tokens": 20, "max_new_tokens": 20, "detokenize": False}
    forms = ["the small cat", tiny.tokenize("the small cat"), embedding, embedding[0], torch.tensor(embedding)]
    assert len({tuple(tiny.generate(inputs=form, **options)) for form in forms}) == 1


def test_embeddings_are_known_by_content(tiny):
    rows = np.random.default_rng(0).standard_normal((1, 40, 64), np.float32)
    first = tiny.generate(rows, min_new_tokens=9).wait()
    assert tiny.generate(rows.copy(), min_new_tokens=9).wait().tokens == first.tokens
    assert tiny.stats.cached_tokens == 39
    rows[0, 20] *= -1
    tiny.generate(rows).wait()
    assert (tiny.stats.cached_tokens, tiny.stats.input_tokens) == (20, 20)


@pytest.mark.parametrize("api", [{"quantization": "q0f16"}, {"api": "hf"}])
@pytest.mark.parametrize("penalty", [1.0, 1.5])
def test_greedy_replies_equal_those_of_transformers(tiny_folder, api, penalty):
    tokens, options = random_tokens(30), {"max_new_tokens": 25, "min_new_tokens": 20, "repetition_penalty": penalty}
    expected = oracle.load(tiny_folder).generate(torch.tensor([tokens]), **options)[0, 30:].tolist()
    with NanoLLM(tiny_folder, **api) as model:
        assert list(model.generate(tokens, detokenize=False, **options)) == expected


def test_streaming(smollm):
    response = smollm.generate(COUNTING, max_new_tokens=9)
    assert isinstance(response.wait(), StreamingResponse)
    assert response.text == response.delta == " 5, 6, 7,"
    assert list(response) == [" ", "5", ",", " ", "6", ",", " ", "7", ","]
    assert (response.delta, response.eos, response.finish_reason) == ("", True, "length")
    assert (response.input, response.model, len(response.tokens)) == (COUNTING, smollm, 9)
    assert smollm.stats["output_tokens"] == 9 and smollm.stats["decode_rate"] > 0


def test_a_response_can_be_fed_by_hand(smollm):
    response = StreamingResponse(smollm, "question")
    response.add_tokens(smollm.tokenize("a 猫"))
    assert response.text == "a 猫"


def test_stops(smollm):
    seven, six_comma = smollm.tokenize("7")[0, 0], smollm.tokenize("6,")[0].tolist()
    for stops, text in ([", 7"], " 5, 6"), ("6", " 5, "), ([seven], " 5, 6, "), ([six_comma], " 5, "):
        response = smollm.generate(COUNTING, stop_tokens=stops)
        assert ("".join(response), response.finish_reason) == (text, "stop")
    assert smollm.generate(COUNTING, streaming=False, stop_tokens=[", "], min_new_tokens=5) == " 5, 6"


def test_the_end_token_is_not_text_and_min_new_tokens_holds_it_off(smollm):
    prompt = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"
    response = smollm.generate(prompt).wait()
    assert response.tokens[-1] == 2 and "<|" not in response.text and response.finish_reason == "stop"
    for options in ({}, {"repetition_penalty": 1.01}):
        least = len(response.tokens) + 5
        assert 2 not in smollm.generate(prompt, min_new_tokens=least, max_new_tokens=least, **options).wait().tokens


def test_stop_ends_a_reply_early(smollm):
    response = smollm.generate(COUNTING, max_new_tokens=3000, min_new_tokens=3000)
    next(response)
    response.stop()
    assert response.stopping and response.wait().stopped
    assert response.finish_reason == "cancelled" and len(response.tokens) < 3000


def test_what_a_function_returns_joins_the_reply_and_the_context(smollm):
    seen = []

    def skip_ahead(text):
        seen.append(text)
        return "20, 21, 22," if text == " 5," else None

    assert smollm.generate(COUNTING, streaming=False, functions=[skip_ahead], max_new_tokens=6) == " 5, 20, 21, 22, 23"
    assert seen[:3] == [" ", " 5", " 5,"]


def test_sampling_follows_its_seed(tiny):
    def draw(**options):
        return tiny.generate("the", streaming=False, min_new_tokens=30, max_new_tokens=30, **options)

    assert draw(do_sample=True, seed=1) == draw(do_sample=True, seed=1) != draw(do_sample=True, seed=2)
    assert draw(do_sample=True) != draw(do_sample=True)
    for narrow in ({"top_k": 1}, {"top_p": 0}, {"min_p": 1}, {"temperature": 0}):
        assert draw(do_sample=True, **narrow) == draw()


def test_a_reply_ends_where_the_context_does(tiny):
    response = tiny.generate(random_tokens(635), min_new_tokens=5).wait()
    assert (len(response.tokens), response.finish_reason, len(response.kv_cache)) == (5, "length", 640)


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ("a", {"temprature": 1}, "Did you mean 'temperature'"),
        ("a", {"max_new_tokens": "9"}, "whole number"),
        ("a", {"top_p": 95}, "from 0 to 1"),
        ("a", {"temperature": float("nan")}, "temperature must be"),
        ("a", {"min_new_tokens": 200}, "max_new_tokens must be at least"),
        ("a", {"stop_tokens": [""]}, "empty entry"),
        ("a", {"functions": ["time"]}, "callables"),
        ("a", {"cache_position": 5}, "Pass kv_cache"),
        ("", {}, "empty"),
        ("\ud800", {}, "not valid Unicode"),
        (None, {}, "must be text"),
        ([5] * 640, {}, "640 tokens, but must fit in a context of 640"),
        ([300], {}, "not a token"),
        ([-1], {}, "not a token"),
        (np.array([[1, 2], [3, 4]]), {}, r"shape \[N\]"),
        (np.zeros((1, 3, 63)), {}, r"shape \[1, N, 64\]"),
        (np.full((1, 3, 64), np.inf), {}, "NaN or infinity"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_bad_requests_are_refused_at_once(tiny, inputs, options, message):
    with pytest.raises(NanoError, match=message):
        tiny.generate(inputs, **options)
    assert tiny.generate("a", max_new_tokens=1).wait().tokens


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantisation": "q4"}, "Did you mean 'quantization'"),
        ({"quantization": "q4f16"}, "Did you mean 'q4f16_1'"),
        ({"api": "trt"}, "Choose from"),
        ({"api": "hf", "quantization": "q4"}, "unquantized"),
        ({"threads": 0}, "at least 1"),
        ({"max_context_len": 641}, "at most 640"),
        ({"vision_model": "openai/clip"}, "is for LLaVA"),
        ({"calibration": "absent.txt"}, "there is none at"),
        ({"calibration": __file__, "quantization": "q4"}, "is for quantization awq or smoothquant"),
    ],
)
def test_bad_load_options(tiny_folder, options, message):
    with pytest.raises(NanoError, match=message):
        NanoLLM.from_pretrained(tiny_folder, **options)


def test_embed_image(tiny_vlm, tiny_vlm_folder, tiny, cat):
    assert tiny_vlm.embed_image(cat).shape == (1, 25, 64)
    assert tiny_vlm.embed_image(cat, return_tensors="pt", image_detail="high").shape == (1, 125, 64)
    with NanoLLM(tiny_vlm_folder, vision_scaling="crop") as cropping:
        np.testing.assert_array_equal(cropping.embed_image(cat), tiny_vlm.embed_image(cat.crop((75, 0, 375, 300))))
    with pytest.raises(NanoError, match="cannot see pictures"):
        tiny.embed_image(cat)
