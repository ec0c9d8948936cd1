"""Runs one build at a time for each bundle, shows its progress, and publishes the result all at once."""

import fcntl
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import IO

from nano.builder.job import Job
from nano.errors import ModelError
from nano.files import flush_to_disk
from nano.weights.bundle import MANIFEST, is_built_file
from nano.weights.source import METADATA_FILES

logger = logging.getLogger(__name__)

LOCK_TIMEOUT = 2 * 3600

# The child gets our search path, so that it imports the same nano and nothing from the working directory.
_CHILD = "import sys; sys.path[:] = sys.argv[1:]; from nano.builder.child import main; main()"


def _try_lock(path: Path) -> IO[bytes] | None:
    """Returns the lock file, open and locked, or None if another process has it."""
    with ExitStack() as stack, suppress(BlockingIOError, FileNotFoundError):
        lock = stack.enter_context(path.open("ab"))
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(lock.fileno()), path.stat()):  # false if its last holder has just deleted it
            stack.pop_all()
            return lock
    return None


@contextmanager
def build_lock(folder: Path) -> Iterator[int]:
    """Holds the right to write `folder`. The system releases it however the process ends."""
    path = folder.with_name(f".{folder.name}.lock")
    for attempt in range(10 * LOCK_TIMEOUT):
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            if lock := _try_lock(path):
                break
        except OSError as cause:
            raise ModelError(f"Cannot write to {folder.parent}: {cause.strerror}. Change NANO_HOME or -o.") from None
        if attempt == 0:
            logger.warning("Waiting for another process that is building %s", folder.name)
        time.sleep(0.1)
    else:
        raise ModelError(f"Another process has been building {folder} for hours. Stop it and try again.")
    with lock:
        try:
            yield lock.fileno()
        finally:
            path.unlink(missing_ok=True)


def _follow(reports: Iterable[str]) -> str | None:
    """Shows the child's progress. Returns its error, if it reports one."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, disable=not console.is_terminal, redirect_stdout=False) as progress:
        for report in map(json.loads, reports):
            if "error" in report:
                return str(report["error"])
            if "stage" in report:
                task = progress.add_task(report["stage"], total=report["total"])
                if progress.disable:
                    logger.info(report["stage"])
            else:
                progress.advance(task, report["advance"])
    return None


def _run_child(job: Job, lock: int) -> None:
    # The child shares the lock: if we are killed, no other build starts until it has stopped writing.
    command = [sys.executable, "-c", _CHILD, *map(str, sys.path)]
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, text=True, pass_fds=[lock]) as child,
    ):
        assert child.stdin and child.stdout
        try:
            with child.stdin:
                json.dump(asdict(job), child.stdin)
            error = _follow(child.stdout)
            status = child.wait()
        finally:
            child.kill()
        log.seek(0)
        details = log.read().decode(errors="replace").strip()
    if error:
        raise ModelError(error)
    if status == -signal.SIGKILL:
        raise ModelError(f"The build of {job.name} was killed, probably for lack of memory. Free some and try again.")
    if status:
        logger.debug("The builder wrote:\n%s", details)
        last_line = details.rpartition("\n")[2]
        raise ModelError(f"The build of {job.name} failed with status {status}: {last_line}")


def build_bundle(job: Job, lock: int) -> None:
    """Builds beside the output, and replaces it only with a finished bundle. The caller holds `build_lock`."""
    output = Path(job.output)
    partial = output.with_name(f".{output.name}.partial")
    replaced = output.with_name(f".{output.name}.replaced")
    try:
        for leftover in (partial, replaced):
            shutil.rmtree(leftover, ignore_errors=True)
        partial.mkdir()
        _run_child(replace(job, output=str(partial)), lock)
        if output.exists():
            output.rename(replaced)
        partial.rename(output)
        flush_to_disk(output.parent)
        shutil.rmtree(replaced, ignore_errors=True)
    except OSError as cause:
        raise ModelError(
            f"Cannot write {output}: {cause.strerror}. Free some space, or build elsewhere (NANO_HOME, or -o)."
        ) from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def build_into(job: Job) -> None:
    """Builds into a user's folder, which is never replaced: it may be a mount point or a working directory."""
    output = Path(job.output)
    staged = output / ".next"
    with build_lock(staged) as lock:
        build_bundle(replace(job, output=str(staged)), lock)
        # The manifest is the first to go and the last to come, so that a mixture of old and new never loads.
        for old in sorted(output.iterdir(), key=lambda path: path.name != MANIFEST):
            if is_built_file(old.name) or old.name in METADATA_FILES:
                old.unlink()
        for new in sorted(staged.iterdir(), key=lambda path: path.name == MANIFEST):
            new.rename(output / new.name)
        staged.rmdir()
        flush_to_disk(output)
