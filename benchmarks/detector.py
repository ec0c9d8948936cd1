"""Compares the detector with transformers in its results and its speed, and scores it on labelled photos."""

import argparse
import json
import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.accuracy_photos import SMALLEST_SHARE, VEHICLES
from nano import DetectorModel
from nano.arrays import Array
from nano.model.detections import DEFAULT_THRESHOLD, Detection, select_detections
from nano.model.detector import DEFAULT_DETECTOR

GROUPS = {"person": ["person"], "vehicle": VEHICLES}
PARTS = ["agreement", "speed", "accuracy"]
SIZES = {"under 1%": (0, 0.01), "1% to 10%": (0.01, 0.1), "over 10%": (0.1, math.inf)}
"""The classes of objects by the share of the frame that their boxes cover."""
MATCH_IOU = 0.5
TARGET_IOU = 0.95
TARGET_ERROR = 0.03
TARGET_SPEEDUP = 2

Scored = tuple[Array, Array]
"""A photo's boxes, and their scores for each of LABELS."""
Model = Callable[[Image.Image, list[str]], Scored]


def label_for(category: str) -> str:
    return f"an {category}" if category[0] in "aeiou" else f"a {category}"


LABELS = [label_for(category) for categories in GROUPS.values() for category in categories]


@dataclass(frozen=True)
class Photo:
    """A photo, with the left, top, right and bottom of its labelled objects in each group."""

    path: Path
    boxes: dict[str, Array]

    def open(self) -> Image.Image:
        return Image.open(self.path).convert("RGB")


def corners(boxes: Array) -> Array:
    centres, sizes = np.split(np.reshape(boxes, (-1, 4)), 2, axis=1)
    return np.hstack([centres - sizes / 2, centres + sizes / 2]).clip(0, 1)


def read_photos(folder: Path) -> Iterator[Photo]:
    for row in map(json.loads, (folder / "labels.jsonl").read_text().splitlines()):
        boxes = {
            group: corners(np.array([each["box"] for each in row["objects"] if each["label"] in categories]))
            for group, categories in GROUPS.items()
        }
        yield Photo(folder / row["file"], boxes)


def area(boxes: Array) -> Array:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(-1)


def iou(first: Array, second: Array) -> Array:
    shared = area(np.concatenate([np.maximum(first, second)[..., :2], np.minimum(first, second)[..., 2:]], -1))
    return shared / np.maximum(area(first) + area(second) - shared, 1e-12)


def share(flags: Array) -> str:
    return f"{flags.mean():.0%} ({flags.sum()}/{len(flags)})" if len(flags) else "none"


def load_transformers(name: str, threads: int) -> Model:
    """Returns a function that does in transformers, in float32, what `score_boxes` does."""
    import torch
    import transformers

    torch.set_num_threads(threads)
    model = transformers.OwlViTForObjectDetection.from_pretrained(name, dtype=torch.float32).eval()
    processor = transformers.OwlViTImageProcessorPil.from_pretrained(name)
    tokenizer = transformers.CLIPTokenizer.from_pretrained(name)

    def score_boxes(image: Image.Image, labels: list[str]) -> Scored:
        texts = tokenizer(labels, padding="max_length", return_tensors="pt")
        with torch.inference_mode():
            output = model(**texts, **processor(image, return_tensors="pt"))
        return corners(output.pred_boxes[0].numpy()), output.logits[0].sigmoid().numpy()

    return score_boxes


def compare_detections(ours: Scored, theirs: Scored) -> Iterator[tuple[float, float]]:
    """Yields an IoU and a score's error for each of transformers' detections, against ours that overlaps it most."""
    for group in GROUPS:
        candidates = detect_group(ours, group, DEFAULT_THRESHOLD / 2)
        for expected in detect_group(theirs, group):
            overlaps = [iou(np.array(each.box), np.array(expected.box)) for each in candidates]
            score = candidates[np.argmax(overlaps)].score if candidates else 0
            yield max(overlaps, default=0), abs(score - expected.score)


def compare_patches(ours: Scored, theirs: Scored) -> Iterator[tuple[float, float]]:
    """Yields an IoU and the scores' largest error for each patch to which either gives the default threshold."""
    (our_boxes, our_scores), (their_boxes, their_scores) = ours, theirs
    chosen = np.maximum(our_scores, their_scores).max(1) >= DEFAULT_THRESHOLD
    yield from zip(iou(our_boxes, their_boxes)[chosen], np.abs(our_scores - their_scores).max(1)[chosen], strict=True)


def report_agreement(ours: list[Scored], theirs: list[Scored]) -> None:
    print(f"\n| Compared | IoU over {TARGET_IOU} | Median | Lowest | Scores within {TARGET_ERROR} | Median | Largest |")
    print("|---" * 7 + "|")
    for name, compare in {"Detections": compare_detections, "Patches": compare_patches}.items():
        pairs = [pair for results in zip(ours, theirs, strict=True) for pair in compare(*results)]
        if pairs:
            overlaps, errors = np.array(pairs).T
            boxes = f"{share(overlaps > TARGET_IOU)} | {np.median(overlaps):.3f} | {overlaps.min():.3f}"
            scores = f"{share(errors < TARGET_ERROR)} | {np.median(errors):.3f} | {errors.max():.3f}"
            print(f"| {name} | {boxes} | {scores} |")


