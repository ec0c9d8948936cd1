import json
import threading
from dataclasses import replace

import av
import numpy as np
import pytest

from nano import Agent, NanoError
from nano.graph.plugin import Callback
from nano_plugins import (
    AutoPrompt,
    ChatQuery,
    EventFilter,
    EventLog,
    FrameGate,
    FrameWindow,
    RateLimit,
    Reset,
    UserPrompt,
    VideoOutput,
    Webhook,
)
from nano_vision.frame import Frame
from tests.support.servers import serve


def through(plugin, *inputs):
    """What comes out for these inputs, each a value or a (value, metadata)."""
    outputs = []
    agent = Agent(plugin.add(outputs.append) if plugin.output_names else plugin).start()
    for value, metadata in (each if isinstance(each, tuple) else (each, {}) for each in inputs):
        plugin(value, **metadata)
    assert agent.wait(60)
    agent.stop()
    return outputs


def frame(number, source="camera"):
    return Frame(np.random.default_rng(number).integers(0, 256, (240, 320, 3), np.uint8), source, number, number, 0)


def test_chat_query_outputs(smollm):
    query, seen = ChatQuery(smollm, regex=r"One\. Two is 2\.5! Three"), {"delta": [], "sentence": [], "final": []}
    for channel, outputs in seen.items():
        query.add(outputs.append, channel)
    Agent(UserPrompt(["/reset", "Count."]).add(query)).run()
    assert seen["sentence"] == ["One.", "Two is 2.5!", "Three"] * 2 and "".join(seen["delta"]) == "".join(seen["final"])
    assert len(query.history) == 4


def test_auto_prompt_feeds_a_chat_the_last_frames(tiny_vlm):
    frames = [frame(number) for number in range(3)]
    prompts = through(AutoPrompt("<reset>Before:<IMAGE>After:<image><text>"), frames[0], "What changed?", *frames[1:])
    assert [prompt[1:] for prompt in prompts] == [
        ["Before:", frames[n], "After:", frames[n + 1], "What changed?"] for n in (0, 1)
    ]
    assert isinstance(prompts[0][0], Reset)
    through(query := ChatQuery(tiny_vlm, max_new_tokens=2), *prompts)
    assert [message.type for message in query.history] == ["text", "image", "text", "image", "text", "text"]


def test_auto_prompt_can_use_each_text_once_with_the_latest_frame():
    frames, about = [frame(number) for number in range(4)], []
    node = AutoPrompt("<image><text>", trigger="text").add(lambda prompt, frame: about.append(frame))
    prompts = through(node, "Early?", *frames[:3], "Now?", frames[3])
    assert prompts == [[frames[0], "Early?"], [frames[2], "Now?"]] and about == [frames[0], frames[2]]


def test_each_camera_has_its_own_window_and_rate():
    windows = through(FrameWindow(2), *(frame(number, "ab"[number % 2]) for number in range(5)))
    assert [[each.number for each in window] for window in windows] == [[0, 2], [1, 3], [2, 4]]
    inputs = [(number, {"source": number % 2, "timestamp": number / 10}) for number in range(12)]
    assert through(RateLimit(2.5), *inputs) == [0, 1, 4, 5, 8, 9]


def test_event_filter():
    texts = ["I know.", "No!", "a red\n car", "a bored car"]
    assert through(EventFilter(["no", "red car"]), *texts) == texts[1:3]
    answers = [
        ({"text": "", "data": data}, {"timestamp": n})
        for n, data in enumerate([None, *[{"open": True}] * 4, {"open": False}])
    ]
    assert through(EventFilter(fields={"data.open": True}, debounce=3), *answers) == [answers[1][0], answers[4][0]]


def test_the_event_log_keeps_the_newest_within_its_quota_across_restarts(tmp_path):
    (tmp_path / "mine.jpg").write_text("precious")
    for start in (0, 15):
        through(EventLog(str(tmp_path), "1MB"), *((f"seen {n}", {"frame": frame(n)}) for n in range(start, start + 15)))
    events = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("*.json"))]
    assert 5 < len(events) < 30 and [event["text"] for event in events] == [
        f"seen {n}" for n in range(30 - len(events), 30)
    ]
    assert {path.name for path in tmp_path.glob("*.jpg")} == {"mine.jpg", *(event["snapshot"] for event in events)}
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 10**6


