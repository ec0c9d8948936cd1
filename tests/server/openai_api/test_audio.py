"""The audio routes, through the stock client, with whisper-tiny and a real voice."""

import base64
import io
import json
import re
import socket
import subprocess
import wave

import numpy as np
import openai
import pytest

from nano.media.sound import Sound, join_sounds
from nano.server.audio.transcriptions import MAX_RECORDINGS, THREADS
from tests.support.appliance import eventually, serving
from tests.support.openai_requests import connect
from tests.support.speech import WHISPER, recorded, silence, words
from tests.support.steady_voice import STEADY_VOICE, steady_voice
from tests.support.tools import require_program

BUSY = "all-circuits-busy-now"
BUSY_WORDS = words("All circuits are busy now.")


@pytest.fixture(scope="module")
def server(tiny_folder, tmp_path_factory):
    voice = steady_voice(tmp_path_factory.mktemp("voice"))
    flags = ("--speech-model", WHISPER, "--voice", voice, "--embedding-model", "none", "--max-request-size", "8MB")
    with serving("--model", tiny_folder, *flags) as server:
        yield server
        assert "Traceback" not in server.log and server.request("/healthz")[1]["problems"] == []


@pytest.fixture(scope="module")
def client(server):
    with connect(server) as client:
        yield client


def wav(*sounds):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, sounds[0].rate, 0, "NONE", ""))
        writer.writeframes(join_sounds(sounds, sounds[0].rate).pcm16().tobytes())
    return file.getvalue()


def transcribe(client, file=None, **options):
    file = wav(recorded(BUSY)[0]) if file is None else file
    return client.audio.transcriptions.create(file=("a.wav", file), **{"model": "whisper-1", **options})


def speak(client, **options):
    return client.audio.speech.create(**{"model": "tts-1", "voice": "alloy", "input": "Yes.", **options})


def test_the_named_models_are_listed_after_the_language_model(client, tiny_folder):
    assert [model.id for model in client.models.list()] == [str(tiny_folder), WHISPER, STEADY_VOICE]


def test_a_transcription_as_home_assistant_asks_for_it(server, client):
    before = server.metric("nano_speech_seconds_total", task="recognition")
    result = transcribe(client, model="gpt-transcribe", languages=["en"], prompt="A user talks to Home Assistant.")
    assert words(result.text) == BUSY_WORDS and result.languages[0].code == "en"
    counted = server.metric("nano_speech_seconds_total", task="recognition") - before
    assert result.usage.seconds == recorded(BUSY)[0].duration == pytest.approx(counted)


def test_times_count_from_the_start_of_the_recording(client):
    file = wav(silence(4), recorded(BUSY)[0])
    verbose = transcribe(client, file, response_format="verbose_json", timestamp_granularities=["segment"])
    openai.types.audio.TranscriptionVerbose.model_validate(verbose.to_dict())
    (segment,) = verbose.segments
    assert (verbose.language, words(segment.text)) == ("english", BUSY_WORDS)
    assert 2.5 < segment.start < 4.5 < segment.end <= verbose.duration == pytest.approx(4 + recorded(BUSY)[0].duration)


@pytest.mark.parametrize(
    ("form", "start"),
    [("text", ""), ("srt", r"1\n00:00:00,\d+ --> 00:00:0\d,\d+\n"), ("vtt", r"WEBVTT\n\n00:00:00\.\d+ --> \S+\n")],
)
def test_the_formats_that_are_not_json(client, form, start):
    text = transcribe(client, model="whisper-tiny", language="en", response_format=form)
    assert words(re.fullmatch(rf"{start}(.+)\n+", text)[1]) == BUSY_WORDS


def test_a_stream_has_a_delta_for_each_segment(client):
    file = wav(recorded(BUSY)[0], silence(40), recorded(BUSY)[0])
    *deltas, done = transcribe(client, file, stream=True)
    assert [words(each.delta) for each in deltas] == [BUSY_WORDS] * 2
    assert (done.type, done.text) == ("transcript.text.done", "".join(each.delta for each in deltas))


@pytest.mark.filterwarnings("ignore:deprecated")  # OpenAI is retiring its own route.
def test_a_translation_is_in_english(client):
    command = [require_program("espeak-ng"), "-v", "es", "-s", "130", "--stdout", "Muchas gracias, amigo."]
    file = ("es.wav", subprocess.run(command, capture_output=True, check=True).stdout)
    result = client.audio.translations.create(model="whisper-1", file=file, extra_body={"language": "es"})
    assert "thank" in words(result.text)[0]


def test_silence_gives_no_text_and_a_file_that_is_cut_short_a_warning(client):
    file = ("a.wav", wav(silence(3))[:50_000])
    response = client.audio.transcriptions.with_raw_response.create(model="whisper-1", file=file)
    assert response.parse().text == ""
    assert response.parse().warnings == [response.headers["x-nano-warning"]]
    assert "cut short" in response.headers["x-nano-warning"]


