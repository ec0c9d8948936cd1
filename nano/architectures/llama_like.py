"""Reads Llama's decoder, from which the other families say how they differ."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from nano.architectures.activations import read_activation
from nano.architectures.rotary import max_positions, read_rotary, rope_section
from nano.architectures.spec import Decoder, Layer, Norm
from nano.architectures.stacks import LayerNames, StackOptions
from nano.config_file import Config
from nano.errors import ModelError

LLAMA_NAMES = LayerNames(
    prefix="model.layers.{layer}.",
    attention_norm="input_layernorm",
    qkv=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    attention_out="self_attn.o_proj",
    mlp_norm="post_attention_layernorm",
    up=("mlp.gate_proj", "mlp.up_proj"),
    down="mlp.down_proj",
)
SLIDING = "sliding_attention"
FULL = "full_attention"
HEAD_NORMS = ("self_attn.q_norm", "self_attn.k_norm")
UNIMPLEMENTED = (
    "add_cross_attention",
    "dual_chunk_attention_config",
    "per_layer_config",
    "qk_layernorm",
    "use_bidirectional_attention",
)


def with_sizes(
    config: Config, width: int, layers: int, heads: int, mlp_width: int, vocab: int, positions: int
) -> Config:
    """Returns the config with a family's default sizes."""
    return config.with_defaults(
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        intermediate_size=mlp_width,
        vocab_size=vocab,
        max_position_embeddings=positions,
    )


def like_llama(config: Config, handled: Collection[str] = (), **differences: Any) -> Decoder:
    """Reads Llama's decoder. `differences` are the fields of StackOptions in which a family departs from it.

    `handled` names any of UNIMPLEMENTED that the caller does implement.
    """
    width = config.size("hidden_size")
    heads = config.size("num_attention_heads")
    kv_heads = config.size("num_key_value_heads", heads)
    head_dim = config.size("head_dim", width // heads)
    if heads % kv_heads or head_dim % 2:
        raise ModelError("config.json: the heads must have an even size and divide evenly among the key-value heads.")
    config.option("is_causal", True, [True])
    for unimplemented in UNIMPLEMENTED:
        if unimplemented not in handled:
            config.option(unimplemented, None, [None, False, {}])
    rope = rope_section(config)
    options = StackOptions(
        width=width,
        layers=config.size("num_hidden_layers"),
        heads=heads,
        kv_heads=kv_heads,
        head_dim=head_dim,
        mlp_width=config.size("intermediate_size"),
        norm=rms_norm(config),
        activation=read_activation(config, "hidden_act", "silu"),
        names=LLAMA_NAMES,
        final_norm="model.norm",
        gated=True,
        rotary=read_rotary(rope, head_dim),
    )
    return Decoder(
        stack=replace(options, **differences).build(),
        vocab_size=config.size("vocab_size"),
        max_positions=max_positions(rope),
        embedding="model.embed_tokens",
        head="lm_head",
        tied=config.flag("tie_word_embeddings"),
    )


def rms_norm(config: Config, weight_offset: float = 0.0) -> Norm:
    return Norm("rms", config.number("rms_norm_eps", 1e-6), weight_offset)


def attention_bias(config: Config, default: bool = False) -> dict[str, Any]:
    return dict.fromkeys(["qkv_bias", "out_bias"], config.flag("attention_bias", default))


def read_window(config: Config, slides: Callable[[int], bool] = lambda layer: True) -> dict[str, Any]:
    """Reads the sliding window. `slides` says which layers have it, if the config is too old to have layer_types."""
    if config.get("sliding_window") is None:
        return {}
    kinds = layer_types(config, lambda layer: SLIDING if slides(layer) else FULL, [SLIDING, FULL])
    sliding = frozenset(layer for layer, kind in enumerate(kinds) if kind == SLIDING)
    return {"window": config.size("sliding_window"), "windowed_layers": sliding}


def layer_types(config: Config, usual: Callable[[int], str], implemented: list[str]) -> list[str]:
    """Returns the kind of each layer. `usual` gives it by the layer's number, if the config does not list them."""
    count = config.size("num_hidden_layers")
    kinds = config.get("layer_types") or list(map(usual, range(count)))
    if not isinstance(kinds, list) or len(kinds) != count:
        raise ModelError("config.json: layer_types must have an entry for each layer.")
    return [Config({"layer_types": kind}).option("layer_types", None, implemented) for kind in kinds]


def change_layers(decoder: Decoder, change: Callable[[int, Layer], Layer]) -> Decoder:
    """Returns the decoder with each layer replaced by what `change` makes of its number and its spec."""
    layers = tuple(change(number, layer) for number, layer in enumerate(decoder.stack.layers))
    return replace(decoder, stack=replace(decoder.stack, layers=layers))
