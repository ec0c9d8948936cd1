"""A config.json with absurd sizes is refused before it can take time or memory."""

import pytest

from nano.architectures.families import read_any_spec
from nano.errors import ModelError
from nano.weights.plan import plan_tensors
from nano.weights.schemes import SCHEMES

LLAMA = {"model_type": "llama"}


def clip(**vision):
    return {"model_type": "clip", "text_config": {}, "vision_config": vision}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (LLAMA | {"num_hidden_layers": 10**5}, "num_hidden_layers can be at most 1,024"),
        (LLAMA | {"head_dim": 2**63}, "head_dim can be at most"),
        (LLAMA | {"rms_norm_eps": 10**400}, "rms_norm_eps must be a positive number"),
        (LLAMA | {"vocab_size": 2 * 10**7}, "far too large"),
        (LLAMA | {"intermediate_size": 400_000}, "far too large"),
        ({"model_type": "gpt2", "n_positions": 2 * 10**7}, "far too large"),
        (clip(num_attention_heads=10**30), "num_attention_heads can be at most"),
        (clip(num_attention_heads=10**6), "must divide evenly"),
        (clip(image_size=5000, patch_size=1), "far too large"),
        (clip() | {"projection_dim": 10**7}, "far too large"),
    ],
)
def test_absurd_sizes_are_refused(config, message):
    with pytest.raises(ModelError, match=message):
        plan_tensors(read_any_spec(config), SCHEMES["q4f16_1"])


def test_a_model_of_70_billion_parameters_is_still_planned():
    sizes = {"hidden_size": 8192, "num_hidden_layers": 80, "intermediate_size": 28672, "num_attention_heads": 64}
    assert plan_tensors(read_any_spec(LLAMA | sizes | {"num_key_value_heads": 8}), SCHEMES["q4f16_1"])
