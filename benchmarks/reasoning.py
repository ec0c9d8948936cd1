"""Measures each search's accuracy and cost on generated word problems, beside greedy decoding and low temperature.

Worked examples come first, which keeps replies short. An answer is right if the last number in the reply is.
Every method gets the same problems.
"""

import argparse
import re
from random import Random
from typing import Any

from scipy.stats import binomtest

from nano import ChatHistory, NanoLLM

LOW_TEMPERATURE = 0.25
AT_ONCE = 16
METHODS: dict[str, dict[str, Any]] = {
    "greedy": {},
    "temperature 0.7": {"do_sample": True},
    f"temperature {LOW_TEMPERATURE}": {"do_sample": True, "temperature": LOW_TEMPERATURE, "top_p": 1},
    "best_of": {"search": "best_of"},
    "smc weighted": {"search": "smc", "temperature": LOW_TEMPERATURE},
    **{
        f"smc {name}": {"search": "smc", "aggregation": name}
        for name in ("last", "minimum", "product", "model_aggregate")
    },
    "power": {"search": "power", "temperature": LOW_TEMPERATURE},
}
EXAMPLES = {
    "Lea has 23 pens and loses 5. How many pens does Lea have now?": "23 - 5 = 18. Lea has 18 pens.",
    "Tom has 4 boxes with 3 eggs in each. How many eggs does Tom have now?": "4 * 3 = 12. Tom has 12 eggs.",
    "Sam has 16 keys, buys 7 more, and then loses 2. How many keys does Sam have now?": (
        "16 + 7 = 23. 23 - 2 = 21. Sam has 21 keys."
    ),
}


def problem(random: Random) -> tuple[str, int]:
    """Returns a random word problem and its answer."""
    name = random.choice(["Ana", "Ben", "Mei", "Omar"])
    things = random.choice(["apples", "coins", "bolts", "cards"])
    a = random.randint(11, 40)
    b = random.randint(2, 9)
    c = random.randint(2, 9)
    story, answer = random.choice(
        [
            (f"{name} has {a} {things} and buys {b} more.", a + b),
            (f"{name} has {a} {things} and loses {b}.", a - b),
            (f"{name} has {b} boxes with {c} {things} in each.", b * c),
            (f"{name} has {a} {things}, buys {b} more, and then loses {c}.", a + b - c),
        ]
    )
    return f"{story} How many {things} does {name} have now?", answer


def solve(model: NanoLLM, problems: list[tuple[str, int]], options: dict[str, Any]) -> tuple[list[bool], float, int]:
    """Returns which answers are right, the mean tokens computed after the prompt, and how many replies were cut off."""
    replies = []
    for seed, (question, _) in enumerate(problems):
        if len(replies) >= AT_ONCE:
            replies[-AT_ONCE].wait()
        history = ChatHistory(model)
        for example, working in EXAMPLES.items():
            history.append("user", text=example)
            history.append("bot", text=working)
        history.append("user", text=question)
        replies.append(history.generate(seed=seed, speculate=False, **options))
    numbers = [re.findall(r"\d+", reply.wait().text) for reply in replies]
    right = [found[-1:] == [str(answer)] for found, (_, answer) in zip(numbers, problems, strict=True)]
    if "search" in options:
        # A reply's first token comes from the prompt's last row.
        costs = [reply.stats.computed_tokens - reply.stats.input_tokens + 1 for reply in replies]
    else:
        costs = [reply.stats.output_tokens for reply in replies]
    cut_off = sum(1 for reply in replies if reply.finish_reason == "length")
    return right, sum(costs) / len(costs), cut_off


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--device")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--problems", type=int, default=200)
    parser.add_argument("--tokens", type=int, default=48, help="the longest reply")
    parser.add_argument(
        "--candidates", type=int, default=8, help="a search's candidates, or power sampling's proposals"
    )
    parser.add_argument("--score", default="power_distribution")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the problems")
    args = parser.parse_args()
    if min(args.problems, args.tokens, args.candidates) < 1:
        parser.error("--problems, --tokens and --candidates must be at least 1")
    random = Random(args.seed)
    greedy = []
    problems = [problem(random) for _ in range(args.problems)]
    with NanoLLM.from_pretrained(args.model, device=args.device, threads=args.threads) as model:
        print("| Method | Right | 95% interval | Won, lost against greedy | p | Tokens computed | Cut off |")
        print("|---" * 7 + "|")
        for name, options in METHODS.items():
            search = options.get("search")
            if search:
                effort = "mh_steps" if search == "power" else "candidates"
                options = options | {effort: args.candidates, "score": args.score}
            right, cost, cut_off = solve(model, problems, options | {"max_new_tokens": args.tokens})
            greedy = greedy or right  # Greedy decoding is the first method.
            pairs = list(zip(right, greedy, strict=True))
            won = pairs.count((True, False))
            lost = pairs.count((False, True))
            low, high = binomtest(sum(right), len(right)).proportion_ci(method="wilson")
            p_value = binomtest(won, won + lost).pvalue if won + lost else 1
            print(
                f"| {name} | {sum(right)}/{len(right)} | {low:.0%} to {high:.0%} | {won}, {lost} | {p_value:.2f} "
                f"| {cost:.0f} | {cut_off} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
