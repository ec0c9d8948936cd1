"""Finds a GGUF model: a file, or the one of a quantization in a folder or a Hub repository."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from nano.errors import InputError, ModelError, choose
from nano.files import user_path
from nano.weights.source import CheckpointSource

USUAL_QUANTIZATION = "Q4_K_M"
_PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)
_QUANTIZATION = re.compile(r"(?<![a-z0-9])(?:UD-)?(?:[IT]?Q\d\w*|B?FP?(?:16|32)|MXFP4\w*)(?![a-z0-9])", re.IGNORECASE)


def _has_suffix(name: object) -> bool:
    return str(name).lower().endswith(".gguf")


def names_gguf(model: str | os.PathLike[str]) -> bool:
    """Whether `model` names a GGUF model. It uses no network, so a repository is known by its name."""
    if not isinstance(model, str | os.PathLike):
        return False
    path = user_path(model)
    if os.path.isdir(path):
        return not (path / "config.json").exists() and any(path.glob("*.gguf"))
    without_revision = PurePath(str(model).partition("@")[0])
    return _has_suffix(model) or (not os.path.exists(path) and "gguf" in without_revision.name.lower())


def quantization_of(name: str) -> str | None:
    """Returns the quantization that a file's name gives, such as Q4_K_M."""
    found = _QUANTIZATION.findall(_PART.sub("", PurePath(name).name))
    return str(found[-1]).upper() if found else None


def _is_first_part(name: str) -> bool:
    part = _PART.search(name)
    return not part or int(part[1]) == 1


def _models(names: Iterable[str]) -> list[str]:
    """Returns the first file of each model among `names`. An mmproj file is a vision tower, and no model."""
    models = (name for name in names if _has_suffix(name) and "mmproj" not in PurePath(name).name.lower())
    return sorted(filter(_is_first_part, models))


def _parts(first: str) -> list[str]:
    """Returns the names of all of a model's files, from that of its first."""
    part = _PART.search(first)
    if not part:
        return [first]
    return [_PART.sub(f"-{number:05}-of-{part[2]}", first) for number in range(1, max(int(part[2]), 1) + 1)]


def _models_in(folder: Path) -> list[str]:
    return _models(str(path.relative_to(folder)) for pattern in ("*", "*/*") for path in folder.glob(pattern))


@dataclass(frozen=True)
class GgufSource:
    """Where a GGUF model is to be found."""

    place: CheckpointSource
    """The folder or repository."""
    choice: str | None
    """A file's name, or a quantization."""

    @property
    def name(self) -> str:
        return self.place.name

    @property
    def short_name(self) -> str:
        return self.place.short_name

    @staticmethod
    def parse(
        model: str | os.PathLike[str], quantization: str | None, token: str | None = None, revision: str | None = None
    ) -> "GgufSource":
        path = user_path(model)
        if os.path.isdir(path) or not (_has_suffix(model) or os.path.isfile(path)):
            return GgufSource(CheckpointSource.parse(model, token, revision), quantization)
        if revision:
            raise InputError(f"revision is for a Hugging Face id, and {path.name} is a file. Leave it out.")
        if quantization and quantization.upper() != quantization_of(path.name):
            raise InputError(f"{path.name} is one file, so there is no quantization to choose. Leave that out.")
        if not os.path.isfile(path):
            raise ModelError(f"There is no file {model}. For one on the Hub, name its repository and a quantization.")
        if not _has_suffix(path):
            raise ModelError(f"{path} is not a .gguf file.")
        return GgufSource(CheckpointSource(path.stem, path.absolute().parent.resolve()), path.name)

    def _pick(self, models: list[str]) -> str:
        if not models:
            raise ModelError(f"{self.name} has no GGUF model. Name one that has, or leave out api='llama_cpp'.")
        if self.choice in models:
            return self.choice
        if self.choice is None and len(models) == 1:
            return models[0]
        # A model goes by its quantization if no other has the same, and otherwise by its file's name.
        kinds = [quantization_of(name) for name in models]
        labels = {
            kind if kind and kinds.count(kind) == 1 else name: name for kind, name in zip(kinds, models, strict=True)
        }
        if self.choice is None and USUAL_QUANTIZATION not in labels:
            raise InputError(f"{self.name} has several models. Set quantization to one of: {', '.join(labels)}.")
        return labels[choose("quantization", self.choice or USUAL_QUANTIZATION, labels)]

    def _find_in(self, folder: Path) -> list[Path]:
        parts = [folder / name for name in _parts(self._pick(_models_in(folder)))]
        if missing := [part for part in parts if not part.is_file()]:
            raise ModelError(f"{missing[0]} is missing. A model in several parts needs them all in one folder.")
        return parts

    def fetch(self) -> list[Path]:
        """Returns the model's files. Only they download, and if they are in the cache the Hub is not asked."""
        if self.place.folder:
            return self._find_in(self.place.folder)
        repository = self.place.repository()
        for snapshot in repository.cached_folders():
            with suppress(InputError, ModelError):
                return self._find_in(snapshot)
        parts = _parts(self._pick(_models(repository.files)))
        folder = repository.download(parts)
        return [folder / part for part in parts]

    def fetch_projector(self, name: str) -> Path:
        """Returns a projector, given its path or its name in the model's own folder or repository."""
        repository = None if self.place.folder else self.place.repository()
        folders = list(repository.cached_folders()) if repository else [self.place.folder]
        for path in (user_path(name), *(folder / name for folder in folders if folder)):
            if os.path.isfile(path):
                return path
        if repository and name in repository.files:
            return repository.download([name]) / name
        files = repository.files if repository else [path.name for path in Path(self.place.folder or "").iterdir()]
        found = sorted(file for file in files if _has_suffix(file) and "mmproj" in file.lower())
        advice = f"{self.name} has {', '.join(found)}" if found else "Name the model's mmproj file"
        raise ModelError(f"There is no projector {name}. {advice}.")
