"""A camera's frames are fresh and truly timed, whatever is slow, and they stay within the memory plan."""

import itertools
import threading
import time

import pytest

from nano import Agent
from nano.device import plan
from nano_plugins import VideoSource
from nano_vision import capture, packets
from nano_vision.backlog import Backlog, Received
from nano_vision.stream_clock import StreamClock
from tests.support.appliance import eventually
from tests.support.cameras import NumberedCamera, number_in, reading, tcp_server


def assert_truly_timed(frame, camera):
    """A frame's time may be late by what the machine's load adds, but not by the wait that a test has caused."""
    assert -0.1 < frame.arrival - camera.taken[number_in(frame)] < 1
    assert abs((time.time() - frame.time) - (time.monotonic() - frame.arrival)) < 0.1


@pytest.mark.parametrize("codec", ["mjpeg", "libx264"])
def test_a_blocked_reader_gets_a_fresh_frame_and_the_rest_are_counted(codec):
    camera = NumberedCamera(codec)
    with tcp_server(camera) as host, reading(f"http://{host}/") as source:
        before = next(source.frames)
        eventually(lambda: len(camera.taken) > number_in(before) + 40)
        after = next(source.frames)
    assert number_in(after) == after.number >= before.number + 20
    assert source.drops == {"skipped to keep up": after.number - before.number - 1}
    assert_truly_timed(after, camera)


@pytest.mark.parametrize(("codec", "container"), [("mjpeg", None), ("libx264", "mpegts"), ("libx264", "mp4")])
def test_what_a_stalled_network_held_up_is_not_given_as_new(codec, container):
    camera = NumberedCamera(codec, container)
    with tcp_server(camera) as host, reading(f"http://{host}/") as source:
        next(frame for frame in source.frames if frame.number >= 10)
        camera.link.clear()
        (timer := threading.Timer(1.5, camera.link.set)).start()
        for frame in source.frames:
            assert_truly_timed(frame, camera)
            if frame.number > 50:
                break
    timer.join()
    assert frame.number > 50


def test_a_network_that_is_too_slow_is_reported_and_its_queue_is_left_behind(monkeypatch):
    monkeypatch.setattr(packets, "MAX_WAIT_SECONDS", 0.4)
    monkeypatch.setattr(packets, "_CATCH_UP_SECONDS", 0.2)
    camera = NumberedCamera("libx264")
    camera.seconds_to_send = 0.1
    with tcp_server(camera) as host, reading(f"http://{host}/") as source:
        assert any(camera.connections > 1 for _ in source.frames)
    assert source.problems[0].startswith("Cannot keep up")


def test_a_slow_graph_shows_in_the_log_the_health_and_the_counts(caplog, monkeypatch):
    monkeypatch.setattr(capture, "_BEHIND_SECONDS", 2)
    monkeypatch.setattr(capture, "_WINDOW_SECONDS", 2)
    delay = 0.6
    with tcp_server(NumberedCamera()) as host:
        source = VideoSource(f"http://{host}/").connect(lambda frame: time.sleep(delay))
        agent = Agent(source).start()
        try:
            assert "Cannot keep up" in eventually(lambda: source.runner.problem)
            delay = 0
            eventually(lambda: not source.runner.problem)
        finally:
            agent.stop()
    assert source.runner.inbox.drops["skipped to keep up"] > 10 and caplog.text.count("Cannot keep up") == 1


def test_frames_between_intervals_are_not_converted_and_are_no_loss(monkeypatch):
    converted, convert = [], capture.displayed_rgb
    monkeypatch.setattr(capture, "displayed_rgb", lambda *given: converted.append(1) or convert(*given))
    camera = NumberedCamera("libx264", bf="2", tune="psnr", **{"rc-lookahead": "0", "b_strategy": "0"})
    with tcp_server(camera) as host, reading(f"http://{host}/", interval=0.2) as source:
        frames = list(itertools.islice(source.frames, 3))
    assert len(converted) == 3 and all(b.arrival - a.arrival >= 0.2 for a, b in itertools.pairwise(frames))
    assert frames[-1].number > 2 and not source.problems


