"""Conversations with real Whisper, a real model and a real voice, in a simulated room."""

import subprocess
import threading

import numpy as np
import pytest

from nano import ChatHistory
from nano.chat.voice import Asked, Conversation, Problem, ReplyEnded, ReplyText, scene
from nano.errors import InputError, NanoError
from nano.media.sound import SPEECH_RATE, join_sounds
from nano.media.sound_files import read_sound
from nano.speech.listener import Guess, NothingHeard, SpeechStarted, Withdrawn
from nano.speech.turns import TurnOptions
from tests.support.speech import recorded, words
from tests.support.talk import PATIENCE, STEP, Talk, eventually, of_type

ANSWER = "Good morning, the front door is open."
SLOW_TO_END = TurnOptions(silence=1.5)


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


def test_the_reply_is_ready_before_the_turn_is_certain_and_silent_until_then(start, voice, monkeypatch):
    synthesized = threading.Event()
    stream = voice.stream

    def watched_stream(*args, **options):
        for sound in stream(*args, **options):
            yield sound
            synthesized.set()

    monkeypatch.setattr(voice, "stream", watched_stream)
    talk = start(options=SLOW_TO_END)
    talk.say("hello", then=0.5)
    assert synthesized.wait(PATIENCE)
    assert [type(event) for event in talk.events] == [SpeechStarted, Guess]
    assert talk.room.position == talk.room.queued == 0 and talk.chat == []

    talk.pass_time(1.2)
    assert talk.hear_out() == ReplyEnded(ANSWER)
    assert not of_type(talk.events, Problem)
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


def test_an_echo_that_gets_through_is_not_answered_and_the_reply_goes_on(start, caplog):
    talk = start()
    talk.room.gain = 0.5  # Nothing cancels it.
    talk.conversation.send("Any news?")
    eventually(lambda: talk.room.queued > 1.5)
    while not talk.is_idle:
        eventually(lambda: talk.room.queued or talk.conversation.is_turn_open or talk.is_idle)
        talk.pass_time(STEP)
        assert len(of_type(talk.events, Asked)) == 1 and len(of_type(talk.events, SpeechStarted)) <= 3
    assert talk.chat == [("user", "Any news?"), ("bot", ANSWER)] and "muted until" in caplog.text

    talk.pass_time(1)
    talk.say("hello", then=0)
    assert talk.conversation.is_turn_open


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


def test_an_interruption_by_hand_keeps_what_was_heard(start):
    talk = start()
    talk.conversation.send("Any news?")
    eventually(lambda: talk.room.queued > 1.5)
    talk.pass_time(0.6)
    talk.conversation.interrupt()
    assert talk.room.queued == 0
    ended = talk.hear_out()
    assert ended.interrupted and ended.text.startswith("Good") and "open" not in ended.text
    assert talk.chat == [("user", "Any news?"), ("bot", ended.text)]


def test_asking_for_quiet_gets_no_answer(start, tmp_path):
    subprocess.run(["espeak-ng", "-v", "en-us", "-w", tmp_path / "quiet.wav", "Never mind."], check=True)
    talk = start()
    talk.conversation.send("Any news?")
    eventually(lambda: talk.room.queued > 1.5)
    talk.room.say(join_sounds(read_sound(tmp_path / "quiet.wav"), SPEECH_RATE))
    talk.pass_time(2)
    assert talk.hear_out().interrupted and len(of_type(talk.events, Asked)) == 1


def test_a_stalled_voice_leaves_text_working(start, voice, monkeypatch):
    go = threading.Event()
    monkeypatch.setattr(voice, "stream", lambda *args, **more: go.wait() and 1 / 0)
    talk = start()
    for count, line in enumerate(("One?", "Two?"), 1):
        talk.conversation.send(line)
        eventually(
            lambda count=count: "".join(piece.text for piece in of_type(talk.events, ReplyText)) == ANSWER * count
        )
    go.set()
    assert talk.hear_out() == ReplyEnded(ANSWER)
    assert talk.chat == [("user", "One?"), ("bot", ANSWER), ("user", "Two?"), ("bot", ANSWER)]
    assert "not spoken" in of_type(talk.events, Problem)[0].message


