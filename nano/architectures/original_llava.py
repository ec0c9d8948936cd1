"""LLaVA as its authors publish it, and VILA 1.5, which grew out of it. transformers has neither."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nano.architectures.spec import ModelSpec, Projector, VisionTower
from nano.architectures.towers import llava, with_downsampling
from nano.config_file import USE_HF, Config
from nano.errors import ModelError

ORIGINAL_LLAVA = "llava_llama"
"""The model_type of all such models, once `in_sections` has rewritten their configs."""

_DECODER_TYPES = {"llava": "llama", "llava_llama": "llama", "llava_mistral": "mistral"}
_VILA_SECTIONS = ("llm_cfg", "vision_tower_cfg", "mm_projector_cfg")
_PROJECTOR = "mm_projector"
_RENAMES = (
    ("model.mm_projector.", f"{_PROJECTOR}."),
    ("mm_projector.layers.", f"{_PROJECTOR}."),
    ("model.vision_tower.vision_tower.vision_model.", "vision_model."),
    ("model.vision_tower.vision_tower.", "vision_model."),
)
_WHAT_RUNS = "In this format, nano runs models like liuhaotian/llava-v1.5-7b and Efficient-Large-Model/VILA1.5-3b."


def in_sections(values: Mapping[str, Any]) -> dict[str, Any]:
    """Gives such a model's config the `text_config` and `vision_config` of transformers' LLaVA. Others stay the same.

    An original LLaVA only names its tower, so its `vision_config` has to be added from that model.
    """
    family = str(values.get("model_type"))
    if family not in _DECODER_TYPES or "text_config" in values or not values.keys() & {"llm_cfg", "mm_vision_tower"}:
        return dict(values)
    config = {key: value for key, value in values.items() if key not in _VILA_SECTIONS}
    if "llm_cfg" in values:
        config["text_config"] = values["llm_cfg"]
        config["vision_config"] = values.get("vision_tower_cfg")
        config["mm_projector_type"] = Config(values).section("mm_projector_cfg").get("mm_projector_type")
    else:
        config["text_config"] = config | {"model_type": _DECODER_TYPES[family]}
    return config | {"model_type": ORIGINAL_LLAVA}


def _with_projector(tower: VisionTower, config: Config) -> VisionTower:
    can_downsample = tower.is_siglip and not tower.skipped_rows  # which needs a square of rows
    kinds = ["linear", "mlp2x_gelu", "mlp_downsample"] if can_downsample else ["linear", "mlp2x_gelu"]
    kind = config.option("mm_projector_type", "linear", kinds)
    if kind == "mlp_downsample":
        return with_downsampling(tower, _PROJECTOR)
    width = tower.head.out_width
    if kind == "linear":
        return replace(tower, head=Projector(_PROJECTOR, width, bias=True))
    return replace(tower, head=Projector(f"{_PROJECTOR}.2", width, True, first=f"{_PROJECTOR}.0", hidden_width=width))


def _read(config: Config) -> ModelSpec:
    for extension in ("mm_use_im_start_end", "s2", "dynamic_s2"):
        config.option(extension, False, [False])
    config.option("mm_resampler_type", None, [None])
    config.option("mm_patch_merge_type", "flat", ["flat"])
    config.option("vision_resolution", -1, [-1])
    with_class_token = config.option("mm_vision_select_feature", "patch", ["patch", "cls_patch"]) == "cls_patch"
    as_in_transformers = {
        "text_config": config.get("text_config"),
        "vision_config": config.get("vision_config"),
        "vision_feature_layer": config.get("mm_vision_select_layer"),
        "vision_feature_select_strategy": config.get(
            "vision_feature_select_strategy", "full" if with_class_token else "default"
        ),
    }
    spec = llava(Config(as_in_transformers))
    assert spec.vision
    tower = _with_projector(spec.vision, config)
    # "square" leaves the picture to the tower's processor, and SigLIP's squeezes it just as "resize" does.
    shapes = ["pad", "square", "resize"] if tower.is_siglip else ["pad", "square"]
    if config.option("image_aspect_ratio", "square", shapes) == "pad":
        tower = replace(tower, view="padded")
    return ModelSpec((spec.decoder, tower), _RENAMES + spec.renames)


def original_llava(config: Config) -> ModelSpec:
    if not config.get("vision_config"):
        raise ModelError(
            "config.json does not describe the vision tower. Name that with vision_model (--vision-model)."
        )
    try:
        spec = _read(config)
    except ModelError as error:  # no other engine reads this format
        raise ModelError(str(error).replace(USE_HF, _WHAT_RUNS)) from None
    assert spec.vision
    width = spec.vision.stack.width
    if (taken := config.size("mm_hidden_size", width)) != width:
        raise ModelError(f"The vision tower is {width} wide, but this model's projector takes {taken}.")
    return spec
