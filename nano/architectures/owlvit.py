"""OWL-ViT, an open-vocabulary detector: CLIP with a head that predicts a box for each patch."""

from dataclasses import replace

from nano.architectures.clip import IMAGE_DEFAULTS, TEXT_DEFAULTS, encoder_section, text_encoder, vision_tower
from nano.architectures.spec import DetectionHead, ModelSpec, TokenPooling
from nano.config_file import Config
from nano.errors import ModelError


def owlvit(config: Config) -> ModelSpec:
    image = encoder_section(config, "vision_config", IMAGE_DEFAULTS["clip"] | {"image_size": 768})
    text = encoder_section(config, "text_config", TEXT_DEFAULTS["clip"] | {"max_position_embeddings": 16})
    dimensions = config.size("projection_dim", 512)
    if dimensions != text.size("hidden_size"):
        raise ModelError("config.json: projection_dim must equal the text encoder's hidden_size.")
    head = DetectionHead(
        norm="layer_norm",
        class_embedding="class_head.dense0",
        logit_shift="class_head.logit_shift",
        logit_scale="class_head.logit_scale",
        box_layers=("box_head.dense0", "box_head.dense1", "box_head.dense2"),
        out_width=dimensions,
    )
    tower = replace(vision_tower(image, "clip", head), first_norm="vision_model.pre_layernorm")
    encoder = text_encoder(text, "clip", TokenPooling("text_projection", dimensions))
    return ModelSpec((tower, encoder), renames=(("owlvit.", ""),))
