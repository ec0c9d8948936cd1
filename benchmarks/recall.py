"""Measures how often a fact planted in a long chat is in the prompt when it is asked for, and is then answered."""

import argparse
import itertools
import random
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import NamedTuple

from nano import ChatHistory, NanoLLM

CONTEXT = 1024
REPLY_TOKENS = 40
METHODS = {"window only": False, "bm25": "bm25", "hypervector": "hypervector", "embedding": "embedding"}
PEOPLE = re.findall(
    r"\w+",
    """Ada Boris Carmen Dmitri Elena Farid Greta Hugo Ingrid Jamal Keiko Liam Marta Nils Olga Pablo Quinn Rosa Sven
    Tara Umar Vera Wendy Xavier Yara Zoltan Anika Bruno Chloe Diego""",
)
# Each thing and each attribute maps to a paraphrase of it.
THINGS = {
    "bicycle": "bike",
    "laptop": "portable computer",
    "car": "automobile",
    "fridge": "refrigerator",
    "phone": "mobile",
    "drone": "quadcopter",
    "television": "TV",
    "boat": "vessel",
    "sofa": "couch",
    "oven": "cooker",
    "van": "delivery truck",
    "suitcase": "luggage",
}
ATTRIBUTES = {
    "serial number": "factory ID",
    "purchase price": "original cost",
    "insurance number": "policy ID",
    "repair ticket": "service reference",
    "order number": "booking reference",
    "resale price": "second-hand value",
}
STATEMENTS = [
    "The {attribute} of {person}'s {thing} is {value}.",
    "{person} has a {thing}, and its {attribute} is {value}.",
    "Note down {value} as the {attribute} for the {thing} that {person} owns.",
    "I checked {person}'s {thing} today: {attribute} {value}.",
]
QUESTIONS = [
    "What is the {attribute} of {person}'s {thing}?",
    "Remind me, which {attribute} does {person}'s {thing} have?",
    "{person} needs the {attribute} for the {thing}. What was it?",
]
NEAR_MISSES = [
    "I must find out the {attribute} of {person}'s {thing} some day.",
    "{person} wondered whether {other}'s {thing} even has a {attribute}.",
    "{person} lent the {thing} to {other} for the weekend.",
]
"""These share a question's words, at times all of them, and do not answer it."""
REPLIES = ["Noted.", "All right, I will remember that.", "Thanks for telling me.", "Got it."]
SMALL_TALK = [
    ("What is the capital of France?", "The capital of France is Paris."),
    ("How many legs does a spider have?", "A spider has eight legs."),
]
WORDINGS = {"same key words": (False, False), "one paraphrased": (True, False), "both paraphrased": (True, True)}
"""For each wording, whether a question paraphrases the thing, and whether it paraphrases the attribute."""


class Fact(NamedTuple):
    person: str
    thing: str
    attribute: str
    value: int
    statement: str

    def question(self, wording: str) -> str:
        other_thing, other_attribute = WORDINGS[wording]
        return QUESTIONS[self.value % len(QUESTIONS)].format(
            person=self.person,
            thing=THINGS[self.thing] if other_thing else self.thing,
            attribute=ATTRIBUTES[self.attribute] if other_attribute else self.attribute,
        )


def _turns(rng: random.Random) -> Iterator[tuple[Fact | None, str]]:
    """Yields each user message, after the fact that it states or None.

    Six in ten state a fact, a fifth of those amid prose. The others are near misses.
    """
    prose = re.findall(r"[A-Z][a-z ,]{30,150}\.", (files("nano.builder") / "calibration.txt").read_text("utf-8"))
    subjects = list(itertools.product(PEOPLE, THINGS, ATTRIBUTES))
    rng.shuffle(subjects)
    for subject, value in zip(subjects, rng.sample(range(1000, 10_000), len(subjects)), strict=True):
        while rng.random() < 0.4:
            person, thing, attribute = rng.choice(subjects)
            words = {"person": person, "thing": thing, "attribute": attribute, "other": rng.choice(PEOPLE)}
            yield None, rng.choice(NEAR_MISSES).format(**words)
        person, thing, attribute = subject
        statement = rng.choice(STATEMENTS).format(person=person, thing=thing, attribute=attribute, value=value)
        sentences = [statement, *rng.sample(prose, 4 if rng.random() < 0.2 else 0)]
        rng.shuffle(sentences)
        yield Fact(*subject, value, statement), " ".join(sentences)


