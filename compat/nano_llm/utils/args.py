"""`ArgParser`, with NanoLLM's groups of flags."""

import argparse
from collections.abc import Iterable
from typing import Any, ClassVar

from nano.cli import flags
from nano.cli.logs import LEVELS
from nano.cli.prompts import SAMPLE_QUESTIONS
from nano.decoding.options import GENERATION_OPTIONS
from nano.errors import InputError, NanoError
from nano_llm.options import SAMPLING
from nano_llm.utils.audio import list_audio_devices
from nano_llm.utils.console import LogFormatter
from nano_llm.utils.values import load_prompts

_UNUSED = "accepted, with no effect"
_WEB_CHAT = "for agents.web_chat"
_NEEDS_JETSON = "with jetson-utils"


def _flag(text: str, kind: Any = str, default: Any = None, **more: Any) -> dict[str, Any]:
    return {"help": text, "type": kind, "default": default, **more}


def _switch(text: str) -> dict[str, Any]:
    return {"help": text, "action": "store_true"}


def _generation_flag(name: str) -> dict[str, Any]:
    """Returns the flag for one of nano's generation options. Programs read `args`, so it has a default of its own."""
    option = GENERATION_OPTIONS[name]
    assert option.flag and option.flag.help
    if option.flag.type is bool:
        return _switch(option.flag.help)
    return _flag(option.flag.help, option.flag.type, option.default)


class _ListDevices(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *unused: Any) -> None:
        try:
            list_audio_devices()
        except NanoError as error:
            parser.error(str(error))
        parser.exit()


