"""Says why a video file cannot be read, and checks the span that is asked of one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nano.arguments import check_number
from nano.errors import InputError, TooLarge
from nano.media.video.containers import is_mp4_without_index


def check_span(start: float | None, end: float | None) -> None:
    """Raises InputError unless `start` and `end` are seconds of a file, in order."""
    if start is not None:
        check_number("start", start, "number of seconds, 0 or more", lambda seconds: seconds >= 0)
    if end is not None:
        rule = f"number of seconds after start ({start:g})" if start else "number of seconds above 0"
        check_number("end", end, rule, lambda seconds: seconds > (start or 0))


def _why_unreadable(path: str) -> str:
    if not Path(path).stat().st_size:
        return "it is empty"
    if is_mp4_without_index(path):
        return "it lacks its index, as an MP4 does whose recording or copy was cut short"
    return "it is not a video, or its header is damaged"


@contextmanager
def refusing_unreadable(path: str, name: str) -> Iterator[None]:
    """Turns an error of FFmpeg's, or a clause that the readers raise, into one message about the file."""
    import av  # FFmpeg takes time and memory to load, and a chat may never meet a video file.

    try:
        yield
        return
    except TooLarge:
        raise
    except InputError as error:
        reason = str(error).rstrip(".")
    except (av.InvalidDataError, av.EOFError):
        reason = _why_unreadable(path)
    except (av.FFmpegError, OSError) as cause:
        reason = str(cause.strerror)
    raise InputError(f"Cannot read {name}: {reason}.")
