"""A checkpoint with stacked experts reads as the one that transformers writes with its experts apart."""

import numpy as np
import pytest
from transformers import AutoConfig, AutoModelForCausalLM

from nano.weights.checkpoint import Checkpoint

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2}
FAMILIES = {
    "mixtral": {"num_local_experts": 3, "intermediate_size": 24},
    "qwen3_moe": {"num_experts": 3, "moe_intermediate_size": 24},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_stacked_experts_read_as_separate_ones(family, tmp_path):
    config = AutoConfig.for_model(family, vocab_size=16, num_experts_per_tok=2, **SIZES, **FAMILIES[family])
    model = AutoModelForCausalLM.from_config(config).bfloat16()
    model.save_pretrained(tmp_path / "apart")
    model.save_pretrained(tmp_path / "stacked", save_original_format=False)
    apart = Checkpoint(tmp_path / "apart")
    stacked = Checkpoint(tmp_path / "stacked")

    assert stacked.find("model.layers.1.mlp.experts.gate_up_proj").shape == (3, 48, 32)
    assert sum(".experts.2." in name for name in apart.tensors) == 6
    for name, tensor in apart.tensors.items():
        np.testing.assert_array_equal(stacked.expect(name, tensor.shape).whole(), tensor.whole())
    assert stacked.parameters == apart.parameters == model.num_parameters()
