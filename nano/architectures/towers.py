"""One function for each family of vision-language model, which reads its vision tower and its decoder."""

import math
from collections.abc import Callable
from dataclasses import replace

from nano.architectures.activations import read_activation
from nano.architectures.clip import IMAGE_DEFAULTS, vision_tower
from nano.architectures.decoders import DECODERS
from nano.architectures.gemma_towers import gemma3_tower, gemma4_tower
from nano.architectures.qwen_tower import qwen_tower
from nano.architectures.rotary import rope_section, with_mrope
from nano.architectures.spec import Decoder, ModelSpec, Norm, Projector, Stack, VisionTower
from nano.arrays import ceil_div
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


def qwen3_vl(config: Config) -> ModelSpec:
    text = config.section("text_config").with_defaults(rope_theta=500000.0, max_position_embeddings=128000)
    decoder = with_mrope(DECODERS["qwen3"](text), rope_section(text), [24, 20, 20])
    tower = qwen_tower(config.section("vision_config"), decoder.stack.width, deep_stack=True)
    decoder = replace(_tied_by_either(decoder, config), injections=len(tower.taps))
    return ModelSpec((decoder, tower), _DECODER_RENAMES)


def qwen3_5(config: Config) -> ModelSpec:
    """Reads Qwen3.5, with experts or without."""
    decoder = DECODERS[f"{config.get('model_type')}_text"](config.section("text_config"))
    tower = qwen_tower(config.section("vision_config"), decoder.stack.width, deep_stack=False)
    return ModelSpec((_tied_by_either(decoder, config), tower), _DECODER_RENAMES)


def lfm2_vl(config: Config) -> ModelSpec:
    """Reads LFM2 and SigLIP2, whose tiles may have any shape (NaFlex)."""
    text = config.section("text_config")
    decoder = DECODERS[text.option("model_type", "lfm2", ["lfm2"])](text)
    decoder = replace(decoder, tied=config.flag("tie_embedding", config.flag("tie_word_embeddings", True)))
    projector = Projector(
        norm="multi_modal_projector.layer_norm" if config.flag("projector_use_layernorm", True) else None,
        own_norm=_TORCH_LAYER_NORM,
        first="multi_modal_projector.linear_1",
        last="multi_modal_projector.linear_2",
        bias=config.flag("projector_bias", True),
        hidden_width=config.size("projector_hidden_size", 2560),
        out_width=decoder.stack.width,
        activation=read_activation(config, "projector_hidden_act", "gelu"),
    )
    vision = config.section("vision_config", IMAGE_DEFAULTS["siglip"])
    vision.option("model_type", "siglip2_vision_model", ["siglip2_vision_model"])
    tower = vision_tower(vision, "siglip", projector)
    if projector.norm:
        _check_whole_tiles(tower.stack)
    merge = config.size("downsample_factor", 2)
    cell = tower.patch_size * merge
    cells = max(ceil_div(config.size("tile_size", 512), cell), math.ceil(config.size("max_image_tokens", 256) ** 0.5))
    tower = replace(
        tower,
        view="lfm2",
        image_size=cells * cell,
        merge=merge,
        flat_patches=True,
        position_rule="antialiased",
        position_side=math.isqrt(vision.size("num_patches", 256)),
    )
    return ModelSpec((decoder, tower), _LLAVA_RENAMES)


def gemma3(config: Config) -> ModelSpec:
    decoder = DECODERS["gemma3_text"](config.section("text_config"))
    if config.get("vision_config") is None:
        return ModelSpec((decoder,), _LLAVA_RENAMES)
    tower = gemma3_tower(config, decoder.stack.width)
    return ModelSpec((replace(decoder, two_way_pictures=True), tower), _LLAVA_RENAMES)


def gemma4(config: Config) -> ModelSpec:
    """Reads Gemma 4 without its audio tower, whose weights are never read."""
    decoder = DECODERS["gemma4_text"](config.section("text_config"))
    decoder = replace(decoder, tied=config.flag("tie_word_embeddings", True))
    if config.get("vision_config") is None:
        return ModelSpec((decoder,), _DECODER_RENAMES)
    return ModelSpec((decoder, gemma4_tower(config, decoder.stack.width)), _DECODER_RENAMES)


def mistral3(config: Config) -> ModelSpec:
    """Reads only the decoder of Ministral 3 or Mistral Small 3, and not Pixtral's tower."""
    text = config.section("text_config")
    decoder = DECODERS[text.option("model_type", "mistral", ["mistral", "ministral3"])](text)
    return ModelSpec((_tied_by_either(decoder, config),), _DECODER_RENAMES)


WITH_TOWERS: dict[str, Callable[[Config], ModelSpec]] = {
    "gemma3": gemma3,
    "gemma4": gemma4,
    "lfm2_vl": lfm2_vl,
    "mistral3": mistral3,
    "idefics3": smolvlm,
    "smolvlm": smolvlm,
    "llava": llava,
    "qwen3_vl": qwen3_vl,
    "qwen3_5": qwen3_5,
    "qwen3_5_moe": qwen3_5,
}
"""The reader of each model_type whose config.json holds a decoder's config beside a tower's."""