def test_a_full_backlog_keeps_only_what_can_be_decoded():
    def put(numbers):
        for number in numbers:
            backlog.put(Received(None, 1_000_000, number, time.monotonic() + 60, is_keyframe=number % 10 == 0))

    skipped = []
    backlog = Backlog(lambda item: skipped.append(item.number))
    put(range(13))
    assert skipped == list(range(10)) and backlog.take().number == 10
    put(range(13, 22))
    assert [backlog.take().number for _ in range(2)] == [20, 21] and skipped[10:] == list(range(11, 20))


@pytest.mark.parametrize(
    ("stamp_of", "delay_of"),
    [
        (lambda second: 500 + second, lambda second: max(0, 57 - second) if second >= 50 else 0),
        (lambda second: second % 30, lambda second: 0),
        (lambda second: second + 1000 * (second == 40), lambda second: 0),
        (lambda second: 7, lambda second: 0),
        (lambda second: second * 0.99, lambda second: 0),
        (lambda second: None, lambda second: 0),
    ],
    ids=["stall", "restarts", "glitch", "stopped", "slow", "absent"],
)
def test_the_time_of_capture_follows_from_a_streams_clock(stamp_of, delay_of):
    clock = StreamClock()
    for second in range(0, 1000, 2):
        assert abs(clock.captured(stamp_of(second), second + delay_of(second)) - second) < 0.2


SIZES = [50_000 if number % 25 == 0 else 1000 for number in range(1500)]


def delays_seen(arrival_of):
    """Returns how late each packet of a minute at 25 a second is taken to be, beyond its allowance."""
    clock = StreamClock()
    delays = []
    for number, size in enumerate(SIZES):
        arrival = arrival_of(number)
        delays.append(arrival - clock.captured(number / 25, arrival, size) - clock.allowance)
    return delays


@pytest.mark.parametrize("true_rate", [24, 20, 15])
def test_a_slow_clock_is_not_taken_for_a_slow_network(true_rate):
    delays = delays_seen(lambda number: number / true_rate + 0.01 * (number % 3))
    assert max(delays) < capture.MAX_WAIT_SECONDS and max(delays[-500:]) < 0.5


def test_a_slow_network_is_not_taken_for_a_slow_clock():
    sent = list(itertools.accumulate(SIZES))
    assert delays_seen(lambda number: sent[number] / 50_000)[-1] > 20
    assert delays_seen(lambda number: number / 25 + 7 * (number > 100) + 0.01 * (number % 3))[200] > 6


def test_a_first_picture_that_is_sent_early_does_not_make_all_others_late():
    assert max(delays_seen(lambda number: number / 25 + 3 * (number > 0))) < 0.1


def test_regular_bursts_are_allowed_for_but_a_stall_among_them_is_not():
    def arrival_of(number):
        return number // 75 * 3 + number % 75 / 1000

    assert max(delays_seen(arrival_of)) < 0.5
    assert max(delays_seen(lambda number: arrival_of(number) + 7 * (number >= 750))) > 6


def test_frames_shrink_to_what_is_wanted_at_the_time():
    side = 256
    with (
        tcp_server(NumberedCamera(size=(1024, 512))) as host,
        reading(f"http://{host}/", max_side=lambda: side) as source,
    ):
        assert next(source.frames).pixels.shape == (128, 256, 3)
        small = max(source.claims)
        side = None
        assert next(source.frames).pixels.shape == (512, 1024, 3)
    assert max(source.claims) - small > 5 * 1024 * 512 * 3 * 0.9 and not source.problems


def test_a_camera_that_does_not_fit_says_so_and_harms_no_other(monkeypatch):
    monkeypatch.setattr("nano_vision.cameras.LONGEST_PAUSE", 0.1)
    room, seen = 0, set()
    with tcp_server(NumberedCamera(size=(3840, 2160))) as large, tcp_server(NumberedCamera()) as small:
        sources = [VideoSource(f"http://{host}/") for host in (large, small)]
        for source in sources:
            source.connect(lambda frame: seen.add(frame.pixels.shape))
        monkeypatch.setattr(plan, "headroom", lambda *_: (20_000_000 + room, "the limit"))
        agent = Agent(sources).start()
        try:
            problem = eventually(lambda: sources[0].runner.problem)
            assert "3840 x 2160" in problem and "substream" in problem
            assert eventually(lambda: seen) == {(64, 256, 3)}
            room = 10**9
            eventually(lambda: (2160, 3840, 3) in seen)
        finally:
            agent.stop()
    assert not sources[0].runner.errors
