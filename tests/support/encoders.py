"""Tiny random text encoders, and the names of the real ones."""

import transformers

from tests.support import checkpoints

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
FLAN_T5 = "google/flan-t5-small"

_SIZES = {"vocab_size": 300, "hidden_size": 40, "num_hidden_layers": 2, "num_attention_heads": 2}
_SIZES |= {"intermediate_size": 72, "hidden_dim": 72, "max_position_embeddings": 80}


def tiny_encoder(folder, family, head="AutoModel", **changes):
    config = transformers.AutoConfig.for_model(family, **_SIZES | changes)
    checkpoints._randomize(getattr(transformers, head).from_config(config), 0).save_pretrained(folder)
    checkpoints._save_tokenizer(folder, None, around="<|im_start|> $A <|im_start|>")
    checkpoints.edit_json(folder / "tokenizer_config.json", sep_token="<|im_start|>")
    return folder


def tiny_t5(folder, **changes):
    sizes = {"vocab_size": 300, "d_model": 40, "d_kv": 12, "d_ff": 72, "num_layers": 2, "num_heads": 3}
    config = transformers.T5Config(**sizes, relative_attention_max_distance=20, decoder_start_token_id=0, **changes)
    model = checkpoints._randomize(transformers.T5ForConditionalGeneration(config), 0)
    for name, weight in model.named_parameters():
        if name.endswith(".q.weight"):
            weight.data *= 12**-0.5  # It does not scale its scores, so its weights must.
    model.save_pretrained(folder)
    checkpoints._save_tokenizer(folder, None, around="$A <|im_end|>")
    return folder
