"""GGUF files, written from checkpoints by llama.cpp's own `gguf` package."""

import json

import gguf
import numpy as np
import safetensors.torch


def _describe_llama(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])


def _describe_mamba(writer, config):
    writer.add_context_length(1024)
    writer.add_feed_forward_length(0)
    writer.add_head_count(0)
    writer.add_ssm_conv_kernel(config["conv_kernel"])
    writer.add_ssm_inner_size(config["intermediate_size"])
    writer.add_ssm_state_size(config["state_size"])
    writer.add_ssm_time_step_rank(config["time_step_rank"])
    writer.add_layer_norm_rms_eps(config["layer_norm_epsilon"])


def _rearranged(name, values, config):
    heads = {"q_proj": "num_attention_heads", "k_proj": "num_key_value_heads"}.get(name.split(".")[-2])
    if heads:  # llama.cpp rotates neighbours, where transformers rotates the halves of a head
        return values.reshape(config[heads], 2, -1, values.shape[-1]).swapaxes(1, 2).reshape(values.shape)
    return -np.exp(values) if name.endswith("A_log") else values.squeeze()


def _add_tokenizer(writer, folder, config, splitting):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    names = {number: name for name, number in tokenizer["model"]["vocab"].items()}
    kinds = dict.fromkeys(names, gguf.TokenType.NORMAL) | dict.fromkeys(special, gguf.TokenType.CONTROL)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting)
    writer.add_token_list([names.get(number, f"[PAD{number}]") for number in range(config["vocab_size"])])
    writer.add_token_types([kinds.get(number, gguf.TokenType.UNUSED) for number in range(config["vocab_size"])])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def _finish(writer, path):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_gguf(folder, path, splitting="gpt-2", quantization="F32", **writer_options):
    """From a Llama or Mamba with a byte-level tokenizer, whose way of `splitting` text llama.cpp knows by name."""
    config = json.loads((folder / "config.json").read_text())
    architecture, layers = config["model_type"], config["num_hidden_layers"]
    writer = gguf.GGUFWriter(path, architecture, **writer_options)
    writer.add_block_count(layers)
    writer.add_embedding_length(config["hidden_size"])
    {"llama": _describe_llama, "mamba": _describe_mamba}[architecture](writer, config)
    _add_tokenizer(writer, folder, config, splitting)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[architecture.upper()], layers)
    for name, tensor in safetensors.torch.load_file(folder / "model.safetensors").items():
        values = _rearranged(name, tensor.float().numpy(), config)
        kind = gguf.GGMLQuantizationType[quantization if values.ndim == 2 else "F32"]
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), gguf.quantize(values, kind), raw_dtype=kind)
    return _finish(writer, path)


def write_projector(gemma3, path):
    """Writes the tower of a Gemma 3 that transformers holds. llama.cpp puts it before any decoder of that width."""
    config = gemma3.config.vision_config
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type("gemma3")
    writer.add_vision_projection_dim(gemma3.config.text_config.hidden_size)
    writer.add_vision_image_size(config.image_size)
    writer.add_vision_patch_size(config.patch_size)
    writer.add_vision_embedding_length(config.hidden_size)
    writer.add_vision_feed_forward_length(config.intermediate_size)
    writer.add_vision_block_count(config.num_hidden_layers)
    writer.add_vision_head_count(config.num_attention_heads)
    writer.add_vision_attention_layernorm_eps(config.layer_norm_eps)
    writer.add_vision_use_gelu(True)
    writer.add_vision_projector_scale_factor(gemma3.model.multi_modal_projector.kernel_size)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, config.num_hidden_layers)
    for name, tensor in gemma3.model.vision_tower.state_dict().items():
        name = "vision_tower.vision_model." + name.removeprefix("vision_model.")
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), tensor.float().numpy())
    head = gemma3.model.multi_modal_projector
    writer.add_tensor("mm.input_projection.weight", head.mm_input_projection_weight.float().numpy())
    writer.add_tensor("mm.soft_emb_norm.weight", 1 + head.mm_soft_emb_norm.weight.float().numpy())
    return _finish(writer, path)
