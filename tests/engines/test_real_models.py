"""The real 135M and vision models against transformers in float32."""

import pydoc_data.topics
import re

import pytest
import skimage.data
import torch
from PIL import Image

from nano import ChatHistory, NanoError, NanoLLM
from nano.architectures.families import read_spec
from nano.builder.compile import reference_engine
from nano.engines import self_test
from nano.weights.bundle import Bundle
from nano.weights.source import read_config
from tests.support import oracle
from tests.support.checkpoints import GPT2, SMOLLM, SMOLVLM

PROSE = re.sub(r"\s+", " ", pydoc_data.topics.topics["execmodel"])
"""English from Python's own manual, which calibration has not seen."""


@pytest.fixture(scope="module")
def prose(smollm):
    return smollm.tokenize(PROSE)[0, :512]


@pytest.fixture(scope="module")
def expected(prose):
    return oracle.logits(oracle.load(SMOLLM, torch.float32), prose)


def test_unquantized_logits(prose, expected):
    with NanoLLM(SMOLLM, quantization="q0f16") as model:
        assert oracle.mean_kl(expected, model.logits(prose)) < 0.001


def round_like_llama_cpp(weights, bits):
    """Q4_0 and Q8_0, from their definitions."""
    groups = weights.reshape(-1, 32)
    extreme = groups.gather(1, groups.abs().argmax(1, keepdim=True))
    scale = extreme / -8 if bits == 4 else extreme.abs() / 127
    levels = (groups / scale).nan_to_num().round().clamp(max=7 if bits == 4 else 127)
    return (levels * scale.half().float()).reshape(weights.shape)


@pytest.fixture(scope="module")
def q4_0(prose, expected):
    """The KL and the bytes of Q4_0 with an 8-bit head."""
    peer, size = oracle.load(SMOLLM, torch.float32), 0
    for name, weight in peer.named_parameters():
        bits = 32 if weight.ndim == 1 else 4 if ".layers." in name else 8
        size += weight.numel() * (bits + 0.5 * (bits < 32)) / 8
        weight.data = round_like_llama_cpp(weight, bits) if bits < 32 else weight
    return oracle.mean_kl(expected, oracle.logits(peer, prose)), size


def test_q4_is_as_good_as_q4_0(prose, expected, q4_0):
    with NanoLLM(SMOLLM, quantization="q4") as model:
        assert oracle.mean_kl(expected, model.logits(prose)) < 1.1 * q4_0[0]


def test_awq_nearly_halves_the_kl_of_q4_0_in_the_same_bytes(smollm, prose, expected, q4_0):
    assert smollm.config.quant == "awq" and smollm.config.params_size <= q4_0[1] / 1e6
    assert oracle.mean_kl(expected, smollm.logits(prose)) <= 0.55 * q4_0[0]


def test_smoothquant_loses_under_1_percent_of_perplexity(prose, expected):
    def perplexity(logits):
        return torch.nn.functional.cross_entropy(torch.tensor(logits[:-1]), torch.tensor(prose[1:]).long()).exp()

    with NanoLLM(SMOLLM, quantization="smoothquant") as model:
        assert perplexity(model.logits(prose)) < 1.01 * perplexity(expected)


def test_gpt2():
    with NanoLLM(GPT2, quantization="q0f16") as model:
        tokens = model.tokenize(PROSE)[0, :100]
        reference = oracle.load(GPT2, torch.float32)
        assert oracle.mean_kl(oracle.logits(reference, tokens), model.logits(tokens)) < 0.001
        greedy = reference.generate(torch.tensor(tokens)[None], max_new_tokens=10)[0, 100:].tolist()
        assert model.generate(tokens, max_new_tokens=10).wait().tokens == greedy


def ask_processor(picture, question, split):
    processor = oracle.smolvlm_processor(SMOLVLM)
    turns = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": question}]}]
    text = processor.apply_chat_template(turns, add_generation_prompt=True)
    return processor(text=text, images=[picture], do_image_splitting=split, return_tensors="pt")


def test_unquantized_logits_for_a_picture(cat):
    expected = oracle.load(SMOLVLM, torch.float32, vision=True)(**ask_processor(cat, "What is this?", False)).logits[0]
    with NanoLLM(SMOLVLM, quantization="q0f16") as model:
        history = ChatHistory(model)
        history.append("user", image=cat, text="What is this?")
        assert oracle.mean_kl(expected.numpy(), model.logits(history.embed_chat()[0])) < 0.001


def test_high_detail_has_the_processors_tokens(cat):
    strip = cat.crop((0, 100, 451, 200))
    expected = ask_processor(strip, "What is this?", True)["input_ids"][0].tolist()
    with NanoLLM(SMOLVLM, image_detail="high") as model:
        history = ChatHistory(model)
        history.append("user", image=strip, text="What is this?")
        assert [model.config.image_token_id if key < 0 else key for key in history.rows().keys] == expected


@pytest.mark.parametrize(("photo", "answer"), [("chelsea", "cat"), ("coffee", "coffee"), ("rocket", "rocket|launch")])
def test_the_default_quantization_recognizes_photographs(smolvlm, photo, answer):
    history = ChatHistory(smolvlm)
    history.append("user", Image.fromarray(getattr(skimage.data, photo)()))
    history.append("user", "What is in this picture?")
    assert re.search(answer, history.generate(streaming=False, max_new_tokens=40), re.IGNORECASE)


def test_the_self_test_notices_one_lost_layer_of_thirty(smollm):
    bundle = Bundle(smollm.backend.folder)
    spec = read_spec(read_config(bundle.folder))

    def reference(lost=None):
        def read_tensor(name):
            return bundle.read_tensor(name) * (name != lost)

        return reference_engine(bundle, spec, read_tensor)

    known = self_test.known_results(reference(), spec)
    self_test.check(reference(), spec, known, self_test.GPU_TOLERANCE / 5)
    with pytest.raises(NanoError, match="is off by"):
        self_test.check(reference("decoder.25.attention_out"), spec, known, self_test.GPU_TOLERANCE)
