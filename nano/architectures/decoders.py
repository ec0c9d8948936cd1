"""One function for each family of decoder, which reads its config.json. Most say how they differ from Llama.

Defaults are those of transformers' config classes, because saved configs may leave them out.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from nano.architectures.activations import read_activation
from nano.architectures.rotary import max_positions, read_rotary, rope_section
from nano.architectures.spec import Decoder, Norm
from nano.architectures.stacks import LayerNames, StackOptions
from nano.config_file import Config
from nano.errors import ModelError

_LLAMA_NAMES = LayerNames(
    prefix="model.layers.{layer}.",
    attention_norm="input_layernorm",
    qkv=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    attention_out="self_attn.o_proj",
    mlp_norm="post_attention_layernorm",
    up=("mlp.gate_proj", "mlp.up_proj"),
    down="mlp.down_proj",
)
_HEAD_NORMS = ("self_attn.q_norm", "self_attn.k_norm")
_UNIMPLEMENTED = (
    "add_cross_attention",
    "dual_chunk_attention_config",
    "per_layer_config",
    "qk_layernorm",
    "use_bidirectional_attention",
)
_BIASES: dict[str, Any] = {"qkv_bias": True, "out_bias": True, "mlp_bias": True}


def _sizes(config: Config, width: int, layers: int, heads: int, mlp_width: int, vocab: int, positions: int) -> Config:
    """Returns the config with a family's default sizes."""
    return config.with_defaults(
        hidden_size=width,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        intermediate_size=mlp_width,
        vocab_size=vocab,
        max_position_embeddings=positions,
    )


