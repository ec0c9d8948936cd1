"""A tiny random OWL-ViT in the form of Google's checkpoint, and what transformers makes of one."""

import json

import numpy as np
import tokenizers
import torch
import transformers

from tests.support.checkpoints import _WORDS, _randomize


def save_clip_vocabulary(folder, pad_token):
    """Writes vocab.json and merges.txt, with the start and end tokens last. Returns the number of tokens."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    merges = [("#", "#"), ("!", "!</w>"), ("'", "s</w>")]
    for word in _WORDS.split():
        letters = [*word[:-1], f"{word[-1]}</w>"]
        merges += [("".join(letters[:end]), letters[end]) for end in range(1, len(letters))]
    merges = list(dict.fromkeys(merges))
    words = dict.fromkeys(map("".join, merges))
    tokens = [*alphabet, *(f"{letter}</w>" for letter in alphabet), *words, "<|startoftext|>", "<|endoftext|>"]
    (folder / "vocab.json").write_text(json.dumps({token: number for number, token in enumerate(tokens)}))
    (folder / "merges.txt").write_text("".join(f"{line}\n" for line in ["#version: 0.2", *map(" ".join, merges)]))
    settings = {"tokenizer_class": "CLIPTokenizer", "do_lower_case": True, "pad_token": pad_token}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return len(tokens)


def tiny_owlvit(folder):
    """No size is a whole number of vectors, tiles or pages, and some of the tower's activations are outliers."""
    layers = {"hidden_size": 40, "intermediate_size": 72, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = {"vocab_size": save_clip_vocabulary(folder, pad_token="!"), "bos_token_id": 0, "eos_token_id": 2}
    vision = {"image_size": 54, "patch_size": 6}
    config = transformers.OwlViTConfig(text_config=layers | text, vision_config=layers | vision, projection_dim=40)
    model = _randomize(transformers.OwlViTForObjectDetection(config), 0)
    with torch.no_grad():
        for layer in model.owlvit.vision_model.encoder.layers:
            layer.layer_norm2.weight[3] *= 100
            layer.mlp.fc1.weight[:, 3] /= 100
            layer.layer_norm2.bias[35] += 30
            layer.mlp.fc1.bias -= 30 * layer.mlp.fc1.weight[:, 35]
    model.save_pretrained(folder)
    processor = {"feature_extractor_type": "OwlViTFeatureExtractor", "size": [54, 54], "do_center_crop": False}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder


def transformers_boxes(folder, picture, labels):
    """Returns what `DetectorModel.score_boxes` should."""
    model = transformers.OwlViTForObjectDetection.from_pretrained(folder).eval()
    pixels = transformers.OwlViTImageProcessorPil.from_pretrained(folder)(picture, return_tensors="pt")
    texts = transformers.CLIPTokenizer.from_pretrained(folder)(labels, padding=True, return_tensors="pt")
    with torch.no_grad():
        output = model(**texts, **pixels)
    corners = transformers.image_transforms.center_to_corners_format(output.pred_boxes[0])
    return np.clip(corners.numpy(), 0, 1), output.logits[0].sigmoid().numpy()