def test_a_question_that_cannot_fit_costs_only_itself(start):
    talk = start(voice=None)
    for line in ("One?", "long " * 20_000, "Two?"):
        talk.conversation.send(line)
        talk.hear_out()
    assert "context" in of_type(talk.events, Problem)[0].message
    assert talk.chat == [("user", "One?"), ("bot", ANSWER), ("user", "Two?"), ("bot", ANSWER)]


def test_a_later_sentence_that_the_limit_cuts_off_is_not_said(start):
    talk = start(voice=None, generation={"regex": r"It is 3\.5 m\. Then (on ){200}", "max_new_tokens": 40})
    talk.conversation.send("How long?")
    assert talk.hear_out().text == "It is 3.5 m."


class Camera:
    def __init__(self):
        self.frame = np.zeros((64, 64, 3), np.uint8)

    def __call__(self):
        if self.frame is None:
            raise NanoError("It is unplugged.")
        return self.frame


@pytest.fixture
def asked(tiny_vlm, monkeypatch):
    """The messages that each request to the model had, with None for a picture, and its response."""
    requests = []
    generate = ChatHistory.generate

    def spy(chat, **options):
        shown = [message.content if message.type == "text" else None for message in chat]
        requests.append((shown, generate(chat, **options)))
        return requests[-1][1]

    monkeypatch.setattr(ChatHistory, "generate", spy)
    return requests


def test_the_frame_is_prefilled_while_the_person_speaks(start, tiny_vlm, asked):
    talk = start(ChatHistory(tiny_vlm), voice=None, picture=Camera())
    talk.room.say(recorded("hello")[0])
    talk.pass_time(0.4)
    eventually(lambda: asked)
    shown, prefill = asked[0]
    assert shown == [None] and prefill.wait().stats.input_tokens > tiny_vlm.backend.picture_tokens
    talk.pass_time(1.2)
    talk.hear_out()
    (shown, reply), *others = asked[1:]
    assert shown[0] is None and reply.stats.cached_tokens > tiny_vlm.backend.picture_tokens and not others
    assert [message.type for message in talk.history] == ["text", "text"]


def test_the_model_is_shown_only_the_turns_about_the_present_scene(start, tiny_vlm, asked, monkeypatch):
    monkeypatch.setattr(scene, "MOST_HIDDEN_MESSAGES", 6)
    camera = Camera()
    talk = start(ChatHistory(tiny_vlm), voice=None, picture=camera, generation={"choices": ["Yes."]})
    bright = camera.frame + 200
    turns = [("A cat?", camera.frame), ("Is it big?", camera.frame + 3), ("A dog?", bright), ("A dog?", bright)]
    for line, camera.frame in [*turns, ("And now?", None)]:
        talk.conversation.send(line)
        ended = talk.hear_out()
    assert [shown for shown, _ in asked] == [
        [None, "A cat?"],
        ["A cat?", "Yes.", None, "Is it big?"],
        [None, "A dog?"],
        [None, "A dog?"],
        ["And now?"],
    ]
    assert ended.text == "I have no picture from the camera. Yes."
    assert [text for role, text in talk.chat if role == "user"] == ["Is it big?", "A dog?", "A dog?", "And now?"]


def test_a_long_talk_stays_within_the_context(start, tiny):
    talk = start(voice=None)
    line = "word " * (tiny.backend.context // 20)
    for _ in range(25):
        talk.conversation.send(line)
        assert talk.hear_out() == ReplyEnded(ANSWER)
    assert len(talk.chat) < 40 and talk.history.num_tokens <= tiny.backend.context


def test_what_cannot_work_is_refused_at_once(tiny):
    with pytest.raises(InputError, match="cannot see"):
        Conversation(ChatHistory(tiny), None, None, None, picture=Camera())
    with pytest.raises(InputError, match="tools instead"):
        Conversation(ChatHistory(tiny), None, None, None, generation={"functions": [print]})
