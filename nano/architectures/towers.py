"""One function for each family of vision-language model, which reads its vision tower and its decoder."""

import math
from collections.abc import Callable
from dataclasses import replace

from nano.architectures.activations import read_activation
from nano.architectures.clip import IMAGE_DEFAULTS, encoder_options, vision_tower
from nano.architectures.decoders import DECODERS, gemma3, qwen3
from nano.architectures.rotary import read_rotary, rope_section
from nano.architectures.spec import Decoder, ModelSpec, Norm, Projector, Rotary, Stack, VisionTower
from nano.architectures.stacks import LayerNames
from nano.config_file import Config
from nano.errors import ModelError

_DECODER_RENAMES = (
    ("model.language_model.", "model."),
    ("model.text_model.", "model."),
    ("language_model.", ""),
)
"""The prefixes under which such models keep their decoder, in one release of transformers or another."""
_LLAVA_RENAMES = (
    *_DECODER_RENAMES,
    ("model.vision_tower.vision_model.", "vision_model."),
    ("model.vision_tower.", "vision_model."),
    ("vision_tower.vision_model.", "vision_model."),
    ("vision_tower.", "vision_model."),
    ("model.multi_modal_projector.", "multi_modal_projector."),
)


_TORCH_LAYER_NORM = Norm("layer", 1e-5)


def _check_whole_tiles(stack: Stack) -> None:
    """Refuses a tower whose rows are padded, since a norm over several of them would count the padding."""
    if stack.width % 32:
        raise ModelError("config.json: the tower's width must be a multiple of 32.")


def _tied_by_either(decoder: Decoder, outer: Config) -> Decoder:
    """Ties the head to the embedding if either the text config or the one around it says so."""
    return replace(decoder, tied=decoder.tied or outer.flag("tie_word_embeddings"))


def gemma3_without_tower(config: Config) -> ModelSpec:
    """Reads only Gemma 3's decoder, because its pictures need attention that is not causal."""
    return ModelSpec((gemma3(config.section("text_config")),), _DECODER_RENAMES)


def smolvlm(config: Config) -> ModelSpec:
    text = config.section("text_config")
    decoder = DECODERS[text.option("model_type", "llama", ["llama"])](text)
    decoder = replace(decoder, tied=config.flag("tie_word_embeddings"))
    projector = Projector("model.connector.modality_projection.proj", decoder.stack.width)
    tower = vision_tower(config.section("vision_config"), "siglip", projector, root="model.vision_model")
    tower = replace(tower, view="tiles", position_rule="nearest", merge=config.size("scale_factor", 2))
    if tower.image_size // tower.patch_size % tower.merge:
        raise ModelError("config.json: scale_factor must divide the number of patches across a picture.")
    return ModelSpec((decoder, tower), _DECODER_RENAMES)


def llava(config: Config) -> ModelSpec:
    text = config.section("text_config")
    decoder = DECODERS[text.option("model_type", "llama", DECODERS.keys() - {"gpt2", "gpt_neox"})](text)
    projector = Projector(
        first="multi_modal_projector.linear_1",
        last="multi_modal_projector.linear_2",
        bias=config.flag("multimodal_projector_bias", True),
        hidden_width=decoder.stack.width,
        out_width=decoder.stack.width,
        activation=read_activation(config, "projector_hidden_act", "gelu"),
    )
    families = {f"{family}_vision_model": family for family in IMAGE_DEFAULTS}
    family = families[config.section("vision_config").option("model_type", "clip_vision_model", families)]
    tower = vision_tower(config.section("vision_config", IMAGE_DEFAULTS[family]), family, projector)

    # The features are those of an inner layer, so the layers after it are never read.
    depth = len(tower.stack.layers)
    feature_layer = config.option("vision_feature_layer", -2, [*range(-depth, 0), *range(1, depth + 1)])
    stack = replace(tower.stack, layers=tower.stack.layers[: feature_layer % (depth + 1)], final_norm=None)
    strategy = config.option("vision_feature_select_strategy", "default", ["default", "full"])
    tower = replace(tower, stack=stack, skipped_rows=1 if strategy == "default" else 0)
    return ModelSpec((_tied_by_either(decoder, config), tower), _LLAVA_RENAMES)


