"""Measures the accuracy of answers about labelled photos, and of tool calls. docs/accuracy.md has the figures.

Each part prints Markdown. The answers are kept in --results, and a later run reports them without asking again.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import accuracy_orders
from accuracy_photos import ANIMALS, COUNTING, DIGITS, SUBJECTS, VEHICLES, Photo, categories, question, read_photos

from nano import ChatHistory, NanoLLM, StreamingResponse
from nano.cli import speed
from nano.media.pictures import Picture

VISION_MODELS = ["HuggingFaceTB/SmolVLM-500M-Instruct", "HuggingFaceTB/SmolVLM-256M-Instruct"]
TEXT_MODELS = ["HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM2-360M-Instruct"]
NUMBER_WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
FOUR_FIELDS = {
    "person": {"type": "boolean"},
    "vehicle": {"type": "boolean"},
    "animal": {"enum": [*ANIMALS, "none"]},
    "people": {"type": "integer", "minimum": 0, "maximum": 50},
}
IN_WORDS = {
    "person": question("person"),
    "vehicle": question("vehicle"),
    "animal": "What animal is in this picture? If there is none, say none.",
    "people": "How many people are in this picture?",
}
MAIN_SUBJECT = "What is the main subject of this picture?"


class Run:
    """The photos of one run, and the folder in which its answers are cached."""

    def __init__(self, folder: Path, results: Path) -> None:
        self.folder = folder
        self.photos = read_photos(folder)
        self._results = results = folder, read_photos(folder), results
        self.categories = categories(self.photos)

    def cached(self, name: str, measure: Callable[[], Any]) -> Any:
        """Returns the result that is saved under `name`, measuring and saving it first if there is none."""
        path = self._results / f"{name.rpartition('/')[2]}.json"
        if not path.exists():
            print(f"Measuring {path.stem}", file=sys.stderr, flush=True)
            path.write_text(json.dumps(measure()))
        return json.loads(path.read_text())

    def plain_answers(self, name: str, quantization: str | None) -> list[dict[str, Any]]:
        """Returns, for each photo, P(yes) for each category and the count of people."""

        def measure() -> list[dict[str, Any]]:
            with NanoLLM(name, quantization=quantization) as model:
                return [answers(model, Picture(photo.path)) for photo in self.photos]

        def answers(model: NanoLLM, picture: Picture) -> dict[str, Any]:
            replies = {each: ask(model, picture, question(each), choices=["yes", "no"]) for each in self.categories}
            count = int(ask(model, picture, COUNTING, choices=DIGITS).data)
            return {each: reply.probabilities["yes"] for each, reply in replies.items()} | {"count": count}

        return self.cached(f"{name}-{quantization or 'default'}", measure)

    def reference_answers(self, name: str) -> list[dict[str, Any]]:
        """Returns the same as `plain_answers`, from transformers."""

        def measure() -> list[dict[str, Any]]:
            from accuracy_reference import Reference

            reference = Reference(name)
            rows = []
            for photo in self.photos:
                questions = [*map(question, self.categories), COUNTING]
                answer_prefixes = [""] * len(self.categories) + [" "]  # A space before a digit is a token of its own.
                *others, counting = reference.logits(photo.path, questions, answer_prefixes)
                yes = [reference.probabilities(logits, ["yes", "no"])[0] for logits in others]
                digits = reference.probabilities(counting, DIGITS, spaced=False)
                rows.append(dict(zip(self.categories, yes, strict=True)) | {"count": digits.index(max(digits))})
            return rows

        return self.cached(f"{name}-transformers", measure)


def ask(model: NanoLLM, picture: Picture, text: str, **options: Any) -> StreamingResponse:
    history = ChatHistory(model)
    history.append("user", image=picture, text=text)
    return history.generate(**options).wait()


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def share(events: Iterable[bool]) -> str:
    """Formats how many of the events happened, as in "75% (3/4)"."""
    happened = list(events)
    return f"{sum(happened) / len(happened):.0%} ({sum(happened)}/{len(happened)})" if happened else "-"


def detection(said: Sequence[bool], truths: Sequence[bool | None]) -> list[str]:
    """Returns the shares of true cases that were found, and of false cases that raised an alarm."""
    return [share(yes for yes, truth in zip(said, truths, strict=True) if truth is wanted) for wanted in (True, False)]


def matches(found: Sequence[Any], truths: Sequence[Any]) -> list[bool]:
    """Returns whether each answer is right, leaving out those whose truth is in doubt."""
    return [answer == truth for answer, truth in zip(found, truths, strict=True) if truth is not None]


def print_table(*rows: Sequence[str]) -> None:
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def short(name: str) -> str:
    """Returns the size in a model's name, such as "500M"."""
    return name.split("-")[1]


