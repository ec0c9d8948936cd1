"""Talking to the web chat in Chromium, with a WAV as its microphone, and real whisper-tiny and Piper."""

import base64
import io
import json
import re
import wave
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect

from nano.chat.storage import load_messages
from nano.media.sound import SPEECH_RATE, Sound, join_sounds
from tests.support.appliance import eventually
from tests.support.remote import PretendServer, says
from tests.support.room import Room
from tests.support.speech import WHISPER, recorded, silence, words
from tests.web.pages import button, expect_state, field, send, serving_from, show, tab_to

STORY = "Once there was a small robot. " + "It rolled down the hall, and it counted all of the doors. " * 20
SPY = """
    window.spy = {tracks: [], sockets: [], captures: [], refusal: null, hidden: false};
    const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    navigator.mediaDevices.getUserMedia = async (constraints) => {
        if (spy.refusal) throw new DOMException("", spy.refusal);
        const stream = await open(constraints);
        spy.tracks.push(...stream.getTracks());
        return stream;
    };
    const recording = (Kind, list) => class extends Kind { constructor(...all) { list.push(super(...all)); } };
    window.WebSocket = recording(WebSocket, spy.sockets);
    window.AudioWorkletNode = recording(AudioWorkletNode, spy.captures);
    Object.defineProperty(document, "hidden", {get: () => spy.hidden});
"""
"""Watches the page's microphone and socket, and stands in for what a headless browser cannot be made to do."""


@pytest.fixture(scope="module")
def model():
    with PretendServer() as model:
        yield model


@pytest.fixture(scope="module")
def server(folder, model):
    arguments = ("--model", "model", "--base-url", model.url, "--speech-model", WHISPER, "--allow-host", "device.test")
    with serving_from(folder, *arguments, "--threads", 1) as server:
        yield server


@pytest.fixture(scope="module")
def traffic():
    """Holds all that the page has sent and received by its socket."""
    return []


@pytest.fixture(scope="module")
def shared_page(server, visit_for_module, traffic):
    def watch(socket):
        for event in ("framesent", "framereceived"):
            socket.on(event, lambda text: traffic.append(json.loads(text)))

    def prepare(page):
        page.add_init_script(SPY)
        page.on("websocket", watch)

    return visit_for_module(server, prepare=prepare, viewport={"width": 360, "height": 640})


@pytest.fixture
def play(microphone_file):
    """Sets what the microphone hears when it is next opened."""

    def write(*sounds):
        microphone_file.unlink(missing_ok=True)
        with wave.open(str(microphone_file), "wb") as file:
            file.setparams((1, 2, SPEECH_RATE, 0, "NONE", ""))
            file.writeframes(join_sounds([silence(0.5), *sounds], SPEECH_RATE).pcm16().tobytes())

    write()
    return write


@pytest.fixture
def page(shared_page, play, traffic):
    button(shared_page, "New chat").click()
    shared_page.evaluate("spy.refusal = null")
    traffic.clear()
    return shared_page


def expect_voice(page, state):
    expect(page.locator("#voice-state")).to_have_text(re.compile(state))


def expect_released(page, problem=""):
    expect(page.locator("#voice-problem")).to_have_text(re.compile(problem or "^$"))
    expect(page.get_by_text("Mic on")).to_be_hidden()
    assert page.evaluate("spy.tracks.every(track => track.readyState === 'ended')")


def saved(folder, chat):
    return load_messages(folder / f"home/serve/chats/{chat}.json")


def saved_texts(folder, page):
    chat = page.evaluate("location.hash").removeprefix("#chat/")
    return [each.content for each in saved(folder, chat) if each.type == "text" and each.role != "system"]


def wait_for_more(page, traffic, kind, count):
    """Returns the next messages of one type."""
    start = len(traffic)

    def arrived():
        page.wait_for_timeout(20)
        messages = [message for message in traffic[start:] if message["type"] == kind]
        return messages[:count] if len(messages) >= count else None

    return eventually(arrived)


def encoded(sound):
    return base64.b64encode(sound.pcm16().tobytes()).decode()


