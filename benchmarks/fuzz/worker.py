"""Runs one target under libFuzzer. Its arguments are the target, its folder, a scratch folder and the CPU seconds."""

import contextlib
import faulthandler
import hashlib
import importlib
import json
import logging
import os
import random
import resource
import signal
import sys
import time
import traceback
from pathlib import Path

import atheris

LONGEST_INPUT = 24_000
HANG_SECONDS = 10
"""The CPU time that one input may take. Instrumented code is several times as slow as plain."""
MOST_GROWTH_KB = 300_000
"""How far one input may raise the peak of memory."""
ADDRESS_SPACE = 4 << 30


class Worker:
    """Checks each input within the limits on time and memory, and notes what goes wrong."""

    def __init__(self, name: str, folder: Path, scratch: Path, seconds: float) -> None:
        from benchmarks.fuzz.confinement import Confinement
        from benchmarks.fuzz.findings import Findings
        from benchmarks.fuzz.mutation import Mutator

        (scratch / "home").mkdir()
        self._confinement = Confinement(scratch / "home")
        self._target = importlib.import_module(f"benchmarks.fuzz.{name}")
        self._findings = Findings(folder / "findings")
        self._seeds = self._target.seeds()
        for seed in self._seeds:
            (folder / "corpus" / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
        self._mutator = Mutator(self._target.WORDS, self._seeds)
        escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in self._target.WORDS)
        (scratch / "words").write_text("".join(f'"{word}"\n' for word in escaped))
        self._progress = (scratch / "progress").open("wb", buffering=0)
        self._seconds = seconds
        self._executions = 0
        self._start = time.process_time()

    def mutate(self, data: bytes, most_bytes: int, seed: int) -> bytes:
        """Changes the input's structure two times in three, and otherwise its bytes."""
        self._mutator.random = random.Random(seed)
        if seed % 10 == 0:  # libFuzzer drops a seed that covers nothing new, though a change to it might.
            data = self._mutator.random.choice(self._seeds)
        if seed % 3:
            with contextlib.suppress(ValueError, RecursionError):
                return self._target.mutate(data, self._mutator)[:most_bytes]
        return atheris.Mutate(data[:most_bytes], most_bytes)

    def run(self, data: bytes) -> None:
        from benchmarks.fuzz.findings import title_of

        self._note_progress(data)
        try:
            self._check_within_limits(data)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in Rust is no Exception either.
            self._findings.add(title_of(error), data, "".join(traceback.format_exception(error, limit=-12))[-8000:])

    def _note_progress(self, data: bytes) -> None:
        """Leaves the counts and the input where they outlast a crash, and ends the process when its time is up."""
        spent = time.process_time() - self._start
        self._progress.seek(0)
        self._progress.write(json.dumps({"executions": self._executions, "seconds": spent}).encode() + b"\n" + data)
        self._progress.truncate()
        if spent >= self._seconds:
            os._exit(0)
        self._executions += 1

    def _check_within_limits(self, data: bytes) -> None:
        from benchmarks.fuzz.oracles import expect

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)  # Its signal ends the process, even within native code.
        try:
            with self._confinement.active():
                self._target.check(data)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        growth = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
        expect(growth < MOST_GROWTH_KB, "An input takes too much memory", f"{growth} kB")


def main(name: str, folder: str, scratch: str, seconds: str) -> None:
    logging.disable()
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.register(signal.SIGPROF, chain=True)
    # Whatever imports nano must be imported within this block.
    with atheris.instrument_imports(include=["nano", "nano_plugins", "nano_vision", "ruamel"]):
        worker = Worker(name, Path(folder), Path(scratch), float(seconds))
        flags = [f"-dict={scratch}/words", f"-max_len={LONGEST_INPUT}", f"-artifact_prefix={scratch}/", "-timeout=600"]
        atheris.Setup([name, f"{folder}/corpus", *flags], worker.run, custom_mutator=worker.mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
