"""Lists and downloads the files of a Hugging Face repository. Passing failures are retried, and every wait ends."""

import errno
import logging
import math
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

from nano.errors import ModelError

logger = logging.getLogger(__name__)

T = TypeVar("T")

DEFAULT_REVISION = "main"
TIMEOUT = 15.0
"""The seconds that the Hub may take to list a repository. The client has its own limits for downloads."""
PAUSES = (0.5, 1.0, 2.0, 4.0)
"""The seconds before each further try of a request."""
MOST_WAITED = 330.0
"""The seconds that one request's pauses may add up to. The Hub's rate limits last up to five minutes."""
_MAX_TIMEOUTS = 2
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_GIVE_TOKEN = "pass a token with api_token= (--api-token) or HF_TOKEN"


def _root_cause(error: BaseException) -> BaseException:
    """Returns the error behind the client's report that a file is not in the cache either."""
    from huggingface_hub.errors import LocalEntryNotFoundError

    return error.__cause__ if isinstance(error, LocalEntryNotFoundError) and error.__cause__ else error


def _status(error: BaseException) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def _reason(error: BaseException) -> str:
    if status := _status(error):
        return f"the Hub answered with status {status}"
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")[:200]


def _is_disk_full(error: BaseException) -> bool:
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "No space left" in str(error)


def _is_named(error: BaseException, class_name: str) -> bool:
    """Returns whether the error is of an httpx class. Releases of the Hub's client differ in which httpx they use."""
    return any(kind.__name__ == class_name for kind in type(error).__mro__)


def _may_pass(error: BaseException) -> bool:
    """Returns whether the same request could well work a moment later."""
    from huggingface_hub.errors import OfflineModeIsEnabled

    if isinstance(error, OfflineModeIsEnabled) or _is_disk_full(error):
        return False
    if status := _status(error):
        return status in _PASSING_STATUSES
    # A file that arrives too short raises a bare OSError, and a failed transfer through Xet a RuntimeError.
    is_cut = type(error) in (OSError, RuntimeError) and not getattr(error, "errno", None)
    return is_cut or isinstance(error, ConnectionError) or _is_named(error, "TransportError")


def _asked_pause(error: BaseException) -> float:
    """Returns the seconds for which the Hub has asked us to wait, or 0."""
    if _status(error) not in (429, 503):
        return 0
    headers = error.response.headers  # type: ignore[attr-defined]
    seconds = re.fullmatch(r"(\d{1,9})", headers.get("Retry-After", ""))
    seconds = seconds or re.search(r"r=0;\s*t=(\d{1,9})", headers.get("RateLimit", ""))
    return float(seconds[1]) if seconds else 0


@dataclass(frozen=True)
class Repository:
    """One revision of a model's repository, and its copy in the standard cache."""

    id: str
    revision: str
    token: str | None = field(default=None, repr=False)

    def cached_folder(self, filename: str) -> Path | None:
        """Returns this revision's folder in the cache, if that holds the file. It uses no network."""
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(self.id, filename, revision=self.revision)
        return Path(found).parent if isinstance(found, str) else None

    def cached_folders(self) -> list[Path]:
        """Returns the cache's folders of this revision, newest first. The default branch may have earlier ones too."""
        from huggingface_hub import constants

        root = Path(constants.HF_HUB_CACHE, "--".join(["models", *self.id.split("/")]))
        refs = (path for path in root.glob("refs/**/*") if path.is_file())
        commits = {str(path.relative_to(root / "refs")): path.read_text(errors="replace").strip() for path in refs}
        snapshots = sorted(root.glob("snapshots/*"), key=lambda path: -path.stat().st_mtime)
        current = [folder for folder in snapshots if folder.name == commits.get(self.revision, self.revision)]
        if self.revision != DEFAULT_REVISION or DEFAULT_REVISION not in commits:
            return current
        return current + [folder for folder in snapshots if folder.name not in commits.values()]

    def check_reachable(self, timeout: float) -> None:
        """Raises ModelError unless the Hub answers the first try in time."""
        self._ask(partial(self._list, timeout), pauses=())

    @cached_property
    def files(self) -> list[str]:
        """The paths of the repository's files. The first use asks the Hub."""
        return self._ask(partial(self._list, TIMEOUT), PAUSES)

    def download(self, names: Iterable[str]) -> Path:
        """Downloads those of the files that the cache lacks, all from one commit. Returns that commit's folder."""
        from huggingface_hub import hf_hub_download

        folder = None
        for name in names:
            # The first download records which commit the revision is, so that it can be found offline.
            revision = folder.name if folder else self.revision
            path = self._ask(partial(hf_hub_download, self.id, name, revision=revision, token=self.token), PAUSES)
            folder = Path(str(path)).parents[name.count("/")]
        assert folder
        return folder

    def _list(self, timeout: float) -> list[str]:
        from huggingface_hub import model_info

        # Of the client's ways to list a repository, only this one takes a timeout.
        info = model_info(self.id, revision=self.revision, timeout=timeout, token=self.token)
        return [file.rfilename for file in info.siblings or ()]

    def _ask(self, request: Callable[[], T], pauses: Iterable[float]) -> T:
        """Makes a request, and tries again after each pause for as long as its failures may pass."""
        waited = 0.0
        timeouts = 0
        for pause in (*pauses, math.inf):
            try:
                return request()
            except Exception as error:  # the Hub client lets its HTTP library's errors through
                cause = _root_cause(error)
            timeouts += _is_named(cause, "TimeoutException")
            pause = max(pause, _asked_pause(cause))
            waited += pause
            if not _may_pass(cause) or timeouts == _MAX_TIMEOUTS or waited > MOST_WAITED:
                break
            logger.warning("Downloading %s failed: %s. Trying again in %g s.", self.id, _reason(cause), pause)
            time.sleep(pause)
        raise ModelError(self._explain(cause)) from cause

    def _explain(self, error: BaseException) -> str:
        """Returns a message with the cause and the fix for an error from the Hub client."""
        from huggingface_hub import errors

        status = _status(error)
        if isinstance(error, errors.GatedRepoError):
            return f"{self.id} is gated. Request access at https://huggingface.co/{self.id}, and {_GIVE_TOKEN}."
        if isinstance(error, errors.RevisionNotFoundError):
            return f"{self.id} has no revision {self.revision}. Name one of its branches, tags or commits."
        if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            advice = f"Check the spelling; if it is private, {_GIVE_TOKEN}."
            return f"There is no folder or Hugging Face model {self.id}. {advice}"
        if _is_disk_full(error):
            return f"The disk is full, so {self.id} cannot download. Free some space, or point HF_HOME elsewhere."
        advice = "Check the network, or name a local folder."
        if status == 429:
            advice = f"That is its rate limit. Try again later, or {_GIVE_TOKEN}."
        elif status in _PASSING_STATUSES:
            advice = "Try again later, or name a local folder."
        return f"Cannot download {self.id}: {_reason(error)}. {advice}"
