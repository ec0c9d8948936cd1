"""The server's choice of speech models, and the parts of the audio routes that need none."""

import asyncio
import json
import socket
from pathlib import Path

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nano.cli.serve import _parse_wyoming_address
from nano.errors import InputError, ModelError, NanoError
from nano.server.audio.forms import MAX_FIELD_BYTES, MAX_PARTS, read_form
from nano.server.audio.streaming import EVENTS, StreamedResponse, event
from nano.server.http import HttpError
from nano.server.speech_models import SpeechModels
from nano.server.speech_monitor import SpeechMonitor
from nano.speech.recognition import Cancelled
from tests.support.appliance import serving

BEARER = {"Authorization": "Bearer s3cret"}


def form(files, **fields):
    """Returns the content type and the body of an upload, as httpx writes it."""
    headers = {"content-type": "multipart/form-data; boundary=edge"}
    return headers["content-type"], httpx2.Request("POST", "/", data=fields, files=files, headers=headers).read()


def test_a_server_that_nobody_speaks_to_has_no_speech_model(tiny_folder, tmp_path):
    hub = tmp_path / "hub"
    env = {"NANO_TOKEN": "s3cret", "HF_HUB_CACHE": str(hub), "HF_HUB_OFFLINE": "1"}
    with serving("--model", tiny_folder, "--embedding-model", "none", env=env) as server:
        content_type, upload = form({"file": b"sound"}, model="openai/whisper-small")
        headers = BEARER | {"Content-Type": content_type}
        for route in ("transcriptions", "translations", "speech"):
            assert server.request(f"/v1/audio/{route}", upload)[0] == 401
        assert server.request("/v1/audio/transcriptions", upload, headers)[0] == 404
        assert server.request("/v1/audio/speech", {"input": "Hi", "voice": "en_US-john-medium"}, BEARER)[0] == 400
        assert [each["id"] for each in server.request("/v1/models", None, BEARER)[1]["data"]] == [str(tiny_folder)]
        assert "onnxruntime" not in Path(f"/proc/{server.process.pid}/maps").read_text()
        assert "whisper" not in server.log and "Wyoming" not in server.log

        # The first use finds no network, which is the request's problem and not the server's.
        status, body = server.request("/v1/audio/transcriptions", form({"file": b"sound"})[1], headers)
        assert status == 503 and "openai/whisper-base" in body["error"]["message"]
        assert server.request("/healthz")[1] == {"status": "ok"}


def test_wyoming_beyond_loopback_gets_a_warning_and_offers_only_what_is_turned_on(tiny_folder):
    with serving(
        "--model", tiny_folder, "--speech-model", "none", "--voice", "none", "--wyoming", "0.0.0.0:0"
    ) as server:
        port = int(server.wait_for_log(r"tcp://0\.0\.0\.0:(\d+)")[1])
        assert "Wyoming has no login" in server.log
        with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
            connection.sendall(b'{"type": "describe"}\n')
            connection.shutdown(socket.SHUT_WR)
            info = json.loads(connection.makefile("rb").readlines()[1])
        assert (info["asr"], info["tts"], len(info["handle"])) == ([], [], 1)
        status, body = server.request("/v1/audio/speech", {"model": "tts-1", "input": "Hi", "voice": "alloy"})
        assert status == 404 and "--voice none" in body["error"]["message"]
        with socket.create_connection(("127.0.0.1", port)):  # An open connection does not hold up the end.
            server.process.terminate()
            assert server.process.wait(60) == 0 and "Traceback" not in server.log


def test_a_wyoming_address_is_a_port_with_or_without_a_host():
    addresses = [_parse_wyoming_address(text) for text in ("10300", ":10300", "[::]:10300")]
    assert addresses == [("127.0.0.1", 10300), ("127.0.0.1", 10300), ("::", 10300)]
    with pytest.raises(InputError, match="--wyoming takes a port"):
        _parse_wyoming_address("localhost")


@pytest.mark.parametrize(
    ("voices", "problem"),
    [
        (["alloy"], "Unknown voice 'alloy'"),
        (["none", "en_US-john-medium"], "cannot be given with another"),
        (["a/own.onnx", "b/own.onnx"], "Two voices are called 'own'"),
    ],
)
def test_bad_voices_are_refused_before_anything_loads(voices, problem):
    with pytest.raises(InputError, match=problem):
        SpeechModels(voices=voices).check_voices()


def test_clients_know_a_voices_file_by_its_name_alone():
    speech = SpeechModels(voices=["/voices/own.onnx", "en_US-john-medium"])
    assert speech.voice_names == ("own", "en_US-john-medium")
    with pytest.raises(HttpError, match="not served here"):
        speech.voice("/voices/own.onnx")


def test_only_a_models_own_failure_is_a_problem_and_only_until_it_works_again():
    monitor = SpeechMonitor()
    for error in (ModelError("The voice broke."), InputError("Bad text."), Cancelled("Gone.")):
        with pytest.raises(NanoError), monitor.watch("synthesis"):
            raise error
    assert monitor.problems(60) == ["Speech synthesis failed. The voice broke."] and monitor.errors["synthesis"] == 1
    with monitor.watch("synthesis"), monitor.watch("recognition", may_take_long=True):
        assert monitor.problems(-1)[:-1] == ["Speech synthesis has been stuck for over -1 s."]
    assert monitor.problems(-1) == []


@settings(max_examples=40)
@given(st.lists(st.sampled_from([b"\r\n", b"--", b"edg", b"\xff"])).map(b"".join), st.text(min_size=1), st.integers(3))
def test_a_form_is_read_as_it_was_written_and_never_in_part(sound, prompt, cut):
    content_type, data = form({"file": ("../a.wav", sound)}, prompt=prompt, language="", **{"keywords[]": ["a", "b"]})
    values, file = read_form(content_type, data)
    assert (values, file.read()) == ({"prompt": prompt, "keywords": ["a", "b"]}, sound)
    with pytest.raises(NanoError):
        read_form(content_type, data[:-cut])


@pytest.mark.parametrize(
    ("upload", "problem"),
    [
        (("application/json", b"{}"), "must be multipart/form-data"),
        (("multipart/form-data; boundary=edge", b"--edge\r\nno header\r\n"), "not valid multipart"),
        (form({"audio": b"a"}), "exactly one file"),
        (form([("file", b"a"), ("file", b"b")]), "exactly one file"),
        (form({"file": (None, "a.wav")}), "opens no URL or path"),
        (form({"model": (None, "whisper-1")}), "file: Field required"),
        (form({"file": b"a"}, prompt=b"\xff"), "not valid Unicode"),
        (form({"file": b"a"}, prompt="a" * (MAX_FIELD_BYTES + 1)), "prompt: It is over"),
        (form({"file": b"a"}, keywords=["a"] * (MAX_PARTS + 1)), "parts"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_form_is_refused(upload, problem):
    with pytest.raises(NanoError, match=problem):
        read_form(*upload)


def test_a_failure_in_a_stream_never_looks_like_its_end():
    async def pieces():
        yield event(type="first")
        raise ModelError("It broke.")

    async def send(message):
        sent.append(message)

    sent = []
    asyncio.run(StreamedResponse(pieces(), EVENTS)({}, None, send))
    assert json.loads(sent[-2]["body"].removeprefix(b"data: "))["error"]["message"] == "It broke."
    with pytest.raises(ModelError):
        asyncio.run(StreamedResponse(pieces(), "audio/pcm")({}, None, send))
    assert sent[-1]["more_body"]
