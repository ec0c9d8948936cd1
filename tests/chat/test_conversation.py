"""Conversations with real Whisper, a real model and a real voice, in a simulated room."""

import threading

import pytest

from nano import ChatHistory
from nano.chat.voice import Asked, Problem, ReplyEnded, ReplyText
from nano.speech.listener import Guess, NothingHeard, SpeechStarted, Withdrawn
from nano.speech.recognition import SpeechRecognizer
from nano.speech.synthesis import Voice
from nano.speech.turns import TurnOptions
from tests.support.speech import WHISPER, recorded, words
from tests.support.talk import PATIENCE, Talk, eventually, of_type

ANSWER = "Good morning, the front door is open."
SLOW_TO_END = TurnOptions(silence=1.5)


@pytest.fixture(scope="module")
def recognizer():
    with SpeechRecognizer.from_pretrained(WHISPER) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def voice():
    with Voice.from_pretrained() as loaded:
        yield loaded


@pytest.fixture
def start(tiny, recognizer, voice):
    """Starts a talk, in which the model can only give one answer unless `generation` says otherwise."""
    talks = []

    def start(history=None, voice=voice, **options):
        options = {"generation": {"choices": [ANSWER]}, "language": "en"} | options
        talks.append(Talk(ChatHistory(tiny) if history is None else history, recognizer, voice, **options))
        return talks[-1]

    yield start
    for talk in talks:
        talk.conversation.close()
        assert not of_type(talk.events, Problem)


def test_the_reply_is_ready_before_the_turn_is_certain_and_silent_until_then(start, voice, recognizer, monkeypatch):
    synthesized = threading.Event()
    synthesize = voice.synthesize
    monkeypatch.setattr(voice, "synthesize", lambda *args, **more: (synthesize(*args, **more), synthesized.set())[0])
    talk = start(options=SLOW_TO_END)
    talk.say("hello", then=0.5)
    assert synthesized.wait(PATIENCE)
    assert [type(event) for event in talk.events] == [SpeechStarted, Guess]
    assert talk.room.position == talk.room.queued == 0 and talk.chat == []

    talk.pass_time(1.2)
    assert talk.hear_out() == ReplyEnded(ANSWER)
    assert "".join(piece.text for piece in of_type(talk.events, ReplyText)) == ANSWER
    assert [(role, words(text)) for role, text in talk.chat] == [("user", ["hello"]), ("bot", words(ANSWER))]
    assert talk.room.position > 1.5


def test_speech_stops_the_sound_at_once_and_the_chat_keeps_what_was_heard(start):
    talk = start()
    talk.conversation.send("Any news?")
    eventually(lambda: talk.room.queued > 1.5)
    talk.pass_time(0.8)
    talk.room.say(recorded("goodbye")[0])
    talk.pass_time(0.35)
    assert talk.room.queued == 0
    talk.pass_time(1.4)
    talk.hear_out()
    assert talk.room.position > 2
    cut, _ = of_type(talk.events, ReplyEnded)
    assert cut.interrupted and cut.text.startswith("Good morning") and "open" not in cut.text
    assert talk.chat[:2] == [("user", "Any news?"), ("bot", cut.text)]
    assert "".join(words(talk.chat[2][1])) == "goodbye" and talk.chat[3:] == [("bot", ANSWER)]


def test_a_false_start_makes_no_turn_and_the_reply_goes_on(start):
    talk = start()
    talk.conversation.send("Any news?")
    eventually(lambda: talk.room.queued > 1.5)
    talk.pass_time(0.5)
    talk.say("vm-and", then=0)
    assert talk.room.queued == 0
    stopped_at = talk.room.position
    talk.pass_time(2.2)
    assert talk.hear_out() == ReplyEnded(ANSWER)
    assert of_type(talk.events, NothingHeard) and talk.room.position > stopped_at + 0.7
    assert talk.chat == [("user", "Any news?"), ("bot", ANSWER)]


def test_going_on_before_any_reply_is_heard_makes_one_turn(start, monkeypatch):
    talk = start()
    with monkeypatch.context() as patch:
        patch.setattr(talk.room, "play", lambda sound: 0.0)  # A speaker that is slow to start.
        patch.setattr(type(talk.room), "queued", 1.0)
        talk.say("hello")
        eventually(lambda: of_type(talk.events, Asked))
        talk.say("activated", then=0)
    talk.pass_time(0.7)
    talk.hear_out()
    assert [asked.continues for asked in of_type(talk.events, Asked)] == [False, True]
    assert [(role, words(text)) for role, text in talk.chat] == [
        ("user", ["hello", "activated"]),
        ("bot", words(ANSWER)),
    ]


def test_a_tool_runs_once_and_only_when_the_turn_is_certain(start, smollm, monkeypatch):
    calls = []
    planned = threading.Semaphore(0)

    def ring() -> str:
        """Rings the bell."""
        calls.append(len(of_type(talk.events, Asked)))
        return "rung"

    history = ChatHistory(smollm, tools=[ring], tool_choice="ring")
    toolbox = type(history._toolbox)
    answer = toolbox.answer
    monkeypatch.setattr(toolbox, "answer", lambda *args: planned.release() or answer(*args))
    talk = start(history, voice=None, options=SLOW_TO_END, generation={"max_new_tokens": 8})
    for word in ("hello", "activated"):
        talk.say(word, then=0.4)
        assert planned.acquire(timeout=PATIENCE)
    assert calls == [] and of_type(talk.events, Withdrawn)

    talk.pass_time(1.5)
    assert [call["result"] for call in talk.hear_out().tool_calls] == ["rung"]
    assert calls == [1]
    assert [role for role, _ in talk.chat] == ["user", "bot", "tool_response", "bot"]
