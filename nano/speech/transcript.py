"""`Transcript`, the text of a recording in timed segments, and its forms as subtitles."""

import html
from collections.abc import Iterable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Segment:
    """A stretch of speech, with its times in seconds. The last four fields describe the window that it is part of."""

    start: float
    end: float
    text: str
    """It starts with a space in languages that put one between words, so that segments can simply be joined."""
    tokens: tuple[int, ...] = ()
    temperature: float = 0.0
    avg_logprob: float = 0.0
    compression_ratio: float = 0.0
    no_speech_prob: float = 0.0


@dataclass(frozen=True)
class Transcript:
    """What was said in a recording."""

    segments: tuple[Segment, ...]
    language: str | None
    """The code of the spoken language. It is None if none was given and nobody spoke."""
    duration: float
    warnings: tuple[str, ...] = ()
    """The reasons why some of the speech may be missing, such as damage to the file."""

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments).strip()

    def srt(self) -> str:
        """Returns the segments as SubRip subtitles."""
        return "".join(srt_pieces(self.segments))

    def vtt(self) -> str:
        """Returns the segments as WebVTT subtitles."""
        return "".join(vtt_pieces(self.segments))


def _clock_time(seconds: float, decimal_mark: str) -> str:
    whole_seconds, milliseconds = divmod(round(seconds * 1000), 1000)
    minutes, whole_seconds = divmod(whole_seconds, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours:02}:{minutes:02}:{whole_seconds:02}{decimal_mark}{milliseconds:03}"


def _time_span(segment: Segment, decimal_mark: str) -> str:
    return f"{_clock_time(segment.start, decimal_mark)} --> {_clock_time(segment.end, decimal_mark)}"


def one_line(text: str) -> str:
    """Returns text with single spaces between its words, and no line break."""
    return " ".join(text.split())


def srt_pieces(segments: Iterable[Segment]) -> Iterator[str]:
    """Yields a SubRip file, a cue at a time."""
    for number, segment in enumerate(segments, 1):
        text = one_line(segment.text).replace("-->", "\u2192")  # The format has no escapes.
        yield f"{number}\n{_time_span(segment, ',')}\n{text}\n\n"


def vtt_pieces(segments: Iterable[Segment]) -> Iterator[str]:
    """Yields a WebVTT file, a cue at a time."""
    yield "WEBVTT\n\n"
    for segment in segments:
        yield f"{_time_span(segment, '.')}\n{html.escape(one_line(segment.text), quote=False)}\n\n"
