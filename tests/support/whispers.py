"""A tiny random Whisper, and what transformers makes of one."""

import numpy as np
import torch
import transformers

from tests.support.checkpoints import _randomize, _save_tokenizer

MEL_BINS = 20
POSITIONS = 70


def whisper_config(**changes):
    """No size is a whole number of vectors, tiles or pages, and the two stacks differ in all that they can."""
    sizes = {"d_model": 40, "num_mel_bins": MEL_BINS, "vocab_size": 300, "max_target_positions": 300}
    encoder = {"encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 56}
    decoder = {"decoder_layers": 2, "decoder_attention_heads": 4, "decoder_ffn_dim": 48}
    tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 1)
    settings = sizes | encoder | decoder | tokens | {"max_source_positions": POSITIONS, "begin_suppress_tokens": None}
    return transformers.WhisperConfig(**settings | changes)


def tiny_whisper(folder):
    _randomize(transformers.WhisperForConditionalGeneration(whisper_config()), 0).save_pretrained(folder)
    _save_tokenizer(folder, template=None)
    return folder


def random_features(seed, positions=POSITIONS):
    return np.random.default_rng(seed).standard_normal((MEL_BINS, 2 * positions), np.float32)


def transformers_logits(folder, features, tokens):
    """Returns the logits at every token. For a short sound, the encoder's position embedding is cut to its length."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32).eval()
    encoder = model.model.encoder
    positions = model.config.max_source_positions = features.shape[1] // 2
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(encoder.embed_positions.weight[:positions])
    with torch.no_grad():
        return model(torch.tensor(features[None]), decoder_input_ids=torch.tensor([tokens])).logits[0].numpy()
