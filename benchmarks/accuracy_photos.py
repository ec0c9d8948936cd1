"""Reads labelled photos, and gives the questions about them and the right answers."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

SMALLEST_SHARE = 0.01
"""A photo in which a category covers less of the frame counts neither way."""
MOST_COUNTED = 5
DIGITS = [str(number) for number in range(10)]
COUNTING = "How many people are in this picture? Answer with a number."
ANIMALS = ["bear", "bird", "cat", "cow", "dog", "elephant", "giraffe", "horse", "sheep", "zebra"]
VEHICLES = ["airplane", "bicycle", "boat", "bus", "car", "motorcycle", "train", "truck"]
FOODS = ["apple", "banana", "broccoli", "cake", "carrot", "donut", "hot dog", "orange", "pizza", "sandwich"]
FURNITURE = ["bed", "bench", "chair", "couch", "dining table"]
SUBJECTS = {"person": ["person"], "animal": ANIMALS, "vehicle": VEHICLES, "food": FOODS, "furniture": FURNITURE}


@dataclass(frozen=True)
class Photo:
    """A photo and its labelled objects. Each method returns a right answer, or None if the labels leave doubt."""

    path: Path
    objects: list[tuple[str, float]]
    """Each object's label, and the share of the frame that its box covers."""

    def has(self, *labels: str) -> bool | None:
        shares = [share for label, share in self.objects if label in labels]
        if not shares:
            return False
        return True if sum(shares) > SMALLEST_SHARE else None

    def people(self) -> int | None:
        shares = [share for label, share in self.objects if label == "person"]
        return len(shares) if len(shares) <= MOST_COUNTED and min(shares, default=1) > SMALLEST_SHARE else None

    def animal(self) -> str | None:
        found = {label for label, _ in self.objects if label in ANIMALS}
        return None if len(found) > 1 or self.has(*ANIMALS) is None else min(found, default="none")

    def subject(self) -> str | None:
        """Returns the group of the largest object, if that covers a tenth of the frame."""
        label, share = max(self.objects, key=lambda each: each[1], default=("", 0))
        return next((name for name, labels in SUBJECTS.items() if label in labels and share > 0.1), None)


def read_photos(folder: Path) -> list[Photo]:
    """Reads the folder's labels.jsonl.

    Each line has a `file` and its `objects`. An object has a COCO `label`, and a `box` of centre and size in fractions.
    """
    rows = map(json.loads, (folder / "labels.jsonl").read_text().splitlines())
    return [
        Photo(folder / row["file"], [(each["label"], each["box"][2] * each["box"][3]) for each in row["objects"]])
        for row in rows
    ]


def categories(photos: list[Photo]) -> list[str]:
    """Returns person, and the five others that the most photos show."""
    shown = Counter(label for photo in photos for label in sorted(dict(photo.objects)) if photo.has(label))
    return ["person", *[label for label, _ in shown.most_common() if label != "person"][:5]]


def question(category: str) -> str:
    article = "an" if category[0] in "aeiou" else "a"
    return f"Is there {article} {category} in this picture?"