def _device(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


# For each group, the arguments of `add_argument` by the flag's spellings.
GROUPS: dict[str, dict[str, dict[str, Any]]] = {
    "model": {
        "--model": _flag("Hugging Face id, checkpoint folder or bundle"),
        "--vision-api": _flag(_UNUSED, str.lower, "auto", choices=["auto", "hf", "trt"]),
    },
    "prompt": {
        "--prompt": _flag("text, a .txt or .json file, or a picture; repeatable", action="extend", nargs="+"),
        "--save-mermaid": _flag("a file for a diagram of an agent's graph"),
    },
    "chat": {
        "--chat-template": _flag("a name or a file (default: the model's)"),
        "--system-prompt": _flag("text, or a .txt or .json file"),
        "--wrap-tokens": _flag("tokens kept when the context fills", int, 512),
    },
    "generation": {flags.flag_name(name): _generation_flag(name) for name in SAMPLING},
    "video_input": {
        "--video-input": _flag("a camera, a URL, a video, a folder or a glob"),
        "--video-input-width": _flag("in pixels", int),
        "--video-input-height": _flag("in pixels", int),
        "--video-input-codec": _flag(_NEEDS_JETSON, str.lower),
        "--video-input-framerate": _flag(_NEEDS_JETSON, float),
        "--video-input-save": _flag(f"{_NEEDS_JETSON}: a file for the stream as it arrives"),
    },
    "video_output": {
        "--video-output": _flag(f"a new .mp4 or .mkv file, or {_NEEDS_JETSON} any of its outputs"),
        "--video-output-codec": _flag(_NEEDS_JETSON, str.lower),
        "--video-output-bitrate": _flag(_NEEDS_JETSON, int),
        "--video-output-save": _flag(f"{_NEEDS_JETSON}: a file for a copy of the stream"),
    },
    "audio_input": {
        "--audio-input-device": _flag("a microphone's number, or a part of its name", _device),
        "--audio-input-channels": _flag(_UNUSED, int, 1),
    },
    "audio_output": {
        "--audio-output-device": _flag("a speaker's number, or a part of its name", _device),
        "--audio-output-file": _flag("a WAV file to write"),
        "--audio-output-channels": _flag("of that file", int, 1),
    },
    "audio": {
        "--list-audio-devices": {"help": "print them, and exit", "action": _ListDevices, "nargs": 0, "default": False},
        "--sample-rate-hz": _flag("of the sound between plugins", int),
        "--audio-chunk": _flag("the length of its chunks, in seconds or samples", float, 0.1),
    },
    "speech": {
        "--language-code": _flag("the language that is heard", default="en-US"),
        "--riva-server": _flag(_UNUSED, default="localhost:50051"),
    },
    "asr": {
        "--asr": _flag("whisper_tiny, whisper_base, whisper_small, a Hugging Face id, or none"),
        "--vad-threshold": _flag("the probability from which sound counts as speech", float, 0.5),
        "--vad-window": _flag("the seconds of silence that end a turn", float, 0.5),
        "--partial-transcripts": _flag("the seconds between them, or 0 for none", float, 0.25),
        "--asr-threshold": _flag(_UNUSED, float, -2.5),
        "--boosted-words": _flag(_UNUSED, action="append"),
        "--boosted-score": _flag(_UNUSED, float, 4.0),
        "--profanity-filter": _switch(_UNUSED),
        "--inverse-text-normalization": _switch(_UNUSED),
        "--no-automatic-punctuation": {"help": _UNUSED, "action": "store_false", "dest": "automatic_punctuation"},
    },
    "tts": {
        "--tts": _flag("piper, or none"),
        "--tts-buffering": _flag("none, punctuation, time, or punctuation,time", default="punctuation"),
        "--voice": _flag("a Piper voice, or its .onnx file"),
        "--voice-speaker": _flag("a name or a number, for a voice that has several"),
        "--voice-rate": _flag("the speed of speaking", float, 1.0),
        "--voice-pitch": _flag(_UNUSED, default="default"),
        "--voice-volume": _flag(_UNUSED, default="default"),
    },
    "nanodb": {
        "--nanodb": _flag("not supported"),
        "--nanodb-model": _flag(_UNUSED, default="ViT-L/14@336px"),
        "--nanodb-reserve": _flag(_UNUSED, int, 1024),
    },
    "web": {
        "--web-host": _flag(_WEB_CHAT, default="127.0.0.1"),
        "--web-port": _flag(_WEB_CHAT, int, 8050),
        **{name: _flag(_WEB_CHAT) for name in ("--ssl-key", "--ssl-cert")},
        "--ws-port": _flag(_UNUSED, int, 49000),
        **{name: _flag(_UNUSED) for name in ("--upload-dir", "--web-title")},
        "--web-trace": _switch(_UNUSED),
    },
    "log": {
        "--log-level": _flag("the least that is logged", str.lower, "info", choices=LEVELS),
        "--debug --verbose": _switch("the same as --log-level debug"),
    },
}
# The load options that NanoLLM has in each group. Their flags are nano's own.
_LOAD_FLAGS = {"model": ["api", "quantization", "vision_model", "vision_scaling"], "generation": ["max_context_len"]}
_BROUGHT_GROUPS = {
    "chat": ["prompt"],
    "asr": ["speech", "audio_input", "audio"],
    "tts": ["speech", "audio"],
    "audio_input": ["audio"],
    "audio_output": ["audio"],
}


def add_groups(parser: argparse.ArgumentParser, extras: Iterable[str]) -> None:
    """Adds the groups of flags that `extras` names, with those that they bring."""
    wanted = set(extras)
    wanted |= {brought for name in wanted for brought in _BROUGHT_GROUPS.get(name, ())}
    for name, members in GROUPS.items():
        if name in wanted:
            group = parser.add_argument_group(name.replace("_", " "))
            for spellings, settings in members.items():
                group.add_argument(*spellings.split(), **settings)
            flags.add_load_flags(group, _LOAD_FLAGS.get(name, ()))


def expand_arguments(args: argparse.Namespace) -> None:
    """Replaces `--prompt default` with the sample questions, and a system prompt's file name with its text."""
    if getattr(args, "prompt", None) in (["default"], ["defaults"]):
        args.prompt = list(SAMPLE_QUESTIONS)
    if hasattr(args, "system_prompt"):
        args.system_prompt = load_prompts(args.system_prompt, concat=True)


class ArgParser(argparse.ArgumentParser):
    """A parser with the groups of flags that `extras` names. Parsing also sets up logging, as in NanoLLM."""

    Defaults: ClassVar[list[str]] = ["model", "chat", "generation", "log"]
    Audio: ClassVar[list[str]] = ["audio_input", "audio_output"]
    Video: ClassVar[list[str]] = ["video_input", "video_output"]
    Riva: ClassVar[list[str]] = ["asr", "tts"]

    def __init__(self, extras: Iterable[str] = Defaults, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        add_groups(self, extras)

    def parse_args(self, *args: Any, **kwargs: Any) -> Any:
        parsed = super().parse_args(*args, **kwargs)
        try:
            expand_arguments(parsed)
        except InputError as error:
            self.error(str(error))
        if hasattr(parsed, "log_level"):
            if getattr(parsed, "debug", False):
                parsed.log_level = "debug"
            LogFormatter.config(parsed.log_level)
        return parsed
