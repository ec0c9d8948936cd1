"""Reads the vision tower of Qwen3-VL and Qwen3.5."""

import math
from dataclasses import replace

from nano.architectures.clip import encoder_options
from nano.architectures.rotary import read_rotary
from nano.architectures.spec import Projector, Rotary, Stack, VisionTower
from nano.architectures.stacks import LayerNames
from nano.config_file import Config
from nano.errors import ModelError

_NAMES = LayerNames(
    prefix="model.visual.blocks.{layer}.",
    attention_norm="norm1",
    qkv=("attn.qkv",),
    attention_out="attn.proj",
    mlp_norm="norm2",
    up=("mlp.linear_fc1",),
    down="mlp.linear_fc2",
)


def _stack(vision: Config) -> Stack:
    """Reads the tower's layers, in which half of the rotary pairs follow a patch's row and half its column."""
    vision = vision.with_defaults(
        num_attention_heads=vision.get("num_heads"), num_hidden_layers=vision.get("depth", 27), intermediate_size=4304
    )
    options = encoder_options(vision, "", "")
    rope = vision.section("rope_parameters")
    rope.option("rope_type", "axial", ["axial", "default"])
    if options.width % 32 or options.head_dim % 4:
        raise ModelError("config.json: the tower's width must be a multiple of 32, and that of its heads of 4.")
    half = read_rotary(Config({"rope_theta": rope.get("rope_theta")}), options.head_dim // 2).frequencies
    rotary = Rotary(half + half, axes=(0,) * len(half) + (1,) * len(half))
    return replace(options, names=_NAMES, final_norm="model.visual.merger.norm", rotary=rotary).build()


def qwen_tower(vision: Config, out_width: int, deep_stack: bool) -> VisionTower:
    """Reads the tower. With `deep_stack`, some of its inner layers feed the decoder too, as in Qwen3-VL."""
    vision.option("in_channels", 3, [3])
    stack = _stack(vision)
    merge = vision.size("spatial_merge_size", 2)
    patch_size = vision.size("patch_size", 16)
    listed = (
        vision.with_defaults(deepstack_visual_indexes=[8, 16, 24]).numbers("deepstack_visual_indexes")
        if deep_stack
        else []
    )
    tapped = sorted(int(layer) for layer in listed)
    if tapped != listed or max(tapped, default=0) >= len(stack.layers):
        raise ModelError("config.json: deepstack_visual_indexes must list layers of the tower, in order.")

    def merger(name: str, has_norm: bool = False) -> Projector:
        root = f"model.visual.{name}"
        return Projector(
            norm=f"{root}.norm" if has_norm else None,
            first=f"{root}.linear_fc1",
            last=f"{root}.linear_fc2",
            bias=True,
            hidden_width=stack.width * merge**2,
            out_width=out_width,
        )

    return VisionTower(
        view="native",
        position_rule="linear",
        stack=stack,
        image_size=math.isqrt(vision.size("num_position_embeddings", 2304)) * patch_size,
        patch_size=patch_size,
        merge=merge,
        frames=vision.size("temporal_patch_size", 2),
        patch_embedding="model.visual.patch_embed.proj",
        position_embedding="model.visual.pos_embed",
        head=merger("merger"),
        taps=tuple((layer, merger(f"deepstack_merger_list.{n}", has_norm=True)) for n, layer in enumerate(tapped)),
    )
