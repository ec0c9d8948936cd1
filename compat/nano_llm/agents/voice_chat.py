"""Chat by voice, through a graph of plugins."""

import argparse
from typing import Any

from nano_llm import Agent, command
from nano_llm.plugins import (
    AudioInputDevice,
    AudioOutputDevice,
    AudioRecorder,
    AutoASR,
    AutoTTS,
    ChatQuery,
    PrintStream,
    RateLimit,
    UserPrompt,
    VADFilter,
)
from nano_llm.utils.args import add_groups, expand_arguments

_PAUSE_SECONDS = 1.0
_CHUNK_SAMPLES = 9600


class VoiceChat(Agent):
    """Answers what is typed, and the speech that `vad` is given or that `audio_input_device` hears."""

    def __init__(self, asr: Any = None, llm: Any = None, tts: Any = None, **kwargs: Any) -> None:
        """Each of `asr`, `llm` and `tts` is a plugin or a model's name."""
        super().__init__(**kwargs)
        self.asr: Any = AutoASR.from_pretrained(asr, **kwargs) if isinstance(asr, str | None) else asr
        self.tts: Any = AutoTTS.from_pretrained(tts, **kwargs) if isinstance(tts, str | None) else tts
        if isinstance(llm, str | None):
            llm = ChatQuery(**kwargs | {"model": llm or kwargs.get("model")})
        self.llm = llm.add(PrintStream(color="green"))
        kwargs["interactive"] = True
        self.prompt = UserPrompt(**kwargs).add(self.llm)
        self.pipeline = [self.prompt]
        self.asr_history: str | None = None
        """The transcript so far, while somebody is speaking."""
        self.vad: VADFilter | None = None
        if self.tts:
            self._connect_voice(kwargs)
        if self.asr:
            self._connect_hearing(kwargs)

    def _connect_voice(self, options: dict[str, Any]) -> None:
        self.tts_output = RateLimit(rate=1.0, chunk=_CHUNK_SAMPLES)
        self.llm.add(self.tts.add(self.tts_output), self.llm.OutputWords)
        self.audio_output_device = None if options.get("audio_output_device") is None else AudioOutputDevice(**options)
        self.audio_output_file = None if options.get("audio_output_file") is None else AudioRecorder(**options)
        for sink in filter(None, (self.audio_output_device, self.audio_output_file)):
            self.tts_output.add(sink)

    def _connect_hearing(self, options: dict[str, Any]) -> None:
        self.vad = VADFilter(**options)
        self.vad.add(self.asr)
        self.asr.add(PrintStream(partial=False, prefix="## ", color="blue"), AutoASR.OutputFinal)
        self.asr.add(PrintStream(partial=False, prefix=">> ", color="magenta"), AutoASR.OutputPartial)
        self.asr.add(self.asr_partial, AutoASR.OutputPartial)
        self.asr.add(self.asr_final, AutoASR.OutputFinal)
        self.asr.add(self.llm, AutoASR.OutputFinal)
        self.pipeline.append(self.vad)
        if options.get("audio_input_device") is not None:
            self.pipeline.append(AudioInputDevice(**options).add(self.vad))

    def asr_partial(self, text: str) -> None:
        """Holds the voice back while somebody says more than a word."""
        self.asr_history = text
        if self.tts and len(text.split()) > 1:
            self.tts_output.pause(_PAUSE_SECONDS)

    def asr_final(self, text: str) -> None:
        self.asr_history = None
        self.on_interrupt()

    def on_interrupt(self) -> None:
        """Ends the reply that is under way, and its sound."""
        self.llm.interrupt(recursive=False, block=False)
        if self.tts:
            self.tts.interrupt(block=False)
            self.tts_output.unpause()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_groups(parser, ["model", "chat", "generation", "asr", "tts", "audio_output"])


def run(args: argparse.Namespace) -> int:
    expand_arguments(args)
    return int(VoiceChat(**vars(args)).run().failed)


if __name__ == "__main__":
    command.main(__name__)
