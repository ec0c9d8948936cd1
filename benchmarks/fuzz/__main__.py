"""Fuzzes nano's parsers, each for some CPU seconds, and prints executions, coverage and findings.

    pip install atheris
    python -m benchmarks.fuzz --corpus /var/tmp/corpus --seconds 600 [TARGET...]

A run goes on from the corpus of the last, and first tries that run's findings again. Those that remain, and new ones,
are in CORPUS/TARGET/findings, each as the shortest input found and a report. The exit status is 1 if there are any.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.fuzz import TARGETS
from benchmarks.fuzz.findings import Findings

ROOT = Path(__file__).parents[2]


def run_worker(target: str, folder: Path, seconds: float) -> tuple[int, dict, bytes]:
    """Fuzzes until the time is up or the process dies. Returns its exit status, its counts and its last input."""
    with tempfile.TemporaryDirectory() as scratch, (folder / "log").open("w") as log:
        command = [sys.executable, "-X", "faulthandler", "-m", "benchmarks.fuzz.worker", target, folder, scratch]
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
        worker = subprocess.run([*command, str(seconds)], cwd=ROOT, env=environment, stdout=log, stderr=log)
        progress = Path(scratch, "progress")
        if not progress.exists():
            sys.exit(f"{target} did not start:\n{(folder / 'log').read_text()[-2000:]}")
        counts, _, last_input = progress.read_bytes().partition(b"\n")
    return worker.returncode, json.loads(counts), last_input


def fuzz(target: str, folder: Path, seconds: float) -> int:
    """Fuzzes one target, in a new process whenever one dies, and returns the number of findings."""
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    findings = Findings(folder / "findings")
    findings.move_to(corpus)
    spent = executions = edges = 0
    while spent < seconds:
        before = os.times().children_user
        status, counts, last_input = run_worker(target, folder, seconds - spent)
        log = (folder / "log").read_text(errors="replace")
        # All the time of a process that died counts, or a frequent hang would keep the run from ending.
        spent += os.times().children_user - before if status else counts["seconds"]
        executions += counts["executions"]
        edges = max([edges, *map(int, re.findall(r" cov: (\d+)", log))])
        if status:
            place = re.search(r"most recent call first\):\n(.*)", log)
            findings.add(f"Died with status {status}: {place[1].strip() if place else ''}", last_input, log[-4000:])
            (corpus / hashlib.sha1(last_input).hexdigest()).unlink(missing_ok=True)  # It would end the next one too.

    titles = findings.titles()
    print(
        f"{target}: {executions:,} executions in {spent:.0f} CPU seconds, {edges:,} edges covered, "
        f"{len(list(corpus.iterdir())):,} inputs kept, {len(titles)} findings",
        flush=True,
    )
    for path, title in titles.items():
        print(f"  {path}: {title}", flush=True)
    return len(titles)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"any of {', '.join(TARGETS)} (default: all)")
    parser.add_argument("--corpus", type=Path, required=True, help="the folder for inputs and findings")
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time for each target (default: 600)")
    args = parser.parse_args()
    if unknown := set(args.targets) - set(TARGETS):
        parser.error(f"There is no target {min(unknown)}. Choose from: {', '.join(TARGETS)}")
    found = [fuzz(target, args.corpus.absolute() / target, args.seconds) for target in args.targets or TARGETS]
    return int(any(found))


if __name__ == "__main__":
    sys.exit(main())
