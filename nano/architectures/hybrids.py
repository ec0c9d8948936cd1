"""Reads the hybrid decoders, in which most layers keep a state of a fixed size and only a few have attention."""

from dataclasses import replace

from nano.architectures.llama_like import (
    FULL,
    HEAD_NORMS,
    LLAMA_NAMES,
    attention_bias,
    change_layers,
    layer_types,
    like_llama,
    rms_norm,
    with_sizes,
)
from nano.architectures.mixtures import qwen3_5_experts
from nano.architectures.rotary import rope_section, with_mrope
from nano.architectures.spec import Decoder, GatedDelta, Layer, Norm, ShortConvolution
from nano.arrays import round_up
from nano.config_file import USE_HF, Config
from nano.errors import ModelError

_LFM2_NAMES = replace(
    LLAMA_NAMES,
    attention_norm="operator_norm",
    attention_out="self_attn.out_proj",
    head_norms=("self_attn.q_layernorm", "self_attn.k_layernorm"),
    mlp_norm="ffn_norm",
    up=("feed_forward.w1", "feed_forward.w3"),
    down="feed_forward.w2",
)
_TAPS = range(2, 9)


def _lfm2_mlp_width(config: Config) -> int:
    width = config.size("block_ff_dim", config.size("intermediate_size"))
    if not config.flag("block_auto_adjust_ff_dim", True):
        return width
    width = 2 * width // 3
    config = config.with_defaults(block_ffn_dim_multiplier=1.0)
    if config.get("block_ffn_dim_multiplier") is None:
        return width
    return round_up(int(config.number("block_ffn_dim_multiplier") * width), config.size("block_multiple_of", 256))


def lfm2(config: Config) -> Decoder:
    config = with_sizes(config, 2560, 32, 32, 12288, 65536, 128000).with_defaults(num_key_value_heads=8, rope_theta=1e6)
    listed = config.get("full_attn_idxs")
    attending = range(config.size("num_hidden_layers")) if listed is None else config.numbers("full_attn_idxs")
    kinds = layer_types(config, lambda layer: FULL if layer in attending else "conv", [FULL, "conv"])

    def change(number: int, layer: Layer) -> Layer:
        if kinds[number] == FULL:
            return layer
        root = f"model.layers.{number}.conv"
        taps = config.option("conv_L_cache", 3, _TAPS)
        mixer = ShortConvolution(taps, f"{root}.in_proj", f"{root}.conv", f"{root}.out_proj", config.flag("conv_bias"))
        return replace(layer, mixer=mixer)

    decoder = like_llama(
        config,
        names=_LFM2_NAMES,
        final_norm="model.embedding_norm",
        norm=Norm("rms", config.number("norm_eps", 1e-5)),
        mlp_width=_lfm2_mlp_width(config),
    )
    tied = config.flag("tie_embedding", config.flag("tie_word_embeddings", True))
    return replace(change_layers(decoder, change), tied=tied)


def _gated_delta(config: Config, number: int) -> GatedDelta:
    mixer = GatedDelta(
        key_heads=config.size("linear_num_key_heads", 16),
        value_heads=config.size("linear_num_value_heads", 32),
        key_size=config.size("linear_key_head_dim", 128),
        value_size=config.size("linear_value_head_dim", 128),
        taps=config.option("linear_conv_kernel_dim", 4, _TAPS),
        root=f"model.layers.{number}.linear_attn",
    )
    if mixer.value_heads % mixer.key_heads:
        raise ModelError("config.json: linear_num_value_heads must be a multiple of linear_num_key_heads.")
    if mixer.key_size % 32 or mixer.value_size % 32:
        raise ModelError(f"The compiled engine's linear attention needs heads whose size is a multiple of 32. {USE_HF}")
    return mixer


def qwen3_5(config: Config) -> Decoder:
    config = with_sizes(config, 4096, 32, 16, 12288, 248320, 32768).with_defaults(
        num_key_value_heads=4, head_dim=256, partial_rotary_factor=0.25
    )
    config.option("hidden_act", "silu", ["silu"])
    config.option("attn_output_gate", True, [True])
    interval = config.size("full_attention_interval", 4)
    linear = "linear_attention"
    kinds = layer_types(config, lambda layer: linear if (layer + 1) % interval else FULL, [FULL, linear])

    def change(number: int, layer: Layer) -> Layer:
        mixer = replace(layer.attention, gated=True) if kinds[number] == FULL else _gated_delta(config, number)
        return replace(layer, mixer=mixer)

    names = replace(LLAMA_NAMES, head_norms=HEAD_NORMS)
    decoder = like_llama(config, names=names, norm=rms_norm(config, weight_offset=1.0), **attention_bias(config))
    return with_mrope(change_layers(decoder, change), rope_section(config), [11, 11, 10])


def qwen3_5_moe(config: Config) -> Decoder:
    config = config.with_defaults(hidden_size=2048, num_hidden_layers=40, num_key_value_heads=2)
    return qwen3_5_experts(qwen3_5(config), config)
