"""Clips of live cameras: real ones on loopback, and then the odd things that cameras and clocks do."""

import random
from contextlib import ExitStack

import av
import numpy as np
import pytest

from nano import Agent
from nano.device import plan
from nano.errors import NanoError, TooLarge
from nano.media.video.nal_units import AnnexB
from nano_plugins import VideoSource
from nano_vision.clips import FrameFootage, ring
from nano_vision.clips.sample import Coding, Sample
from tests.support.cameras import NumberedCamera, number_in, rtsp_server, tcp_server
from tests.support.footage import (
    RATE,
    SIZE,
    WALL,
    PlayedCamera,
    contents,
    has_index_first,
    numbered_frame,
    numbered_video,
    probe,
)
from tests.support.graphs import until

LIVE = ["H.264 over RTSP", "H.265 over RTSP", "H.264 in FLV", "MJPEG", "MPEG-4"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("camera_clips")


@pytest.fixture(scope="module")
def video(folder):
    return numbered_video(folder / "a.ts", range(100))


@pytest.fixture(scope="module")
def live_clips(folder):
    """Runs all the cameras at once. Returns for each its clip, and the two frames that it was to run between."""
    h264 = numbered_video(folder / "h264.mp4", range(250))
    h265 = numbered_video(folder / "h265.mp4", range(250), "libx265")
    pipelines = {
        "/h264": f"filesrc location={h264} ! qtdemux ! rtph264pay name=pay0",  # Only the SDP has parameter sets.
        "/h265": f"filesrc location={h265} ! qtdemux ! h265parse ! rtph265pay name=pay0 config-interval=-1",
    }
    cameras = [NumberedCamera("libx264", "flv"), NumberedCamera(), NumberedCamera("mpeg4")]
    with ExitStack() as stack:
        (host,) = stack.enter_context(rtsp_server(pipelines=pipelines))
        urls = [f"rtsp://{host}{path}" for path in pipelines]
        urls += [f"http://{stack.enter_context(tcp_server(camera))}/" for camera in cameras]
        sources = [VideoSource(url, interval=0.5) for url in urls[:-1]] + [VideoSource(urls[-1])]
        seen = {source: [] for source in sources}
        for source, frames in seen.items():
            source.footage.keep(35)
            source.connect(frames.append)
        stack.callback(Agent(sources).start().stop)
        until(lambda: all(len(frames) > 1 and frames[-1].time > frames[1].time + 0.9 for frames in seen.values()))
        ends = [(frames[1], frames[-1]) for frames in seen.values()]
        clips = [
            source.footage.record(folder / f"{number}.mp4", first.time).finish(last.time + 0.1, 30)
            for number, (source, (first, last)) in enumerate(zip(sources, ends, strict=True))
        ]
    return dict(zip(LIVE, zip(clips, ends, strict=True), strict=True))


@pytest.mark.parametrize("name", LIVE[:3])
def test_a_clip_has_all_of_a_cameras_own_pictures_whatever_the_interval(live_clips, name):
    clip, (first, last) = live_clips[name]
    found = contents(clip.path)
    assert found.numbers == list(range(found.numbers[0], found.numbers[-1] + 1))
    assert found.numbers[0] % 10 == 0 and found.numbers[0] <= number_in(first) < number_in(last) <= found.numbers[-1]
    assert np.diff(found.times[10:]) == pytest.approx(1 / RATE, abs=0.002) and found.times[0] == 0
    assert clip.start <= first.time + 0.001 and clip.end - clip.start == pytest.approx(found.duration, abs=0.002)
    stream = probe(clip.path)
    assert stream["codec_tag_string"] == ("hvc1" if "265" in name else "avc1")
    assert int(stream["nb_read_frames"]) == len(found.numbers) and has_index_first(clip.path)


@pytest.mark.parametrize("name", LIVE[3:])
def test_other_cameras_are_encoded_as_h264_at_a_lower_rate(live_clips, name):
    clip, (first, last) = live_clips[name]
    found = contents(clip.path)
    assert found.numbers == sorted(set(found.numbers)) and 4 < len(found.numbers) <= 10 * found.duration + 3
    assert found.numbers[0] <= number_in(first) < number_in(last) <= found.numbers[-1]
    assert probe(clip.path)["codec_name"] == "h264" and has_index_first(clip.path)


def test_the_past_is_kept_as_far_back_as_asked_and_recordings_overlap(video, tmp_path):
    camera = PlayedCamera(seconds_kept=1)
    camera.footage.keep(0.1)
    camera.play(video)
    older, newer = (camera.footage.record(tmp_path / f"{start}.mp4", WALL + start) for start in (0, 3.3))
    assert contents(newer.finish(WALL + 9, 0.01).path).numbers == list(range(80, 100))
    clip = older.finish(WALL + 9, 0.01)
    assert contents(clip.path).numbers == list(range(70, 100))
    assert (clip.start, clip.end) == pytest.approx((WALL + 2.8, WALL + 4), abs=0.001)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_clip_runs_on_through_a_reconnection_with_a_new_size(tmp_path, codec):
    camera = PlayedCamera()
    camera.play(numbered_video(tmp_path / "a.ts", range(20), codec))
    recording = camera.footage.record(tmp_path / "clip.mp4", WALL)
    camera.steady += 8
    larger = numbered_video(tmp_path / "b.mkv", range(20, 50), codec, (320, 96))
    camera.play(larger, lambda number, packet: packet if number > 2 else None)  # It joins after a keyframe.
    camera.footage.close()
    found = contents(recording.finish(WALL + 60, 30).path)
    assert found.numbers == [*range(20), *range(30, 50)] and found.sizes == [SIZE] * 20 + [(320, 96)] * 20
    assert found.times == pytest.approx([number / RATE + 8 * (number > 20) for number in found.numbers], abs=0.002)


def test_a_clip_ends_where_the_codec_changes(video, tmp_path, caplog):
    camera = PlayedCamera()
    camera.play(video)
    recording = camera.footage.record(tmp_path / "clip.mp4", WALL + 3.7)
    until(lambda: list(tmp_path.glob(".*")))
    camera.play(numbered_video(tmp_path / "b.ts", range(100, 110), "libx265"))
    numbers = contents(recording.finish(WALL + 60, 30).path).numbers
    assert numbers[0] == 90 and max(numbers) < 100 and "changed its codec" in caplog.text


@pytest.mark.parametrize("fault", ["none at first", "none at all", "stopped", "jump ahead", "jump back"])
def test_faulty_timestamps_do_not_disturb_a_clip(tmp_path, fault):
    def change(number, packet):
        stamp = number * 3600
        packet.dts = None
        packet.pts = {
            "none at first": stamp or None,
            "none at all": None,
            "stopped": 7,
            "jump ahead": stamp + 10**8 * (number > 14),
            "jump back": stamp + 10**8 * (number < 14),
        }[fault]
        return packet

    camera = PlayedCamera()
    camera.play(numbered_video(tmp_path / "a.ts", range(30), bf="0"), change)
    found = contents(camera.footage.record(tmp_path / "clip.mp4", WALL).finish(WALL + 9, 0.01).path)
    assert found.numbers == list(range(30)) and found.times == pytest.approx(np.arange(30) / RATE, abs=0.001)


@pytest.mark.parametrize("step", [3600, -3600])
@pytest.mark.parametrize("has_packets", [True, False])
def test_a_step_of_the_wall_clock_between_start_and_end_changes_nothing(video, tmp_path, step, has_packets):
    camera = PlayedCamera()
    footage = camera.footage if has_packets else FrameFootage()
    footage.keep(35)
    for number, _ in enumerate(camera.connection(video), 1):
        camera.wall_offset += step * (number == 50)
        if not has_packets:
            footage.add(numbered_frame(number, camera.now, arrival=camera.steady, live=True))
    clip = footage.record(tmp_path / "clip.mp4", WALL + 0.81).finish(WALL + step + 3, 30)
    found = contents(clip.path)
    assert 18 <= found.numbers[0] <= 20 and 75 <= found.numbers[-1] <= 79
    assert clip.end - clip.start == pytest.approx(2.35, abs=0.15) and clip.start == pytest.approx(WALL + 0.8, abs=0.1)


def test_a_clip_does_not_begin_with_footage_from_before_an_outage(video, tmp_path):
    camera = PlayedCamera()
    camera.play(video)
    camera.steady += 3600
    with pytest.raises(NanoError, match="no footage of that time"):
        camera.footage.record(tmp_path / "clip.mp4", WALL + 20).finish(WALL + 30, 0.01)
    camera.play(video)
    clip = camera.footage.record(tmp_path / "clip.mp4", WALL + 3600).finish(camera.now, 0.01)
    assert clip.start == pytest.approx(WALL + 3604, abs=0.001) and contents(clip.path).numbers == list(range(100))


def test_frames_are_kept_small_and_large_ones_less_often(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("nano_vision.clips.frame_footage.CLIP_MEMORY_BYTES", 40_000)
    monkeypatch.setattr(ring, "CLIP_MEMORY_BYTES", 50_000)
    footage = FrameFootage()
    footage.add(numbered_frame(0, 0))
    footage.keep(4)
    for number in range(1, 42):
        footage.add(numbered_frame(number, number / 10, (1920, 128)))
    found = contents(footage.record(tmp_path / "clip.mp4", 0).finish(9, 0.01).path)
    assert set(found.sizes) == {(960, 64)} and not caplog.text
    assert found.numbers[0] == 1 and found.numbers[-1] > 36 and len(found.numbers) < 30


@pytest.fixture
def claimed(monkeypatch):
    """Leaves 7 MB of the memory plan for claims. Returns a function that gives what the footage of "yard" has."""

    def size_of(name):
        return sum(share.size for share in plan.committed_shares() if name in share.name)

    monkeypatch.setattr(plan, "headroom", lambda *_: (7_000_000 - 30_000_000 - size_of("yard"), "the limit"))
    return lambda: size_of("footage of yard")


def test_footage_claims_what_it_holds_and_with_less_room_keeps_less_and_says_so_once(claimed, caplog):
    past = ring.Ring(lambda: "yard", claims_memory=True)
    for number in range(300):
        past.add(Sample(bytes(99_000), Coding("h264"), number / 10, number / 10, number % 10 == 0), 35)
        assert claimed() == min(-(-(number + 1) // 20) * 2_000_000, 6_000_000)
    reader = past.read(0)
    assert next(reader).time == 24
    assert caplog.text.count("may begin late") == 1 and "memory plan has no room" in caplog.text
    past.close()
    assert claimed() and len(list(reader)) == 59 and not claimed()


def test_footage_gives_its_memory_up_for_the_cameras_decoder(video, claimed):
    source = VideoSource("rtsp://127.0.0.1/door")
    source.name = "yard"
    source.runner.memory.reserve()
    source.footage.keep(35)
    camera = PlayedCamera()
    camera.footage = source.footage
    camera.play(video)
    source._claim_for_camera(source.footage, 5_000_000)
    assert claimed() == 2_000_000
    source._claim_for_camera(source.footage, 6_000_000)
    assert claimed() == 0
    with pytest.raises(TooLarge):
        source._claim_for_camera(source.footage, 8_000_000)
    source.runner.memory.release()


def test_a_reader_of_the_ring_can_decode_all_that_it_gets(monkeypatch):
    monkeypatch.setattr(ring, "CLIP_MEMORY_BYTES", 30_000)
    for seed in range(15):
        rng = random.Random(seed)
        past = ring.Ring(lambda: "door", claims_memory=False)
        readers = {}
        for number in range(400):
            sample = Sample(bytes(rng.randrange(1000)), Coding("h264"), number / 10, number, rng.random() < 0.08)
            past.add(sample, 2)
            assert sum(len(each.payload) for each in past._samples) <= 30_000
            if rng.random() < 0.02:
                readers[past.read(number / 10 - 2)] = (rng.choice([0.02, 1]), [])
            for reader, (chance, taken) in readers.items():
                while rng.random() < chance and (sample := next(reader)):
                    assert sample.is_keyframe or sample.pts == taken[-1] + 1
                    assert not taken or (sample.pts == taken[-1] + 1 if chance == 1 else sample.pts > taken[-1])
                    taken.append(sample.pts)


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_packets_with_lengths_become_what_ffmpegs_own_filter_makes_of_them(tmp_path, codec):
    path = numbered_video(tmp_path / "a.mp4", range(12), {"h264": "libx264", "hevc": "libx265"}[codec])

    def units(data):
        found = [unit.rstrip(b"\0") for unit in data.split(b"\0\0\1")[1:]]
        return sorted(unit for unit in found if codec == "h264" or unit[0] >> 1 != 39)  # x265's header has an SEI too.

    with av.open(str(path)) as file:
        extradata = file.streams.video[0].codec_context.extradata
        ours = AnnexB(codec, extradata)
        theirs = av.BitStreamFilterContext(f"{codec}_mp4toannexb", file.streams.video[0])
        for packet in (packet for packet in file.demux() if packet.size):
            data = bytes(packet)
            assert units(ours.convert(data, packet.is_keyframe)) == units(bytes(theirs.filter(packet)[0]))
    rng = random.Random(0)
    for _ in range(300):
        header = bytes(rng.choice([byte] * 9 + [0, 255]) for byte in extradata[: rng.randrange(120)])
        junk = rng.randbytes(rng.randrange(30))
        assert len(AnnexB(codec, header).convert(junk, True)) < 1000
