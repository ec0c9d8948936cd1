"""Measures the time that a smaller `image_size` saves, and how often answers match those at the model's own size."""

import argparse
import statistics

import numpy as np
import skimage.data

from nano import ChatHistory, NanoLLM
from nano.cli import speed

PHOTOS = ("astronaut", "brick", "camera", "chelsea", "clock", "coffee", "coins", "grass", "page", "rocket")
SUBJECTS = ["person", "wall", "cat", "clock", "cup", "coins", "grass", "text", "rocket", "motorcycle", "sky"]
QUESTIONS = [
    ("What is the main subject? Answer in one word.", SUBJECTS),
    (
        "What is the main colour? Answer in one word.",
        ["black", "blue", "brown", "gray", "green", "orange", "red", "white"],
    ),
    ("Is there a person in the picture?", ["yes", "no"]),
    ("Was this taken outdoors?", ["yes", "no"]),
]


def pictures() -> list[np.ndarray]:
    """Returns each photo whole, and its top left corner."""
    photos = [*(getattr(skimage.data, name)() for name in PHOTOS), skimage.data.stereo_motorcycle()[0]]
    return [view for photo in photos for view in (photo, photo[: 2 * len(photo) // 3, : 2 * photo.shape[1] // 3])]


def answers(model: NanoLLM) -> np.ndarray:
    def answer(picture: np.ndarray, question: str, choices: list[str]) -> str:
        history = ChatHistory(model)
        history.append("user", image=picture, text=question)
        return history.generate(choices=choices).wait().data

    return np.array([[answer(picture, *question) for question in QUESTIONS] for picture in pictures()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--quantization", default="q4")
    parser.add_argument("--sizes", type=int, nargs="+", default=[512, 448, 384, 256])
    args = parser.parse_args()
    models = {
        size: NanoLLM(args.model, quantization=args.quantization, image_size=size) for size in (None, *args.sizes)
    }
    rounds = [{size: speed.picture_seconds(model) for size, model in models.items()} for _ in range(6)][1:]
    found = {size: answers(model) for size, model in models.items()}
    for size, given in found.items():
        seconds = statistics.median(times[size] for times in rounds)
        same = given == found[None]
        print(
            f"{size or 'default':>7}: {seconds:.2f} s, {same.sum()} of {same.size} the same; by question {same.sum(0)}"
        )


if __name__ == "__main__":
    main()
