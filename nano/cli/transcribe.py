"""Turn the speech in audio or video files into text.

It prints a line for each file. A file that cannot be read does not stop the others, and makes the exit status 1.
"""

import argparse
import json
import logging
import os
import sys
from collections.abc import Iterable
from typing import Any

from nano.cli import report
from nano.cli.flags import add_load_flags
from nano.errors import InputError
from nano.media.sound_files import SoundFile, read_sound
from nano.model.encoder_model import OPTIONS
from nano.speech.languages import language_code
from nano.speech.recognition import DEFAULT_RECOGNIZER, SegmentStream, SpeechRecognizer, check_temperature
from nano.speech.transcript import one_line, srt_pieces, vtt_pieces

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="an audio or video file, or - for stdin")
    parser.add_argument("--language", help="the spoken language, such as de or German (default: detect it)")
    parser.add_argument("--translate", action="store_true", help="write English, whatever is spoken")
    parser.add_argument("--prompt", metavar="TEXT", help="names and terms, spelt as they should be written")
    parser.add_argument("--temperature", type=float, metavar="N", help="(default: 0, and more if the text looks wrong)")
    parser.add_argument("--timestamps", action="store_true", help="add timed segments to the JSON")
    formats = parser.add_argument_group("output").add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print a line of JSON for each file")
    formats.add_argument("--srt", action="store_true", help="print one file's subtitles as SubRip")
    formats.add_argument("--vtt", action="store_true", help="print one file's subtitles as WebVTT")
    group = parser.add_argument_group("model")
    group.add_argument(
        "--model", default=DEFAULT_RECOGNIZER, help="a Whisper id, folder or bundle (default: %(default)s)"
    )
    add_load_flags(group, OPTIONS)


def _check_flags(args: argparse.Namespace) -> None:
    if args.language is not None:
        language_code(args.language)
    check_temperature(args.temperature)
    if (args.srt or args.vtt) and len(args.files) > 1:
        raise InputError("Subtitles are for one file at a time. Run the command once for each.")
    if args.timestamps and not (args.json or args.srt or args.vtt):
        raise InputError("Plain text has no place for timestamps. Add --json, --srt or --vtt.")


def _source(name: str) -> SoundFile:
    if name != "-":
        return name
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("The file - stands for stdin, but nothing is piped to it.")
    return sys.stdin.buffer


def _check_start(name: str) -> None:
    """Raises InputError for a file that has no sound, so that no model is loaded for it. A pipe is read only once."""
    if name != "-" and (os.path.isfile(name) or os.path.isdir(name) or not os.path.exists(name)):
        next(read_sound(name))


def _print_pieces(pieces: Iterable[str]) -> None:
    for piece in pieces:
        print(piece, end="", flush=True)


def _print_json(name: str, stream: SegmentStream, timestamps: bool) -> None:
    segments = [{"start": each.start, "end": each.end, "text": each.text} for each in stream]
    result: dict[str, Any] = {
        "file": name,
        "text": "".join(str(segment["text"]) for segment in segments).strip(),
        "language": stream.language,
        "duration": round(stream.duration, 3),
    }
    if timestamps:
        result["segments"] = segments
    if stream.warnings:
        result["warnings"] = stream.warnings
    print(json.dumps(result), flush=True)


def _print_text(name: str, stream: SegmentStream) -> None:
    """Prints each segment as soon as it is known."""
    is_first = True
    for segment in stream:
        space = " " if segment.text[0].isspace() and not is_first else ""
        print(space + one_line(segment.text), end="", flush=True)
        is_first = False
    if is_first:
        logger.info("Nobody speaks in %s.", name)
    print(flush=True)


def _print_result(name: str, stream: SegmentStream, args: argparse.Namespace) -> None:
    if args.srt or args.vtt:
        _print_pieces((srt_pieces if args.srt else vtt_pieces)(stream))
    elif args.json:
        _print_json(name, stream, args.timestamps)
    else:
        _print_text(name, stream)


def _print_failure(name: str, error: InputError, args: argparse.Namespace) -> None:
    """Reports a file's error. It gets a line on stdout too, so that the lines stay in step with the files."""
    if args.json:
        print(json.dumps({"file": name, "error": str(error)}), flush=True)
    elif not (args.srt or args.vtt):
        print(flush=True)
    report(error)


def run(args: argparse.Namespace) -> int:
    _check_flags(args)
    options = {name: getattr(args, name) for name in ("language", "translate", "prompt", "temperature")}
    options["timestamps"] = args.timestamps or args.srt or args.vtt
    recognizer = None
    failed = False
    for name in args.files:
        try:
            _check_start(name)
            source = _source(name)
        except InputError as error:
            _print_failure(name, error, args)
            failed = True
            continue
        recognizer = recognizer or SpeechRecognizer(args.model, **{option: getattr(args, option) for option in OPTIONS})
        stream = recognizer.stream(source, **options)
        try:
            _print_result(name, stream, args)
        except InputError as error:
            _print_failure(name, error, args)
            failed = True
    return 1 if failed else 0
