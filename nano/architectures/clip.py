"""CLIP and SigLIP: the encoder that they share with most vision-language models, and the two models themselves."""

from dataclasses import replace
from typing import Any

from nano.architectures.activations import read_activation
from nano.architectures.spec import (
    AttentionPooling,
    Head,
    ModelSpec,
    Norm,
    Stack,
    TextEncoder,
    TokenPooling,
    VisionTower,
)
from nano.architectures.stacks import LayerNames, StackOptions
from nano.config_file import Config
from nano.errors import ModelError

CLIP_TYPES = ("clip", "siglip")

_BASE = {"hidden_size": 768, "num_attention_heads": 12}
_OPENAI: dict[str, Any] = {"layer_norm_eps": 1e-5, "hidden_act": "quick_gelu"}
_CLIP_TEXT = {"hidden_size": 512, "num_attention_heads": 8, "intermediate_size": 2048}

IMAGE_DEFAULTS = {"clip": _BASE | _OPENAI | {"patch_size": 32}, "siglip": _BASE | {"patch_size": 16}}
"""The defaults of transformers' config classes, which saved configs leave out."""
TEXT_DEFAULTS = {
    "clip": _CLIP_TEXT | _OPENAI | {"vocab_size": 49408, "max_position_embeddings": 77},
    "siglip": _BASE | {"vocab_size": 32000, "max_position_embeddings": 64},
}


def encoder_options(config: Config, root: str, final_norm: str) -> StackOptions:
    """Reads the layers of a CLIP or SigLIP encoder whose weights are under `root`. The defaults are SmolVLM's."""
    width = config.size("hidden_size", 1152)
    heads = config.size("num_attention_heads", 16)
    if width % heads:
        raise ModelError("config.json: hidden_size must divide evenly among num_attention_heads.")
    return StackOptions(
        width=width,
        layers=config.size("num_hidden_layers", 12),
        heads=heads,
        kv_heads=heads,
        head_dim=width // heads,
        mlp_width=config.size("intermediate_size", 3072),
        norm=Norm("layer", config.number("layer_norm_eps", 1e-6)),
        activation=read_activation(config, "hidden_act", "gelu_pytorch_tanh"),
        qkv_bias=True,
        out_bias=True,
        mlp_bias=True,
        names=LayerNames(
            prefix=root + ".encoder.layers.{layer}.",
            attention_norm="layer_norm1",
            qkv=("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
            attention_out="self_attn.out_proj",
            mlp_norm="layer_norm2",
            up=("mlp.fc1",),
            down="mlp.fc2",
        ),
        final_norm=f"{root}.{final_norm}",
    )


def _image_stack(config: Config, root: str = "vision_model") -> Stack:
    return encoder_options(config, root, "post_layernorm").build()


def vision_tower(config: Config, family: str, head: Head, root: str = "vision_model") -> VisionTower:
    """Reads the vision transformer of `family`, which is one of CLIP_TYPES, and puts `head` on it."""
    config.option("num_channels", 3, [3])
    is_clip = family == "clip"
    return VisionTower(
        view="square",
        stack=_image_stack(config, root),
        image_size=config.size("image_size", 224),
        patch_size=config.size("patch_size", 32),
        patch_embedding=f"{root}.embeddings.patch_embedding",
        position_embedding=f"{root}.embeddings.position_embedding",
        class_embedding=f"{root}.embeddings.class_embedding" if is_clip else None,
        first_norm=f"{root}.pre_layrnorm" if is_clip else None,  # as transformers spells it
        head=head,
    )


def _attention_pooling(stack: Stack) -> AttentionPooling:
    """Describes SigLIP's head, whose attention and MLP have the sizes of the stack's own."""
    root = "vision_model.head"
    layer = stack.layers[0]
    return AttentionPooling(
        probe=f"{root}.probe",
        attention=replace(layer.attention, qkv=(f"{root}.attention.in_proj",), out=f"{root}.attention.out_proj"),
        mlp_norm=f"{root}.layernorm",
        mlp=replace(layer.mlp, up=(f"{root}.mlp.fc1",), down=f"{root}.mlp.fc2"),
        out_width=stack.width,
    )


def encoder_section(config: Config, key: str, defaults: dict[str, Any]) -> Config:
    """Returns one encoder's settings. Old checkpoints have `<key>_dict`, which then overrides `<key>`."""
    return config.section(f"{key}_dict" if config.get(f"{key}_dict") else key, defaults)


def text_encoder(config: Config, family: str, head: TokenPooling) -> TextEncoder:
    """Reads the text transformer of `family`, which is one of CLIP_TYPES, and puts `head` on it."""
    return TextEncoder(
        stack=encoder_options(config, "text_model", "final_layer_norm").build(),
        vocab_size=config.size("vocab_size"),
        max_positions=config.size("max_position_embeddings"),
        embedding="text_model.embeddings.token_embedding",
        position_embedding="text_model.embeddings.position_embedding",
        head=head,
        causal=family == "clip",
        logit_scale_shape=(1,) if family == "siglip" else (),
    )


def dual_encoder(config: Config) -> ModelSpec:
    """Reads a CLIP or SigLIP model: a tower and a text encoder that put pictures and text into one space."""
    family = config.get("model_type")
    image = encoder_section(config, "vision_config", IMAGE_DEFAULTS[family])
    text = encoder_section(config, "text_config", TEXT_DEFAULTS[family])
    image.option("vision_use_head", True, [True])
    image_head: Head
    if family == "siglip":
        image_head = _attention_pooling(_image_stack(image))
        text_head = TokenPooling("text_model.head", image_head.out_width, bias=True)
    else:
        image_head = TokenPooling("visual_projection", config.size("projection_dim", 512))
        text_head = TokenPooling("text_projection", image_head.out_width)
    return ModelSpec((vision_tower(image, family, image_head), text_encoder(text, family, text_head)))
