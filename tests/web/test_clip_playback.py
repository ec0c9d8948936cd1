"""Chromium plays each kind of clip to its end, and shows the right picture after a seek."""

import pytest

from nano_plugins import VideoSource
from nano_vision.clips import FrameFootage, clip_job, partial_file
from tests.support.footage import RATE, WALL, PlayedCamera, numbered_frame, numbered_video

WATCH = """async ([bytes, times]) => {
    const video = Object.assign(document.createElement("video"), {muted: true});
    const event = (name) => new Promise((resolve, reject) => {
        video.addEventListener(name, resolve, {once: true});
        video.addEventListener("error", () => reject(new Error(video.error.message)));
    });
    video.src = URL.createObjectURL(new Blob([new Uint8Array(bytes)], {type: "video/mp4"}));
    await event("loadeddata");
    const numbers = [];
    for (const time of times) {
        const shown = new Promise((resolve) => video.requestVideoFrameCallback(resolve));
        video.currentTime = time;
        await Promise.all([event("seeked"), shown]);
        const canvas = new OffscreenCanvas(256, 1).getContext("2d");
        canvas.drawImage(video, 0, 0, 256, 1);
        const {data} = canvas.getImageData(0, 0, 256, 1);
        numbers.push([...Array(16).keys()].reduce((sum, bit) => sum + (data[64 * bit + 32] > 127) * 2 ** bit, 0));
    }
    video.playbackRate = 16;
    await Promise.all([video.play(), event("ended")]);
    return {duration: video.duration, numbers};
}"""


@pytest.fixture(scope="module")
def page(browser):
    with browser.new_page() as page:
        yield page


def from_a_file(folder, monkeypatch):
    source = VideoSource(str(numbered_video(folder / "a.mp4", range(60))), start=0.2)
    return source.footage.record(folder / "clip.mp4", 0).finish(9, 30), 5


def from_a_camera_that_changes_size(folder, monkeypatch):
    camera = PlayedCamera()
    camera.play(numbered_video(folder / "a.ts", range(20)))
    camera.play(numbered_video(folder / "b.ts", range(20, 50), size=(320, 96)))
    return camera.footage.record(folder / "clip.mp4", WALL).finish(WALL + 9, 0.01), 0


def from_frames(folder, monkeypatch):
    footage = FrameFootage()
    footage.keep(35)
    for number in (0, *range(2, 50, 5)):
        footage.add(numbered_frame(number, number / RATE))
    return footage.record(folder / "clip.mp4", 0).finish(9, 0.01), 0


def left_in_fragments(folder, monkeypatch):
    def no_time(self):
        raise partial_file.OutOfTime

    monkeypatch.setattr(clip_job.ClipJob, "_note_step", no_time)
    return from_a_camera_that_changes_size(folder, monkeypatch)


@pytest.mark.parametrize("make", [from_a_file, from_a_camera_that_changes_size, from_frames, left_in_fragments])
def test_a_clip_plays_and_seeks(page, tmp_path, monkeypatch, make):
    clip, first = make(tmp_path, monkeypatch)
    places = [32, 2, 22, 12]
    seen = page.evaluate(WATCH, [list(clip.path.read_bytes()), [(place + 0.5) / RATE for place in places]])
    assert seen["numbers"] == [first + place for place in places]
    # Fragments do not state how long their last B-frames are shown.
    slack = 5 / RATE if make is left_in_fragments else 0.001
    assert seen["duration"] == pytest.approx(clip.end - clip.start, abs=slack)
