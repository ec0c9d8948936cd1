"""Puts CLIP's tokenizer together from vocab.json and merges.txt, as transformers does."""

from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from nano.errors import ModelError
from nano.weights.tokenizer_files import BPE_FILES

_START = "<|startoftext|>"
_END = "<|endoftext|>"
_WORDS = r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"


def clip_tokenizer(folder: Path, pad_token: str | None) -> Tokenizer:
    """Returns the tokenizer of the checkpoint in `folder`.

    A pad token is split off wherever it occurs. OWL-ViT's is "!", so that changes how text with one is read.
    """
    damaged = f"{' or '.join(BPE_FILES)} in {folder} is damaged"
    paths = [str(folder / name) for name in BPE_FILES]
    try:
        model = models.BPE.from_file(*paths, continuing_subword_prefix="", end_of_word_suffix="</w>", unk_token=_END)
    except Exception as cause:  # the library raises nothing more specific
        raise ModelError(f"{damaged}: {cause}") from None
    tokenizer = Tokenizer(model)
    ids = tokenizer.get_vocab()
    special_tokens = (_START, _END, pad_token or _END)
    for token in special_tokens:
        if token not in ids:
            raise ModelError(f"{damaged}: the token {token!r} is missing.")
    one_space = normalizers.Replace(Regex(r"\s+"), " ")
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), one_space, normalizers.Lowercase()])
    words = pre_tokenizers.Split(Regex(_WORDS), behavior="removed", invert=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, pre_tokenizers.ByteLevel(add_prefix_space=False)])
    tokenizer.post_processor = processors.RobertaProcessing((_END, ids[_END]), (_START, ids[_START]), False, False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([AddedToken(token, normalized=False) for token in special_tokens])
    return tokenizer
