"""Reads Gemma 4's decoder, as its E2B and E4B models have it."""

from dataclasses import replace

import numpy as np

from nano.architectures.activations import read_activation
from nano.architectures.llama_like import (
    FULL,
    HEAD_NORMS,
    LLAMA_NAMES,
    SLIDING,
    attention_bias,
    change_layers,
    layer_types,
    like_llama,
    with_sizes,
)
from nano.architectures.rotary import read_rotary
from nano.architectures.spec import Attention, Decoder, Layer, LayerEmbeddings, LayerInputGate, Rotary
from nano.config_file import USE_HF, Config
from nano.errors import ModelError

_NAMES = replace(
    LLAMA_NAMES,
    mlp_norm="pre_feedforward_layernorm",
    post_norms=("post_attention_layernorm", "post_feedforward_layernorm"),
    head_norms=HEAD_NORMS,
)
_ROPE = {
    SLIDING: {"rope_type": "default", "rope_theta": 1e4},
    FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
}


def _rotary(config: Config, kind: str, head_dim: int) -> Rotary:
    """Reads the rotary embedding of one kind of layer. A proportional one leaves a whole head's slowest pairs still."""
    rope = config.section("rope_parameters", _ROPE).section(kind)
    if rope.get("rope_type") == "proportional":
        pairs = np.arange(head_dim // 2)
        frequencies = rope.number("rope_theta") ** -(2 * pairs / head_dim) / rope.number("factor", 1.0)
        frequencies[int(rope.number("partial_rotary_factor", 1.0) * head_dim // 2) :] = 0
        rotary = Rotary(tuple(frequencies.tolist()))
    else:
        rotary = read_rotary(rope, head_dim)
    return replace(rotary, name="window_rotary") if kind == SLIDING else rotary


def _full_head_dim(config: Config, kinds: list[str]) -> int:
    """Returns the size of the heads that see the whole context. transformers 5 lists it for each such layer."""
    if config.get("per_layer_config") is None:
        return config.size("global_head_dim", 512)
    listed = config.get("per_layer_config")
    sizes = [config.section("per_layer_config").section(key).size("head_dim", 1) for key in listed]
    size = sizes[0] if sizes else config.size("head_dim")
    expected = {number: {"head_dim": size} for number, kind in enumerate(kinds) if kind == FULL and sizes}
    if {int(key) if str(key).isdecimal() else key: value for key, value in listed.items()} != expected:
        raise ModelError(f"The compiled engine does not implement this per_layer_config (config.json). {USE_HF}")
    return size


def _sharing(attention: Attention, kind: str, caching_kinds: list[str]) -> Attention:
    """Returns attention that reads the keys and values of the last layer of its kind that has any."""
    if kind not in caching_kinds:
        raise ModelError("config.json: num_kv_shared_layers leaves a layer with no keys and values to read.")
    source = max(number for number, other in enumerate(caching_kinds) if other == kind)
    return replace(attention, qkv=attention.qkv[:1], head_norms=attention.head_norms[:1], shares=source)


def _layer_embeddings(config: Config) -> LayerEmbeddings | None:
    if config.get("hidden_size_per_layer_input", 256) == 0:
        return None
    config.option("vocab_size_per_layer_input", 262144, [config.size("vocab_size")])
    return LayerEmbeddings(
        width=config.option("hidden_size_per_layer_input", 256, range(32, 513, 32)),
        table="model.embed_tokens_per_layer",
        projection="model.per_layer_model_projection",
        norm="model.per_layer_projection_norm",
        picture_token=config.size("pad_token_id") if config.get("pad_token_id") else 0,
    )


def gemma4(config: Config) -> Decoder:
    config = with_sizes(config, 2304, 30, 8, 9216, 262144, 131072).with_defaults(
        num_key_value_heads=4, head_dim=256, tie_word_embeddings=True
    )
    for unimplemented in ("attention_k_eq_v", "enable_moe_block"):
        config.option(unimplemented, False, [False])
    kinds = layer_types(config, lambda layer: SLIDING if (layer + 1) % 6 else FULL, [SLIDING, FULL])
    kinds[-1] = FULL
    head_dims = {SLIDING: config.size("head_dim"), FULL: _full_head_dim(config, kinds)}
    rotaries = {kind: _rotary(config, kind, size) for kind, size in head_dims.items()}
    caching = len(kinds) - config.option("num_kv_shared_layers", 0, range(len(kinds)))
    activation = read_activation(config, "hidden_activation", "gelu_pytorch_tanh")
    embeddings = _layer_embeddings(config)

    def change(number: int, layer: Layer) -> Layer:
        root = f"model.layers.{number}"
        kind = kinds[number]
        window = config.size("sliding_window", 512) if kind == SLIDING else None
        attention = replace(layer.attention, head_dim=head_dims[kind], rotary=rotaries[kind], window=window)
        attention = replace(attention, value_norm=True)
        mlp = layer.mlp
        if number >= caching:
            attention = _sharing(attention, kind, kinds[:caching])
            if config.flag("use_double_wide_mlp"):
                mlp = replace(mlp, hidden_width=2 * mlp.hidden_width)
        names = (f"{root}.per_layer_input_gate", f"{root}.per_layer_projection", f"{root}.post_per_layer_input_norm")
        gate = LayerInputGate(embeddings.width, activation, *names) if embeddings else None
        return replace(layer, mixer=attention, feed_forward=mlp, input_gate=gate, scalar=f"{root}.layer_scalar")

    decoder = like_llama(
        config, ["per_layer_config"], names=_NAMES, activation=activation, attention_scale=1.0, **attention_bias(config)
    )
    return replace(
        change_layers(decoder, change),
        embedding_scale=decoder.stack.width**0.5,
        logit_cap=config.number("final_logit_softcapping") if config.get("final_logit_softcapping") else None,
        layer_embeddings=embeddings,
    )
