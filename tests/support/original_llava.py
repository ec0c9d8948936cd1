"""Tiny random checkpoints in the formats of LLaVA's authors and of VILA 1.5, with sentencepiece's own tokenizer."""

import json

import safetensors.torch
import sentencepiece
import torch
import transformers

from nano.builder.samples import BUILT_IN_TEXT
from tests.support.checkpoints import _randomize, llama_config

_TOWER = {"hidden_size": 32, "intermediate_size": 72, "num_hidden_layers": 3, "num_attention_heads": 2}
_TOWER |= {"image_size": 30, "patch_size": 6}
_SQUARE = {"height": 30, "width": 30}
_TOKENS = {"vocab_size": 420, "bos_token_id": 1, "eos_token_id": 2}
LIKE_LLAMA = {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"}
LIKE_LLAMA |= {"remove_extra_whitespaces": False, "split_digits": True}


def train_sentencepiece(folder, **settings):
    with (folder / "tokenizer.model").open("wb") as file:
        lines = iter(BUILT_IN_TEXT.read_text("utf-8").splitlines())
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=lines, model_writer=file, vocab_size=420, minloglevel=2, **settings
        )
    names = {"tokenizer_class": "LlamaTokenizer", "bos_token": "<s>", "eos_token": "</s>", "legacy": False}
    (folder / "tokenizer_config.json").write_text(json.dumps(names))
    return sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))


def tiny_original_llava(folder, tower_folder, tower_name):
    """Returns the same model as transformers has it. The checkpoint only names its tower, as the real ones do."""
    clip = transformers.CLIPConfig(vision_config=_TOWER, text_config={"num_hidden_layers": 1, "vocab_size": 10})
    clip.text_config.hidden_size = clip.text_config.intermediate_size = 8
    clip = _randomize(transformers.CLIPModel(clip), 1)
    clip.save_pretrained(tower_folder)
    transformers.CLIPImageProcessorPil(size={"shortest_edge": 30}, crop_size=_SQUARE).save_pretrained(tower_folder)

    text = llama_config(**_TOKENS)
    config = transformers.LlavaConfig(text_config=text, vision_config=clip.config.vision_config, image_token_index=0)
    model = _randomize(transformers.LlavaForConditionalGeneration(config), 0)
    model.model.vision_tower.load_state_dict(clip.vision_model.state_dict())
    tensors = {f"model.{name}": each for name, each in model.model.language_model.state_dict().items()}
    tensors["lm_head.weight"] = model.lm_head.weight.data
    for name, each in model.model.multi_modal_projector.state_dict().items():
        tensors["model.mm_projector." + name.replace("linear_1", "0").replace("linear_2", "2")] = each
    folder.mkdir()
    torch.save(tensors, folder / "pytorch_model.bin")
    own = {"model_type": "llava", "mm_vision_tower": tower_name, "mm_hidden_size": 32, "image_aspect_ratio": "pad"}
    own |= {"mm_projector_type": "mlp2x_gelu", "mm_vision_select_layer": -2, "mm_vision_select_feature": "patch"}
    (folder / "config.json").write_text(json.dumps(text.to_dict() | own))
    train_sentencepiece(folder, **LIKE_LLAMA)
    return model.double().eval().requires_grad_(False)


def tiny_vila(folder):
    """Returns its decoder, and the function from pixels to a picture's rows. The grid of 5 x 5 patches is uneven."""
    decoder = _randomize(transformers.LlamaForCausalLM(llama_config(**_TOKENS)), 0)
    decoder.save_pretrained(folder / "llm")
    train_sentencepiece(folder / "llm", **LIKE_LLAMA)
    tower = _randomize(transformers.SiglipVisionModel(transformers.SiglipVisionConfig(**_TOWER)), 1)
    tower.save_pretrained(folder / "vision_tower")
    path = folder / "vision_tower" / "model.safetensors"
    stored = {f"vision_model.{name.removeprefix('vision_model.')}": each for name, each in tower.state_dict().items()}
    safetensors.torch.save_file(stored, path)
    transformers.SiglipImageProcessorPil(size=_SQUARE).save_pretrained(folder / "vision_tower")

    nn = torch.nn
    layers = nn.Sequential(nn.Identity(), nn.LayerNorm(128), nn.Linear(128, 64), nn.GELU(), nn.Linear(64, 64))
    (folder / "mm_projector").mkdir()
    stored = {f"layers.{name}": each for name, each in _randomize(layers, 2).state_dict().items()}
    safetensors.torch.save_file(stored, folder / "mm_projector" / "model.safetensors")
    (folder / "mm_projector" / "config.json").write_text(json.dumps({"mm_projector_type": "mlp_downsample"}))
    own = {"model_type": "llava_llama", "image_aspect_ratio": "resize", "mm_hidden_size": 32}
    own |= {"mm_vision_select_layer": -2, "mm_vision_select_feature": "cls_patch", "llm_cfg": "./llm"}
    (folder / "config.json").write_text(json.dumps(own))

    def encode(pixels):
        patches = tower(pixels, output_hidden_states=True).hidden_states[-2].reshape(5, 5, 32)
        padded = nn.functional.pad(patches, (0, 0, 0, 1, 0, 1))
        return layers(torch.stack([padded[y : y + 2, x : x + 2].ravel() for x in (0, 2, 4) for y in (0, 2, 4)]))

    return decoder, encode
