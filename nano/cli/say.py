"""Say a text aloud, or write its sound to a file."""

import argparse
import codecs
import io
import itertools
import os
import select
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing

from nano.errors import InputError, NanoError
from nano.media.sound import Sound
from nano.media.sound_encoding import encode_sound, save_sound
from nano.speech.devices import SoundDevice
from nano.speech.narration import AHEAD_SECONDS
from nano.speech.synthesis import DEFAULT_VOICE, FASTEST, SLOWEST, Voice, check_speed

_STANDARD_STREAM = "-"
_POLL_SECONDS = 0.02
_LINE_END_SECONDS = 0.2
"""A line that nothing follows for this long is said, although its sentence might go on."""
_TEXT_END_SECONDS = 2.0
"""A line that nothing follows for this much longer ends its text, so that unclosed JSON cannot hide the next."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", nargs="*", metavar="TEXT", help="what to say; without it, stdin is said as it comes")
    destination = parser.add_mutually_exclusive_group()
    text = "write a .wav, .flac, .mp3, .opus, .aac or .pcm file in place of playing; - writes WAV to stdout"
    destination.add_argument("-o", "--output", metavar="FILE", help=text)
    destination.add_argument("--audio-output", metavar="DEVICE", help="a part of the speaker's name, or its number")
    text = f"a Piper voice, or an .onnx file (default: {DEFAULT_VOICE})"
    parser.add_argument("--voice", default=DEFAULT_VOICE, metavar="NAME", help=text)
    parser.add_argument("--speaker", metavar="NAME", help="a name or a number, for a voice that has several")
    parser.add_argument("--speed", type=float, default=1.0, help=f"from {SLOWEST:g} to {FASTEST:g} (default: 1)")
    parser.add_argument("--threads", type=int, metavar="N", help="default: the cores, up to 4")


def run(args: argparse.Namespace) -> None:
    check_speed(args.speed)
    Voice.check(args.voice)
    texts = _texts(args.text)
    if args.output is None:
        with closing(SoundDevice(args.audio_output)) as device:
            device.open()
            _play(_speech(texts, args), device)
    elif args.output == _STANDARD_STREAM:
        if sys.stdout.isatty():
            raise InputError("-o - writes a WAV file to stdout, which is a terminal. Pipe it into a program.")
        for data in encode_sound(_speech(texts, args), "wav"):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    else:
        save_sound(_speech(texts, args), args.output)


def _texts(words: list[str]) -> Iterable[Iterable[str]]:
    """Returns the texts to say, each in pieces."""
    if words and words != [_STANDARD_STREAM]:
        return [[" ".join(words)]]
    if sys.stdin is None or (sys.stdin.isatty() and not words):
        raise InputError('There is no text to say. Pipe it in, or give it: nano-edge say "The door is open."')
    return (pieces for is_text, pieces in itertools.groupby(_read_stdin(), bool) if is_text)


def _stays_silent(descriptor: int, seconds: float) -> bool:
    return not select.select([descriptor], [], [], seconds)[0]


def _read_stdin() -> Iterator[str]:
    """Yields what comes, with an empty piece between one text and the next."""
    descriptor = sys.stdin.fileno()
    decoder = codecs.getincrementaldecoder("utf-8-sig")()
    try:
        while data := os.read(descriptor, io.DEFAULT_BUFFER_SIZE):
            if piece := decoder.decode(data):
                yield piece
            if data.endswith(b"\n") and _stays_silent(descriptor, _LINE_END_SECONDS):
                yield "\n"
                if _stays_silent(descriptor, _TEXT_END_SECONDS):
                    yield ""
        decoder.decode(b"", final=True)  # It fails if the last character is incomplete.
    except UnicodeDecodeError:
        raise InputError("stdin is not UTF-8 text. Convert it first, for example with iconv.") from None


def _speech(texts: Iterable[Iterable[str]], args: argparse.Namespace) -> Iterator[Sound]:
    """Yields the texts' sound. It loads the voice only once the sound has somewhere to go."""
    with Voice.from_pretrained(args.voice, threads=args.threads) as voice:
        speaker = voice.speaker_number(args.speaker)
        streams = (voice.stream(text, speed=args.speed, speaker=speaker, live=args.output is None) for text in texts)
        sounds = itertools.chain.from_iterable(streams)
        first = next(sounds, None)
        if first is None:
            raise InputError("The text has no words to say. Code, JSON, emoji and symbols are not read out.")
        yield from itertools.chain([first], sounds)


def _play(sounds: Iterable[Sound], device: SoundDevice) -> None:
    for sound in sounds:
        device.play(sound)
        _wait_until_queued(device, AHEAD_SECONDS)
    _wait_until_queued(device, 0)
    if device.skipped_seconds:
        raise NanoError(f"The speaker was lost, so {device.skipped_seconds:.1f} s of the speech were not played.")


def _wait_until_queued(device: SoundDevice, seconds: float) -> None:
    """Waits for the queue to get that short. A speaker that stalls counts as lost, which empties its queue."""
    while device.queued > seconds:
        time.sleep(_POLL_SECONDS)
