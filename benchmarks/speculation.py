"""Times decoding with and without speculation, in alternating rounds, on tasks with and without text to copy."""

import argparse
import statistics
from collections.abc import Callable

import numpy as np
import skimage.data

from nano import ChatHistory, NanoLLM, StreamingResponse
from nano.cli import flags

REPORT = (
    "The robot left its dock at 09:15 and drove along the north corridor. It stopped twice for people, and once for a "
    "trolley that blocked the lift. In the store room it counted 42 boxes on the lower shelf and 17 on the upper one. "
    "The robot then returned by the south corridor, and reached its dock with 61% of its battery left."
)
CODE = """def average_speed(samples):
    total = 0.0
    for sample in samples:
        if sample.valid and sample.speed > 0:
            total += sample.speed
    return total / max(len(samples), 1)
"""
EDITS = [
    f'Repeat this report exactly, but replace "robot" with "rover":\n\n{REPORT}',
    f"Correct the spelling mistakes in this text, and change nothing else:\n\n{REPORT.replace('corridor', 'coridor')}",
    f"Rename the variable total to speed_sum in this function, and show the result:\n\n```python\n{CODE}```",
]
OTHERS = [
    "Write a short story about a lighthouse keeper.",
    "Explain how a lidar measures distance.",
    "Give five tips for growing tomatoes.",
    f"What might go wrong on a trip like this one?\n\n{REPORT}",
]
Task = Callable[[bool], list[StreamingResponse]]
"""A function that takes whether to speculate, and returns its finished replies."""


def ask(model: NanoLLM, text: str, picture: np.ndarray | None = None, **options) -> StreamingResponse:
    history = ChatHistory(model)
    history.append("user", image=picture, text=text)
    return history.generate(max_new_tokens=96, **options).wait()


def questions(model: NanoLLM, prompts: list[str]) -> Task:
    return lambda speculate: [ask(model, prompt, speculate=speculate) for prompt in prompts]


def steady_scene(model: NanoLLM, question: str) -> Task:
    """Returns a task on three still scenes with sensor noise. As in `watch`, each answer is the next one's draft."""
    random = np.random.default_rng(0)
    stills = (skimage.data.chelsea(), skimage.data.coffee(), skimage.data.astronaut())
    scenes = [
        [(still + random.normal(0, 2, still.shape)).clip(0, 255).astype(np.uint8) for _ in range(4)] for still in stills
    ]

    def task(speculate: bool) -> list[StreamingResponse]:
        replies = []
        for first, *later in scenes:
            previous = ask(model, question, first, speculate=speculate)
            for frame in later:
                previous = ask(model, question, frame, speculate=speculate, draft=previous.text)
                replies.append(previous)
        return replies

    return task


def compare(title: str, task: Task, rounds: int) -> None:
    ratios = []
    for _ in range(rounds):
        plain = task(False)
        guessed = task(True)
        if [reply.tokens for reply in plain] != [reply.tokens for reply in guessed]:
            raise SystemExit(f"{title}: speculation changed a reply.")
        ratios.append(sum(r.stats.decode_time for r in plain) / sum(r.stats.decode_time for r in guessed))
    right, tokens = (sum(reply.stats[key] for reply in guessed) for key in ("guessed_tokens", "output_tokens"))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"{title}: {statistics.median(ratios):.2f}x ({spread}); {right} of {tokens} tokens guessed", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=flags.TEXT_MODEL)
    parser.add_argument("--draft-model", help="with this, only the text prompts run")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with NanoLLM(args.model, draft_model=args.draft_model) as model:
        compare("Copy and edit", questions(model, EDITS), args.rounds)
        compare("Other prompts", questions(model, OTHERS), args.rounds)
    if not args.draft_model:
        with NanoLLM("HuggingFaceTB/SmolVLM-256M-Instruct", quantization="q4") as model:
            compare("A steady scene", steady_scene(model, "Describe the scene in one sentence."), args.rounds)


if __name__ == "__main__":
    main()
