"""Tiny random checkpoints of the families that see pictures, each with transformers' own processor."""

import json
from functools import partial

import torch
import transformers

from tests.support.architectures import _TOWER, _config, _save_vlm, tiny_qwen3_vl
from tests.support.checkpoints import CHAT_ML, WITH_PICTURES, _randomize, _save_tokenizer, edit_json

_QWEN_MARKS = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|video_pad|>"]
_QWEN_TEMPLATE = WITH_PICTURES.replace(
    "'<image>' if part.type == 'image' else part.text",
    "part.text if part.type == 'text' else '<|vision_start|><|' + part.type + '_pad|><|vision_end|>'",
)
_GEMMA3_MARKS = {"image_token": "<image_soft_token>", "boi_token": "<start_of_image>", "eoi_token": "<end_of_image>"}
_GEMMA4_MARKS = {"image_token": "<|image|>", "boi_token": "<|image>", "eoi_token": "<image|>"}
_GEMMA4_MARKS |= {"audio_token": "<|audio|>", "boa_token": "<|audio>", "eoa_token": "<audio|>"}
_LFM2_MARKS = ["<image>", "<|image_start|>", "<|image_end|>", "<|img_thumbnail|>"]
_LFM2_MARKS += [f"<|img_row_{row}_col_{column}|>" for row in (1, 2, 3) for column in (1, 2, 3)]
_LFM2_SIZES = {"tile_size": 24, "encoder_patch_size": 4, "min_image_tokens": 4, "max_image_tokens": 16, "max_tiles": 6}


def _save_settings(folder, name, **settings):
    (folder / f"{name}_config.json").write_text(json.dumps(settings))


def tiny_qwen3_5(folder, text="qwen3.5"):
    text_config = _config(text)
    tower = {"hidden_size": 64, "num_heads": 2, "depth": 2, "intermediate_size": 72, "out_hidden_size": 64}
    config = transformers.AutoConfig.for_model(
        text_config.model_type.removesuffix("_text"),
        text_config=text_config.to_dict(),
        vision_config=tower | {"patch_size": 4, "num_position_embeddings": 144},
        vision_start_token_id=2,
        image_token_id=3,
        vision_end_token_id=4,
        video_token_id=5,
    )
    _save_vlm(folder, config, _QWEN_TEMPLATE, _QWEN_MARKS)
    size = {"shortest_edge": 16 * 16, "longest_edge": 48 * 48}
    transformers.Qwen2VLImageProcessorPil(size=size, patch_size=4).save_pretrained(folder)
    size = {"shortest_edge": 16 * 16, "longest_edge": 8 * 32 * 32}
    _save_settings(folder, "video_preprocessor", video_processor_type="Qwen3VLVideoProcessor", size=size, patch_size=4)
    return folder


def tiny_qwen3_vl_with_video(folder):
    edit_json(tiny_qwen3_vl(folder) / "config.json", video_token_id=5)
    _save_tokenizer(folder, _QWEN_TEMPLATE, _QWEN_MARKS)
    size = {"shortest_edge": 16 * 16, "longest_edge": 8 * 32 * 32}
    _save_settings(folder, "video_preprocessor", video_processor_type="Qwen3VLVideoProcessor", size=size, patch_size=4)
    return folder


def tiny_lfm2_vl(folder):
    """Its tiles and its wider views shrink the table of positions along one side, and stretch it along the other."""
    tower = _TOWER | {"hidden_size": 64, "patch_size": 4, "num_patches": 49, "vision_use_head": False}
    config = transformers.Lfm2VlConfig(
        text_config=_config("lfm2").to_dict(),
        vision_config=tower | {"model_type": "siglip2_vision_model"},
        image_token_id=2,
        projector_hidden_size=40,
        **_LFM2_SIZES,
    )
    _save_vlm(folder, config, WITH_PICTURES, _LFM2_MARKS)
    _save_settings(folder, "preprocessor", image_processor_type="Lfm2VlImageProcessor", **_LFM2_SIZES)
    return folder


def tiny_gemma3(folder):
    """A picture has more rows than the sliding window."""
    config = transformers.Gemma3Config(
        text_config=_config("gemma 3"),
        vision_config=_TOWER | {"image_size": 40, "patch_size": 4, "vision_use_head": False},
        mm_tokens_per_image=25,
        image_token_index=2,
    )
    _save_vlm(folder, config, WITH_PICTURES.replace("<image>", "<start_of_image>"), _GEMMA3_MARKS.values())
    edit_json(folder / "tokenizer_config.json", **_GEMMA3_MARKS)
    _save_settings(folder, "processor", image_seq_length=25)
    transformers.Gemma3ImageProcessorPil(size={"height": 40, "width": 40}).save_pretrained(folder)
    return folder


def _set_bounds(model):
    """Gives every matrix bounds of its own, which cut off a good part of its values. A few stay infinite."""
    generator = torch.Generator().manual_seed(0)
    bounds = [(name, buffer) for name, buffer in model.named_buffers() if name.endswith(("put_min", "put_max"))]
    for number, (name, buffer) in enumerate(bounds):
        if number % 9:
            buffer.data = (0.5 + torch.rand((), generator=generator)) * (-1 if name.endswith("min") else 1)


def tiny_gemma4(folder, clamped=True):
    """It has an audio tower too, as the real ones do."""
    tower = _TOWER | {"num_hidden_layers": 2, "num_key_value_heads": 1, "head_dim": 32, "patch_size": 2}
    audio = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "output_proj_dims": 32}
    config = transformers.Gemma4Config(
        text_config=_config("gemma 4").to_dict(),
        vision_config=tower | {"position_embedding_size": 256, "use_clipped_linears": clamped},
        audio_config=audio,
        image_token_id=2,
        vision_soft_tokens_per_image=70,
    )
    model = _randomize(transformers.AutoModelForImageTextToText.from_config(config), seed=0)
    _set_bounds(model)
    with torch.no_grad():
        model.model.vision_tower.patch_embedder.position_embedding_table *= 30
    model.save_pretrained(folder)
    _save_tokenizer(folder, WITH_PICTURES.replace("<image>", "<|image|>"), _GEMMA4_MARKS.values())
    edit_json(folder / "tokenizer_config.json", **_GEMMA4_MARKS, pad_token="<|im_end|>")
    transformers.Gemma4ImageProcessorPil(patch_size=2, max_soft_tokens=70).save_pretrained(folder)
    return folder


def tiny_mistral3(folder):
    config = transformers.Mistral3Config(
        text_config=_config("ministral 3").to_dict(),
        vision_config=_TOWER | {"model_type": "pixtral", "hidden_size": 32, "image_size": 32, "patch_size": 4},
        tie_word_embeddings=False,
    )
    _save_vlm(folder, config, CHAT_ML, [])
    return folder


SEEING = {
    "qwen3.5 with pictures": tiny_qwen3_5,
    "qwen3-vl with video": tiny_qwen3_vl_with_video,
    "qwen3.5-moe with pictures": partial(tiny_qwen3_5, text="qwen3.5-moe"),
    "lfm2-vl": tiny_lfm2_vl,
    "gemma 3 with pictures": tiny_gemma3,
    "gemma 4 with pictures": tiny_gemma4,
}