def test_a_webhook_retries_what_may_pass_and_keeps_its_secrets(caplog):
    statuses = iter([503, 200, 404, 200])
    with serve(lambda path: (next(statuses), {}, b"")) as server:
        through(Webhook(f"{server.url}/s3cret?a=1", {"X-Key": "k"}), {"n": 1}, {"n": 2}, {"n": 3})
    assert [json.loads(body)["n"] for body in server.bodies] == [1, 1, 2, 3]
    assert (server.requests[0][0], server.requests[0][1]["X-Key"]) == ("/s3cret?a=1", "k")
    assert "status 404" in caplog.text and "s3cret" not in caplog.text
    with pytest.raises(NanoError, match="one line"):
        Webhook(server.url, {"X-Key": "k\r\nX-Other: 1"})


def seen_by_a_busy_model(node, frames):
    """The first frame keeps it busy until all have been sent."""
    seen, busy, free = [], threading.Event(), threading.Event()
    node.threaded = False
    agent = Agent(
        node.add(Callback(lambda each: (seen.append(each), busy.set(), free.wait(30)), threaded=True))
    ).start()
    for each in frames:
        node(replace(each, live=True), source=each.source)
        assert busy.wait(30)
    free.set()
    assert agent.wait(30)
    agent.stop()
    return seen


def test_a_visit_that_ends_while_the_model_is_busy_is_still_seen():
    pictures = [frame(0).pixels.copy() for _ in range(60)]
    for n in range(20, 40):
        pictures[n][:80, 4 * n : 4 * n + 60] = 0
    frames = [Frame(pixels, "camera", n, n / 10) for n, pixels in enumerate(pictures)]
    assert [each.number for each in seen_by_a_busy_model(FrameGate(), frames)] == [0, 20, 40]


def test_cameras_that_share_a_gate_do_not_replace_each_others_frames():
    frames = [replace(frame(n, source), time=n / 10) for n, source in enumerate("aaabaaa")]
    assert [each.number for each in seen_by_a_busy_model(FrameGate(), frames)] == [0, 1, 6, 3]


def test_prompts_about_live_frames_do_not_pile_up():
    seen = seen_by_a_busy_model(AutoPrompt("<image>What?"), map(frame, range(12)))
    assert [prompt[0].number for prompt in seen] == [0, 11]


def test_a_prompt_takes_its_frames_from_one_camera():
    prompts = through(AutoPrompt("<image><image>"), *(frame(n, "ab"[n % 2]) for n in range(4)))
    assert [[each.number for each in prompt] for prompt in prompts] == [[0, 2], [1, 3]]


def test_an_event_that_cannot_be_stored_still_goes_on(tmp_path):
    log, passed = EventLog(str(tmp_path / "events")), []
    agent = Agent(log.add(passed.append)).start()
    log.folder.rmdir()
    log.folder.touch()
    log({"text": "fire"})
    assert agent.wait(30) and passed == [{"text": "fire"}] and "Cannot keep events" in log.runner.problem
    agent.stop()


def test_a_typed_reply_that_was_cut_off_is_flagged_in_its_event(tiny, tmp_path):
    chat = ChatQuery(tiny, regex="(the ){50}", max_new_tokens=3)
    chat.add(EventFilter(fields={"finish_reason": "length"}).add(EventLog(str(tmp_path))), "final")
    through(chat, "Hello")
    (event,) = [json.loads(path.read_text()) for path in tmp_path.iterdir()]
    assert (event["data"], event["finish_reason"]) == (None, "length")


def test_a_recording_does_not_follow_a_clock_that_is_set(tmp_path):
    frames = [replace(frame(n), time=n / 2 - 3600 * (n > 4), arrival=n / 2, live=True) for n in range(10)]
    recorder = VideoOutput(str(tmp_path / "out.mkv"))
    recorder.threaded = False
    through(recorder, *frames)
    with av.open(tmp_path / "out.mkv") as video:
        assert [each.time for each in video.decode()] == pytest.approx([n / 2 for n in range(10)])
