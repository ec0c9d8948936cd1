"""A tiny random checkpoint of each architecture, with every option that changes its arithmetic."""

import copy
from functools import partial

import torch
import transformers

from tests.support.checkpoints import CHAT_ML, WITH_PICTURES, _randomize, _save_tokenizer

_SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
_COMMON = {"vocab_size": 300, "max_position_embeddings": 640, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 0}
_GROUPED = {"num_key_value_heads": 2}
_GEMMA = _GROUPED | {"head_dim": 32}
_ORIGINAL = "original_max_position_embeddings"


def _rope(kind, **options):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 5000.0, **options}}


_LONGROPE = _rope(
    "longrope", partial_rotary_factor=0.75, short_factor=[1, 1.5, 2, 3, 4, 5], long_factor=[9] * 6, **{_ORIGINAL: 320}
)
_GEMMA3_ROPE = {
    "sliding_attention": {"rope_type": "default", "rope_theta": 300.0},
    "full_attention": {"rope_type": "linear", "rope_theta": 20000.0, "factor": 8.0},
}
_LLAMA3_ROPE = _rope("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, **{_ORIGINAL: 64})
_GEMMA3 = _GEMMA | {"sliding_window": 20, "layer_types": ["sliding_attention", "full_attention"]}
_GEMMA3 |= {"rope_parameters": _GEMMA3_ROPE, "query_pre_attn_scalar": 24}

_QWEN3_5 = _GROUPED | {"head_dim": 48, "linear_num_key_heads": 2, "linear_num_value_heads": 4, "num_hidden_layers": 3}
_QWEN3_5 |= {"linear_key_head_dim": 32, "linear_value_head_dim": 64}
_QWEN3_5 |= {"layer_types": ["linear_attention", "full_attention", "linear_attention"]}
_QWEN3_5 |= _rope("default", partial_rotary_factor=0.25, mrope_section=[2, 2, 2], mrope_interleaved=True)
_EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 40}
_GEMMA4 = {"num_key_value_heads": 1, "head_dim": 16, "global_head_dim": 32, "sliding_window": 20}
_GEMMA4 |= {"num_hidden_layers": 5, "num_kv_shared_layers": 2, "use_double_wide_mlp": True}
_GEMMA4 |= {"layer_types": [f"{kind}_attention" for kind in ("sliding", "full", "sliding", "sliding", "full")]}
_GEMMA4 |= {"hidden_size_per_layer_input": 32, "vocab_size_per_layer_input": 300, "final_logit_softcapping": 4.0}

DECODERS = {
    "llama 2, odd sizes": (
        "llama",
        {"hidden_size": 36, "intermediate_size": 37, "num_attention_heads": 3, "num_key_value_heads": 1}
        | _rope("linear", factor=4.0),
    ),
    "llama 3, biases": ("llama", {"attention_bias": True, "mlp_bias": True, "head_dim": 80} | _LLAMA3_ROPE),
    "mistral": ("mistral", _GROUPED | {"sliding_window": 70} | _rope("dynamic", factor=2.0)),
    "stablelm": ("stablelm", _GROUPED | {"use_qkv_bias": True}),
    "stablelm, parallel": ("stablelm", _GROUPED | {"use_parallel_residual": True, "tie_word_embeddings": True}),
    "phi-2": ("phi", {"hidden_size": 80} | _rope("default", partial_rotary_factor=0.4)),
    "phi-3": ("phi3", _GROUPED | {"sliding_window": 33, _ORIGINAL: 320} | _LONGROPE),
    "gemma": ("gemma", _GEMMA),
    "gemma 2": (
        "gemma2",
        _GEMMA
        | {
            "sliding_window": 20,
            "query_pre_attn_scalar": 9,
            "attn_logit_softcapping": 3.0,
            "final_logit_softcapping": 4.0,
        },
    ),
    "gemma 3": ("gemma3_text", _GEMMA3),
    "gpt-neox": ("gpt_neox", _rope("default", partial_rotary_factor=0.5)),
    "gpt-2": ("gpt2", {"n_inner": 72}),
    "qwen2": (
        "qwen2",
        _GROUPED
        | {"use_sliding_window": True, "sliding_window": 25, "max_window_layers": 1}
        | _rope("yarn", factor=4.0, **{_ORIGINAL: 160}),
    ),
    "qwen3": ("qwen3", _GROUPED | {"head_dim": 24, "tie_word_embeddings": True}),
    "smollm3": ("smollm3", _GROUPED | {"no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": 30}),
    "ministral 3": (
        "ministral3",
        _GROUPED
        | {"head_dim": 32}
        | _rope("yarn", factor=2.0, mscale=1.0, mscale_all_dim=0.5, llama_4_scaling_beta=0.1, **{_ORIGINAL: 320}),
    ),
    "lfm2": (
        "lfm2",
        _GROUPED
        | {"hidden_size": 72, "num_hidden_layers": 3, "full_attn_idxs": [1], "conv_bias": True, "block_multiple_of": 8},
    ),
    "qwen3.5": ("qwen3_5_text", _QWEN3_5),
    "gemma 4": ("gemma4_text", _GEMMA4),
    "mixtral": ("mixtral", _GROUPED | {"num_local_experts": 4}),
    "qwen3-moe": ("qwen3_moe", _GROUPED | _EXPERTS | {"mlp_only_layers": [0], "num_hidden_layers": 3}),
    "qwen3.5-moe": ("qwen3_5_moe_text", _QWEN3_5 | _EXPERTS | {"shared_expert_intermediate_size": 40}),
}