def commands(run: Run) -> None:
    """Runs `watch` as a user would, with no other flag."""

    def watch(*flags: str) -> list[Any]:
        command = ["-m", "nano", "watch", "--video-input", str(run.folder), "--prompt", question("person"), *flags]
        lines = subprocess.run([sys.executable, *command], stdout=subprocess.PIPE, check=True).stdout.splitlines()
        answers = {Path(answer["source"]).name: answer["data"] for answer in map(json.loads, lines)}
        return [answers[photo.path.name] for photo in run.photos]

    with tempfile.TemporaryDirectory() as folder:
        schema = Path(folder) / "person.json"
        schema.write_text(json.dumps(object_schema({"person": {"type": "boolean"}})))
        chosen = run.cached("watch-choices", lambda: watch("--choices", "yes", "no"))
        typed = run.cached("watch-schema", lambda: watch("--schema", str(schema)))
    truths = [photo.has("person") for photo in run.photos]
    print_table(
        ["Asked with", "Found", "False alarms"],
        ["`--choices yes no`", *detection([answer == "yes" for answer in chosen], truths)],
        ["`--schema`, one boolean", *detection([answer["person"] for answer in typed], truths)],
    )


def kinds(run: Run) -> None:
    """Asks about each category, and for a count, beside transformers."""
    for name in VISION_MODELS:
        both = [run.plain_answers(name, None), run.reference_answers(name)]
        rows = [[short(name), "Found", "False alarms", "Found, transformers", "False alarms, transformers"]]
        for category in run.categories:
            truths = [photo.has(category) for photo in run.photos]
            cells = (detection([row[category] > 0.5 for row in answers], truths) for answers in both)
            rows.append([category, *(cell for pair in cells for cell in pair)])
        people = [photo.people() for photo in run.photos]
        for label, truths in (("count, exactly right", people), ("the same, of 1 to 5", [n or None for n in people])):
            ours, theirs = (share(matches([row["count"] for row in answers], truths)) for answers in both)
            rows.append([label, ours, "", theirs, ""])
        print_table(*rows)


def quantization(run: Run) -> None:
    """Measures how far P(yes) moves from float16, over all the categories' questions."""
    rows = [["Model", "Default", "`q4`", "float16 against transformers"]]
    for name in VISION_MODELS:
        exact = run.plain_answers(name, "q0f16")
        others = [run.plain_answers(name, None), run.plain_answers(name, "q4"), run.reference_answers(name)]
        cells = []
        for other in others:
            errors = [abs(a[key] - b[key]) for a, b in zip(exact, other, strict=True) for key in run.categories]
            cells.append(f"{statistics.mean(errors):.3f}")
        rows.append([short(name), *cells])
    print_table(*rows)


def time(run: Run) -> None:
    """Times the default beside 4-bit layers, in alternating rounds. Nothing else may run meanwhile."""
    rows = [["Model", "To the first token, s", "With `q4`", "Ratio", "Decode, tokens/s", "With `q4`"]]
    for name in VISION_MODELS:
        with NanoLLM(name) as default, NanoLLM(name, quantization="q4") as small:
            rounds = [[speed.picture_seconds(model) for model in (default, small)] for _ in range(16)][1:]
            rates = [[speed.decode_rate(model, 32) for model in (default, small)] for _ in range(5)]
        seconds = [f"{statistics.median(column):.2f}" for column in zip(*rounds, strict=True)]
        ratio = statistics.median(ours / theirs for ours, theirs in rounds)
        decode = [f"{statistics.median(column):.0f}" for column in zip(*rates, strict=True)]
        rows.append([short(name), *seconds, f"{ratio:.2f}", *decode])
    print_table(*rows)


