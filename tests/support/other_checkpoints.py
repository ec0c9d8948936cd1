"""Tiny random checkpoints of the families that only transformers runs."""

import transformers

from tests.support import checkpoints

_HEADS = {"num_attention_heads": 4}
_GROUPED = _HEADS | {"num_key_value_heads": 2, "intermediate_size": 48}
_DBRX = {"attn_config": {"kv_n_heads": 2, "clip_qkv": 8.0, "rope_theta": 1e4}}
_DBRX |= {"ffn_config": {"ffn_hidden_size": 32, "hidden_size": 32, "moe_num_experts": 4, "moe_top_k": 2}}
_LATENT = {"kv_lora_rank": 16, "q_lora_rank": 16, "qk_nope_head_dim": 8, "qk_rope_head_dim": 4, "v_head_dim": 6}
_LATENT |= {"n_routed_experts": 4, "num_experts_per_tok": 2, "num_key_value_heads": 4}
FAMILIES = {
    "falcon-7b": ("falcon", _HEADS),
    "falcon-40b": ("falcon", _HEADS | {"new_decoder_architecture": True, "num_kv_heads": 2}),
    "bloom": ("bloom", _HEADS),
    "opt": ("opt", _HEADS | {"ffn_dim": 48, "word_embed_proj_dim": 24}),
    "gptj": ("gptj", _HEADS | {"rotary_dim": 4}),
    "mpt": ("mpt", _HEADS | {"max_seq_len": 400}),
    "cohere": ("cohere", _GROUPED | {"logit_scale": 0.5}),
    "mamba": ("mamba", {"state_size": 8}),
    "dbrx": ("dbrx", {"n_heads": 4, "d_model": 32, "n_layers": 2} | _DBRX),
    "deepseek-v2": ("deepseek_v2", _GROUPED | _LATENT | {"first_k_dense_replace": 1, "moe_intermediate_size": 16}),
    "glm": ("glm", _GROUPED | {"head_dim": 8}),
    "recurrent-gemma": ("recurrent_gemma", _GROUPED | {"num_hidden_layers": 3, "lru_width": 32, "head_dim": 8}),
}


def tiny_checkpoint(family, folder):
    model_type, sizes = FAMILIES[family]
    tokens = {"vocab_size": 300, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 0}
    # With a tied head, a random model only repeats its last token, whatever the cache holds.
    common = {"hidden_size": 32, "num_hidden_layers": 2, "tie_word_embeddings": False}
    config = transformers.AutoConfig.for_model(model_type, **tokens | common | sizes)
    checkpoints._randomize(transformers.AutoModelForCausalLM.from_config(config), 0).save_pretrained(folder)
    checkpoints._save_tokenizer(folder, checkpoints.CHAT_ML)
    return folder


def tiny_mllama(folder):
    """Its pictures take one token, and reach the decoder through cross-attention."""
    text = {"vocab_size": 300, "hidden_size": 32, "num_hidden_layers": 3, "cross_attention_layers": [1]} | _GROUPED
    text |= {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 0}
    tower = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_global_layers": 1}
    tower |= {"attention_heads": 2, "image_size": 16, "patch_size": 8, "intermediate_layers_indices": [0]}
    tower |= {"vision_output_dim": 32}
    config = transformers.MllamaConfig(vision_config=tower, text_config=text, image_token_index=2)
    checkpoints._randomize(transformers.MllamaForConditionalGeneration(config), 0).save_pretrained(folder)
    checkpoints._save_tokenizer(folder, checkpoints.WITH_PICTURES.replace("<image>", "<|image|>"), ["<|image|>"])
    checkpoints.edit_json(folder / "tokenizer_config.json", bos_token="<|im_start|>")
    transformers.MllamaImageProcessorPil(size={"height": 16, "width": 16}).save_pretrained(folder)
    return folder


def tiny_qwen2_5_vl(folder):
    marks = ["<|vision_start|>", "<|image_pad|>", "<|vision_end|>", "<|video_pad|>"]
    text = {"vocab_size": 300, "hidden_size": 32, "num_hidden_layers": 2, "bos_token_id": 0, "eos_token_id": 1}
    text |= _GROUPED | {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}}
    tower = {"hidden_size": 16, "intermediate_size": 24, "depth": 2, "num_heads": 2, "out_hidden_size": 32}
    tower |= {"patch_size": 4, "window_size": 16, "fullatt_block_indexes": [1]}
    tokens = {"vision_start_token_id": 2, "image_token_id": 3, "vision_end_token_id": 4, "video_token_id": 5}
    config = transformers.Qwen2_5_VLConfig(text_config=text, vision_config=tower, **tokens)
    checkpoints._randomize(transformers.AutoModelForImageTextToText.from_config(config), 0).save_pretrained(folder)
    checkpoints._save_tokenizer(folder, checkpoints.WITH_PICTURES.replace("<image>", "".join(marks[:3])), marks)
    size = {"shortest_edge": 16 * 16, "longest_edge": 48 * 48}
    transformers.Qwen2VLImageProcessorPil(size=size, patch_size=4).save_pretrained(folder)
    return folder