def _config(name):
    family, changes = DECODERS[name]
    return transformers.AutoConfig.for_model(family, **copy.deepcopy(_SIZES | _COMMON | changes))


def tiny_decoder(folder, name, dtype=torch.float32, **saving):
    model = _randomize(transformers.AutoModelForCausalLM.from_config(_config(name)), seed=0)
    model.to(dtype).save_pretrained(folder, **saving)
    _save_tokenizer(folder, CHAT_ML)
    return folder


def as_transformers_4_wrote_it(config):
    """The rotary options stood elsewhere, and each layer's kind was left to the family's rule."""
    config = dict(config)
    rope, family = dict(config.pop("rope_parameters", None) or {}), config["model_type"]
    config.pop("layer_types", None)
    if family == "gemma3_text":
        config |= {"rope_local_base_freq": rope["sliding_attention"]["rope_theta"], "sliding_window_pattern": 2}
        rope = dict(rope["full_attention"])
    if family == "gemma":
        config |= {"hidden_act": "gelu", "hidden_activation": None}
    names = {"rope_theta": "rotary_emb_base", "partial_rotary_factor": "rotary_pct"} if family == "gpt_neox" else {}
    config |= {names.get(key, key): rope.pop(key) for key in ("rope_theta", "partial_rotary_factor") if key in rope}
    kind = rope.pop("rope_type", "default")
    key = "rope_type" if family == "gemma3_text" else "type"
    return config | ({} if kind == "default" else {"rope_scaling": {key: kind, **rope}})


_TOWER = {"hidden_size": 40, "intermediate_size": 72, "num_hidden_layers": 3, "num_attention_heads": 2}
_SQUARE = {"height": 30, "width": 30}


def _save_vlm(folder, config, template, tokens, **saving):
    model = _randomize(transformers.AutoModelForImageTextToText.from_config(config), seed=0)
    model.save_pretrained(folder, **saving)
    _save_tokenizer(folder, template, tokens)


def tiny_llava(folder, tower="clip"):
    """With CLIP it is like LLaVA 1.5. With SigLIP it is like LLaVA-Interleave, and has transformers 5's names."""
    features = {} if tower == "clip" else {"vision_feature_layer": -1, "vision_feature_select_strategy": "full"}
    config = transformers.LlavaConfig(
        text_config=_config("mistral" if tower == "clip" else "qwen2"),
        vision_config=_TOWER | {"model_type": f"{tower}_vision_model", "image_size": 30, "patch_size": 6},
        image_token_index=2,
        **features,
    )
    _save_vlm(folder, config, WITH_PICTURES, ["<image>"], save_original_format=tower == "clip")
    if tower == "clip":
        transformers.CLIPImageProcessorPil(size={"shortest_edge": 30}, crop_size=_SQUARE).save_pretrained(folder)
    else:
        transformers.SiglipImageProcessorPil(size=_SQUARE).save_pretrained(folder)
    return folder


def tiny_qwen3_vl(folder):
    marks = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>"]
    tower = {"hidden_size": 96, "num_heads": 4, "depth": 3, "intermediate_size": 72, "out_hidden_size": 64}
    tower |= {"patch_size": 4, "num_position_embeddings": 144, "deepstack_visual_indexes": [0, 1]}
    rope = _rope("default", mrope_section=[6, 3, 3], mrope_interleaved=True)
    config = transformers.Qwen3VLConfig(
        text_config=_SIZES | _COMMON | _GROUPED | {"head_dim": 24, "num_hidden_layers": 3} | rope,
        vision_config=tower,
        vision_start_token_id=2,
        image_token_id=3,
        vision_end_token_id=4,
    )
    _save_vlm(folder, config, WITH_PICTURES.replace("<image>", "".join(marks)), marks)
    size = {"shortest_edge": 16 * 16, "longest_edge": 48 * 48}
    transformers.Qwen2VLImageProcessorPil(size=size, patch_size=4).save_pretrained(folder)
    return folder


def tiny_gemma3_with_tower(folder):
    tower = _TOWER | {"image_size": 12, "patch_size": 6}
    config = transformers.Gemma3Config(text_config=_config("gemma 3"), vision_config=tower, mm_tokens_per_image=4)
    _save_vlm(folder, config, CHAT_ML, [])
    return folder


WITH_TOWERS = {
    "llava, clip": tiny_llava,
    "llava, siglip": partial(tiny_llava, tower="siglip"),
    "qwen3-vl": tiny_qwen3_vl,
}
WRITERS = {name: partial(tiny_decoder, name=name) for name in DECODERS} | WITH_TOWERS
WRITERS["gemma 3, with its tower"] = tiny_gemma3_with_tower
