"""One function for each family of decoder, which reads its config.json. Most say how they differ from Llama.

Defaults are those of transformers' config classes, because saved configs may leave them out.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from nano.architectures import hybrids
from nano.architectures.activations import read_activation
from nano.architectures.gemma4 import gemma4
from nano.architectures.llama_like import (
    HEAD_NORMS,
    LLAMA_NAMES,
    UNIMPLEMENTED,
    attention_bias,
    change_layers,
    like_llama,
    read_window,
    rms_norm,
    with_sizes,
)
from nano.architectures.mixtures import mixtral_experts, qwen3_experts
from nano.architectures.rotary import ORIGINAL_LENGTH, read_rotary, rope_section
from nano.architectures.spec import Decoder, Layer, Norm
from nano.architectures.stacks import LayerNames
from nano.config_file import Config

_BIASES: dict[str, Any] = {"qkv_bias": True, "out_bias": True, "mlp_bias": True}


def _layer_norm(config: Config, key: str = "layer_norm_eps") -> dict[str, Any]:
    return {"norm": Norm("layer", config.number(key, 1e-5))}


def llama(config: Config) -> Decoder:
    config = with_sizes(config, 4096, 32, 32, 11008, 32000, 2048)
    return like_llama(config, mlp_bias=config.flag("mlp_bias"), **attention_bias(config))


def mistral(config: Config) -> Decoder:
    config = with_sizes(config, 4096, 32, 32, 14336, 32000, 131072).with_defaults(
        num_key_value_heads=8, sliding_window=4096
    )
    return like_llama(config, **read_window(config))


def mixtral(config: Config) -> Decoder:
    config = config.with_defaults(rms_norm_eps=1e-5, rope_theta=1e6, sliding_window=None)
    return mixtral_experts(mistral(config), config)


def ministral3(config: Config) -> Decoder:
    """Reads Ministral 3. Its context ends at its original length, beyond which it would begin to scale its queries."""
    if not config.get("rope_scaling"):
        rope = {"rope_type": "yarn", "rope_theta": 1e6, "factor": 16.0, "mscale": 1.0, "mscale_all_dim": 1.0}
        config = config.with_defaults(rope_parameters=rope | {ORIGINAL_LENGTH: 16384})
    config = with_sizes(config, 4096, 34, 32, 14336, 131072, 262144)
    decoder = mistral(config.with_defaults(head_dim=128, rms_norm_eps=1e-5, sliding_window=None))
    return replace(decoder, max_positions=rope_section(config).size(ORIGINAL_LENGTH))


def _qwen(config: Config, **differences: Any) -> Decoder:
    config = with_sizes(config, 4096, 32, 32, 22016, 151936, 32768).with_defaults(
        num_key_value_heads=32, sliding_window=4096
    )
    if config.flag("use_sliding_window"):
        first = config.size("max_window_layers", 28) if config.get("max_window_layers", 28) else 0
        differences |= read_window(config, lambda layer: layer >= first)
    return like_llama(config, **differences)


def qwen2(config: Config) -> Decoder:
    return _qwen(config, qkv_bias=True)


def qwen3(config: Config) -> Decoder:
    names = replace(LLAMA_NAMES, head_norms=HEAD_NORMS)
    return _qwen(config.with_defaults(head_dim=128), names=names, **attention_bias(config))


def qwen3_moe(config: Config) -> Decoder:
    config = with_sizes(config, 2048, 24, 32, 6144, 151936, 32768).with_defaults(
        num_key_value_heads=4, sliding_window=4096
    )
    window = read_window(config) if config.flag("use_sliding_window") else {}
    names = replace(LLAMA_NAMES, head_norms=HEAD_NORMS)
    return qwen3_experts(like_llama(config, names=names, **attention_bias(config), **window), config)


def smollm3(config: Config) -> Decoder:
    """Reads SmolLM3, in which some layers have no position embedding at all (NoPE)."""
    config = with_sizes(config, 2048, 36, 16, 11008, 128256, 32768).with_defaults(
        num_key_value_heads=4, rope_theta=2e6, tie_word_embeddings=True
    )
    count = config.size("num_hidden_layers")
    interval = config.size("no_rope_layer_interval", 4)
    usual = [int((layer + 1) % interval != 0) for layer in range(count)]
    has_rope = config.with_defaults(no_rope_layers=usual).numbers("no_rope_layers", count)
    window = read_window(config, lambda layer: not has_rope[layer]) if config.flag("use_sliding_window") else {}

    def without_rope(number: int, layer: Layer) -> Layer:
        return layer if has_rope[number] else replace(layer, mixer=replace(layer.attention, rotary=None))

    decoder = like_llama(config, mlp_bias=config.flag("mlp_bias"), **attention_bias(config), **window)
    return change_layers(decoder, without_rope)


def stablelm(config: Config) -> Decoder:
    config = with_sizes(config, 2560, 32, 32, 6912, 50304, 4096).with_defaults(partial_rotary_factor=0.25)
    parallel = config.flag("use_parallel_residual")
    qkv_bias = config.flag("use_qkv_bias")
    names = replace(LLAMA_NAMES, mlp_norm="input_layernorm") if parallel else LLAMA_NAMES
    return like_llama(config, names=names, parallel=parallel, qkv_bias=qkv_bias, **_layer_norm(config))


def phi(config: Config) -> Decoder:
    config = with_sizes(config, 2048, 24, 32, 8192, 51200, 2048).with_defaults(
        partial_rotary_factor=0.5, hidden_act="gelu_new"
    )
    names = replace(
        LLAMA_NAMES, attention_out="self_attn.dense", mlp_norm="input_layernorm", up=("mlp.fc1",), down="mlp.fc2"
    )
    differences: dict[str, Any] = {
        "names": names,
        "final_norm": "model.final_layernorm",
        "gated": False,
        "parallel": True,
    }
    return replace(like_llama(config, **differences, **_BIASES, **_layer_norm(config)), head_bias=True)


def phi3(config: Config) -> Decoder:
    config = with_sizes(config, 3072, 32, 32, 8192, 32064, 4096).with_defaults(
        rms_norm_eps=1e-5, original_max_position_embeddings=4096
    )
    rope_section(config).option("rope_type", "default", ["default", "longrope", "su"])
    names = replace(LLAMA_NAMES, qkv=("self_attn.qkv_proj",), up=("mlp.gate_up_proj",))
    return like_llama(config, names=names, **read_window(config))


def _gemma(config: Config, **differences: Any) -> Decoder:
    """Reads what all Gemmas share. Gemma 1 says hidden_act="gelu", but was trained with the tanh form."""
    config = config.with_defaults(head_dim=256, tie_word_embeddings=True)
    named = config.get("hidden_act", "gelu")
    activation = read_activation(config, "hidden_activation", "gelu_pytorch_tanh" if named == "gelu" else named)
    norm = rms_norm(config, weight_offset=1.0)
    decoder = like_llama(config, activation=activation, norm=norm, **attention_bias(config), **differences)
    return replace(decoder, embedding_scale=decoder.stack.width**0.5)


def gemma(config: Config) -> Decoder:
    return _gemma(with_sizes(config, 3072, 28, 16, 24576, 256000, 8192).with_defaults(num_key_value_heads=16))


def _later_gemma(config: Config, period: int, head_norms: tuple[str, ...], **differences: Any) -> Decoder:
    """Reads Gemma 2 or 3, in which every `period`th layer sees the whole context and the others a window."""
    config = config.with_defaults(num_key_value_heads=4, sliding_window=4096)
    post_norms = ("post_attention_layernorm", "post_feedforward_layernorm")
    score_cap, logit_cap = (
        None if config.get(key) is None else config.number(key)
        for key in ("attn_logit_softcapping", "final_logit_softcapping")
    )
    decoder = _gemma(
        config,
        names=replace(LLAMA_NAMES, mlp_norm="pre_feedforward_layernorm", post_norms=post_norms, head_norms=head_norms),
        attention_scale=config.number("query_pre_attn_scalar", 256) ** -0.5,
        score_cap=score_cap,
        **read_window(config, lambda layer: (layer + 1) % period != 0),
        **differences,
    )
    return replace(decoder, logit_cap=logit_cap)


def gemma2(config: Config) -> Decoder:
    config = with_sizes(config, 2304, 26, 8, 9216, 256000, 8192)
    return _later_gemma(config.with_defaults(attn_logit_softcapping=50.0, final_logit_softcapping=30.0), 2, ())


def gemma3(config: Config) -> Decoder:
    config = with_sizes(config, 2304, 26, 8, 9216, 262208, 131072).with_defaults(rope_theta=1e6)
    config.option("attn_logit_softcapping", None, [None])
    by_kind = config.section("rope_parameters")
    head_dim = config.size("head_dim", 256)
    full = rope_section(config.with_defaults(rope_scaling=by_kind.get("full_attention")))
    sliding = by_kind.section("sliding_attention", {"rope_theta": config.get("rope_local_base_freq")})
    rotaries = {"rotary": read_rotary(full, head_dim), "window_rotary": read_rotary(sliding, head_dim)}
    return _later_gemma(config, config.size("sliding_window_pattern", 6), HEAD_NORMS, **rotaries)


def gpt_neox(config: Config) -> Decoder:
    config = with_sizes(config, 6144, 44, 64, 24576, 50432, 2048).with_defaults(
        rope_theta=config.get("rotary_emb_base"),
        partial_rotary_factor=config.get("rotary_pct", 0.25),
        hidden_act="gelu",
    )
    names = LayerNames(
        prefix="gpt_neox.layers.{layer}.",
        attention_norm="input_layernorm",
        qkv=("attention.query_key_value",),
        attention_out="attention.dense",
        mlp_norm="post_attention_layernorm",
        up=("mlp.dense_h_to_4h",),
        down="mlp.dense_4h_to_h",
    )
    decoder = like_llama(
        config,
        names=names,
        final_norm="gpt_neox.final_layer_norm",
        gated=False,
        mlp_bias=True,
        qkv_by_head=True,
        parallel=config.flag("use_parallel_residual", True),
        **attention_bias(config, True),
        **_layer_norm(config),
    )
    return replace(decoder, embedding="gpt_neox.embed_in", head="embed_out")


def gpt2(config: Config) -> Decoder:
    config.option("scale_attn_by_inverse_layer_idx", False, [False])
    width = config.size("n_embd", 768)
    sizes = (("n_layer", 12), ("n_head", 12), ("n_inner", 4 * width), ("vocab_size", 50257), ("n_positions", 1024))
    shared = Config({key: config.get(key) for key in (*UNIMPLEMENTED, "is_causal")})
    decoder = like_llama(
        with_sizes(shared, width, *(config.size(*size) for size in sizes)),
        names=LayerNames("h.{layer}.", "ln_1", ("attn.c_attn",), "attn.c_proj", "ln_2", ("mlp.c_fc",), "mlp.c_proj"),
        final_norm="ln_f",
        activation=read_activation(config, "activation_function", "gelu_new"),
        attention_scale=None if config.flag("scale_attn_weights", True) else 1.0,
        gated=False,
        rotary=None,
        transposed=True,
        **_BIASES,
        **_layer_norm(config, "layer_norm_epsilon"),
    )
    return replace(decoder, embedding="wte", position_embedding="wpe", tied=config.flag("tie_word_embeddings", True))


DECODERS: dict[str, Callable[[Config], Decoder]] = {
    "llama": llama,
    "mistral": mistral,
    "mixtral": mixtral,
    "ministral3": ministral3,
    "smollm3": smollm3,
    "lfm2": hybrids.lfm2,
    "qwen2": qwen2,
    "qwen3": qwen3,
    "qwen3_moe": qwen3_moe,
    "qwen3_5_text": hybrids.qwen3_5,
    "qwen3_5_moe_text": hybrids.qwen3_5_moe,
    "stablelm": stablelm,
    "phi": phi,
    "phi3": phi3,
    "gemma": gemma,
    "gemma2": gemma2,
    "gemma3_text": gemma3,
    "gemma4_text": gemma4,
    "gpt_neox": gpt_neox,
    "gpt2": gpt2,
}
"""The reader of each family, by its model_type."""