def read_words(field: str, text: str) -> Any:
    """Reads a plain answer as a person would."""
    words = re.findall(r"[a-z]+|\d+", text.lower())
    if field == "animal":
        return next((animal for word in words for animal in ANIMALS if word in (animal, f"{animal}s")), "none")
    if field == "people":
        numbers = {"no": 0, "none": 0} | {word: number for number, word in enumerate(NUMBER_WORDS)}
        for word in words:
            if word.isdigit():
                return int(word)
            if word in numbers:
                return numbers[word]
        return None
    return "yes" in words or not {"no", "not"} & set(words)


def typed_answers(model: NanoLLM, photo: Photo) -> dict[str, Any]:
    picture = Picture(photo.path)
    subject = object_schema({"subject": {"enum": list(SUBJECTS)}})
    return {
        "words": {field: ask(model, picture, text, max_new_tokens=14).text for field, text in IN_WORDS.items()},
        "schema": ask(model, picture, "Describe this picture.", schema=object_schema(FOUR_FIELDS)).data,
        "choices": ask(model, picture, MAIN_SUBJECT, choices=list(SUBJECTS)).data,
        "enum": ask(model, picture, MAIN_SUBJECT, schema=subject).data["subject"],
        "named enum": ask(model, picture, "Describe this picture.", schema=subject).data["subject"],
    }


def schemas(run: Run) -> None:
    """Compares schemas with plain answers to the same questions."""
    truths = {
        "person": [photo.has("person") for photo in run.photos],
        "vehicle": [photo.has(*VEHICLES) for photo in run.photos],
        "animal": [photo.animal() for photo in run.photos],
        "people": [photo.people() for photo in run.photos],
    }
    fields = [["Model", "Asked", *FOUR_FIELDS, "All values"]]
    enums = [["Model", "`choices`", "An enum, with the same question", "An enum, with no question"]]
    for name in VISION_MODELS:

        def measure(name: str = name) -> list[dict[str, Any]]:
            with NanoLLM(name) as model:
                return [typed_answers(model, photo) for photo in run.photos]

        answers = run.cached(f"{name}-typed", measure)
        in_words = [{field: read_words(field, text) for field, text in row["words"].items()} for row in answers]
        for how, rows in (("Each field in words", in_words), ("One schema", [row["schema"] for row in answers])):
            right = [matches([row[field] for row in rows], truths[field]) for field in FOUR_FIELDS]
            fields.append([short(name), how, *map(share, right), share(each for column in right for each in column)])
        subjects = [photo.subject() for photo in run.photos]
        ways = ([row[how] for row in answers] for how in ("choices", "enum", "named enum"))
        enums.append([short(name), *(share(matches(found, subjects)) for found in ways)])
    print_table(*fields)
    print_table(*enums)


def tools(run: Run) -> None:
    """Gives generated orders to the tool loop, and compares the calls that ran with the wanted ones."""
    rows = [["Model", "Exactly the wanted calls", "Of the orders", "Of the other messages", "Repeated calls"]]
    for name in TEXT_MODELS:
        outcomes = run.cached(f"{name}-tools", lambda name=name: accuracy_orders.carry_out(name))
        orders = [each["made"] == each["wanted"] for each in outcomes if each["wanted"]]
        others = [each["made"] == each["wanted"] for each in outcomes if not each["wanted"]]
        repeats = sum(call in each["made"][:place] for each in outcomes for place, call in enumerate(each["made"]))
        rows.append([short(name), share(orders + others), share(orders), share(others), str(repeats)])
    print_table(*rows)


PARTS = {part.__name__: part for part in (commands, kinds, quantization, time, schemas, tools)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of photos, with their labels.jsonl")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--results", type=Path, help="a folder for every answer (default: a temporary one)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = args.results or Path(scratch)
        results.mkdir(parents=True, exist_ok=True)
        run = Run(args.photos, results)
        for name in args.parts:
            PARTS[name](run)


if __name__ == "__main__":
    main()
