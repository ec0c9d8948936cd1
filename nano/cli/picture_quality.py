"""Measures how far a quantized vision model's answers about pictures are from those of the unquantized one."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track

from nano.arrays import Array
from nano.chat import ChatHistory
from nano.media.photo_folders import find_photos
from nano.media.pictures import Picture
from nano.model import NanoLLM

QUESTIONS = (
    "Is there a person in this picture?",
    "Is there an animal in this picture?",
    "Is there a vehicle in this picture?",
    "Is this picture taken indoors?",
)


def _probabilities_of_yes(model: NanoLLM, photos: Sequence[Path]) -> Array:
    """Returns the probability of "yes", with a row for each photo and a column for each question."""

    def ask(picture: Picture, question: str) -> float:
        history = ChatHistory(model)
        history.append("user", image=picture, text=question)
        return float(history.generate(choices=["yes", "no"]).wait().probabilities["yes"])

    console = Console(stderr=True)
    shown = track(photos, f"Asking {model.config.quant}", console=console, disable=not console.is_terminal)
    return np.array([[ask(picture, question) for question in QUESTIONS] for picture in map(Picture, shown)])


def measure_picture_quality(
    path: Path, load: Callable[[], NanoLLM], load_reference: Callable[[], NanoLLM]
) -> dict[str, object]:
    """Asks both models the same questions about each photo. Only one model is in memory at a time."""
    photos = find_photos(str(path), deep=True)
    for photo in photos:
        Picture(photo)  # This refuses an unreadable photo before any model loads.
    with load_reference() as reference:
        expected = _probabilities_of_yes(reference, photos)
    with load() as model:
        found = _probabilities_of_yes(model, photos)
    shifts = np.abs(found - expected)
    return {
        "model": model.config.name,
        "quantization": model.config.quant,
        "pictures": len(photos),
        "questions": len(QUESTIONS),
        "weights_mb": round(model.config.params_size, 1),
        "reference_weights_mb": round(reference.config.params_size, 1),
        "mean_p_yes_shift": round(float(shifts.mean()), 4),
        "largest_p_yes_shift": round(float(shifts.max()), 4),
        "same_answer": round(float(np.mean((found > 0.5) == (expected > 0.5))), 4),
    }
