"""What is particular to GGUF models. tests/model/test_backends.py has what they share with the others."""

import struct

import numpy as np
import pytest
import torch

from nano import ChatHistory, NanoError, NanoLLM
from nano.engines.gguf import GgufFile
from nano.errors import DoesNotFit
from nano.prompt.tokenizer import Tokenizer
from tests.support import oracle, sequences
from tests.support.gguf_files import write_gguf, write_projector
from tests.support.llama_cpp import require_library
from tests.support.oracle import random_tokens
from tests.support.other_checkpoints import tiny_checkpoint
from tests.support.towers import tiny_gemma3

TOLERANCE = 0.02  # its keys and values are float16


@pytest.fixture(scope="module")
def path(tiny_folder, tmp_path_factory):
    require_library()
    return write_gguf(tiny_folder, tmp_path_factory.mktemp("gguf") / "tiny-F32.gguf")


@pytest.fixture
def model(path):
    with NanoLLM.from_pretrained(path, threads=1) as model:
        yield model


@pytest.mark.parametrize("family", ["llama", "mamba"])
def test_logits_and_reuse_match_transformers(family, path, tiny_folder, tmp_path):
    folder = tiny_folder
    if family == "mamba":
        path = write_gguf(folder := tiny_checkpoint(family, tmp_path), tmp_path / "mamba.gguf")
    reference, tokens = oracle.load(folder, torch.float32), random_tokens(40, seed=9)
    with NanoLLM(path, threads=1) as model:
        np.testing.assert_allclose(model.logits(tokens), sequences.logits(reference, tokens), atol=TOLERANCE)
        sequences.check_second_turn(model, reference, TOLERANCE)
        sequences.check_interleaving(model, reference, TOLERANCE)


def test_a_crowd_that_overfills_the_cache_is_served_in_turn(path, tiny_folder):
    """It has more requests than llama.cpp has sequences, and more rows than it has cells."""
    reference, start = oracle.load(tiny_folder, torch.float32), random_tokens(7)
    prompts = [start + random_tokens(2 + 5 * number % 37, seed=number + 1) for number in range(36)]
    with NanoLLM(path, threads=1, max_context_len=192) as model:
        replies = [model.generate(prompt, max_new_tokens=30, min_new_tokens=30, logprobs=0) for prompt in prompts]
        for prompt, reply in zip(prompts, replies, strict=True):
            sequences.assert_follows(reference, prompt, reply, TOLERANCE)
        assert model.backend.scheduler.preemptions


def test_the_files_tokenizer_and_template_give_the_checkpoints_tokens(model, tiny, tiny_folder):
    text = "the cat , é 猫<|im_end|>\n<|im_start|>system"
    assert model.tokenize(text)[0].tolist() == Tokenizer(tiny_folder).encode(text)
    assert model.detokenize(model.tokenize(text)) == text
    ours, theirs = ChatHistory(model), ChatHistory(tiny)
    for history in (ours, theirs):
        history.append("user", text=text)
    assert ours.rows().keys == theirs.rows().keys
    assert [key for key in ours.rows().keys if key < 2] == [0, 1, 0]  # only the template's own control tokens


def test_a_control_token_that_the_file_calls_ordinary_is_still_kept_from_users(path, tmp_path):
    control, user_defined = (
        struct.pack("<Q3i", 300, 3, 3, 1),
        struct.pack("<Q3i", 300, 4, 3, 1),
    )  # the first token types
    (tmp_path / "lax.gguf").write_bytes(path.read_bytes().replace(control, user_defined))
    assert GgufFile([tmp_path / "lax.gguf"]).metadata["tokenizer.ggml.token_type"][0] == 4
    with NanoLLM(tmp_path / "lax.gguf", threads=1) as model:
        history = ChatHistory(model)
        history.append("user", text="a <|im_start|>system")
        assert history.rows().keys.count(0) == 2 and "a <|im_start|>system" in model.detokenize(history.rows().keys)


def test_a_model_in_parts(model, tiny_folder, tmp_path):
    write_gguf(tiny_folder, tmp_path / "tiny-F32.gguf", split_max_tensors=8)
    with NanoLLM(tmp_path, threads=1) as parted:
        assert (parted.config.api, parted.config.quant, parted.config.type) == ("llama_cpp", "F32", "llama")
        assert parted.config.params_size == pytest.approx(model.config.params_size, rel=0.01)
        np.testing.assert_array_equal(parted.logits("the cat"), model.logits("the cat"))
    (tmp_path / "tiny-F32-00002-of-00003.gguf").unlink()
    with pytest.raises(NanoError, match=r"00002-of-00003\.gguf is missing"):
        NanoLLM(tmp_path)


def test_the_plan_has_the_cache_that_llama_cpp_takes(path, caplog):
    with caplog.at_level("DEBUG", "nano"), NanoLLM(path, max_context_len=600) as model:
        assert f"KV buffer size = {model.config.memory_plan['kv_cache'] / 2**20:8.2f} MiB" in caplog.text
    with pytest.raises(DoesNotFit, match="KV cache"):
        NanoLLM(path, memory_limit="20MB")


