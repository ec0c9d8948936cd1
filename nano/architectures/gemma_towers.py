"""Reads the vision towers of Gemma 3 and Gemma 4, which both average squares of patches."""

import math
from dataclasses import replace

from nano.architectures.activations import read_activation
from nano.architectures.clip import IMAGE_DEFAULTS, vision_tower
from nano.architectures.rotary import read_rotary
from nano.architectures.spec import Norm, Projector, Rotary, Stack, VisionTower
from nano.architectures.stacks import LayerNames, StackOptions
from nano.config_file import Config
from nano.errors import ModelError

_GEMMA3_TOKENS = [side**2 for side in range(1, 17)]
"""The rows of Gemma 3's pictures see each other, so they must fit into one step of the decoder."""

_GEMMA4_NAMES = LayerNames(
    prefix="model.vision_tower.encoder.layers.{layer}.",
    attention_norm="input_layernorm",
    qkv=("self_attn.q_proj.linear", "self_attn.k_proj.linear", "self_attn.v_proj.linear"),
    attention_out="self_attn.o_proj.linear",
    mlp_norm="pre_feedforward_layernorm",
    up=("mlp.gate_proj.linear", "mlp.up_proj.linear"),
    down="mlp.down_proj.linear",
    head_norms=("self_attn.q_norm", "self_attn.k_norm"),
    post_norms=("post_attention_layernorm", "post_feedforward_layernorm"),
)


def gemma3_tower(config: Config, out_width: int) -> VisionTower:
    """Reads SigLIP, followed by average pooling, one of Gemma's norms and a matrix."""
    vision = config.section("vision_config", IMAGE_DEFAULTS["siglip"])
    vision.option("model_type", "siglip_vision_model", ["siglip_vision_model"])
    projector = Projector(
        norm="multi_modal_projector.mm_soft_emb_norm",
        own_norm=Norm("rms", vision.number("layer_norm_eps", 1e-6), weight_offset=1.0),
        last="multi_modal_projector.mm_input_projection_weight",
        bare=True,
        out_width=out_width,
    )
    tower = vision_tower(vision, "siglip", projector)
    cells = math.isqrt(int(config.option("mm_tokens_per_image", 256, _GEMMA3_TOKENS)))
    if tower.side < cells or tower.side % cells:
        raise ModelError("config.json: the root of mm_tokens_per_image must divide the patches across a picture.")
    # Pictures always fill the table of positions. The rule lets the self-test get by with a smaller tile.
    return replace(tower, view="gemma3", position_rule="nearest", merge=tower.side // cells, merging="average")


def _gemma4_stack(vision: Config) -> Stack:
    """Reads the layers, in which a head's first half is rotated by a patch's column and its second by the row."""
    head_dim = vision.size("head_dim", 64)
    heads = vision.size("num_attention_heads", 12)
    kv_heads = vision.size("num_key_value_heads", 12)
    if head_dim % 32 or heads % kv_heads:
        raise ModelError(
            "config.json: the tower's head_dim must be a multiple of 32, and its heads of its num_key_value_heads."
        )
    rope = vision.section("rope_parameters")
    rope.option("rope_type", "axial", ["axial", "default"])
    half = read_rotary(Config({"rope_theta": rope.get("rope_theta", 100.0)}), head_dim // 2).frequencies
    stack = StackOptions(
        width=vision.size("hidden_size", 768),
        layers=vision.size("num_hidden_layers", 16),
        heads=heads,
        kv_heads=kv_heads,
        head_dim=head_dim,
        mlp_width=vision.size("intermediate_size", 3072),
        norm=Norm("rms", vision.number("rms_norm_eps", 1e-6)),
        activation=read_activation(vision, "hidden_activation", "gelu_pytorch_tanh"),
        names=_GEMMA4_NAMES,
        final_norm=None,
        gated=True,
        rotary=Rotary(half + half, axes=(1,) * len(half) + (0,) * len(half), sections=2),
        attention_scale=1.0,
    ).build()
    layers = tuple(replace(layer, mixer=replace(layer.attention, value_norm=True)) for layer in stack.layers)
    return replace(stack, layers=layers)


def gemma4_tower(config: Config, out_width: int) -> VisionTower:
    vision = config.section("vision_config")
    vision.option("standardize", False, [False])
    stack = _gemma4_stack(vision)
    patch_size = vision.size("patch_size", 16)
    merge = vision.size("pooling_kernel_size", 3)
    tokens = config.size("vision_soft_tokens_per_image", 280)
    table_rows = vision.size("position_embedding_size", 10240)
    if table_rows < tokens * merge:
        raise ModelError("config.json: position_embedding_size is too small for vision_soft_tokens_per_image.")
    # Multiplying the pooled rows by sqrt(width) before their norm comes to the same as this smaller epsilon.
    norm = Norm("rms", stack.norm.eps / stack.width)
    return VisionTower(
        view="gemma4",
        stack=stack,
        image_size=math.ceil(math.sqrt(tokens)) * merge * patch_size,
        patch_size=patch_size,
        patch_embedding="model.vision_tower.patch_embedder.input_proj",
        flat_patches=True,
        patch_bias=False,
        position_embedding="model.vision_tower.patch_embedder.position_embedding_table",
        position_rule="by_axis",
        position_side=table_rows,
        merge=merge,
        merging="average",
        head=Projector("model.embed_vision.embedding_projection", out_width, norm="", own_norm=norm),
        clamped=vision.flag("use_clipped_linears"),
    )
