"""The flags of `talk`, and their checks, which need no model."""

import argparse
from dataclasses import dataclass
from typing import Any

from nano.chat.voice import SYSTEM_PROMPT
from nano.cli import flags, prompts
from nano.errors import InputError
from nano.model.encoder_model import OPTIONS as SPEECH_OPTIONS
from nano.model.options import LoadOptions, LoadTrait, check_model, load_options_with
from nano.speech.echo import ECHO_MODES
from nano.speech.languages import language_code
from nano.speech.phrases import WakePhrase
from nano.speech.recognition import DEFAULT_RECOGNIZER
from nano.speech.synthesis import DEFAULT_VOICE, check_speed
from nano.speech.turns import TurnOptions
from nano.weights.source import CheckpointSource
from nano_vision.camera_options import FOURCCS

WRAP_TOKENS = 256
"""A wrap prefills all that it keeps while the person waits, so it keeps little."""
_TURN_FLAGS = {
    "silence": ("--silence", "that ends a turn"),
    "patience": ("--patience", "of silence that end a turn whose sentence is unfinished"),
    "longest": ("--longest-turn", "after which a turn is ended"),
    "follow_up": ("--follow-up", "after a reply in which no wake phrase is needed"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _add_sound_flags(parser.add_argument_group("sound"))
    _add_turn_flags(parser.add_argument_group("turns"))

    group = parser.add_argument_group("camera")
    group.add_argument("--video-input", metavar="SOURCE", help="a camera, a video or a photo, as for watch")
    group.add_argument("--video-size", metavar="WxH", help="of a V4L2 or CSI camera, such as 1280x720")
    group.add_argument("--video-rate", type=float, metavar="FPS", help="of a V4L2 or CSI camera")
    group.add_argument("--video-format", type=str.lower, choices=FOURCCS, help="of a V4L2 camera")

    group = parser.add_argument_group("chat")
    group.add_argument("--system-prompt", metavar="TEXT", help="text, or a .txt or .json file")
    text = "a name, or a .json or .jinja file (default: the model's)"
    group.add_argument("--chat-template", metavar="NAME", help=text)
    group.add_argument("--enable-tools", action="store_true", help="let the model ask for the time and date")
    flags.add_model_flags(parser, flags.VISION_MODEL)
    flags.add_generation_flags(parser)


def _add_sound_flags(group: Any) -> None:
    text = "a part of the microphone's name, its number, a sound file, or none"
    group.add_argument("--audio-input", metavar="DEVICE", help=text)
    text = "a part of the speaker's name, its number, a sound file to write, or none"
    group.add_argument("--audio-output", metavar="DEVICE", help=text)
    group.add_argument("--list-devices", action="store_true", help="list the microphones and speakers, and exit")
    text = "cancel our own voice, mute the microphone while speaking, or off for a headset (default: cancel)"
    group.add_argument("--echo", type=str.lower, choices=ECHO_MODES, default="cancel", help=text)
    text = "a Whisper id, folder or bundle (default: %(default)s)"
    group.add_argument("--speech-model", default=DEFAULT_RECOGNIZER, metavar="NAME", help=text)
    group.add_argument("--language", help="the spoken language, or auto to detect it (default: the voice's)")
    text = "a Piper voice's name, or an .onnx file (default: %(default)s)"
    group.add_argument("--voice", default=DEFAULT_VOICE, metavar="NAME", help=text)
    group.add_argument("--speaker", metavar="NAME", help="a name or a number, for a voice that has several")
    group.add_argument("--speed", type=float, default=1.0, help="of the voice (default: 1)")


def _add_turn_flags(group: Any) -> None:
    exclusive = group.add_mutually_exclusive_group()
    exclusive.add_argument("--wake-phrase", metavar="WORDS", help="answer only after these words, such as 'hey nano'")
    exclusive.add_argument("--push-to-talk", action="store_true", help="listen only from one Enter to the next")
    for name, (flag, text) in _TURN_FLAGS.items():
        default = getattr(TurnOptions, name)
        text += " (default: %(default)s)"
        group.add_argument(flag, dest=name, type=float, default=default, metavar="SECONDS", help=text)
    text = "the probability of speech that counts (default: %(default)s)"
    group.add_argument("--vad-threshold", type=float, default=TurnOptions.threshold, metavar="P", help=text)


@dataclass(frozen=True)
class Settings:
    """The checked flags."""

    turns: TurnOptions
    generation: dict[str, Any]
    load: dict[str, Any]
    speech_load: dict[str, Any]
    """The load options that are about the machine, which Whisper gets too."""
    system_prompt: str
    questions: list[str]

    @classmethod
    def read(cls, args: argparse.Namespace) -> "Settings":
        check_speed(args.speed)
        CheckpointSource.parse(args.speech_model)
        if args.language is not None and args.language.lower() != "auto":
            language_code(args.language)
        if args.wake_phrase is not None:
            WakePhrase(args.wake_phrase)
        load = flags.load_options(args)
        if args.model is not None:
            check_model(args.model, load)
        LoadOptions.parse({name: value for name, value in load.items() if name != "api_token"})
        for flag in ("video_size", "video_rate", "video_format"):
            if getattr(args, flag) is not None and args.video_input is None:
                raise InputError(f"{flags.flag_name(flag)} needs --video-input.")
        system_prompt = SYSTEM_PROMPT if args.system_prompt is None else args.system_prompt
        return cls(
            turns=TurnOptions(threshold=args.vad_threshold, **{name: getattr(args, name) for name in _TURN_FLAGS}),
            generation=flags.generation_options(args),
            load=load,
            speech_load={name: load[name] for name in load_options_with(LoadTrait.MACHINE) if name in SPEECH_OPTIONS},
            system_prompt=system_prompt and " ".join(prompts.expand_questions([system_prompt])),
            questions=prompts.expand_questions(args.prompt) if args.prompt else [],
        )