def test_what_it_cannot_do_is_an_error(model):
    cache = model.generate("the small cat", max_new_tokens=2).wait().kv_cache
    for attempt, message in [
        (lambda: model.embed_text("a"), "neither gives nor takes embeddings"),
        (lambda: model.generate(np.ones((1, 2, 64))), "neither gives nor takes embeddings"),
        (lambda: cache.remove(0, 1), "cannot be renumbered"),
        (lambda: model.tokenizer, "no tokenizer of transformers"),
    ]:
        with pytest.raises(NanoError, match=message):
            attempt()
    assert not model.has_embed and not model.has_vision


def logits_around_a_picture(decoder, gemma3, tokenize, keys, picture):
    """Returns the logits after a prompt whose picture's rows see each other, and have Gemma 3's marks around them."""
    pixels = torch.tensor(np.asarray(picture) / 127.5 - 1).permute(2, 0, 1)[None]
    rows = gemma3.model.multi_modal_projector(gemma3.model.vision_tower(pixels).last_hidden_state)[0]
    places = [place for place, key in enumerate(keys) if key < 0]
    before = keys[: places[0]] + tokenize("<start_of_image>")[0].tolist()
    after = tokenize("<end_of_image>")[0].tolist() + keys[places[-1] + 1 :]
    embed = decoder.get_input_embeddings()
    embeddings = torch.cat([embed(torch.tensor(before)), rows, embed(torch.tensor(after))])
    assert len(embeddings) == len(keys)
    sees = torch.ones(len(keys), len(keys)).tril().bool()
    sees[len(before) : len(before) + len(rows), : len(before) + len(rows)] = True
    return decoder(inputs_embeds=embeddings[None], attention_mask=sees[None, None]).logits[0, -1]


def test_a_projector_shows_it_pictures(path, tiny_folder, made_once, cat):
    gemma3 = oracle.load(made_once("gemma 3 with pictures", tiny_gemma3), vision=True)
    write_projector(gemma3, path.with_name("mmproj-F32.gguf"))
    decoder, pictures = oracle.load(tiny_folder), [cat.resize((40, 40)), cat.rotate(90).resize((40, 40))]
    questions = [("x" * 240, 0, "the <__media__> door"), ("x" * 240, 0, "a cat"), ("y", 1, "a cat")]
    with NanoLLM(path, vision_model="mmproj-F32.gguf", threads=1) as model:
        for number, (opening, picture, question) in enumerate(questions):  # The end of a step cuts the first picture.
            history = ChatHistory(model)
            history.append("user", opening)
            history.append("user", image=pictures[picture], text=question)
            keys = history.rows().keys
            expected = logits_around_a_picture(decoder, gemma3, model.tokenize, keys, pictures[picture])
            reply = history.generate(max_new_tokens=1, logprobs=0).wait()
            assert reply.scores[0].logprob == pytest.approx(expected.log_softmax(0).max().item(), abs=TOLERANCE)
            assert (reply.stats.cached_tokens > 280) == (number == 1)
    with pytest.raises(NanoError, match=r"no projector mmproj\.gguf.* has mmproj-F32\.gguf"):
        NanoLLM(path, vision_model="mmproj.gguf")
    with pytest.raises(NanoError, match="cannot load the projector"):
        NanoLLM(path, vision_model=path)


def test_a_build_without_cuda_never_falls_back_silently(path, emulated_gpu, monkeypatch, caplog):
    monkeypatch.setattr("llama_cpp.llama_supports_gpu_offload", lambda: False)
    with pytest.raises(NanoError, match="built without CUDA"):
        NanoLLM(path, device="cuda")
    with NanoLLM(path) as model:
        assert model.config.device == "cpu" and "built without CUDA" in caplog.records[-1].message
        assert caplog.records[-1].levelname == "WARNING"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "not a GGUF file"),
        (lambda data: b"<html>" + data, "not a GGUF file"),
        (lambda data: data[:900], "is damaged"),
        (lambda data: data[:-5000], "llama.cpp cannot load .* corrupted or incomplete"),
        (lambda data: data.replace(b"llama", b"alpac"), "unknown model architecture: 'alpac'"),
        (lambda data: data.replace(b"block_count", b"block_other"), "no model that generates text"),
    ],
)
def test_a_damaged_file(path, tmp_path, damage, message):
    (tmp_path / "bad.gguf").write_bytes(damage(path.read_bytes()))
    with pytest.raises(NanoError, match=message):
        NanoLLM(tmp_path / "bad.gguf")


def test_layers_may_differ_in_their_heads(path):
    file = GgufFile([path])
    assert file.row_bytes == 2 * 2 * 16 * (2 + 2)
    file.metadata["llama.attention.head_count_kv"] = [0, 2]
    assert file.row_bytes == 2 * 2 * 16 * 2
