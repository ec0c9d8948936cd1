import queue
import re
import time
import wave
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from nano import Agent, Pipeline, Plugin
from nano.errors import InputError
from nano.graph import Interrupt
from nano.graph.file import GraphFile
from nano.graph.testing import run_plugin
from nano.media.sound import SPEECH_RATE, Sound, join_sounds
from nano.media.sound_encoding import save_sound
from nano.server.models import ModelChoice
from nano.server.speech_models import SpeechModels
from nano.speech.recognition import SpeechRecognizer
from nano.speech.synthesis import Voice
from nano_plugins import Alerts, ChatQuery, Microphone, Speaker, SpeechToText, TextToSpeech, VoiceActivity
from nano_plugins.nodes.speech import microphone, speaker, text_to_speech
from nano_plugins.nodes.speech.announcements import Announcements
from nano_plugins.nodes.speech.utterances import CAPACITY, Utterance, Utterances
from tests.support.alert_graphs import RedFinder
from tests.support.alerts import frames_of
from tests.support.graphs import Sends, drops, until
from tests.support.room import Room
from tests.support.speech import recorded, silence, words

EXAMPLES = Path(__file__).parents[2] / "examples"
VISITOR = {"event": "start", "rule": "late_visitor", "source": "front-door", "time": 3.0}


@pytest.fixture
def said(voice, monkeypatch):
    """The texts that the voice is asked for."""
    texts, stream = [], voice.stream
    monkeypatch.setattr(voice, "stream", lambda text, **options: texts.append(text) or stream(text, **options))
    return texts


@pytest.fixture
def room(monkeypatch):
    """Stands in for both devices. Its time passes only in `room.step()`."""
    room, heard = Room(delay=0.12), queue.Queue()
    room.open = room.close = lambda: None
    room.problem = None
    room.step = lambda: heard.put(room.read(0.064))

    def read(timeout):
        try:
            return heard.get(timeout=0.02)
        except queue.Empty:
            return None

    room.microphone = SimpleNamespace(open=room.open, close=room.close, overruns=0, problem=None, read=read)
    monkeypatch.setattr(microphone, "SoundInput", lambda *arguments: room.microphone)
    monkeypatch.setattr(speaker, "SoundDevice", lambda *arguments: room)
    return room


@contextmanager
def running(*nodes):
    agent = Agent(Pipeline(nodes)).start()
    try:
        yield agent
    finally:
        agent.stop()
    assert [(node.name, node.runner.problem) for node in agent.plugins if node.runner.errors] == []


def let_pass(room, activity, seconds):
    for _ in range(round(seconds / 0.064)):
        received = activity.runner.inbox.received
        room.step()
        until(lambda received=received: activity.runner.inbox.received > received and activity.runner.inbox.idle)


def outputs_of(node):
    seen = []
    node.observers.append(lambda output, metadata: seen.append(output))
    return seen


def test_a_conversation_is_interrupted_keeps_what_was_heard_and_never_answers_itself(room, recognizer, voice, tiny):
    reply = "The sea is wide and very deep. Ships cross it in about a week."
    activity, text = VoiceActivity(), SpeechToText(recognizer, "en")
    chat, say = ChatQuery(tiny, regex=re.escape(reply)), TextToSpeech(voice)
    heard = outputs_of(text)
    with running(Microphone(), activity, text, chat, say, Speaker()):
        room.say(recorded("young man")[0])
        let_pass(room, activity, 4)
        until(lambda: room.queued > 3)
        let_pass(room, activity, 2.5)
        room.say(recorded("goodbye")[0])
        let_pass(room, activity, 0.64)
        assert room.queued == 0 and 2.5 < room.position < 3.1
        let_pass(room, activity, 1.2)
        until(lambda: room.queued > 3)
        while not say.runner.inbox.idle:
            let_pass(room, activity, 0.128)
        let_pass(room, activity, 1.5)
    assert len(heard) == 2 and words(heard[0])[-2:] == ["young", "man"] and "bye" in heard[1].lower()
    assert activity.runner.outputs == 4  # two interrupts and two turns
    cut, whole = (message.content for message in chat.history if message.role == "bot")
    assert whole == reply and reply.startswith(cut) and "wide" in cut and "week" not in cut


