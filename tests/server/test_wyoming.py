"""The Wyoming services, asked with the stock client in the ways of Home Assistant's integration."""

import asyncio
import json
import socket

import numpy as np
import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.error import Error
from wyoming.event import Event
from wyoming.handle import Handled
from wyoming.info import Describe, Info
from wyoming.ping import Ping, Pong
from wyoming.tts import Synthesize, SynthesizeChunk, SynthesizeStart, SynthesizeStop, SynthesizeVoice

from nano.media.sound import Sound
from tests.support.appliance import eventually, serving
from tests.support.checkpoints import SMOLLM
from tests.support.speech import WHISPER, recorded, words
from tests.support.steady_voice import STEADY_VOICE, steady_voice


@pytest.fixture(scope="module")
def server(smollm, tmp_path_factory):
    voice = steady_voice(tmp_path_factory.mktemp("voice"))
    with serving("--model", SMOLLM, "--speech-model", WHISPER, "--voice", voice, "--wyoming", 0) as server:
        server.wyoming = ("127.0.0.1", int(server.wait_for_log(r"Wyoming services are at tcp://127\.0\.0\.1:(\d+)")[1]))
        yield server
        assert "Traceback" not in server.log and "no login" not in server.log


async def read_until(client, last):
    events = []
    while not events or events[-1].type not in (last, "error"):
        events.append(await asyncio.wait_for(client.read_event(), 120))
    return events


def exchange(server, messages, last):
    """Sends messages on a new connection, and returns the events up to the type `last` or an error."""

    async def run():
        async with AsyncTcpClient(*server.wyoming) as client:
            for message in messages:
                await client.write_event(message if isinstance(message, Event) else message.event())
            return await read_until(client, last)

    return asyncio.run(run())


def utterance(data, rate=16000, width=2, channels=1, size=2048):
    chunks = [AudioChunk(rate, width, channels, data[start : start + size]) for start in range(0, len(data), size)]
    return [AudioStart(rate, width, channels), *chunks, AudioStop()]


def heard(server, messages):
    (event,) = exchange(server, messages, "transcript")
    return Transcript.from_event(event)


def sound_of(events):
    chunks = [AudioChunk.from_event(event) for event in events if event.type == "audio-chunk"]
    start = AudioStart.from_event(events[0])
    assert {(chunk.rate, chunk.width, chunk.channels) for chunk in chunks} == {(start.rate, 2, 1)}
    return Sound.from_pcm16(b"".join(chunk.audio for chunk in chunks), start.rate)


def test_describe_lists_three_services(server):
    info = Info.from_event(exchange(server, [Event("select-program", {"name": "nano"}), Describe()], "info")[0])
    (asr,), (tts,), (handle,) = info.asr, info.tts, info.handle
    assert asr.installed and tts.installed and handle.installed
    assert asr.models[0].name == "whisper-tiny" and {"en", "de", "zh"} < set(asr.models[0].languages)
    assert [(voice.name, voice.languages) for voice in tts.voices] == [(STEADY_VOICE, ["en_US"])]
    assert tts.supports_synthesize_streaming
    assert handle.models[0].languages == [] and not handle.supports_home_control
    assert Pong.from_event(exchange(server, [Ping("é")], "pong")[0]).text == "é"


def test_a_command_is_recognized(server):
    sound, text = recorded("all-circuits-busy-now")
    request = Transcribe(language="en", context={"id": 7})
    transcript = heard(server, [request, *utterance(sound.pcm16().tobytes())])
    assert (words(transcript.text), transcript.language, transcript.context) == (words(text), "en", {"id": 7})


def test_other_rates_widths_and_channels_are_converted(server):
    sound, text = recorded("all-circuits-busy-now")
    right = sound.resampled(48_000).pcm16().astype("<i4") << 16
    data = np.stack([np.zeros_like(right), right], axis=1).tobytes()
    assert words(heard(server, utterance(data, 48_000, 4, 2, size=10_001)).text) == words(text)


@pytest.mark.parametrize("data", [b"", bytes(32_000)], ids=["nothing", "silence"])
def test_no_speech_is_an_empty_transcript(server, data):
    assert heard(server, utterance(data)).text == ""


