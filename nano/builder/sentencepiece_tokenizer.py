"""Converts a sentencepiece model to a tokenizer of the tokenizers library that gives the same ids."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from nano.errors import ModelError
from nano.weights.sentencepiece_file import RESAVE_TOKENIZER, PieceKind, SentencePieceModel, read_sentencepiece

_SPACE = "\u2581"
_CLASSES = ("LlamaTokenizer", "GemmaTokenizer", "T5Tokenizer")
"""The classes of transformers that keep sentencepiece's ids. Others shift them, or change the text first."""
_NEVER_CHOSEN = -1e6
"""The unigram score of a piece that no text should become."""


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))


def _merges(model: SentencePieceModel) -> list[tuple[str, str]]:
    """Returns every way to make a piece of two others. Sentencepiece makes the piece with the best score first."""
    normal = set(model.texts(PieceKind.NORMAL))
    best_first = sorted((piece for piece in model.pieces if piece.text in normal), key=lambda piece: -piece.score)
    halves = ((text[:cut], text[cut:]) for text, _, _ in best_first for cut in range(len(text) - 1, 0, -1))
    return [(left, right) for left, right in halves if left in normal and right in normal]


def _model(model: SentencePieceModel) -> Any:
    ids = {piece.text: number for number, piece in enumerate(model.pieces)}
    (unknown,) = model.texts(PieceKind.UNKNOWN)
    if model.is_bpe:
        return models.BPE(
            ids,
            _merges(model),
            unk_token=unknown,
            fuse_unk=True,
            byte_fallback=model.byte_fallback,
            ignore_merges=bool(model.texts(PieceKind.USER_DEFINED)),  # which no merge makes
        )
    in_text = (PieceKind.NORMAL, PieceKind.USER_DEFINED)
    scores = [(text, score if kind in in_text else _NEVER_CHOSEN) for text, score, kind in model.pieces]
    return models.Unigram(scores, ids[unknown], model.byte_fallback)


def _normalizer(model: SentencePieceModel, unspaced: list[str]) -> Any:
    """Returns sentencepiece's normalization. A text that starts with one of `unspaced` gets no space before it."""
    steps: list[Any] = [normalizers.Precompiled(model.character_map)] if model.character_map else []
    if model.squeezes_spaces:
        steps.append(normalizers.Replace(Regex(rf"\A +|[ {_SPACE}]+\z|(?<= ) +"), ""))
    if model.adds_prefix:
        steps.append(normalizers.Prepend(_SPACE))
    if model.adds_prefix and unspaced:
        steps.append(normalizers.Replace(Regex(rf"\A{_SPACE}(?={_any_of(unspaced)})"), ""))
    return normalizers.Sequence([*steps, normalizers.Replace(" ", _SPACE)])


def _pre_tokenizer(model: SentencePieceModel) -> Any:
    """Keeps the user's pieces whole. What lies between them is then looked up whole too, so a name there is cut."""
    whole = model.texts(PieceKind.USER_DEFINED)
    if not whole:
        return None
    names = model.texts(PieceKind.UNKNOWN, PieceKind.CONTROL, PieceKind.BYTE)
    patterns = (_any_of(whole), rf"\A(?=(?:{_any_of(names)})\z).")
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in patterns])


def _decoder(model: SentencePieceModel) -> Any:
    steps = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    return decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)] if model.adds_prefix else steps)


def _added_tokens(model: SentencePieceModel, settings: dict[str, Any]) -> dict[int, dict[str, Any]]:
    """Returns, by id, the tokens that are cut out of a text before sentencepiece sees it."""
    controls = (PieceKind.UNKNOWN, PieceKind.CONTROL)
    added = {number: {"content": text} for number, (text, _, kind) in enumerate(model.pieces) if kind in controls}
    if settings["tokenizer_class"] == "T5Tokenizer":
        last = len(model.pieces) + settings.get("extra_ids", 100) - 1
        added |= {last - n: {"content": f"<extra_id_{n}>"} for n in range(settings.get("extra_ids", 100))}
    return added | {int(number): token for number, token in settings["added_tokens_decoder"].items()}


def _post_processor(tokenizer: Tokenizer, settings: dict[str, Any]) -> Any:
    is_t5 = settings["tokenizer_class"] == "T5Tokenizer"
    before = [settings.get("bos_token", "<s>")] if settings.get("add_bos_token", not is_t5) else []
    after = [settings.get("eos_token", "</s>")] if settings.get("add_eos_token", is_t5) else []
    ids = [(name, tokenizer.token_to_id(name)) for name in before + after]
    return processors.TemplateProcessing([*before, "$A", *after], [*before, "$A", *after, *before, "$B", *after], ids)


def _convert(model: SentencePieceModel, settings: dict[str, Any]) -> Tokenizer:
    added = _added_tokens(model, settings)
    # In legacy mode, each stretch between added tokens is a text of its own, and so gets a space. Otherwise only the
    # first does: the text is normalized whole, and the added tokens are found afterwards. That will not do if
    # normalizing can turn other characters into a control token's name.
    is_legacy = settings.get("legacy") is not False or bool(model.character_map)
    tokenizer = Tokenizer(_model(model))
    tokenizer.normalizer = _normalizer(model, [] if is_legacy else [token["content"] for token in added.values()])
    tokenizer.pre_tokenizer = _pre_tokenizer(model)
    tokenizer.decoder = _decoder(model)
    tokenizer.add_tokens(
        [
            AddedToken(
                token["content"],
                lstrip=token.get("lstrip", False),
                rstrip=token.get("rstrip", False),
                special=token.get("special", True),
                normalized=not is_legacy,
            )
            for _, token in sorted(added.items())
        ]
    )
    for number, token in added.items():
        if tokenizer.token_to_id(token["content"]) != number:
            raise ValueError(f"the added token {token['content']!r} cannot have the id {number}")
    tokenizer.post_processor = _post_processor(tokenizer, settings)
    return tokenizer


def sentencepiece_tokenizer(path: Path, settings: dict[str, Any]) -> Tokenizer:
    """Returns the tokenizer for a model's file and the settings that transformers has saved beside it."""
    model = read_sentencepiece(path)
    kind = str(settings.get("tokenizer_class") or "LlamaTokenizer").removesuffix("Fast")
    if path.name == "spiece.model" and not settings.get("tokenizer_class"):
        kind = "T5Tokenizer"
    if kind not in _CLASSES:
        raise ModelError(f"{path.parent} has no tokenizer.json, and nano cannot convert a {kind}. {RESAVE_TOKENIZER}")
    try:
        return _convert(model, settings | {"tokenizer_class": kind})
    except Exception as cause:  # the library raises nothing more specific
        raise ModelError(f"{path} cannot be converted: {cause}. {RESAVE_TOKENIZER}") from None
