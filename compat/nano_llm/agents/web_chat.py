"""Chat by text and voice in a browser. It serves nano's web UI."""

import argparse
from typing import Any

from nano.cli import serve
from nano_llm import command
from nano_llm.options import program_load_options, warn_unused
from nano_llm.plugins.speech.auto_asr import is_turned_off, whisper_checkpoint
from nano_llm.uncovered import SPEECH, NotCovered
from nano_llm.utils.args import add_groups

_GROUPS = ["model", "chat", "generation", "asr", "tts", "audio_output", "web"]
_SERVE_OPTIONS = {
    "model": "model",
    "web_host": "host",
    "web_port": "port",
    "ssl_cert": "tls_cert",
    "ssl_key": "tls_key",
}
_USED = {*_SERVE_OPTIONS, "asr", "tts", "voice", "vision_api"}


def _speech_options(asr: str | None, tts: str | None, voice: str | None) -> dict[str, Any]:
    """Returns serve's options for speech. A model that is not named is left to load when it is first used."""
    options: dict[str, Any] = {"voice": [voice] if voice else None}
    if asr:
        options["speech_model"] = "none" if is_turned_off(asr) else whisper_checkpoint(asr)
    if tts and is_turned_off(tts):
        options["voice"] = ["none"]
    elif tts and not tts.lower().startswith("piper"):
        raise NotCovered(f"voice model {tts!r}", SPEECH)
    return options


def _defaults(add_arguments: Any) -> dict[str, Any]:
    parser = argparse.ArgumentParser()
    add_arguments(parser)
    return vars(parser.parse_args([]))


class WebChat:
    """Runs `nano-edge serve` with NanoLLM's options. It has none of the plugins or hooks of NanoLLM's class."""

    def __init__(self, **kwargs: Any) -> None:
        load = program_load_options(kwargs)
        options = {ours: kwargs[theirs] for theirs, ours in _SERVE_OPTIONS.items() if kwargs.get(theirs) is not None}
        speech = _speech_options(kwargs.get("asr"), kwargs.get("tts"), kwargs.get("voice"))
        self._arguments = argparse.Namespace(**_defaults(serve.add_arguments) | load | options | speech)
        changed = {name: kwargs.get(name, default) != default for name, default in _defaults(add_arguments).items()}
        unused = {name: is_changed for name, is_changed in changed.items() if name not in _USED | load.keys()}
        warn_unused(unused, "The web UI has settings of its own.")

    def run(self) -> "WebChat":
        """Serves until Ctrl+C."""
        serve.run(self._arguments)
        return self


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_groups(parser, _GROUPS)


def run(args: argparse.Namespace) -> None:
    WebChat(**vars(args)).run()


if __name__ == "__main__":
    command.main(__name__)
