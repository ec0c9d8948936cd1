"""Finds a checkpoint: a folder, or a Hub id that is downloaded once and then read from the standard cache."""

import errno
import hashlib
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from nano.errors import InputError, ModelError
from nano.files import user_path
from nano.weights import mlc_shards
from nano.weights.bundle import MANIFEST, WEIGHTS, is_built_file, is_bundle
from nano.weights.checkpoint import AUTO_GPTQ_FILES, LLM_AWQ_FILES, weight_files
from nano.weights.configs import ADAPTER_CONFIG, SIDE_FILES
from nano.weights.configs import read_config as read_config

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
)
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_SMALL_FILES = (*METADATA_FILES, *SIDE_FILES, MANIFEST, mlc_shards.CONFIG, ADAPTER_CONFIG)
_WEIGHT_PATTERNS = (
    ("model.safetensors", "model.safetensors.index.json", "model-*.safetensors"),
    (*mlc_shards.INDEXES, mlc_shards.SHARDS),
    (AUTO_GPTQ_FILES, LLM_AWQ_FILES),
    ("pytorch_model.bin", "pytorch_model.bin.index.json", "pytorch_model-*.bin"),
)
"""The kinds of weight files, best first. A repository may have several, and only the first is downloaded."""
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")


def fingerprint(path: Path) -> str:
    """Returns a hash of a model, an adapter or a single file, which changes when any file that a build reads does."""
    paths = [path]
    if path.is_dir():
        paths = [path / name for name in _SMALL_FILES + ADAPTER_WEIGHTS] + weight_files(path)
    stats = {path.name: path.stat() for path in paths if path.exists()}
    return digest_of(stats)


def digest_of(stats: dict[str, os.stat_result]) -> str:
    """Returns a hash of these files' names, sizes and modification times."""
    stamps = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()]
    return hashlib.sha256(repr(stamps).encode()).hexdigest()


@dataclass(frozen=True)
class CheckpointSource:
    """Where a checkpoint comes from: a local folder, or a Hugging Face repository."""

    name: str
    folder: Path | None
    """The local folder, or None for a Hub id."""
    token: str | None = field(default=None, repr=False, compare=False)

    @staticmethod
    def parse(model: str | os.PathLike[str], token: str | None = None) -> "CheckpointSource":
        if not isinstance(model, str | os.PathLike) or not str(model).strip():
            raise InputError(f"The model must be a Hugging Face id or a folder, not {model!r}.")
        path = user_path(model)
        token = token or os.environ.get("HF_TOKEN") or os.environ.get("HUGGINGFACE_TOKEN")
        if os.path.isdir(path):
            return CheckpointSource(path.resolve().name, path.resolve(), token)
        if os.path.isfile(path):
            raise ModelError(f"{path} is a file. Name the folder that holds config.json and the weights.")
        if not isinstance(model, str) or not _HUB_ID.fullmatch(model.rstrip("/")):
            raise ModelError(f"There is no folder {model}, and that is not a Hugging Face id such as owner/name.")
        return CheckpointSource(model.rstrip("/"), None, token)

    def fetch_metadata(self, check: Callable[[Path], object]) -> Path:
        """Returns a folder that has every file but perhaps the weights. `check` may refuse it before they download."""
        folder = self.local_folder() or self.download(_SMALL_FILES)
        if not is_bundle(folder) and not _has_weights(folder) and any(is_built_file(f.name) for f in folder.iterdir()):
            raise ModelError(f"The bundle {folder} is damaged: {MANIFEST} is missing. Copy or build it again.")
        check(folder)
        if not (folder / "tokenizer.json").is_file():
            raise ModelError(
                f"{self.name} has no tokenizer.json. Load its tokenizer in transformers and save_pretrained() it."
            )
        return folder

    def fetch_weights(self, folder: Path) -> Path:
        """Downloads the weights if the folder from `fetch_metadata` lacks them, and returns the complete folder."""
        kinds = [(WEIGHTS,)] if is_bundle(folder) else _WEIGHT_PATTERNS
        for patterns in kinds:
            if not self.folder and not _has_weights(folder):
                folder = self.download(_SMALL_FILES + patterns)
        return folder

    def in_hub_cache(self, filename: str) -> Path | None:
        """Returns the folder in the Hub cache that holds this file of the repository, if any does."""
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(self.name, filename)
        return Path(found).parent if isinstance(found, str) else None

    def local_folder(self) -> Path | None:
        """Returns the checkpoint's folder if it is local or complete in the Hub cache, and otherwise None."""
        return self.folder or self._cached()

    def _cached(self) -> Path | None:
        """Returns the Hub cache's copy if it is complete. Other tools often leave only the files that they needed."""
        folder = self.in_hub_cache("config.json") or self.in_hub_cache(mlc_shards.CONFIG)
        if not folder:
            return None
        needed = ["tokenizer.json", "tokenizer_config.json"]
        if "vision_config" in read_config(folder):
            needed.append("preprocessor_config.json")
        return folder if _has_weights(folder) and all((folder / name).exists() for name in needed) else None

    def check_reachable(self, timeout: float) -> None:
        """Raises ModelError unless the Hub answers in time. A download would wait for ever on a silent network."""
        from huggingface_hub import model_info

        try:
            model_info(self.name, timeout=timeout, token=self.token)
        except Exception as cause:
            raise ModelError(self._explain(cause)) from cause

    def download(self, patterns: Iterable[str]) -> Path:
        from huggingface_hub import snapshot_download

        try:
            return Path(snapshot_download(self.name, allow_patterns=list(patterns), token=self.token))
        except Exception as cause:  # the Hub client lets its HTTP library's errors through
            raise ModelError(self._explain(cause)) from cause

    def _explain(self, error: BaseException) -> str:
        """Returns a message with the cause and the fix for an error from the Hub client."""
        from huggingface_hub import errors

        how = "pass a token with api_token= (--api-token) or HF_TOKEN"
        if isinstance(error, errors.GatedRepoError):
            return f"{self.name} is gated. Request access at https://huggingface.co/{self.name}, and {how}."
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            return f"There is no folder or Hugging Face model {self.name}. Check the spelling; if it is private, {how}."
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "No space left" in str(error):
            return f"The disk is full, so {self.name} cannot download. Free some space, or point HF_HOME elsewhere."
        if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
            return self._explain(error.__cause__)
        reason = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        return f"Cannot download {self.name}: {reason}. Check the network, or name a local folder."


def _has_weights(folder: Path) -> bool:
    return all(path.exists() for path in ([folder / WEIGHTS] if is_bundle(folder) else weight_files(folder)))