def test_a_reply_is_spoken_while_it_streams_and_a_reply_nobody_heard_is_forgotten(room, voice, tiny):
    chat, say = ChatQuery(tiny, regex="Yes"), TextToSpeech(voice)
    with running(chat, say, Speaker()):
        say.input("It is open. And", partial=True)
        until(lambda: room.queued)
        chat.input("Is it?")
        until(lambda: chat.runner.inbox.idle and say.runner.inbox.received == 1 + chat.connections[0].edge.sent)
        until(lambda: say.runner.inputs == say.runner.inbox.received and not say.runner.inbox.busy)
        chat.input(Interrupt())
        assert room.queued == 0
        chat.input("Really?")
        until(lambda: room.queued)
    assert [message.content for message in chat.history if message.role != "system"] == ["Is it?", "Really?", "Yes"]


def test_a_pause_for_thought_joins_two_turns_and_each_is_transcribed_once(room, recognizer, monkeypatch):
    texts = iter(["Hey Nano, open the.", "Door.", "Nice weather."])
    calls = []

    def transcribe(sound, **options):
        calls.append(sound)
        return SimpleNamespace(text=next(texts), language="en")

    monkeypatch.setattr(recognizer, "transcribe", transcribe)
    activity, text = VoiceActivity(), SpeechToText(recognizer, wake_phrase="hey nano")
    heard = outputs_of(text)
    with running(Microphone(), activity, text):
        for number in (1, 2, 3):
            room.say(recorded("hello")[0])
            while len(calls) < number and room.time < 2 * number:
                let_pass(room, activity, 0.064)
                if text._early:
                    until(lambda number=number: len(calls) == number)
            assert len(calls) == number and text.runner.inputs == number - 1  # It began before the turn's end.
            let_pass(room, activity, 0.8)
            until(lambda number=number: number == 1 or text.runner.inbox.idle)
    assert heard == ["Open the Door."] and drops(text) == {"no wake phrase": 1} and len(calls) == 3


def test_an_echo_that_gets_through_is_not_answered(room, recognizer, voice, monkeypatch, caplog):
    echo, question = "Shall I turn on the light.", "Can I turn it off?"
    texts = iter([echo, question, echo])
    monkeypatch.setattr(
        recognizer, "transcribe", lambda *_, **options: SimpleNamespace(text=next(texts), language="en")
    )
    text, say = SpeechToText(recognizer), TextToSpeech(voice)
    heard = outputs_of(text)
    with running(text, lambda text: None, say, Speaker()) as agent:
        say.input("Shall I turn on the kitchen light?")
        until(lambda: room.queued)
        for _ in range(2):
            text.input(silence(1), live=True)
        until(lambda: text.runner.inbox.idle and room.read_raw(0.1) and agent.wait(0))
        text.input(silence(1), live=True)  # Somebody may well repeat the words afterwards.
        assert agent.wait(60)
    assert heard == [question, echo] and "heard the speaker" in caplog.text


def test_the_loss_of_the_microphone_ends_the_turn(room):
    activity = VoiceActivity(barge_in=False)
    turns = outputs_of(activity)
    with running(Microphone(), activity):
        room.say(recorded("young man")[0])
        let_pass(room, activity, 1.28)
        assert not turns
        room.microphone.problem = "It is lost."
        until(lambda: turns)
    assert 1 < turns[0].duration <= 1.28


def test_a_reply_that_is_interrupted_before_its_first_word_is_forgotten(voice, tiny, monkeypatch):
    chat = ChatQuery(tiny, regex="Yes")
    with running(chat, TextToSpeech(voice)) as agent:
        generate = chat.history.generate
        with monkeypatch.context() as patch:
            patch.setattr(chat.history, "generate", lambda **options: (generate(**options), chat.interrupt())[0])
            chat.input("Is it?")
            assert agent.wait(60)
        chat.input("Really?")
        assert agent.wait(60)
    assert [message.content for message in chat.history if message.role != "system"] == ["Is it?", "Really?", "Yes"]


