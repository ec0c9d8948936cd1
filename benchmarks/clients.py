"""Compares the total tokens/s of four greedy clients at once with one at a time, through a server's OpenAI API."""

import argparse
import re
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import openai

SUBJECTS = ("the history of Rome", "how a jet engine works", "baking bread", "the life of whales")
TARGET = 2.0


@contextmanager
def server(arguments: list[str]) -> Iterator[str]:
    """Runs a server, and yields its address once it is ready. Its log is copied to stderr."""
    command = [sys.executable, "-m", "nano", "serve", "--port", "0", "--embedding-model", "none", *arguments]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            log = ""
            while "Ready: " not in log:
                line = process.stderr.readline()
                log += line
                sys.stderr.write(line)
                if not line:
                    raise SystemExit("The server did not start.")
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
            yield re.findall(r"Listening on (\S+)", log)[0]
        finally:
            process.terminate()
            process.wait()


def run(client: openai.OpenAI, model: str, clients: int, tokens: int, stream: bool) -> tuple[list[str], float]:
    """Asks every question, and returns the answers and the tokens/s from the first request to the last token."""

    def ask(subject: str) -> tuple[str, int]:
        messages = [{"role": "user", "content": f"Write a long essay about {subject}."}]
        options = {"model": model, "messages": messages, "temperature": 0, "max_tokens": tokens}
        options["extra_body"] = {"speculate": False}
        if not stream:
            whole = client.chat.completions.create(**options)
            return whole.choices[0].message.content, whole.usage.completion_tokens
        *chunks, last = client.chat.completions.create(**options, stream=True, stream_options={"include_usage": True})
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks), last.usage.completion_tokens

    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as threads:
        answers, counts = zip(*threads.map(ask, SUBJECTS), strict=True)
    return list(answers), sum(counts) / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to nano-edge serve.")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tokens", type=int, default=128, help="in each answer")
    parser.add_argument(
        "--stream", action="store_true", help="stream the answers, which costs the clients more CPU time"
    )
    args, others = parser.parse_known_args()
    if min(args.rounds, args.tokens) < 1:
        parser.error("--rounds and --tokens must be at least 1")
    rates: dict[int, list[float]] = {1: [], len(SUBJECTS): []}
    with server(["--model", args.model, "--token", "benchmark", *others]) as address:
        client = openai.OpenAI(base_url=f"{address}/v1", api_key="benchmark", max_retries=0)
        model = client.models.list().data[0].id
        # This first run also leaves the prompts cached, for both ways alike.
        solo, _ = run(client, model, 1, args.tokens, args.stream)
        for _ in range(args.rounds):
            for clients, found in rates.items():
                answers, rate = run(client, model, clients, args.tokens, args.stream)
                if answers != solo:
                    raise SystemExit(f"With {clients} at a time, the answers differ from the solo ones.")
                found.append(rate)
    ratios = [four / one for one, four in zip(*rates.values(), strict=True)]
    one, four = map(statistics.median, rates.values())
    print(f"One client: {one:.0f} tokens/s. Four at once: {four:.0f} tokens/s in all, with the same answers.")
    print(
        f"Ratio: {statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f}; the target is {TARGET:g}x)"
    )


if __name__ == "__main__":
    main()