def plant(model: NanoLLM, tokens: int, seed: int) -> tuple[list[tuple[str, str]], list[Fact]]:
    """Returns the turns of a chat of at least `tokens` tokens, template included, and the facts in it."""
    rng = random.Random(seed)
    turns = []
    facts = []
    counter = ChatHistory(model, system_prompt="Be brief.")
    empty = counter.num_tokens
    for fact, text in _turns(rng):
        turns.append((text, rng.choice(REPLIES)))
        if fact:
            facts.append(fact)
        _append(counter, turns[-1:])
        tokens -= counter.num_tokens - empty
        counter.reset()
        if tokens <= 0:
            return turns, facts
    raise SystemExit("There are too few facts for so long a chat. Lower --tokens.")


def _append(history: ChatHistory, turns: Sequence[tuple[str, str]]) -> None:
    for text, reply in turns:
        history.append("user", text=text)
        history.append("bot", text=reply)


def live_through(model: NanoLLM, turns: Sequence[tuple[str, str]], recall: bool | str) -> ChatHistory:
    """Returns a history that has had these turns. They leave the context as in use, though the model never runs."""
    history = ChatHistory(model, recall=recall)
    for at in range(0, len(turns), 10):
        _append(history, turns[at : at + 10])
        history.embed_chat()
    return history


def returned(history: ChatHistory, facts: Sequence[Fact], wording: str) -> float:
    """Returns the share of facts whose sentence is in the prompt's tokens when they are asked for."""
    hits = 0
    for fact in facts:
        history.append("user", text=fact.question(wording))
        history.embed_chat()
        rows = history.rows()
        if len(rows) < CONTEXT and fact.statement in history.model.detokenize(rows.keys):
            hits += 1
        history.pop()
    return hits / len(facts)


def _is_answered(history: ChatHistory, fact: Fact) -> bool:
    """Asks for a fact, and returns whether the greedy reply has the right value and no other."""
    history.append("user", text=fact.question("same key words"))
    reply = history.generate(streaming=False, max_new_tokens=REPLY_TOKENS)
    return set(re.findall(r"\d{4}", reply.replace(",", ""))) == {str(fact.value)}


def answered_in_a_row(history: ChatHistory, facts: Sequence[Fact]) -> str:
    """Asks for the facts one after another, in a context full of stock replies that a small model tends to copy."""
    before = history.model.backend.totals["input_tokens"]
    right = sum(_is_answered(history, fact) for fact in facts)
    computed = (history.model.backend.totals["input_tokens"] - before) / len(facts)
    return f"{right} of {len(facts)} right in a row, with {computed:.0f} tokens computed for each"


def answered_after_small_talk(history: ChatHistory, facts: Sequence[Fact], just_said: bool = False) -> str:
    """Asks for each fact in a context that holds only ordinary turns.

    With `just_said`, the fact is stated just before its question, so that it needs no recall.
    """
    _append(history, SMALL_TALK)
    history.reset(wrap_tokens=len(history.rows(history[-2 * len(SMALL_TALK) :])))
    right = 0
    length = len(history)
    for fact in facts:
        if just_said:
            _append(history, [(fact.statement, REPLIES[fact.value % len(REPLIES)])])
        if _is_answered(history, fact):
            right += 1
        del history[length:]
    return f"{right} of {len(facts)} right after small talk"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--tokens", type=int, default=100_000, help="the length of the chat")
    parser.add_argument("--questions", type=int, default=300, help="for each wording and method")
    parser.add_argument("--answers", type=int, default=40, help="how many of them the model answers")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with NanoLLM.from_pretrained(args.model, max_context_len=CONTEXT) as model:
        turns, facts = plant(model, args.tokens, args.seed)
        asked = random.Random(args.seed).sample(facts, min(args.questions, len(facts)))
        sample = asked[: args.answers]
        print(f"{len(turns)} turns with {len(facts)} facts, of which {len(asked)} are asked for")
        for name, recall in METHODS.items():
            history = live_through(model, turns, recall)
            shares = [f"{wording} {returned(history, asked, wording):.1%}" for wording in WORDINGS]
            print(f"{name}: in the prompt with {', '.join(shares)}", flush=True)
            if sample:
                print(f"{name}: {answered_in_a_row(history, sample)}")
                print(f"{name}: {answered_after_small_talk(live_through(model, turns, recall), sample)}", flush=True)
        if sample:
            print(f"said in the turn before: {answered_after_small_talk(ChatHistory(model), sample, just_said=True)}")


if __name__ == "__main__":
    main()