def with_downsampling(tower: VisionTower, layers: str) -> VisionTower:
    """Gives a square tower VILA 1.5's `mlp_downsample` projector, whose numbered layers are under `layers`."""
    _check_whole_tiles(tower.stack)
    width = tower.head.out_width
    projector = Projector(
        norm=f"{layers}.1",
        own_norm=_TORCH_LAYER_NORM,
        first=f"{layers}.2",
        last=f"{layers}.4",
        bias=True,
        hidden_width=width,
        out_width=width,
    )
    return replace(tower, head=projector, merge=2, merging="downsample", skipped_rows=0)


def _qwen3_vl_decoder(text: Config) -> Decoder:
    """Reads Qwen3 with interleaved M-RoPE.

    Pairs of rotary dimensions follow time, height and width in turn. Once height and width have had the number of
    pairs that `mrope_section` gives them, the rest follow time.
    """
    text = text.with_defaults(rope_theta=500000.0, max_position_embeddings=128000)
    decoder = qwen3(text)
    rope = rope_section(text).with_defaults(mrope_section=[24, 20, 20])
    rope.option("mrope_interleaved", True, [True])
    rotary = read_rotary(rope, decoder.stack.attentions[0].head_dim)
    shares = rope.numbers("mrope_section", 3)
    axes = tuple(pair % 3 if pair // 3 < shares[pair % 3] else 0 for pair in range(len(rotary.frequencies)))
    rotary = replace(rotary, axes=axes)
    layers = tuple(replace(layer, mixer=replace(layer.attention, rotary=rotary)) for layer in decoder.stack.layers)
    return replace(decoder, stack=replace(decoder.stack, layers=layers))


def _qwen3_vl_stack(vision: Config) -> Stack:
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
    names = LayerNames(
        prefix="model.visual.blocks.{layer}.",
        attention_norm="norm1",
        qkv=("attn.qkv",),
        attention_out="attn.proj",
        mlp_norm="norm2",
        up=("mlp.linear_fc1",),
        down="mlp.linear_fc2",
    )
    rotary = Rotary(half + half, axes=(0,) * len(half) + (1,) * len(half))
    return replace(options, names=names, final_norm="model.visual.merger.norm", rotary=rotary).build()


def qwen3_vl(config: Config) -> ModelSpec:
    decoder = _qwen3_vl_decoder(config.section("text_config"))
    vision = config.section("vision_config", {"deepstack_visual_indexes": [8, 16, 24]})
    vision.option("in_channels", 3, [3])
    stack = _qwen3_vl_stack(vision)
    merge = vision.size("spatial_merge_size", 2)
    patch_size = vision.size("patch_size", 16)
    tapped = sorted(int(layer) for layer in vision.numbers("deepstack_visual_indexes"))
    if tapped != vision.get("deepstack_visual_indexes") or max(tapped, default=0) >= len(stack.layers):
        raise ModelError("config.json: deepstack_visual_indexes must list layers of the tower, in order.")

    def merger(name: str, has_norm: bool = False) -> Projector:
        root = f"model.visual.{name}"
        return Projector(
            norm=f"{root}.norm" if has_norm else None,
            first=f"{root}.linear_fc1",
            last=f"{root}.linear_fc2",
            bias=True,
            hidden_width=stack.width * merge**2,
            out_width=decoder.stack.width,
        )

    tower = VisionTower(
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
    decoder = replace(_tied_by_either(decoder, config), injections=len(tapped))
    return ModelSpec((decoder, tower), _DECODER_RENAMES)


WITH_TOWERS: dict[str, Callable[[Config], ModelSpec]] = {
    "gemma3": gemma3_without_tower,
    "idefics3": smolvlm,
    "smolvlm": smolvlm,
    "llava": llava,
    "qwen3_vl": qwen3_vl,
}
"""The reader of each model_type whose config.json holds a decoder's config beside a tower's."""
