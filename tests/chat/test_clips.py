"""A clip as one input: in a chat, a saved chat, the terminal, the API, a graph and an incident's description."""

import base64
import logging

import numpy as np
import openai
import pytest

from nano import ChatHistory, NanoError, NanoLLM, Video
from nano.cli import main
from nano.errors import ContextError, InputError
from nano_plugins import Alerts, ChatQuery, FrameQuery, FrameWindow
from tests.plugins.test_nodes import through
from tests.support.alert_graphs import RedFinder, watch
from tests.support.alerts import frames_of
from tests.support.appliance import serving
from tests.support.footage import numbered_frame, numbered_picture, numbered_video
from tests.support.openai_requests import connect, user
from tests.support.towers import SEEING

NAME = "qwen3.5 with pictures"
DIGITS = {"regex": "[0-9]{12}"}


@pytest.fixture(scope="module")
def folder(made_once):
    return made_once(NAME, SEEING[NAME])


@pytest.fixture
def model(folder):
    with NanoLLM(folder, quantization="q0f16") as model:
        yield model


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return numbered_video(tmp_path_factory.mktemp("clips") / "door.mp4", range(100))


def asked(model, video):
    history = ChatHistory(model)
    history.append("user", video=video, text="the red door")
    return history


def text_of(history):
    return history.model.detokenize([key for key in history.rows().keys if key >= 0])


def scores(history):
    return history.generate(logprobs=0, **DIGITS).wait().scores


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_the_frames_that_are_shown_are_those_at_their_times(tmp_path, suffix):
    video = Video(numbered_video(tmp_path / f"door{suffix}", range(60)), start=0.5, end=2)
    assert (len(video.frames.times), video.duration) == (37, pytest.approx(37 / 25))
    originals = np.array([numbered_picture(number, video.size) for number in range(60)], np.int16)
    shown = video.thumbnails([0, 1, 18, 36], side=1000)
    assert [np.abs(originals - np.array(image)).mean((1, 2, 3)).argmin() for image in shown] == [13, 14, 31, 49]


def test_a_path_its_bytes_and_a_saved_chat_give_the_same_reply(model, clip, tmp_path):
    history = asked(model, clip)
    history.save(tmp_path / "chat.json")
    expected = scores(history)
    by_name = ChatHistory(model)
    by_name.append("user", str(clip))
    by_name.append("user", "the red door")
    history.load(tmp_path / "chat.json")
    assert scores(by_name) == scores(asked(model, clip.read_bytes())) == scores(history) == expected


def test_given_frames_keep_their_own_times_through_a_saved_chat(model, tmp_path):
    frames = [numbered_frame(number, 1000 + time) for number, time in enumerate([0, 1, 4, 9])]
    history = asked(model, Video(frames))
    assert "<0.5 seconds>" in text_of(history) and "<6.5 seconds>" in text_of(history)
    keys = history.rows().keys
    history.save(tmp_path / "chat.json")
    history.load(tmp_path / "chat.json")
    assert history.rows().keys == keys
    assert asked(model, Video(frames[::-1], [0, 1, 4, 9])).rows().keys != keys


def test_a_second_question_finds_the_clip_in_the_cache(model, clip):
    first = asked(model, clip)
    scores(first)
    second = ChatHistory(model)
    second.append("user", video=clip, text="a small cat")
    clip_end = max(row for row, key in enumerate(second.rows().keys) if key < 0)
    assert second.generate(**DIGITS).wait().stats.cached_tokens > clip_end


def test_a_clip_that_is_too_long_loses_frames_with_a_warning(folder, clip, caplog):
    with NanoLLM(folder, quantization="q0f16", max_context_len=96) as model, caplog.at_level(logging.WARNING):
        assert len(asked(model, clip).rows()) < 96
        assert "frames in place of 8, to fit the context of 96" in caplog.text
    with (
        NanoLLM(folder, quantization="q0f16", max_context_len=32) as model,
        pytest.raises(ContextError, match="A clip"),
    ):
        asked(model, clip).generate()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda clip: Video(clip.with_name("absent.mp4")), "Cannot read the video"),
        (lambda clip: Video(b"<html>no video</html>"), "the clip"),
        (lambda clip: Video(f"ffconcat version 1.0\nfile '{clip}'\n".encode()), "not a video file of a kind"),
        (lambda clip: Video(clip, start=9), "no frame from 9 s on"),
        (lambda clip: Video([np.zeros((8, 8, 3), np.uint8)]), "needs their seconds"),
        (lambda clip: Video(np.zeros((2, 8, 8, 3), np.uint8), [1, 0]), "in the order of their times"),
        (lambda clip: Video([], []), "has no frames"),
    ],
)
def test_what_is_no_clip_is_refused(clip, make, message):
    with pytest.raises(NanoError, match=message):
        make(clip)


