"""The files that stand in for tokenizer.json in older checkpoints. A build makes a tokenizer.json of them."""

from pathlib import Path

from nano.errors import ModelError
from nano.files import read_json_object
from nano.weights.configs import model_type
from nano.weights.sentencepiece_file import SENTENCEPIECE_FILES, find_sentencepiece
from nano.weights.vila_folders import text_folder

ADDED_TOKENS = "added_tokens.json"
BPE_FILES = ("vocab.json", "merges.txt")
_WORD_PIECES = ("vocab.txt",)
_CLIP_TYPES = ("clip", "owlvit")
_VOCABULARIES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((*_CLIP_TYPES, "roberta"), BPE_FILES),
    **dict.fromkeys(("bert", "distilbert", "mpnet"), _WORD_PIECES),
}
OLDER_FILES = (*BPE_FILES, *_WORD_PIECES, *SENTENCEPIECE_FILES, ADDED_TOKENS)


def tokenizer_family(folder: Path) -> str:
    """Returns the model_type whose tokenizer a checkpoint has. That is its own, unless it borrows RoBERTa's."""
    settings = folder / "tokenizer_config.json"
    named = read_json_object(settings, ModelError).get("tokenizer_class") if settings.is_file() else None
    return "roberta" if named in ("RobertaTokenizer", "RobertaTokenizerFast") else model_type(folder)


def has_only_vocabulary(folder: Path) -> bool:
    """Whether a checkpoint's tokenizer has to be put together from a list of its tokens, and perhaps their merges."""
    names = () if (folder / "tokenizer.json").is_file() else _VOCABULARIES.get(tokenizer_family(folder), ())
    return bool(names) and all((folder / name).is_file() for name in names)


def is_clip(folder: Path) -> bool:
    return model_type(folder) in _CLIP_TYPES


def older_files(folder: Path) -> tuple[str, ...]:
    """Returns the names of the files that a build may read in place of the folder's tokenizer.json."""
    if has_only_vocabulary(folder):
        return BPE_FILES if is_clip(folder) else OLDER_FILES
    return OLDER_FILES if find_sentencepiece(folder) else ()


def has_tokenizer(folder: Path) -> bool:
    folder = text_folder(folder)
    return (folder / "tokenizer.json").is_file() or bool(older_files(folder))
