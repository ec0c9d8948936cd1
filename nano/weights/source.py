"""Finds a checkpoint: a folder, or a Hub id that is downloaded once and then read from the standard cache."""

import fnmatch
import hashlib
import logging
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nano.architectures.bert import BERT_TYPES
from nano.errors import InputError, ModelError
from nano.files import user_path
from nano.weights import mlc_shards
from nano.weights.bundle import MANIFEST, WEIGHTS, is_built_file, is_bundle
from nano.weights.checkpoint import AUTO_GPTQ_FILES, AUTO_GPTQ_INDEXES, LLM_AWQ_FILES, PROJECTOR_FILE, weight_files
from nano.weights.configs import ADAPTER_CONFIG, MODELOPT_CONFIG, SIDE_FILES, model_type, read_stored_config
from nano.weights.configs import read_config as read_config
from nano.weights.hub import DEFAULT_REVISION, Repository
from nano.weights.sentence_files import SENTENCE_FILES, has_sentence_files
from nano.weights.sentencepiece_file import RESAVE_TOKENIZER
from nano.weights.tokenizer_files import OLDER_FILES, has_tokenizer, older_files
from nano.weights.vila_folders import PARTS, is_in_parts, processor_folder, text_folder

logger = logging.getLogger(__name__)

_VIDEO_PROCESSOR = "video_preprocessor_config.json"
METADATA_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
    "preprocessor_config.json",
    "processor_config.json",
    _VIDEO_PROCESSOR,
)
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
DRAFT_HEAD_WEIGHTS = ("medusa_lm_head.safetensors", "medusa_lm_head.pt", "model.safetensors", "pytorch_model.bin")
_SMALL_FILES = (*METADATA_FILES, *SIDE_FILES, MANIFEST, mlc_shards.CONFIG, ADAPTER_CONFIG, MODELOPT_CONFIG)
_WEIGHT_PATTERNS = (
    ("model.safetensors",),
    ("model.safetensors.index.json",),
    mlc_shards.INDEXES,
    (AUTO_GPTQ_INDEXES,),
    (AUTO_GPTQ_FILES, LLM_AWQ_FILES),
    ("pytorch_model.bin",),
    ("pytorch_model.bin.index.json",),
)
"""The files that hold a checkpoint's weights or list its shards, best first. Only the best kind is downloaded."""
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_REVISION = re.compile(r"(?=.{1,200}$)\w[\w.+-]*(/\w[\w.+-]*)*")


def check_revision(revision: object) -> str:
    if not isinstance(revision, str) or not _REVISION.fullmatch(revision):
        raise InputError(
            f"revision must be the name of a branch, a tag or a commit, not {revision!r:.80}. "
            "In a graph file, put it in quotes."
        )
    return revision


def _hub_name(model: str, revision: str | None) -> str:
    """Returns a Hub id, followed by `@revision` unless that is the default branch."""
    repository, at, own = model.partition("@")
    if at and revision not in (None, own):
        raise InputError(f"{model} names a revision already. Leave out revision.")
    revision = check_revision(own if at else revision or DEFAULT_REVISION)
    return repository if revision == DEFAULT_REVISION else f"{repository}@{revision}"


def _small_files(repository: Repository) -> tuple[str, ...]:
    if "tokenizer.json" in repository.files:
        return _SMALL_FILES + SENTENCE_FILES
    in_parts = [f"{part}/{name}" for part in PARTS for name in _SMALL_FILES + OLDER_FILES]
    return (*_SMALL_FILES, *SENTENCE_FILES, *OLDER_FILES, *in_parts)


def _label(path: Path, root: Path) -> str:
    """Returns a file's name. The pooling's config.json has its folder too, to keep it apart from the model's."""
    return next((name for name in SENTENCE_FILES if path == root / name), path.name)


def fingerprint(path: Path) -> str:
    """Returns a hash of a model, an adapter or a single file, which changes when any file that a build reads does."""
    if is_in_parts(path):
        return " ".join(fingerprint(path / name) for name in ("config.json", *PARTS))
    paths = [path]
    if path.is_dir():
        pooling = SENTENCE_FILES if model_type(path) in BERT_TYPES else ()
        names = (*_SMALL_FILES, *ADAPTER_WEIGHTS, *DRAFT_HEAD_WEIGHTS[:2], PROJECTOR_FILE, *pooling, *older_files(path))
        paths = [path / name for name in names] + weight_files(path)
    # The first release did not count the video processor's file, and its bundles must stay current.
    root = path if path.is_dir() else path.parent
    stats = {_label(each, root): each.stat() for each in paths if each.exists() and each.name != _VIDEO_PROCESSOR}
    return digest_of(stats)


def digest_of(stats: dict[str, os.stat_result]) -> str:
    """Returns a hash of these files' names, sizes and modification times."""
    stamps = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()]
    return hashlib.sha256(repr(stamps).encode()).hexdigest()


