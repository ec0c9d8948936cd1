"""Reads a draft head. A build puts the head's own config into the model's, under the key `draft_head`."""

from dataclasses import replace

from nano.architectures.llama_like import LLAMA_NAMES, like_llama
from nano.architectures.spec import Attention, Decoder, Experts, Layer, Mlp, ModelSpec, Stack
from nano.architectures.spec.draft_heads import MAX_DRAFTS, DraftHead, DraftLayer, MedusaHeads
from nano.config_file import USE_HF, Config
from nano.errors import ModelError

DRAFT_HEAD = "draft_head"
"""The key in the config, and the prefix of the tensors of a head that comes from another checkpoint."""
OWN_HEAD = "mtp"
HEAD_RENAMES = (("midlayer.", "layers.0."), ("medusa_head.", ""), ("model.", ""))
_LEAVE_OUT = "Leave out draft_head (--draft-head)."


def _moved(layer: Layer, old: str, new: str) -> Layer:
    """Returns a layer of the same shape, whose weights are under another prefix."""

    def name(given: str) -> str:
        return given.replace(old, new)

    def mlp(given: Mlp) -> Mlp:
        return replace(given, up=tuple(map(name, given.up)), down=name(given.down))

    part = layer.feed_forward
    if isinstance(part, Experts):
        shared = part.shared and mlp(part.shared)
        part = replace(part, router=name(part.router), shared_gate=name(part.shared_gate))
        part = replace(part, expert=mlp(part.expert), shared=shared)
    else:
        part = mlp(part)
    attention = layer.attention
    attention = replace(attention, qkv=tuple(map(name, attention.qkv)), out=name(attention.out))
    attention = replace(attention, head_norms=tuple(map(name, attention.head_norms)))
    assert layer.mixer_norm
    return Layer(name(layer.mixer_norm), attention, name(layer.feed_forward_norm), part)


def _multi_token_head(config: Config, decoder: Decoder) -> DraftLayer:
    """Reads the head that Qwen3.5 was trained with, whose layer is like the decoder's attention layers."""
    text = config.section("text_config") if config.get("text_config") else config
    if not str(config.get("model_type")).startswith("qwen3_5") or not text.get("mtp_num_hidden_layers"):
        raise ModelError(f"This checkpoint has no multi-token head that nano reads, as Qwen3.5's have. {_LEAVE_OUT}")
    text.option("mtp_num_hidden_layers", 1, [1])
    text.option("mtp_use_dedicated_embeddings", False, [False])
    number, layer = next(each for each in enumerate(decoder.stack.layers) if isinstance(each[1].mixer, Attention))
    layer = _moved(layer, f"model.layers.{number}.", "mtp.layers.0.")
    stack = replace(decoder.stack, layers=(layer,), final_norm="mtp.norm")
    norms = ("mtp.pre_fc_norm_embedding", "mtp.pre_fc_norm_hidden")
    return DraftLayer(stack, "mtp.fc", decoder.vocab_size, input_norms=norms)


def _eagle_stack(head: Config, decoder: Decoder, final_norm: str | None) -> Stack:
    """Reads EAGLE's one Llama layer, which has no norm of its own before attention."""
    head.option("num_hidden_layers", 1, [1])
    sizes = head.with_defaults(num_hidden_layers=1, vocab_size=decoder.vocab_size, max_position_embeddings=2048)
    names = replace(LLAMA_NAMES, prefix=DRAFT_HEAD + ".layers.{layer}.")
    has_bias = head.flag("qkv_bias", head.get("model_type") == "qwen2")
    stack = like_llama(sizes, names=names, final_norm=final_norm, qkv_bias=has_bias).stack
    (layer,) = stack.layers
    assert layer.attention.rotary
    attention = replace(layer.attention, rotary=replace(layer.attention.rotary, name="draft_rotary"))
    return replace(stack, layers=(replace(layer, mixer_norm=None, mixer=attention),))


def _eagle3(head: Config, decoder: Decoder) -> DraftLayer:
    apart = "transformer_layer_config"  # where vLLM's library speculators keeps the layer's sizes
    sizes = head.section(apart) if head.get(apart) else head
    head.option("norm_before_fc", False, [False])
    depth = len(decoder.stack.layers)
    key = "eagle_aux_hidden_state_layer_ids"
    taps = head.get(key) or head.section("eagle_config").get(key) or [2, depth // 2, depth - 3]
    if not isinstance(taps, list) or not all(type(tap) is int and 0 <= tap < depth for tap in taps):
        raise ModelError(f"The draft head reads the layers {taps}, but this model has {depth}. {_LEAVE_OUT}")
    vocab_size = head.size("draft_vocab_size")
    return DraftLayer(
        stack=_eagle_stack(sizes, decoder, f"{DRAFT_HEAD}.norm"),
        projection=f"{DRAFT_HEAD}.fc",
        vocab_size=vocab_size,
        input_norms=(f"{DRAFT_HEAD}.layers.0.input_layernorm", f"{DRAFT_HEAD}.layers.0.hidden_norm"),
        taps=tuple(taps),
        normalizes_residual=head.flag("norm_before_residual"),
        head=f"{DRAFT_HEAD}.lm_head",
        token_offsets=f"{DRAFT_HEAD}.d2t" if vocab_size != decoder.vocab_size else None,
    )


def _read_head(config: Config, decoder: Decoder) -> DraftHead:
    if config.get(DRAFT_HEAD) == OWN_HEAD:
        return _multi_token_head(config, decoder)
    head = config.section(DRAFT_HEAD)
    if head.get("medusa_num_heads"):
        head.option("medusa_num_layers", 1, [1])
        return MedusaHeads(DRAFT_HEAD, min(head.size("medusa_num_heads"), MAX_DRAFTS))
    if head.get("draft_vocab_size"):
        layer = _eagle3(head, decoder)
    elif head.get("num_hidden_layers") == 1:
        stack = _eagle_stack(head, decoder, final_norm=None)
        layer = DraftLayer(stack, f"{DRAFT_HEAD}.fc", decoder.vocab_size, projection_bias=head.flag("bias", True))
    else:
        raise ModelError("draft_head is neither an EAGLE nor a Medusa head. Give a whole model as draft_model.")
    if layer.stack.width != decoder.stack.width:
        raise ModelError(f"The draft head is for a model {layer.stack.width} wide, and this is {decoder.stack.width}.")
    return layer


def with_draft_head(spec: ModelSpec, config: Config) -> ModelSpec:
    decoder = spec.decoder
    stack = decoder.stack
    if decoder.encoder or stack.norm.kind != "rms" or stack.caching_layers < len(stack.layers):
        raise ModelError(f"nano runs no draft head on this architecture. {_LEAVE_OUT}")
    try:
        drafting = replace(decoder, draft_head=_read_head(config, decoder))
    except ModelError as error:
        raise ModelError(str(error).replace(USE_HF, _LEAVE_OUT)) from None
    return replace(spec, components=tuple(drafting if each is decoder else each for each in spec.components))