def test_files_stand_in_for_both_devices(recognizer, voice, said, tmp_path):
    spoken = [silence(1), recorded("goodbye")[0], silence(1), recorded("young man")[0]]
    save_sound([join_sounds(spoken, SPEECH_RATE)], tmp_path / "in.flac")
    text, starts = SpeechToText(recognizer, "English"), []
    text.observers.append(lambda output, metadata: starts.append(metadata["timestamp"]))
    source = Microphone(file=tmp_path / "in.flac", realtime=False)
    with running(source, VoiceActivity(), text, TextToSpeech(voice), Speaker(file=tmp_path / "out.wav")) as agent:
        assert agent.wait(120)
    assert starts == pytest.approx([0.8, 1.9 + spoken[1].duration], abs=0.3)
    assert "bye" in said[0].lower() and words(recognizer.transcribe(tmp_path / "out.wav").text)[-2:] == ["young", "man"]


def test_a_file_in_real_time_is_live_and_whole(tmp_path):
    sound = Sound(np.arange(3000, dtype=np.int16))
    save_sound([sound], tmp_path / "in.wav")
    node, seen = Microphone(file=tmp_path / "in.wav"), []
    node.observers.append(lambda output, metadata: seen.append((metadata["live"], metadata["partial"])))
    assert np.array_equal(join_sounds(run_plugin(node), SPEECH_RATE).samples, sound.samples)
    assert seen == [(True, True)] * 4 + [(True, False)]
    (tmp_path / "broken.wav").write_bytes(b"RIFF")
    with pytest.raises(InputError, match=r"Cannot read .*broken\.wav"):
        run_plugin(Microphone(file=tmp_path / "broken.wav"))


def test_an_incident_is_announced(recognizer, voice, said, tmp_path):
    alerts = Alerts({"visitor": {"detect": "a square"}}, detector=RedFinder(), describe=False, folder=tmp_path / "in")
    say = TextToSpeech(voice)
    with running(Sends(list(frames_of([(1, 6)], 10)), "door"), alerts, say, Speaker(file=tmp_path / "a.wav")) as agent:
        assert agent.wait(120)
    assert words(" ".join(said)) == words("Alert from the door camera: visitor.")
    assert "camera" in recognizer.transcribe(tmp_path / "a.wav", language="en").text.lower()
    assert drops(say) == {"nothing to say": 1}


def test_a_flood_of_events_never_holds_the_sender_up_and_old_ones_are_left_out(room, voice, said, monkeypatch):
    waited = [0]
    monkeypatch.setattr(text_to_speech, "time", SimpleNamespace(monotonic=lambda: waited[0], time=time.time))
    say = TextToSpeech(voice, template="{rule}", max_age=10)
    with running(say, Speaker()) as agent:
        say.input(VISITOR | {"rule": "first"})
        until(lambda: room.queued)
        for number in range(100):
            say.input(VISITOR | {"rule": f"old {number}"})
        until(lambda: say.runner.inputs == 101 and not say.runner.inbox.busy)
        assert "left out" in say.runner.problem
        waited[0] = 11
        say.input(VISITOR | {"rule": "new"})
        until(lambda: say.runner.inputs == 102 and not say.runner.inbox.busy)
        until(lambda: room.read_raw(0.1) and agent.wait(0))
        assert say.runner.problem is None
    assert [words(text) for text in said] == [["first"], ["new"]] and drops(say) == {"too old to say": 100}


def test_events_go_first_repeats_merge_and_plain_text_is_kept():
    dropped = []
    waiting = Utterances(lambda utterance, reason: dropped.append(utterance.text))
    for number in range(CAPACITY):
        waiting.add(Utterance(str(number)))
    waiting.add(Utterance("caption", expires=5))
    for text in ("fire", "smoke", "fire"):
        waiting.add(Utterance(text, is_event=True, expires=9, topic=text))
    assert not waiting.has_room_for_text
    order = [each.text for each in iter(lambda: waiting.take(now=6), None)]
    assert order == ["smoke", "fire", *map(str, range(CAPACITY))] and dropped == ["fire", "caption"]