@dataclass(frozen=True)
class CheckpointSource:
    """Where a checkpoint comes from: a local folder, or a Hugging Face repository."""

    name: str
    """The folder's name, or the Hub id with any `@revision`. So each revision has a bundle of its own."""
    folder: Path | None
    """The local folder, or None for a Hub id."""
    token: str | None = field(default=None, repr=False, compare=False)

    @staticmethod
    def parse(
        model: str | os.PathLike[str], token: str | None = None, revision: str | None = None
    ) -> "CheckpointSource":
        if not isinstance(model, str | os.PathLike) or not str(model).strip():
            raise InputError(f"The model must be a Hugging Face id or a folder, not {model!r}.")
        path = user_path(model)
        token = token or os.environ.get("HF_TOKEN") or os.environ.get("HUGGINGFACE_TOKEN")
        if revision is not None and os.path.exists(path):
            raise InputError(f"revision is for a Hugging Face id, and {path} is on this machine. Leave it out.")
        if os.path.isdir(path):
            return CheckpointSource(path.resolve().name, path.resolve(), token)
        if os.path.isfile(path):
            raise ModelError(f"{path} is a file. Name the folder that holds config.json and the weights.")
        if not isinstance(model, str) or not _HUB_ID.fullmatch(model.rstrip("/").partition("@")[0]):
            raise ModelError(f"There is no folder {model}, and that is not a Hugging Face id such as owner/name.")
        return CheckpointSource(_hub_name(model.rstrip("/"), revision), None, token)

    @property
    def short_name(self) -> str:
        """The name without an owner or a revision."""
        return self.name if self.folder else self.repository().id.rpartition("/")[2]

    def repository(self) -> Repository:
        """Returns the Hub's repository, for a source that is not a local folder."""
        repository, _, revision = self.name.partition("@")
        return Repository(repository, revision or DEFAULT_REVISION, self.token)

    def fetch_metadata(self, check: Callable[[Path], object], needs_weights: bool = True) -> Path:
        """Returns a folder that has every file but perhaps the weights. `check` may refuse it before they download."""
        folder = self.local_folder() or self.fetch_small_files(needs_weights)
        if not is_bundle(folder) and not _has_weights(folder) and any(is_built_file(f.name) for f in folder.iterdir()):
            raise ModelError(f"The bundle {folder} is damaged: {MANIFEST} is missing. Copy or build it again.")
        check(folder)
        if not has_tokenizer(folder):
            raise ModelError(f"{self.name} has no tokenizer.json or tokenizer.model. {RESAVE_TOKENIZER}")
        return folder

    def fetch_small_files(self, needs_weights: bool = True) -> Path:
        """Downloads all but the weights. If that fails, the cache's copy will do, unless it lacks needed weights."""
        try:
            return self.download(_small_files(self.repository()))
        except ModelError as cause:
            folder = self._cached_weights() if needs_weights else self.repository().cached_folder("config.json")
            if not folder:
                raise
            logger.warning("Using the copy of %s in the Hub's cache. %s", self.name, cause)
            return folder

    def fetch_weights(self, folder: Path) -> Path:
        """Downloads the weights if the folder from `fetch_metadata` lacks them, and returns the complete folder."""
        if self.folder or _has_weights(folder):
            return folder
        repository = self.repository()
        kinds = [(WEIGHTS,)] if is_bundle(folder) else _WEIGHT_PATTERNS
        prefixes = [f"{part}/" for part in PARTS] if is_in_parts(folder) else [""]
        best = [name for prefix in prefixes for name in self._best_weights(repository, kinds, prefix)]
        folder = repository.download(_matching(repository.files, (*_small_files(repository), PROJECTOR_FILE)) + best)
        if _has_weights(folder):
            return folder
        shards = [str(path.relative_to(folder)) for path in weight_files(folder)]
        for shard in shards:
            if shard not in repository.files:
                raise ModelError(f"{self.name} lacks {shard:.200}, which {best[0]} lists. Name another revision.")
        return repository.download(shards)

    def _best_weights(self, repository: Repository, kinds: Sequence[Sequence[str]], prefix: str) -> list[str]:
        """Returns the files of the first kind that the repository has under a folder's prefix."""
        for patterns in kinds:
            if found := _matching(repository.files, [prefix + pattern for pattern in patterns]):
                return found
        raise ModelError(f"{self.name} has no weights that nano reads, such as {prefix}model.safetensors.")

    def local_folder(self) -> Path | None:
        """Returns the checkpoint's folder if it is local or complete in the Hub cache, and otherwise None."""
        return self.folder or self._cached()

    def _cached_weights(self) -> Path | None:
        """Returns the Hub cache's copy if it has a config and all the weights."""
        repository = self.repository()
        folder = repository.cached_folder("config.json") or repository.cached_folder(mlc_shards.CONFIG)
        return folder if folder and _has_weights(folder) else None

    def _cached(self) -> Path | None:
        """Returns the Hub cache's copy if it is complete. Other tools often leave only the files that they needed."""
        folder = self._cached_weights()
        if not (folder and has_tokenizer(folder)):
            return None
        if is_in_parts(folder):
            files = (
                text_folder(folder) / "tokenizer_config.json",
                processor_folder(folder) / "preprocessor_config.json",
            )
            return folder if all(map(Path.exists, files)) else None
        needed = ["tokenizer_config.json"]
        config = read_stored_config(folder)
        if "vision_config" in config and not (folder / "processor_config.json").exists():
            needed.append("preprocessor_config.json")
        if config.get("model_type") in BERT_TYPES and not has_sentence_files(folder):
            return None  # Only the Hub can tell whether the model has none.
        if config.get("model_type") == "whisper":
            needed += ["generation_config.json", "preprocessor_config.json"]
        return folder if all((folder / name).exists() for name in needed) else None

    def download(self, names: Sequence[str]) -> Path:
        """Downloads those of the files that the repository has, and returns their folder in the Hub cache."""
        repository = self.repository()
        present = _matching(repository.files, names)
        if not present:
            raise ModelError(f"{self.name} has no {names[0]}, so it is not in the Hugging Face format.")
        return repository.download(present)


def _matching(files: list[str], patterns: Sequence[str]) -> list[str]:
    """Returns the files of a repository that match any of the patterns. A `*` does not reach into a folder."""
    matches = ((name, pattern) for pattern in patterns for name in fnmatch.filter(files, pattern))
    return [name for name, pattern in matches if name.count("/") == pattern.count("/")]


def _has_weights(folder: Path) -> bool:
    return all(path.exists() for path in ([folder / WEIGHTS] if is_bundle(folder) else weight_files(folder)))
