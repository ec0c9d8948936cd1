"""Keeps one report, and the shortest input, for each kind of fault."""

import hashlib
import traceback
from pathlib import Path

from benchmarks.fuzz.oracles import Violation

ROOT = Path(__file__).parents[2]


def title_of(error: BaseException) -> str:
    """Names a fault by its rule or its type, and by the last line of nano that it passed."""
    is_violation = isinstance(error, Violation)
    frames = traceback.extract_tb((error.__cause__ or error).__traceback__ if is_violation else error.__traceback__)
    ours = [frame for frame in frames if "site-packages" not in frame.filename and frame.filename.startswith(str(ROOT))]
    place = f" at {Path(ours[-1].filename).relative_to(ROOT)}:{ours[-1].lineno}" if ours else ""
    if is_violation:
        return error.rule + (place if error.__cause__ else "")
    return type(error).__name__ + place


class Findings:
    """A folder of findings."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(exist_ok=True)

    def add(self, title: str, data: bytes, report: str) -> None:
        path = self._folder / f"{hashlib.sha1(title.encode()).hexdigest()[:8]}.input"
        if not path.exists() or len(data) < path.stat().st_size:
            path.write_bytes(data)
            path.with_suffix(".txt").write_text(f"{title}\n\n{report}", errors="backslashreplace")

    def titles(self) -> dict[Path, str]:
        return {path: path.read_text().partition("\n")[0] for path in sorted(self._folder.glob("*.txt"))}

    def move_to(self, corpus: Path) -> None:
        """Makes the findings part of the corpus, so that the next run finds again those that have not been fixed."""
        for path in self._folder.glob("*.input"):
            path.replace(corpus / hashlib.sha1(path.read_bytes()).hexdigest())
            path.with_suffix(".txt").unlink()
