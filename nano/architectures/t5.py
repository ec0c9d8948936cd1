"""T5 and Flan-T5: a text encoder, and a decoder that reads the encoder's rows through cross-attention."""

from dataclasses import replace

from nano.architectures.spec import (
    Activation,
    BidirectionalEncoder,
    CrossAttention,
    Decoder,
    Layer,
    ModelSpec,
    Norm,
    PositionBias,
    Stack,
)
from nano.architectures.stacks import LayerNames, StackOptions, with_position_bias
from nano.config_file import Config
from nano.errors import ModelError

_CONTEXT = 1024
"""The most tokens in a prompt and its reply. T5's positions have no end, but it was trained on prompts of 512."""
_ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gated-gelu": "gelu_tanh",
    "gated-relu": "relu",
    "gated-silu": "silu",
}
_MOST_REACH = 4096


def _position_bias(config: Config, part: str) -> PositionBias:
    """Reads the bias of a stack. The first layer has the table, and all the layers use it."""
    buckets = config.size("relative_attention_num_buckets", 32)
    reach = config.size("relative_attention_max_distance", 128)
    if buckets % 4 or not buckets // 2 < reach <= _MOST_REACH:
        raise ModelError(
            "config.json: relative_attention_num_buckets must be a multiple of 4, and relative_attention_max_distance "
            f"over half of that and at most {_MOST_REACH}."
        )
    table = f"{part}.block.0.layer.0.SelfAttention.relative_attention_bias"
    return PositionBias(table, buckets, reach, two_way=part == "encoder")


def _stack(config: Config, part: str, layers: int) -> Stack:
    """Reads the layers of the "encoder" or of the "decoder", without cross-attention. The defaults are t5-small's."""
    feed_forward = config.option("feed_forward_proj", "relu", _ACTIVATIONS)
    gated = feed_forward.startswith("gated-")
    mlp = "1" if part == "encoder" else "2"
    names = LayerNames(
        prefix=part + ".block.{layer}.layer.",
        attention_norm="0.layer_norm",
        qkv=tuple(f"0.SelfAttention.{name}" for name in "qkv"),
        attention_out="0.SelfAttention.o",
        mlp_norm=f"{mlp}.layer_norm",
        up=tuple(f"{mlp}.DenseReluDense.{name}" for name in (("wi_0", "wi_1") if gated else ("wi",))),
        down=f"{mlp}.DenseReluDense.wo",
    )
    heads = config.size("num_heads", 8)
    stack = StackOptions(
        width=config.size("d_model", 512),
        layers=layers,
        heads=heads,
        kv_heads=heads,
        head_dim=config.size("d_kv", 64),
        mlp_width=config.size("d_ff", 2048),
        norm=Norm("rms", config.number("layer_norm_epsilon", 1e-6)),
        activation=_ACTIVATIONS[feed_forward],
        names=names,
        final_norm=f"{part}.final_layer_norm",
        gated=gated,
        attention_scale=1.0,
    ).build()
    return with_position_bias(stack, _position_bias(config, part))


def _with_cross_attention(layer: Layer, number: int) -> Layer:
    root = f"decoder.block.{number}.layer.1"
    qkv = tuple(f"{root}.EncDecAttention.{name}" for name in "qkv")
    attention = replace(layer.attention, qkv=qkv, out=f"{root}.EncDecAttention.o", position_bias=None)
    return replace(layer, cross_attention=CrossAttention(f"{root}.layer_norm", attention))


def t5(config: Config) -> ModelSpec:
    classes = config.get("architectures") or ["T5ForConditionalGeneration"]
    if classes not in (["T5ForConditionalGeneration"], ["T5WithLMHeadModel"]):
        raise ModelError(f"nano runs T5 to generate text, and this checkpoint was saved from {classes}.")
    config.option("decoder_start_token_id", BidirectionalEncoder.start_token, [BidirectionalEncoder.start_token])
    config.option("eos_token_id", BidirectionalEncoder.end_token, [BidirectionalEncoder.end_token])
    vocab_size = config.size("vocab_size", 32128)
    layers = config.size("num_layers", 6)
    encoder = BidirectionalEncoder(_stack(config, "encoder", layers), vocab_size, _CONTEXT, embedding=None)
    stack = _stack(config, "decoder", config.size("num_decoder_layers", layers))
    crossed = tuple(_with_cross_attention(layer, number) for number, layer in enumerate(stack.layers))

    # The first T5 ties its head and scales what goes into it, and later ones do neither. transformers 5 saves every T5
    # as tied, tells them apart by the scale, and stores a head only if it differs from the embedding.
    is_original = config.flag("scale_decoder_outputs", config.flag("tie_word_embeddings", True))
    decoder = Decoder(
        stack=replace(stack, layers=crossed),
        vocab_size=vocab_size,
        max_positions=_CONTEXT,
        embedding="shared",
        head="lm_head",
        tied=is_original,
        head_scale=stack.width**-0.5 if is_original else 1.0,
        encoder=encoder,
    )
    may_lack_head = config.flag("tie_word_embeddings", True)
    return ModelSpec((encoder, decoder), stand_ins=(("lm_head.weight", "shared.weight"),) if may_lack_head else ())