def joined(traffic, kind, key, rate=SPEECH_RATE):
    pieces = [base64.b64decode(each.get(key, "")) for each in traffic if each["type"] == kind]
    return Sound.from_pcm16(b"".join(pieces), rate)


def likeness(piece, whole):
    """Returns the highest normalised correlation of `piece` with any part of `whole`."""
    energies = np.convolve(whole**2, np.ones(len(piece)), "valid") * np.sum(piece**2)
    return np.max(np.correlate(whole, piece) / np.sqrt(energies + 1e-9))


def test_a_conversation_with_a_picture_and_an_interruption(page, play, model, folder, traffic, cat):
    model.answers[:] = [says(STORY), says("Good.")]
    cat.save(picture := io.BytesIO(), "JPEG")
    page.locator("#attach-files").set_input_files({"name": "a", "mimeType": "image/jpeg", "buffer": picture.getvalue()})
    field(page, "Message").fill("a draft")
    field(page, "Spoken language").select_option("English")
    play(recorded("all-circuits-busy-now")[0])
    tab_to(page, button(page, "Microphone"))
    page.keyboard.press("Enter")
    expect(page.locator("#voice-state")).to_have_text("Speaking", timeout=300_000)  # The models load first.
    expect_released(page)
    settings = page.evaluate("spy.tracks[0].getConstraints()")
    assert [settings[name] for name in ("echoCancellation", "noiseSuppression", "autoGainControl")] == [False] * 3
    assert "data:image/" in str(model.bodies[-1])
    expect(field(page, "Message")).to_have_value("a draft")
    assert page.evaluate("document.documentElement.scrollWidth") == 360

    play(silence(1.5), recorded("check-number-dial-again")[0])
    button(page, "Hands-free").click()
    story, answer = (page.get_by_role("article", name="Model").nth(index) for index in (0, 1))
    expect(story.locator(".stats")).to_contain_text("Interrupted")
    expect(answer).to_have_attribute("aria-busy", "false")
    expect_voice(page, "Listening")
    first, heard, second, last = saved_texts(folder, page)
    assert {"busy", "now"} <= set(words(first)) and {"check", "number", "again"} <= set(words(second))
    assert STORY.startswith(f"{heard} ") and last == "Good."
    expect(story.locator(".body")).to_have_text(heard)
    assert {"role": "assistant", "content": heard} in model.bodies[-1]["messages"]

    (played,) = [message["played"] for message in traffic if message["type"] == "chat.stop"]
    assert played > 1.5 and 1.5 < len(words(heard)) / played < 4.5, "the words a second of any speaker"
    page.keyboard.press("Escape")
    expect_released(page)


def test_a_reply_is_recorded_as_played_and_outlasts_a_cough_but_not_a_typed_message(page, play, model, folder, traffic):
    model.answers[:] = [says(STORY), says("Good.")]
    if button(page, "Read aloud").get_attribute("aria-pressed") == "false":
        button(page, "Read aloud").click()
    send(page, "A story, please.")
    expect_voice(page, "Speaking")
    button(page, "Hands-free").click()
    eventually(lambda: all("played" in each for each in wait_for_more(page, traffic, "voice.sound", 8)))
    spoken = joined(traffic, "chat.sound", "sound", 24_000).resampled(SPEECH_RATE).samples
    pieces = joined(traffic, "voice.sound", "played").samples.reshape(-1, 1024)
    assert likeness(max(pieces, key=np.std), spoken) > 0.8
    assert not joined(traffic, "voice.sound", "sound").samples.any(), "the microphone's channel has none of it"
    listening = [each["id"] for each in traffic if each["type"] == "voice.listen"][-1]

    def tell(kind, **keys):
        """Makes up the server's news, since no recording is sure to be taken for a cough."""
        message = json.dumps({"type": kind, "id": listening, **keys})
        page.evaluate("data => spy.sockets.at(-1).onmessage({data})", message)

    def progress():
        first, second = wait_for_more(page, traffic, "chat.played", 2)
        return second["seconds"] - first["seconds"]

    tell("voice.speech")
    eventually(lambda: progress() == 0, 10)
    eventually(lambda: not any("played" in each for each in wait_for_more(page, traffic, "voice.sound", 8)), 10)
    tell("voice.heard", text="")
    eventually(lambda: progress() > 0.05)
    button(page, "Hands-free").click()

    field(page, "Message").fill("Enough.")
    field(page, "Message").press("Enter")
    expect(page.get_by_role("article", name="Model").nth(1)).to_have_attribute("aria-busy", "false")
    assert saved_texts(folder, page) == ["A story, please.", STORY, "Enough.", "Good."], "typing cuts nothing"