def report_speed(runs: dict[str, Model], images: list[Image.Image]) -> None:
    """Times one picture in each round, from its pixels to the boxes and scores for "a person" and "a car"."""
    labels = [label_for("person"), label_for("car")]
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for image in [images[0], *images]:  # the first round warms up
        for name, run in runs.items():
            time.sleep(0.2)  # until the other's threads have stopped spinning
            started = time.perf_counter()
            run(image, labels)
            seconds[name].append(time.perf_counter() - started)
    ours, theirs = (np.array(seconds[name][1:]) for name in ("nano", "transformers"))
    ratios = theirs / ours
    print(f"\nA picture takes {statistics.median(ours):.2f} s, and {statistics.median(theirs):.2f} s in transformers.")
    print(
        f"Ratio: {statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f} in {len(ratios)} rounds; "
        f"the target is {TARGET_SPEEDUP}x)"
    )


def detect_group(scored: Scored, group: str, threshold: float = DEFAULT_THRESHOLD) -> list[Detection]:
    boxes, scores = scored
    labels = [label_for(category) for category in GROUPS[group]]
    return select_detections(boxes, scores[:, [LABELS.index(label) for label in labels]], labels, threshold)


def find_matches(detections: list[Detection], truth: Array) -> Array:
    """Returns which labelled boxes are found. Each detection, best first, takes the free box that it overlaps most."""
    found = np.zeros(len(truth), bool)
    for detection in detections:
        overlaps = np.where(found, 0, iou(np.array(detection.box), truth))
        if overlaps.max(initial=0) >= MATCH_IOU:
            found[overlaps.argmax()] = True
    return found


def report_accuracy(photos: list[Photo], results: dict[str, list[Scored]]) -> None:
    sizes = " | ".join(f"Recall, {size}" for size in SIZES)
    print(f"\n| Group | Run by | Precision | Recall | {sizes} | Precision by photo | Recall by photo |")
    print("|---" * 9 + "|")
    for group in GROUPS:
        truths = [photo.boxes[group] for photo in photos]
        areas = area(np.concatenate(truths))
        covered = np.array([area(truth).sum() for truth in truths])
        has, lacks = covered > SMALLEST_SHARE, covered == 0
        for name, scored in results.items():
            detections = [detect_group(each, group) for each in scored]
            found = np.concatenate(list(map(find_matches, detections, truths)))
            by_size = [found[(low <= areas) & (areas < high)] for low, high in SIZES.values()]
            alarmed = np.array(list(map(bool, detections)))
            is_right = np.arange(sum(map(len, detections))) < found.sum()
            cells = map(share, [is_right, found, *by_size, has[alarmed & (has | lacks)], alarmed[has]])
            print(f"| {group} | {name} | {' | '.join(cells)} |")


def scored_photos(run: Model, photos: list[Photo], cache: Path | None) -> list[Scored]:
    """Runs a model on each photo, unless the folder `cache` has its result from an earlier run."""
    results = []
    for photo in photos:
        saved = cache and cache / f"{photo.path.name}.npy"
        if saved and saved.exists():
            table = np.load(saved)
        else:
            table = np.hstack(run(photo.open(), LABELS))
            if saved:
                saved.parent.mkdir(parents=True, exist_ok=True)
                np.save(saved, table)
        results.append((table[:, :4], table[:, 4:]))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of photos with labels.jsonl")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--model", default=DEFAULT_DETECTOR)
    parser.add_argument("--quantization")
    parser.add_argument("--device")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=15, help="for the speed, each with another photo")
    parser.add_argument("--limit", type=int, help="use only the first so many photos")
    parser.add_argument("--reference", type=Path, metavar="DIR", help="a folder that keeps transformers' results")
    args = parser.parse_args()
    photos = list(read_photos(args.photos))[: args.limit]
    if not photos or args.rounds < 1:
        parser.error("it takes at least one photo and one round")
    with DetectorModel(args.model, quantization=args.quantization, device=args.device, threads=args.threads) as model:
        reference = load_transformers(args.model, args.threads)
        if "speed" in args.parts:
            images = [photo.open() for photo in photos[: args.rounds]]
            report_speed({"nano": model.score_boxes, "transformers": reference}, images)
        if args.parts == ["speed"]:
            return
        ours = scored_photos(model.score_boxes, photos, cache=None)
        theirs = scored_photos(reference, photos, args.reference)
    if "agreement" in args.parts:
        report_agreement(ours, theirs)
    if "accuracy" in args.parts:
        report_accuracy(photos, {"nano": ours, "transformers": theirs})


if __name__ == "__main__":
    main()