@pytest.mark.parametrize(
    ("template", "event", "sentence"),
    [
        (None, VISITOR, "Alert from the front door camera: late visitor."),
        (None, VISITOR | {"source": "rtsp://10.0.0.1/live"}, "Alert from the yard camera: late visitor."),
        (None, VISITOR | {"source": "rtsp://10.0.0.2/live"}, "Alert from the camera: late visitor."),
        (None, {"event": "camera_lost", "source": "cam2"}, "There is no picture from camera 2."),
        (None, VISITOR | {"event": "end"}, ""),
        (None, {"text": "A {rule}.", "rule": "x"}, "A {rule}."),
        ({"end": "{description}."}, {"event": "end", "description": None}, ""),
        ({"end": "After {duration} s"}, {"event": "end", "duration": 123.456}, "After 123 s"),
        ({"start": "A", "start.late_visitor": "B"}, VISITOR, "B"),
        ({"start": None}, VISITOR, ""),
        ("{data.open}{text.__class__}", {"data": {"open": True}, "text": ""}, "yes"),
    ],
)
def test_sentences_for_events(template, event, sentence):
    yard = Plugin("yard_camera")
    yard.address = SimpleNamespace(name="rtsp://10.0.0.1/live")
    assert Announcements(template).sentence(event, [yard]) == sentence


def test_a_recording_has_one_rate_and_never_replaces_its_input(tmp_path):
    path = tmp_path / "out.wav"
    run_plugin(Speaker(file=path), [Sound(np.zeros(8000), 8000), silence(1)])
    with wave.open(str(path)) as file:
        assert (file.getframerate(), file.getnframes()) == (8000, 16_000)
    with pytest.raises(InputError, match="would overwrite"):
        Agent(Pipeline([Microphone(file=path), Speaker(file=path)])).start()
    assert path.stat().st_size > 32_000


@pytest.mark.parametrize(
    ("example", "right", "wrong", "message"),
    [
        ("voice_chat", "activity -> text", "activity\n  - microphone -> text", "Put a VoiceActivity between"),
        ("voice_chat", "chat -> say -> speaker", "chat -> speaker", "puts out text, but speaker takes Sound"),
        ("voice_chat", "chat -> print", "chat.final -> say", "each reply twice"),
        ("voice_chat", "language: en", "language: Englsh", "Did you mean 'English'"),
        ("voice_chat", "language: en", "load: {quantisation: q4}", "Did you mean 'quantization'"),
        ("voice_chat", "Microphone} ", "Microphone, file: absent.wav} ", "no sound file"),
        ("voice_chat", "Microphone} ", "Microphone, device: a.wav} ", "Give it as file"),
        ("voice_chat", "Microphone} ", "Microphone, echo: cancle} ", "Did you mean 'cancel'"),
        ("voice_chat", "Speaker} ", "Speaker, file: a.mp3} ", r"must end in \.wav"),
        ("voice_chat", "VoiceActivity}", "VoiceActivity, threshold: 50}", "between 0 and 1"),
        ("voice_chat", "TextToSpeech}", "TextToSpeech, voice: alloy}", "alloy"),
        ("announcer", "{duration}", "{durations}", "Did you mean 'duration'"),
        ("announcer", "{duration}", "{duration", "braces"),
        ("announcer", "start.visitor", "start.vistor", "Did you mean 'visitor'"),
        ("announcer", "start.visitor", "strat", "Did you mean 'start'"),
    ],
)
def test_a_check_finds_mistakes_without_loading(example, right, wrong, message, tmp_path, monkeypatch):
    monkeypatch.setenv("DOOR_CAMERA", "rtsp://127.0.0.1:1/door")
    for model in (SpeechRecognizer, Voice):
        monkeypatch.delattr(model, "from_pretrained")
    original = EXAMPLES / f"{example}.yaml"
    assert "say" in GraphFile(original, strict=True).nodes
    (tmp_path / "graph.yaml").write_text(original.read_text().replace(right, wrong, 1))
    with pytest.raises(InputError, match=message):
        GraphFile(tmp_path / "graph.yaml", strict=True)


def test_a_server_and_its_graph_share_one_voice(tmp_path, monkeypatch):
    loads = []
    monkeypatch.setattr(Voice, "from_pretrained", lambda *name, **options: loads.append((name, options)) or Mock(Voice))
    nodes = "{keys: {type: UserPrompt}, say: {type: TextToSpeech}}"
    (tmp_path / "graph.yaml").write_text(f"version: 1\nnodes: {nodes}\nedges: [keys -> say]")
    choice = ModelChoice.make("some/model", {"threads": 3}, None, "")
    say = choice.open_graph(tmp_path / "graph.yaml").nodes["say"]
    say.open()
    say.close()
    SpeechModels(load=choice.machine_options).voice()
    assert loads[0] == loads[1] and loads[0][1]["threads"] == 3