def test_the_microphone_is_released_whenever_it_cannot_be_used(page, server):
    def set_hidden(is_hidden):
        page.evaluate("value => spy.hidden = value", is_hidden)
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def listen(name="Hands-free"):
        button(page, name).click()
        expect_voice(page, "Listening")
        expect(page.get_by_text("Mic on")).to_be_visible()

    listen()
    set_hidden(True)
    expect_voice(page, "Paused while this tab is hidden")
    expect_released(page)
    set_hidden(False)
    expect_voice(page, "Listening")
    show(page, "Device")
    page.get_by_text("Mic on").click()

    held = []
    page.route("**/login", lambda route: held.append(route), times=1)
    with page.expect_request("**/login"):
        page.evaluate("spy.sockets.at(-1).close()")
    expect_voice(page, "Paused until the server is back")
    expect_released(page)
    held[0].continue_()
    expect_state(page, "Connected")
    expect_voice(page, "Listening")
    assert page.evaluate("spy.tracks.filter(track => track.readyState === 'live').length") == 1

    with server.socket() as other:
        other.send("voice.listen")
        expect_released(page, "Another tab or browser")

    listen()
    page.evaluate("spy.tracks.at(-1).dispatchEvent(new Event('ended'))")
    expect_released(page, "was disconnected")

    listen()
    data = "[new Int16Array(1024), new Int16Array(1024)]"
    page.evaluate(f"for (let i = 0; i < 90; i++) spy.captures.at(-1).port.onmessage({{data: {data}}})")
    expect_released(page, "too slow")

    listen("Microphone")
    button(page, "Microphone").click()
    expect_released(page, "No words were heard")

    for refusal, problem in (("NotAllowedError", "Allow it in this site's"), ("NotFoundError", "has no microphone")):
        page.evaluate("name => spy.refusal = name", refusal)
        button(page, "Microphone").click()
        expect_released(page, problem)
        expect(button(page, "Microphone")).to_have_attribute("aria-pressed", "false")


def test_a_page_on_plain_http_says_how_to_get_a_microphone(visit, server):
    page = visit(SimpleNamespace(url=f"http://device.test:{server.port}"))
    button(page, "Microphone").click()
    expect(page.locator("#voice-problem")).to_contain_text(f"ssh -L 8050:localhost:{server.port} device.test")


def test_the_sound_of_a_reply_says_its_text(server, model):
    model.answers[:] = [says("The **door** is open.")]
    with server.socket() as socket:
        speaking = socket.send("chat.send", text="Well?", speak=True)
        samples = b""
        while (push := socket.expect("chat.sound reply", lambda each: each["id"] == speaking))["type"] != "reply":
            samples += base64.b64decode(push["sound"])
            socket.ask("chat.played", seconds=len(samples) / 48_000)
        assert push["finish_reason"] == "stop"

        listening = socket.send("voice.listen", language="en")
        speech = Sound.from_pcm16(samples, 24_000).resampled(SPEECH_RATE).samples
        for start in range(0, len(speech), SPEECH_RATE):
            assert socket.ask("voice.sound", sound=encoded(Sound(speech[start : start + SPEECH_RATE])))["listening"]
        socket.ask("voice.finish")
        assert socket.outcome(listening)["type"] == "reply"
        assert words(socket.expect("voice.heard")["text"]) == ["the", "door", "is", "open"]


