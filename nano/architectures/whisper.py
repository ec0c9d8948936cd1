"""Whisper: an audio encoder, and a decoder that reads the encoder's rows through cross-attention."""

from dataclasses import replace

from nano.architectures.activations import read_activation
from nano.architectures.spec import AudioEncoder, CrossAttention, Decoder, Layer, ModelSpec, Norm, Stack
from nano.architectures.stacks import LayerNames, StackOptions
from nano.config_file import Config
from nano.errors import ModelError

_QKV = ("q_proj", "k_proj", "v_proj")


def _stack(config: Config, part: str) -> Stack:
    """Reads the layers of the "encoder" or of the "decoder", without cross-attention. The defaults are tiny's."""
    width = config.size("d_model", 384)
    heads = config.size(f"{part}_attention_heads", 6)
    if width % heads:
        raise ModelError(f"config.json: d_model must divide evenly among {part}_attention_heads.")
    names = LayerNames(
        prefix=part + ".layers.{layer}.",
        attention_norm="self_attn_layer_norm",
        qkv=tuple(f"self_attn.{name}" for name in _QKV),
        attention_out="self_attn.out_proj",
        mlp_norm="final_layer_norm",
        up=("fc1",),
        down="fc2",
    )
    return StackOptions(
        width=width,
        layers=config.size(f"{part}_layers", 4),
        heads=heads,
        kv_heads=heads,
        head_dim=width // heads,
        mlp_width=config.size(f"{part}_ffn_dim", 1536),
        norm=Norm("layer", 1e-5),
        activation=read_activation(config, "activation_function", "gelu"),
        names=names,
        final_norm=f"{part}.layer_norm",
        qkv_bias=True,
        key_bias=False,
        out_bias=True,
        mlp_bias=True,
    ).build()


def _with_cross_attention(layer: Layer, number: int) -> Layer:
    root = f"decoder.layers.{number}.encoder_attn"
    attention = replace(layer.attention, qkv=tuple(f"{root}.{name}" for name in _QKV), out=f"{root}.out_proj")
    return replace(layer, cross_attention=CrossAttention(f"{root}_layer_norm", attention))


def whisper(config: Config) -> ModelSpec:
    config.option("scale_embedding", False, [False])
    encoder = AudioEncoder(
        stack=_stack(config, "encoder"),
        mel_bins=config.size("num_mel_bins", 80),
        positions=config.size("max_source_positions", 1500),
        convolutions=("encoder.conv1", "encoder.conv2"),
        position_embedding="encoder.embed_positions",
    )
    stack = _stack(config, "decoder")
    layers = tuple(_with_cross_attention(layer, number) for number, layer in enumerate(stack.layers))
    decoder = Decoder(
        stack=replace(stack, layers=layers),
        vocab_size=config.size("vocab_size", 51865),
        max_positions=config.size("max_target_positions", 448),
        embedding="decoder.embed_tokens",
        position_embedding="decoder.embed_positions",
        head="proj_out",
        tied=config.flag("tie_word_embeddings", True),
        encoder=encoder,
    )
    return ModelSpec((encoder, decoder), renames=(("model.", ""),))