def test_a_streamed_text_is_spoken_once_and_before_its_end(server):
    first, second = "The front door is open. Please ", "close it."

    async def run():
        async with AsyncTcpClient(*server.wyoming) as client:
            for message in (
                SynthesizeStart(SynthesizeVoice(STEADY_VOICE)),
                *map(SynthesizeChunk, (first[:8], first[8:])),
            ):
                await client.write_event(message.event())
            events = await read_until(client, "audio-chunk")
            for message in (SynthesizeChunk(second), Synthesize(first + second), SynthesizeStop()):
                await client.write_event(message.event())
            return events + await read_until(client, "synthesize-stopped")

    events = asyncio.run(run())
    others = [event.type for event in events if event.type != "audio-chunk"]
    assert others == ["audio-start", "audio-stop", "synthesize-stopped"]
    sound = sound_of(events)
    assert words(heard(server, utterance(sound.pcm16().tobytes(), sound.rate)).text) == words(first + second)


@pytest.mark.parametrize(("text", "is_audible"), [("Yes", True), ("", False), ("🙂", False)])
def test_a_whole_text_always_has_a_chunk(server, text, is_audible):
    sound = sound_of(exchange(server, [Synthesize(text, SynthesizeVoice(language="en-GB"))], "audio-stop"))
    assert (np.abs(sound.samples).max() > 0.05) == is_audible


def test_a_conversation_remembers_its_own_turns(server):
    def prompt_tokens():
        return sum(server.metric("nano_tokens_total", kind=kind) for kind in ("input", "cached"))

    def ask(conversation):
        """Asks one question, and returns the length of the model's prompt."""
        before = prompt_tokens()
        question = Transcript("What is the capital of France?", {"conversation_id": conversation}, "en")
        handled = Handled.from_event(exchange(server, [question], "handled")[0])
        assert "Paris" in handled.text and handled.context == question.context
        return eventually(lambda: prompt_tokens() - before)

    assert ask("one") == ask("two") < ask("one")
    assert "cannot" in exchange(server, [Transcript("Open the blinds.")], "handled")[0].data["text"]
    assert exchange(server, [Transcript(" ")], "not-handled")[0].type == "not-handled"


@pytest.mark.parametrize(
    ("messages", "problem"),
    [
        ([Transcribe(language="xx"), *utterance(bytes(200_000))], "Unknown language 'xx'"),
        ([Transcribe(name="openai/whisper-small")], "not served here. Use 'whisper-tiny'"),
        (utterance(bytes(122_000), rate=1000, size=50_000), "may last 60 s"),
        (utterance(bytes(3)), "middle of a sample"),
        (utterance(bytes(4), rate=0), "rate: "),
        ([AudioChunk(16000, 2, 1, bytes(2)), AudioChunk(8000, 2, 1, bytes(2))], "changed"),
        ([Synthesize("Hi", SynthesizeVoice("en_US-john-medium"))], "not served here"),
        ([Synthesize("Hi", SynthesizeVoice(language="de"))], "No voice here speaks 'de'"),
        ([Synthesize("Hi", SynthesizeVoice(STEADY_VOICE, speaker="Ann"))], "speaker"),
        ([Synthesize("<speak>Hi</speak>", text_format="ssml")], "text_format: "),
        ([Synthesize("a" * 20_001)], "over 20,000 characters"),
        ([SynthesizeChunk("Hi")], "must follow synthesize-start"),
        ([Event("transcript", {"text": 5})], "text: "),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_an_error_that_names_it(server, messages, problem):
    assert problem in Error.from_event(exchange(server, messages, "error")[0]).text


def answers_to(server, data):
    """Sends bytes as netcat would, and returns all that comes back."""
    with socket.create_connection(server.wyoming, timeout=60) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def test_a_web_page_that_posts_events_gets_nothing_done(server):
    body = b'\n{"type": "describe"}\n'
    assert json.loads(answers_to(server, body[1:]).partition(b"\n")[0])["type"] == "info"
    head = b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n" % len(body)
    line, rest = answers_to(server, head + body).split(b"\n")
    assert json.loads(line)["type"] == "error" and "speaks Wyoming" in json.loads(rest)["text"]


def test_a_client_that_leaves_ends_its_synthesis(server):
    before = server.metric("nano_speech_seconds_total", task="synthesis")
    exchange(server, [Synthesize("The door is open. " * 1000)], "audio-chunk")
    eventually(lambda: server.metric("nano_speech_jobs", task="synthesis") == 0)
    exchange(server, [Synthesize("Yes")], "audio-stop")
    assert server.metric("nano_speech_jobs", task="synthesis") == 0
    assert server.metric("nano_speech_seconds_total", task="synthesis") - before < 100
