import shutil

import pytest

from nano import NanoError
from nano.architectures.families import read_spec
from nano.builder.metadata import write_metadata
from nano.prompt.templates import load_template
from nano.prompt.tokenizer import Tokenizer
from nano.weights.mlc_config import MODEL_TYPES
from nano.weights.source import read_config
from tests.support import mlc
from tests.support.bundles import Weights, assert_imported_exactly
from tests.support.checkpoints import edit_json

CONFIG = "mlc-chat-config.json"


@pytest.fixture
def folder(original, tmp_path):
    return mlc.convert(original(), tmp_path)[0]


@pytest.mark.parametrize(
    ("family", "scheme"),
    [
        *((family, "q4f16_1") for family in MODEL_TYPES),
        *(("llama", scheme) for scheme in ("q4f16_0", "q4f32_1", "q4f16_ft", "q0f16")),
        ("phi3", "q4f16_0"),
    ],
)
def test_a_folder_gives_the_originals_spec_and_exactly_its_own_values(original, tmp_path, family, scheme):
    index = "ndarray-cache.json" if scheme == "q4f16_0" else "tensor-cache.json"
    folder, twin = mlc.convert(original(family), tmp_path, scheme, index)
    weights = Weights(folder)
    assert weights.spec == read_spec(read_config(twin))
    assert_imported_exactly(weights, twin, rounded=())
    assert weights.expected.tensors(weights.spec) == weights.manifest.tensors


def test_a_width_that_is_no_whole_group(original, tmp_path):
    folder, twin = mlc.convert(original(hidden_size=72, intermediate_size=104, head_dim=24), tmp_path)
    assert_imported_exactly(Weights(folder), twin, rounded=())


def test_only_its_own_scheme_may_be_asked_for(folder):
    assert Weights(folder, quantization="q4f16_1").manifest.quantization == "mlc-q4f16_1"
    with pytest.raises(NanoError, match=r"already quantized \(mlc-q4f16_1\)"):
        Weights(folder, quantization="q4")


LLAMA_2 = {
    "system_template": "[INST] <<SYS>>\n{system_message}\n<</SYS>>\n\n",
    "system_prefix_token_ids": [1],
    "add_role_after_system_message": False,
    "roles": {"user": "<s>[INST]", "assistant": "[/INST]"},
    "seps": [" ", " </s>"],
    "role_content_sep": " ",
    "role_empty_sep": " ",
}


@pytest.mark.parametrize(
    ("changes", "system", "expected"),
    [
        (
            {},
            [],
            "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nA<|im_end|>\n"
            "<|im_start|>assistant\nB<|im_end|>\n<|im_start|>user\nC<|im_end|>\n<|im_start|>assistant\n",
        ),
        (LLAMA_2, [("system", "S")], "<s>[INST] <<SYS>>\nS\n<</SYS>>\n\nA [/INST] B </s><s>[INST] C [/INST] "),
    ],
)
def test_mlcs_conversation_stands_in_for_a_missing_template(folder, tmp_path, changes, system, expected):
    edit_json(folder / CONFIG, conv_template=mlc.CHAT_ML | changes)
    edit_json(folder / "tokenizer_config.json", bos_token="<s>")
    (bundle := tmp_path / "bundle").mkdir()
    write_metadata(folder, read_config(folder), bundle, "model")
    template = load_template(None, Tokenizer(bundle))
    turns = [*system, ("user", "A"), ("assistant", "B"), ("user", "C")]
    assert template.render([{"role": role, "content": text} for role, text in turns], True) == expected
    assert template.stop == [1]  # MLC's other stop id, 7, is ordinary text


def as_legacy_build(folder):
    shutil.move(folder.rename(folder.with_name("params")), folder / "params")


DAMAGE = {
    "holds 'rwkv6'": lambda f: edit_json(f / CONFIG, model_type="rwkv6"),
    "old mlc_llm.build": lambda f: edit_json(f / CONFIG, model_config=None),
    "have no names": as_legacy_build,
    "params_shard_1.bin is missing": lambda f: (f / "params_shard_1.bin").unlink(),
    "params_shard_1.bin is truncated": lambda f: (f / "params_shard_1.bin").write_bytes(b"\0"),
    "tensor-cache.json": lambda f: (f / "tensor-cache.json").unlink(),
    "not an index": lambda f: edit_json(f / "tensor-cache.json", records=[{}]),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_folder_that_cannot_be_read_is_refused_with_the_cause(folder, message):
    DAMAGE[message](folder)
    with pytest.raises(NanoError, match=message):
        Weights(folder)