def _like_llama(config: Config, **differences: Any) -> Decoder:
    """Reads Llama's decoder. `differences` are the fields of StackOptions in which a family departs from it."""
    width = config.size("hidden_size")
    heads = config.size("num_attention_heads")
    kv_heads = config.size("num_key_value_heads", heads)
    head_dim = config.size("head_dim", width // heads)
    if heads % kv_heads or head_dim % 2:
        raise ModelError("config.json: the heads must have an even size and divide evenly among the key-value heads.")
    config.option("is_causal", True, [True])
    for unimplemented in _UNIMPLEMENTED:
        config.option(unimplemented, None, [None, False, {}])
    rope = rope_section(config)
    options = StackOptions(
        width=width,
        layers=config.size("num_hidden_layers"),
        heads=heads,
        kv_heads=kv_heads,
        head_dim=head_dim,
        mlp_width=config.size("intermediate_size"),
        norm=_rms_norm(config),
        activation=read_activation(config, "hidden_act", "silu"),
        names=_LLAMA_NAMES,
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


def _rms_norm(config: Config, weight_offset: float = 0.0) -> Norm:
    return Norm("rms", config.number("rms_norm_eps", 1e-6), weight_offset)


def _attention_bias(config: Config, default: bool = False) -> dict[str, Any]:
    return dict.fromkeys(["qkv_bias", "out_bias"], config.flag("attention_bias", default))


def _layer_norm(config: Config, key: str = "layer_norm_eps") -> dict[str, Any]:
    return {"norm": Norm("layer", config.number(key, 1e-5))}


def _window(config: Config, slides: Callable[[int], bool] = lambda layer: True) -> dict[str, Any]:
    """Reads the sliding window. `slides` says which layers have it, if the config is too old to have layer_types."""
    if config.get("sliding_window") is None:
        return {}
    count = config.size("num_hidden_layers")
    kinds = config.get("layer_types", ["sliding_attention" if slides(n) else "full_attention" for n in range(count)])
    if not isinstance(kinds, list) or len(kinds) != count:
        raise ModelError("config.json: layer_types must have an entry for each layer.")
    for kind in kinds:
        Config({"layer_types": kind}).option("layer_types", None, ["sliding_attention", "full_attention"])
    sliding = frozenset(layer for layer, kind in enumerate(kinds) if kind == "sliding_attention")
    return {"window": config.size("sliding_window"), "windowed_layers": sliding}


def llama(config: Config) -> Decoder:
    config = _sizes(config, 4096, 32, 32, 11008, 32000, 2048)
    return _like_llama(config, mlp_bias=config.flag("mlp_bias"), **_attention_bias(config))


def mistral(config: Config) -> Decoder:
    config = _sizes(config, 4096, 32, 32, 14336, 32000, 131072).with_defaults(
        num_key_value_heads=8, sliding_window=4096
    )
    return _like_llama(config, **_window(config))


def _qwen(config: Config, **differences: Any) -> Decoder:
    config = _sizes(config, 4096, 32, 32, 22016, 151936, 32768).with_defaults(
        num_key_value_heads=32, sliding_window=4096
    )
    if config.flag("use_sliding_window"):
        first = config.size("max_window_layers", 28) if config.get("max_window_layers", 28) else 0
        differences |= _window(config, lambda layer: layer >= first)
    return _like_llama(config, **differences)


def qwen2(config: Config) -> Decoder:
    return _qwen(config, qkv_bias=True)


def qwen3(config: Config) -> Decoder:
    names = replace(_LLAMA_NAMES, head_norms=_HEAD_NORMS)
    return _qwen(config.with_defaults(head_dim=128), names=names, **_attention_bias(config))


def stablelm(config: Config) -> Decoder:
    config = _sizes(config, 2560, 32, 32, 6912, 50304, 4096).with_defaults(partial_rotary_factor=0.25)
    parallel = config.flag("use_parallel_residual")
    qkv_bias = config.flag("use_qkv_bias")
    names = replace(_LLAMA_NAMES, mlp_norm="input_layernorm") if parallel else _LLAMA_NAMES
    return _like_llama(config, names=names, parallel=parallel, qkv_bias=qkv_bias, **_layer_norm(config))


def phi(config: Config) -> Decoder:
    config = _sizes(config, 2048, 24, 32, 8192, 51200, 2048).with_defaults(
        partial_rotary_factor=0.5, hidden_act="gelu_new"
    )
    names = replace(
        _LLAMA_NAMES, attention_out="self_attn.dense", mlp_norm="input_layernorm", up=("mlp.fc1",), down="mlp.fc2"
    )
    differences = {"names": names, "final_norm": "model.final_layernorm", "gated": False, "parallel": True}
    return replace(_like_llama(config, **differences, **_BIASES, **_layer_norm(config)), head_bias=True)


def phi3(config: Config) -> Decoder:
    config = _sizes(config, 3072, 32, 32, 8192, 32064, 4096).with_defaults(
        rms_norm_eps=1e-5, original_max_position_embeddings=4096
    )
    rope_section(config).option("rope_type", "default", ["default", "longrope", "su"])
    names = replace(_LLAMA_NAMES, qkv=("self_attn.qkv_proj",), up=("mlp.gate_up_proj",))
    return _like_llama(config, names=names, **_window(config))


def _gemma(config: Config, **differences: Any) -> Decoder:
    """Reads what all Gemmas share. Gemma 1 says hidden_act="gelu", but was trained with the tanh form."""
    config = config.with_defaults(head_dim=256, tie_word_embeddings=True)
    named = config.get("hidden_act", "gelu")
    activation = read_activation(config, "hidden_activation", "gelu_pytorch_tanh" if named == "gelu" else named)
    norm = _rms_norm(config, weight_offset=1.0)
    decoder = _like_llama(config, activation=activation, norm=norm, **_attention_bias(config), **differences)
    return replace(decoder, embedding_scale=decoder.stack.width**0.5)


def gemma(config: Config) -> Decoder:
    return _gemma(_sizes(config, 3072, 28, 16, 24576, 256000, 8192).with_defaults(num_key_value_heads=16))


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
        names=replace(_LLAMA_NAMES, mlp_norm="pre_feedforward_layernorm", post_norms=post_norms, head_norms=head_norms),
        attention_scale=config.number("query_pre_attn_scalar", 256) ** -0.5,
        score_cap=score_cap,
        **_window(config, lambda layer: (layer + 1) % period != 0),
        **differences,
    )
    return replace(decoder, logit_cap=logit_cap)


def gemma2(config: Config) -> Decoder:
    config = _sizes(config, 2304, 26, 8, 9216, 256000, 8192)
    return _later_gemma(config.with_defaults(attn_logit_softcapping=50.0, final_logit_softcapping=30.0), 2, ())


def gemma3(config: Config) -> Decoder:
    config = _sizes(config, 2304, 26, 8, 9216, 262208, 131072).with_defaults(rope_theta=1e6)
    config.option("attn_logit_softcapping", None, [None])
    by_kind = config.section("rope_parameters")
    head_dim = config.size("head_dim", 256)
    full = rope_section(config.with_defaults(rope_scaling=by_kind.get("full_attention")))
    sliding = by_kind.section("sliding_attention", {"rope_theta": config.get("rope_local_base_freq")})
    rotaries = {"rotary": read_rotary(full, head_dim), "window_rotary": read_rotary(sliding, head_dim)}
    return _later_gemma(config, config.size("sliding_window_pattern", 6), _HEAD_NORMS, **rotaries)


def gpt_neox(config: Config) -> Decoder:
    config = _sizes(config, 6144, 44, 64, 24576, 50432, 2048).with_defaults(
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
    decoder = _like_llama(
        config,
        names=names,
        final_norm="gpt_neox.final_layer_norm",
        gated=False,
        mlp_bias=True,
        qkv_by_head=True,
        parallel=config.flag("use_parallel_residual", True),
        **_attention_bias(config, True),
        **_layer_norm(config),
    )
    return replace(decoder, embedding="gpt_neox.embed_in", head="embed_out")


def gpt2(config: Config) -> Decoder:
    config.option("scale_attn_by_inverse_layer_idx", False, [False])
    width = config.size("n_embd", 768)
    sizes = (("n_layer", 12), ("n_head", 12), ("n_inner", 4 * width), ("vocab_size", 50257), ("n_positions", 1024))
    shared = Config({key: config.get(key) for key in (*_UNIMPLEMENTED, "is_causal")})
    decoder = _like_llama(
        _sizes(shared, width, *(config.size(*size) for size in sizes)),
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
    "qwen2": qwen2,
    "qwen3": qwen3,
    "stablelm": stablelm,
    "phi": phi,
    "phi3": phi3,
    "gemma": gemma,
    "gemma2": gemma2,
    "gemma3_text": gemma3,
    "gpt_neox": gpt_neox,
    "gpt2": gpt2,
}
"""The reader of each family, by its model_type."""