def test_a_model_for_pictures_refuses_a_clip(tiny_vlm, clip):
    assert not tiny_vlm.has_video
    with pytest.raises(InputError, match=r"cannot watch video\. Try .*SmolVLM2"):
        asked(tiny_vlm, clip)


def test_the_terminal_and_the_api_reply_as_a_chat_does(model, folder, clip, capsys):
    expected = asked(model, clip).generate(streaming=False, max_new_tokens=12)
    flags = ["--model", str(folder), "--quantization", "q0f16"]
    assert not main(["chat", *flags, "--prompt", str(clip), "--prompt", "the red door", "--max-new-tokens", "12"])
    assert "".join(filter(str.isalnum, expected)) in "".join(filter(str.isalnum, capsys.readouterr().out))

    def ask(url):
        content = [{"type": "video_url", "video_url": {"url": url}}, {"type": "text", "text": "the red door"}]
        options = {"temperature": 0, "max_tokens": 12}
        return client.chat.completions.create(model=folder.name, messages=user(content), **options)

    with serving(*flags) as server, connect(server) as client:
        reply = ask("data:video/mp4;base64," + base64.b64encode(clip.read_bytes()).decode())
        assert reply.choices[0].message.content == expected
        for url, message in [(clip.as_uri(), "opens no URL or file"), ("data:video/mp4;base64,AAAA", "the clip")]:
            with pytest.raises(openai.BadRequestError, match=message):
                ask(url)


def test_a_window_of_seconds_spreads_its_frames_and_forgets_those_before_a_gap():
    times = [number / 10 for number in range(41)] + [60, 60.5, 61, 62, 63]
    windows = through(FrameWindow(4, seconds=3), *(numbered_frame(0, time) for time in times))
    spans = [[frame.time for frame in window] for window in windows]
    assert spans == [[0, 1, 2, 3], [1, 2, 3, 4], [60, 61, 62, 63]]


def test_nodes_show_the_model_a_window_of_seconds_as_a_clip(model):
    frames = [numbered_frame(number, 100 + number) for number in range(4)]
    (window,) = through(FrameWindow(4, seconds=3), *frames)
    expected = asked(model, Video(frames)).generate(streaming=False, **DIGITS)
    (answer,) = through(FrameQuery("the red door", model, **DIGITS), window)
    assert (answer["text"], answer["frame"]) == (expected, 3)
    assert "".join(through(ChatQuery(model, **DIGITS), window, "the red door")) == expected


def test_a_chat_node_answers_about_the_latest_of_any_number_of_windows(model):
    frames = [numbered_frame(number, number) for number in range(60)]
    expected = asked(model, Video(frames[-4:])).generate(streaming=False, **DIGITS)
    node = ChatQuery(model, **DIGITS)
    assert "".join(through(node, *through(FrameWindow(4, seconds=3), *frames), "the red door")) == expected
    assert [message.type for message in node.history] == ["video", "text", "text"]


def test_frames_that_are_too_far_apart_for_a_window_get_one_warning(caplog):
    assert not through(FrameWindow(4, seconds=3), *(numbered_frame(0, time) for time in range(0, 50, 5)))
    assert caplog.text.count("frames over 4.0 s apart") == 1


def test_a_chat_goes_on_after_more_clips_than_fit(model, clip):
    history = ChatHistory(model)
    for _ in range(40):
        history.append("user", video=clip)
    with pytest.raises(ContextError, match="Give fewer clips"):
        history.generate()
    history.append("user", text="the red door")
    assert history.generate(streaming=False, **DIGITS).isdigit()


def test_a_saved_chat_shrinks_frames_that_would_fill_the_memory(model, tmp_path, caplog):
    history = asked(model, Video([np.zeros((1080, 1920, 3), np.uint8)] * 10, range(10)))
    history.save(tmp_path / "chat.json")
    history.load(tmp_path / "chat.json")
    assert (history[0].content.size, history[0].content.duration) == ((768, 432), 9)
    assert "too large for a saved chat" in caplog.text


def test_an_incident_is_described_from_frames_over_all_of_it(model, tmp_path, monkeypatch):
    shown = []
    sample_clip = model.backend._clips.place
    monkeypatch.setattr(model.backend._clips, "place", lambda *given: shown.append(given[0]) or sample_clip(*given))
    rules = {"visitor": {"detect": "a square", "start_after": 0.1, "end_after": 1}}
    node = Alerts(rules, model, folder=str(tmp_path), clips=False, detector=RedFinder(), max_age=0)
    *_, end = watch(frames_of([(2, 22)], 26), node)
    assert end["description"]
    times = shown[0].frames.times
    assert len(times) == 4 and times[-1] > 17 and np.diff(times).min() > 2