def test_an_echo_makes_no_turn_but_a_person_who_talks_over_it_does(server):
    room = Room(0.15)
    room.play(join_sounds([recorded("all-circuits-busy-now")[0]] * 4, SPEECH_RATE))
    room.say(recorded("check-number-dial-again")[0], after=4.5)
    with server.socket() as socket:
        listening = socket.send("voice.listen", language="en")
        for _ in range(8):
            heard, played = room.read_raw(1)
            socket.ask("voice.sound", sound=encoded(heard), played=encoded(played))
        socket.ask("voice.finish")
        assert socket.outcome(listening)["type"] == "reply"
        (turn,) = [set(words(push["text"])) for push in socket.pushes if push["type"] == "voice.heard"]
    assert {"number", "again"} <= turn and not {"circuits", "busy"} & turn


def test_a_client_that_plays_nothing_still_gets_its_text(server, model, folder):
    model.answers[:] = [says(STORY)]
    (folder / "impatient").touch()
    with server.socket() as socket:
        reply = socket.ask("chat.send", text="Well?", speak=True)
        (folder / "impatient").unlink()
        assert "does not play the sound" in socket.expect("chat.mute")["message"]
        sound = b"".join(base64.b64decode(push["sound"]) for push in socket.pushes if push["type"] == "chat.sound")
    assert reply["text"] == saved(folder, reply["chat"])[-1].content == STORY
    assert 0 < len(sound) / 48_000 < 15, "little is made ahead of the playing"


def test_a_reply_that_is_interrupted_before_its_first_word_is_not_kept(server, model, folder):
    model.answers[:] = [says(STORY)]
    with server.socket() as socket:
        speaking = socket.send("chat.send", text="Well?", speak=True)
        socket.expect("chat.sound")
        assert "being spoken" in socket.refusal("chat.send", text="And?", speak=True)
        socket.ask("chat.stop", played=-1e300)
        reply = socket.outcome(speaking)
    assert (reply["text"], reply["finish_reason"]) == ("", "cancelled")
    assert saved(folder, reply["chat"])[-1].content == "Well?"


def test_an_answer_from_the_records_is_spoken_and_never_cut(server, folder):
    with server.socket() as socket:
        speaking = socket.send("chat.send", text="How many incidents were there today?", speak=True)
        socket.expect("chat.sound")
        socket.ask("chat.stop", played=0)
        reply = socket.outcome(speaking)
    assert reply["origin"] == "records" and saved(folder, reply["chat"])[-1].content == reply["text"] != ""


def test_a_remote_model_is_not_shown_a_guess(server, model):
    before = len(model.bodies)
    with server.socket() as socket:
        socket.ask("chat.prefill", text="Perhaps")
    assert len(model.bodies) == before


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("voice.sound", {"sound": "é!"}, "base64 is damaged"),
        ("voice.sound", {"sound": "AAAA"}, "odd number"),
        ("voice.sound", {"sound": encoded(silence(1.01))}, "1 s at most"),
        ("voice.sound", {"sound": [0]}, "sound"),
        ("voice.sound", {"sound": "AAA=", "played": ""}, "as many samples"),
        ("voice.listen", {"language": "Klingon"}, "Klingon"),
        ("voice.listen", {"language": "x" * 41}, "must be a code"),
        ("voice.load", {"voice": "/etc/voice.onnx"}, "voice"),
        ("chat.played", {"seconds": "1"}, "seconds"),
        ("chat.stop", {"played": 10**400}, "played"),
        ("chat.prefill", {"text": " "}, "needs some text"),
    ],
)
def test_a_bad_request_gets_its_reason(server, kind, keys, message):
    with server.socket() as socket:
        assert message in socket.refusal(kind, **keys)
    assert "Traceback" not in server.log


def test_only_the_listening_client_is_heard_and_its_sound_is_bounded(server, folder):
    second = encoded(silence(1))
    (loading := folder / "loading speech").touch()
    with server.socket() as socket, server.socket() as other:
        listening = socket.send("voice.listen")
        socket.expect("voice.loading")
        other.ask("voice.stop")
        assert not other.ask("voice.sound", sound=second)["listening"]
        assert all(socket.ask("voice.sound", sound=second)["listening"] for _ in range(10))
        assert "10 s behind" in socket.refusal("voice.sound", sound=second)
        socket.ask("voice.stop")
        loading.unlink()
        assert socket.outcome(listening)["type"] == "reply"
