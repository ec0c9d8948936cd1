"""Puts an encoder's tokenizer together from the vocabulary files that older checkpoints have, as transformers does."""

from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from nano.errors import ModelError
from nano.files import read_json_object
from nano.weights.tokenizer_files import ADDED_TOKENS, BPE_FILES

_BERT_TOKENS = {"cls": "[CLS]", "sep": "[SEP]", "unk": "[UNK]", "pad": "[PAD]", "mask": "[MASK]"}
_ROBERTA_TOKENS = {"cls": "<s>", "sep": "</s>", "unk": "<unk>", "pad": "<pad>", "mask": "<mask>"}
_USUAL_TOKENS = {"roberta": _ROBERTA_TOKENS, "mpnet": _ROBERTA_TOKENS | {"unk": "[UNK]"}}
_WORD_PIECE_CLASSES = ("BertTokenizer", "DistilBertTokenizer", "MPNetTokenizer")


def _word_piece(folder: Path, settings: dict[str, Any], unknown: str) -> Tokenizer:
    kind = str(settings.get("tokenizer_class") or "BertTokenizer")
    if kind.removesuffix("Fast") not in _WORD_PIECE_CLASSES:
        raise ModelError(f"{folder} has no tokenizer.json, and nano cannot make one of a {kind}.")
    tokenizer = Tokenizer(models.WordPiece.from_file(str(folder / "vocab.txt"), unk_token=unknown))
    tokenizer.normalizer = normalizers.BertNormalizer(
        handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
        strip_accents=settings.get("strip_accents"),
        lowercase=settings.get("do_lower_case", True),
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def _byte_pairs(folder: Path, settings: dict[str, Any]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE.from_file(*(str(folder / name) for name in BPE_FILES)))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=settings.get("add_prefix_space", False))
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _special_tokens(family: str, settings: dict[str, Any]) -> dict[str, str]:
    usual = _USUAL_TOKENS.get(family, _BERT_TOKENS)
    return {role: str(settings.get(f"{role}_token") or token) for role, token in usual.items()}


def _add_tokens(tokenizer: Tokenizer, folder: Path) -> None:
    """Adds the tokens that were added to the vocabulary for fine-tuning."""
    path = folder / ADDED_TOKENS
    added = read_json_object(path, ModelError) if path.is_file() else {}
    tokenizer.add_tokens([token for token in sorted(added, key=added.__getitem__) if not tokenizer.token_to_id(token)])


def bert_tokenizer(folder: Path, family: str, settings: dict[str, Any]) -> Tokenizer:
    """Returns the tokenizer of a checkpoint whose model_type is `family`. `settings` are its tokenizer's."""
    special = _special_tokens(family, settings)
    try:
        is_roberta = family == "roberta"
        tokenizer = _byte_pairs(folder, settings) if is_roberta else _word_piece(folder, settings, special["unk"])
        _add_tokens(tokenizer, folder)
    except ModelError:
        raise
    except Exception as cause:  # the library raises nothing more specific
        raise ModelError(f"The vocabulary in {folder} is damaged: {cause}") from None
    ids = tokenizer.get_vocab()
    for role in ("cls", "sep", "unk"):
        if special[role] not in ids:
            raise ModelError(f"The vocabulary in {folder} is damaged: the token {special[role]!r} is missing.")
    separator, start = ((special[role], ids[special[role]]) for role in ("sep", "cls"))
    if family in _USUAL_TOKENS:
        tokenizer.post_processor = processors.RobertaProcessing(separator, start, add_prefix_space=False)
    else:
        tokenizer.post_processor = processors.BertProcessing(separator, start)
    known = [token for token in special.values() if token in ids]
    tokenizer.add_special_tokens([AddedToken(token, lstrip=token == "<mask>", normalized=False) for token in known])
    return tokenizer
