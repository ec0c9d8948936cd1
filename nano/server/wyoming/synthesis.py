"""Wyoming's text-to-speech service, for whole texts and for those that are still being written."""

from collections.abc import Callable
from functools import partial

from nano.errors import InputError
from nano.media.sound import Sound
from nano.server.openai.bodies import check_body
from nano.server.speech_models import SpeechModels
from nano.server.wyoming.connections import Send
from nano.server.wyoming.framing import Event
from nano.server.wyoming.messages import Synthesize, SynthesizeChunk, SynthesizeStart, VoiceChoice
from nano.speech.sentences import Sentence, SentenceSplitter
from nano.speech.synthesis import Voice

MAX_CHARACTERS = 20_000
_CHUNK_BYTES = 4096


def _normal_language(code: str) -> str:
    return code.lower().replace("-", "_")


def _choose_voice(speech: SpeechModels, choice: VoiceChoice) -> Voice:
    """Returns the voice that is named, or else the first of the dialect or at least the language, or the default."""
    if choice.name or not choice.language or not speech.voice_names:
        return speech.voice(choice.name or None)
    voices = list(map(speech.voice, speech.voice_names))
    dialect = _normal_language(choice.language)
    language = dialect.partition("_")[0]
    same_dialect = [voice for voice in voices if _normal_language(voice.language) == dialect]
    same_language = [voice for voice in voices if _normal_language(voice.language).partition("_")[0] == language]
    if not same_language:
        raise InputError(f"No voice here speaks {choice.language[:100]!r}. Start the server with a --voice that does.")
    return (same_dialect or same_language)[0]


class _Utterance:
    """One text, which is sent as sound a sentence at a time between one `audio-start` and one `audio-stop`."""

    def __init__(self, speech: SpeechModels, voice: Voice, speaker: str | None, send: Send, is_streamed: bool) -> None:
        self._speech = speech
        self._voice = voice
        self._speaker = speaker
        self._send = send
        self._format = {"rate": voice.rate, "width": 2, "channels": 1}
        self._splitter = SentenceSplitter(voice.language, early_start=is_streamed)
        self._characters = 0
        self._has_started = False

    def _synthesize(self, text: str) -> Sound:
        with self._speech.monitor.watch("synthesis"):
            return self._voice.synthesize(text, speaker=self._speaker, live=True)

    async def _start_once(self) -> None:
        if not self._has_started:
            self._has_started = True
            await self._send(Event("audio-start", self._format))

    async def _speak(self, split: Callable[[], list[Sentence]]) -> None:
        for sentence in await self._speech.workers.run(split):
            if not sentence.text:
                continue
            sound = await self._speech.workers.run(partial(self._synthesize, sentence.text))
            self._speech.monitor.seconds["synthesis"] += sound.duration
            await self._start_once()
            data = sound.pcm16().tobytes()
            for start in range(0, len(data), _CHUNK_BYTES):
                await self._send(Event("audio-chunk", self._format, data[start : start + _CHUNK_BYTES]))

    async def add(self, text: str) -> None:
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS:
            raise InputError(f"The text is over {MAX_CHARACTERS:,} characters. Shorten it.")
        await self._speak(partial(self._splitter.feed, text))

    async def finish(self) -> None:
        await self._speak(self._splitter.flush)
        if not self._has_started:
            # Home Assistant makes its WAV file's header from the first chunk, so even a text with no words needs one.
            await self._start_once()
            await self._send(Event("audio-chunk", self._format, bytes(_CHUNK_BYTES)))
        await self._send(Event("audio-stop"))


class Synthesis:
    """Speaks the texts of one connection."""

    def __init__(self, speech: SpeechModels, send: Send) -> None:
        self._speech = speech
        self._send = send
        self._streamed: _Utterance | None = None

    async def _open(self, request: SynthesizeStart, is_streamed: bool) -> _Utterance:
        choice = request.voice or VoiceChoice()
        voice = await self._speech.workers.run(partial(_choose_voice, self._speech, choice))
        return _Utterance(self._speech, voice, choice.speaker or None, self._send, is_streamed)

    def _started(self, event: Event) -> _Utterance:
        if self._streamed is None:
            raise InputError(f"{event.type} must follow synthesize-start.")
        return self._streamed

    async def say(self, event: Event) -> None:
        if self._streamed:  # A streaming client repeats the whole text, for servers that cannot stream.
            return
        request = check_body(Synthesize, event.data)
        utterance = await self._open(request, is_streamed=False)
        await utterance.add(request.text)
        await utterance.finish()

    async def start(self, event: Event) -> None:
        if self._streamed:
            raise InputError("A text is being streamed already. Send synthesize-stop first.")
        self._streamed = await self._open(check_body(SynthesizeStart, event.data), is_streamed=True)

    async def add(self, event: Event) -> None:
        await self._started(event).add(check_body(SynthesizeChunk, event.data).text)

    async def finish(self, event: Event) -> None:
        await self._started(event).finish()
        self._streamed = None
        await self._send(Event("synthesize-stopped"))
