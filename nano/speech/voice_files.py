"""Finds a Piper voice's two files, in a folder or on the Hub, and reads its settings."""

import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nano.arguments import check_number
from nano.errors import InputError, ModelError, unknown
from nano.files import read_json_object, user_path
from nano.media.sound import check_rate
from nano.weights.hub import DEFAULT_REVISION, Repository

logger = logging.getLogger(__name__)

REPOSITORY = "rhasspy/piper-voices"
_NAME = re.compile(
    r"(?P<locale>(?P<family>[a-z]{2,3})_[A-Z]{2})-(?P<speaker>\w{1,60})-(?P<quality>x_low|low|medium|high)"
)
_ESPEAK_LANGUAGE = re.compile(r"[A-Za-z][\w+-]{0,39}(?:/[\w+-]{1,39})?")
_START, _GAP, _END = "^_$"


def _config_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.json")


def local_voice(voice: str | os.PathLike[str]) -> Path | None:
    """Returns the model's file if `voice` is a path, or None if it has the form of a name. It uses no network."""
    if isinstance(voice, str) and _NAME.fullmatch(voice):
        return None
    path = user_path(voice)
    if path.suffix != ".onnx":
        advice = "Give a Piper name such as en_US-ljspeech-medium, or the path of an .onnx file."
        raise InputError(f"Unknown voice {str(voice)!r}. {advice}")
    for needed in (path, _config_path(path)):
        if not os.path.isfile(needed):
            raise InputError(
                f"There is no file {needed}. A Piper voice is an .onnx file with its .onnx.json beside it."
            )
    return path.absolute()


def find_voice(voice: str | os.PathLike[str]) -> Path:
    """Returns the model's file, and downloads the voice if it has not been used before."""
    if path := local_voice(voice):
        return path
    name = str(voice)
    parts = _NAME.fullmatch(name)
    assert parts
    model = "/".join([*parts.group("family", "locale", "speaker", "quality"), f"{name}.onnx"])
    files = [f"{model}.json", model]
    repository = Repository(REPOSITORY, DEFAULT_REVISION)
    for folder in repository.cached_folders():
        if all((folder / file).is_file() for file in files):
            return folder / model
    names = [Path(file).stem for file in repository.files if file.endswith(".onnx")]
    if name not in names:
        raise unknown("voice", name, names)
    logger.info("Downloading the voice %s.", name)
    return repository.download(files) / model


@dataclass(frozen=True)
class VoiceConfig:
    """The settings in a voice's .onnx.json."""

    rate: int
    language: str
    """A locale such as en_US."""
    espeak_language: str | None
    """It is None for a voice that was trained on letters in place of phonemes."""
    speakers: dict[str, int]
    noise_scale: float
    length_scale: float
    noise_width: float
    ids: dict[str, list[int]]
    replacements: dict[str, list[str]]
    clusters: list[str]
    """The runs of vowels that count as one phoneme."""

    @classmethod
    def read(cls, model: Path) -> "VoiceConfig":
        path = _config_path(model)
        settings = read_json_object(path, ModelError)
        kind = str(settings.get("phoneme_type", "espeak")).lower().removeprefix("phonemetype.")
        if kind not in ("espeak", "text"):
            raise ModelError(
                f"{model.stem} needs {kind} phonemes, and nano has only espeak-ng's. Choose another voice."
            )
        try:
            return cls._parse(settings, uses_espeak=kind == "espeak")
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ModelError(f"{path} is not the settings of a Piper voice: {problem}.") from None

    @classmethod
    def _parse(cls, settings: dict[str, Any], uses_espeak: bool) -> "VoiceConfig":
        check_rate(settings["audio"]["sample_rate"])
        espeak_language = settings["espeak"]["voice"] if uses_espeak else None
        if uses_espeak and not _ESPEAK_LANGUAGE.fullmatch(str(espeak_language)):
            raise ValueError(f"{espeak_language!r} is not a language of espeak-ng")
        ids = {phoneme: [int(each) for each in ids] for phoneme, ids in settings["phoneme_id_map"].items()}
        for needed in (_START, _GAP, _END):
            if needed not in ids:
                raise KeyError(needed)
        count = int(settings.get("num_speakers", 1))
        names = {int(number): str(name) for name, number in (settings.get("speaker_id_map") or {}).items()}
        inference = settings.get("inference", {})
        length_scale = float(inference.get("length_scale", 1))
        check_number("length_scale", length_scale, "number from 0.1 to 10", lambda value: 0.1 <= value <= 10)
        return cls(
            rate=settings["audio"]["sample_rate"],
            language=str(settings.get("language", {}).get("code") or espeak_language or "und"),
            espeak_language=espeak_language,
            speakers={names.get(number, str(number)): number for number in range(count)} if count > 1 else {},
            noise_scale=float(inference.get("noise_scale", 0.667)),
            length_scale=length_scale,
            noise_width=float(inference.get("noise_w", 0.8)),
            ids=ids,
            replacements={phoneme: list(others) for phoneme, others in (settings.get("phoneme_map") or {}).items()},
            clusters=sorted(map("".join, settings.get("vowel_clusters") or ()), key=len, reverse=True),
        )

    def phoneme_ids(self, phonemes: str) -> list[int]:
        """Returns the model's input. Phonemes that the voice was not trained on are left out."""
        units = re.findall("|".join([*map(re.escape, self.clusters), "."]), phonemes)
        units = [each for unit in units for each in self.replacements.get(unit, [unit])]
        if missing := set(units) - set(self.ids):
            logger.debug("The voice lacks the phonemes %s.", " ".join(sorted(missing)))
        known = [unit for unit in units if unit in self.ids and unit not in (_START, _GAP, _END)]
        spaced = [each for unit in (_START, *known) for each in (*self.ids[unit], *self.ids[_GAP])]
        return spaced + self.ids[_END]