@pytest.mark.parametrize(
    ("options", "status", "param"),
    [
        ({"file": b""}, 400, "file"),
        ({"file": b"Not a sound. " * 100, "stream": True}, 400, "file"),
        ({"file": bytes(8_000_001)}, 413, None),
        ({"model": "openai/whisper-small"}, 404, "model"),
        ({"model": "gpt-4o-transcribe-diarize"}, 404, "model"),
        ({"language": "Klingon"}, 400, "language"),
        ({"languages": ["en", "de"]}, 400, "languages"),
        ({"prompt": "word " * 300}, 400, "prompt"),
        ({"keywords": ["Orin Nano"] * 100}, 400, "prompt"),
        ({"temperature": 1.5}, 400, "temperature"),
        ({"extra_body": {"temperature": "nan"}}, 400, "temperature"),
        ({"response_format": "diarized_json"}, 400, "response_format"),
        ({"response_format": "verbose_json", "timestamp_granularities": ["word"]}, 400, "timestamp_granularities"),
        ({"response_format": "srt", "stream": True}, 400, "stream"),
        ({"include": ["logprobs"]}, 400, "include"),
        ({"chunking_strategy": {"type": "server_vad"}}, 400, "chunking_strategy"),
        ({"known_speaker_names": ["Ann"]}, 400, "known_speaker_names"),
        ({"extra_body": {"beam_size": 5}}, 400, "beam_size"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else None,
)
def test_a_bad_transcription_is_refused_by_name(client, options, status, param):
    with pytest.raises(openai.APIStatusError) as caught:
        transcribe(client, **options)
    assert (caught.value.status_code, caught.value.param) == (status, param)


def test_clients_that_leave_give_up_their_places(server, client):
    """Each upload has 25 minutes of speech in 8-bit samples, and there are more of them than places."""
    sound = recorded("dashwood")[0].resampled(4000)
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 1, 4000, 0, "NONE", ""))
        writer.writeframes(((sound.pcm16() >> 8) + 128).astype(np.uint8).tobytes() * 210)
    body = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n%b\r\n--b--\r\n' % file.getvalue()
    head = "POST /v1/audio/transcriptions HTTP/1.1\r\nHost: localhost\r\nContent-Type: multipart/form-data; boundary=b"
    connections = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(MAX_RECORDINGS + 1)]
    for connection in connections:
        connection.sendall(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
    eventually(lambda: server.metric("nano_speech_jobs", task="recognition") == THREADS)
    assert server.metric("nano_api_requests") == len(connections)
    before = server.metric("nano_speech_seconds_total", task="recognition")
    for connection in connections:
        connection.close()
    eventually(lambda: server.metric("nano_api_requests") == server.metric("nano_speech_jobs", task="recognition") == 0)
    assert server.metric("nano_speech_seconds_total", task="recognition") - before < 25 * 60
    assert words(transcribe(client).text) == BUSY_WORDS


def test_pcm_is_at_24_khz_and_whisper_hears_what_was_said(client):
    text = "The front door is open."
    pcm = speak(client, input=text, response_format="pcm", instructions="None", speed=1.0).content
    assert words(transcribe(client, wav(Sound.from_pcm16(pcm, 24_000))).text) == words(text)
    fast = speak(client, input=text, response_format="pcm", speed=2).content
    assert len(fast) < 0.8 * len(pcm)


@pytest.mark.parametrize(
    ("form", "media_type", "codec", "rate"),
    [
        (openai.omit, "audio/mpeg", "mp3", 24_000),
        ("opus", "audio/ogg", "opus", 48_000),
        ("aac", "audio/aac", "aac", 24_000),
        ("flac", "audio/flac", "flac", 24_000),
        ("wav", "audio/wav", "pcm_s16le", 24_000),
    ],
)
def test_ffprobe_knows_each_format(client, form, media_type, codec, rate):
    speech = speak(client, model=STEADY_VOICE, voice={"id": STEADY_VOICE}, response_format=form)
    command = [require_program("ffprobe"), "-v", "error", "-show_streams", "-of", "json", "-"]
    (stream,) = json.loads(subprocess.run(command, input=speech.content, capture_output=True).stdout)["streams"]
    assert (stream["codec_name"], int(stream["sample_rate"]), stream["channels"]) == (codec, rate, 1)
    assert speech.response.headers["content-type"] == media_type


def test_a_text_without_words_gives_a_silent_file_that_plays(client):
    command = [require_program("ffmpeg"), "-v", "error", "-i", "-", "-f", "s16le", "-"]
    samples = subprocess.run(command, input=speak(client, input="🎉").content, capture_output=True, check=True).stdout
    assert samples and not any(samples)


def test_speech_comes_as_events_too(client):
    lines = speak(client, input="Yes. No.", response_format="pcm", stream_format="sse").iter_lines()
    *deltas, done = [json.loads(line.removeprefix("data: ")) for line in lines if line]
    assert {each["type"] for each in deltas} == {"speech.audio.delta"} and done == {"type": "speech.audio.done"}
    assert Sound.from_pcm16(b"".join(base64.b64decode(each["audio"]) for each in deltas), 24_000).duration > 0.5


def test_a_listener_that_leaves_ends_the_synthesis(server, client):
    before = server.metric("nano_speech_seconds_total", task="synthesis")
    request = {"model": "tts-1", "voice": "nova", "input": "The door is open. " * 220, "response_format": "pcm"}
    with client.audio.speech.with_streaming_response.create(**request) as response:
        assert next(response.iter_bytes(4800))
    eventually(lambda: server.metric("nano_api_requests") == 0)
    assert 0 < server.metric("nano_speech_seconds_total", task="synthesis") - before < 100


@pytest.mark.parametrize(
    ("options", "status", "param"),
    [
        ({"voice": "en_US-john-medium"}, 400, "voice"),
        ({"voice": "../voices/en_US-ljspeech-medium.onnx"}, 400, "voice"),
        ({"model": "kokoro"}, 404, "model"),
        ({"input": ""}, 400, "input"),
        ({"input": "a" * 4097}, 400, "input"),
        ({"speed": 5}, 400, "speed"),
        ({"instructions": "Whisper it."}, 400, "instructions"),
        ({"response_format": "ogg"}, 400, "response_format"),
    ],
)
def test_a_bad_request_for_speech_is_refused_by_name(client, options, status, param):
    with pytest.raises(openai.APIStatusError) as caught:
        speak(client, **options)
    assert (caught.value.status_code, caught.value.param) == (status, param)
