"""Turns text into IPA phonemes with espeak-ng. That is under the GPL, so it runs as a separate program."""

import os
import re
import shutil
import subprocess
import textwrap
import threading
import unicodedata
from contextlib import suppress

from nano.errors import ModelError

PROGRAM = "espeak-ng"
TIMEOUT = 10.0
"""The seconds that espeak-ng may take for one sentence."""

_CLAUSE_END = re.compile(r"(?<=[,;:!?])\s+")
_MARKS = tuple(",;:.!?")
_COMMANDS = re.compile(r"[\x00-\x1f\x7f\[\]\ud800-\udfff]")
"""espeak-ng takes [[...]] as phonemes, and a control character as the start of a command."""
_LANGUAGE_SWITCH = re.compile(r"\([^()]*\)")
_OWN_NAMES = {"cmn": "cmn-latn-pinyin"}
"""Debian's plain cmn reads the pinyin of each character as an English word."""
_LONGEST_LINE = 900
"""espeak-ng reads 1,000 bytes at a time, and would cut a longer line within a word or a character."""


def find_espeak() -> str:
    path = shutil.which(PROGRAM)
    if not path:
        raise ModelError(f"Speaking needs the program {PROGRAM}. Install it with: sudo apt install {PROGRAM}")
    return path


class Phonemizer:
    """Runs one espeak-ng for each sentence, so that none can affect the next. `prepare` hides its start-up time."""

    def __init__(self, language: str) -> None:
        self._language = language
        self._command = [find_espeak(), "-q", "--ipa", "-b", "1", "-v", _OWN_NAMES.get(language, language)]
        self._lock = threading.Lock()
        self._spare: subprocess.Popen[bytes] | None = None
        self._is_closed = False

    def prepare(self) -> None:
        """Starts the process for the next sentence, unless one is waiting. A failure shows with that sentence."""
        with self._lock, suppress(ModelError):
            if not self._spare and not self._is_closed:
                self._spare = self._start()

    def close(self) -> None:
        self._is_closed = True
        if process := self._take_spare():
            _end(process)

    def phonemes(self, sentence: str) -> str:
        """Returns a sentence's phonemes with the punctuation that espeak-ng drops, as Piper's voices were trained."""
        clauses = _CLAUSE_END.split(_COMMANDS.sub(" ", sentence).strip())
        # An empty line is answered with one, which shows where each clause's phonemes end.
        lines = iter(self._run("".join(f"{_wrapped(clause)}\n\n" for clause in clauses)).split("\n"))
        parts = []
        for clause in clauses:
            sounds = " ".join([next(lines, ""), *iter(lambda: next(lines, ""), "")]).strip()
            if sounds:
                parts.append(sounds + (clause[-1] if clause.endswith(_MARKS) else ""))
        text = _LANGUAGE_SWITCH.sub("", " ".join([*parts, *lines]))
        return unicodedata.normalize("NFD", " ".join(text.split()))

    def _start(self) -> "subprocess.Popen[bytes]":
        pipe = subprocess.PIPE
        environment = os.environ | {"PULSE_SERVER": ""}  # It plays nothing, but would still wait for a sound server.
        try:
            # In a session of its own, it is not ended by the Ctrl-C that only interrupts a reply.
            return subprocess.Popen(
                self._command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, start_new_session=True
            )
        except OSError as error:
            raise ModelError(f"Cannot start {PROGRAM}: {error.strerror}.") from None

    def _take_spare(self) -> "subprocess.Popen[bytes] | None":
        with self._lock:
            process = self._spare
            self._spare = None
        if process and process.poll() is not None:
            _end(process)
            return None
        return process

    def _run(self, text: str) -> str:
        process = self._take_spare() or self._start()
        try:
            output, errors = process.communicate(text.encode(), TIMEOUT)
        except subprocess.TimeoutExpired:
            raise ModelError(f"{PROGRAM} gave no answer within {TIMEOUT:g} s, and was stopped.") from None
        finally:
            _end(process)
        if process.returncode or not output:
            reason = errors.decode(errors="replace").strip().rpartition("\n")[2] or f"status {process.returncode}"
            raise ModelError(f"{PROGRAM} failed for the language {self._language}: {reason.rstrip('.')}.")
        # Before version 1.52, the vowel of the German "durch" has no IPA form, and would sound as a question.
        return output.decode(errors="replace").replace("??", "ʊɐ" if self._language == "de" else "")


def _wrapped(clause: str) -> str:
    """Breaks a clause into lines that espeak-ng reads whole."""
    if len(clause.encode()) <= _LONGEST_LINE:
        return clause
    return textwrap.fill(clause, _LONGEST_LINE // 4)


def _end(process: "subprocess.Popen[bytes]") -> None:
    with process:  # which closes its pipes, and waits for it
        process.kill()
