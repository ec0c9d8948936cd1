import gc
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image, ImageCms

from nano import Agent
from nano.errors import InputError, TooLarge
from nano.media.video import file_reader
from nano.media.video.containers import Crop
from nano.media.video.decoding import DecodedFrame
from nano.media.video.display import displayed_rgb, displayed_size
from nano.media.video.parameter_sets import buffered_frames
from nano_plugins import VideoSource
from nano_vision import video_files
from nano_vision.address import parse_address
from nano_vision.video_files import video_frames
from tests.support.clips import (
    H264,
    H265,
    ORIENTATIONS,
    SOUND,
    clip,
    cut,
    edited,
    ffmpeg,
    hdr_clip,
    joined,
    nano_frames,
    packet_places,
    pixel_error,
    with_clean_aperture,
    with_matrix,
    zeroed,
)
from tests.support.tools import require_program

NO_B_FRAMES = f"{H264} -bf 0"


@pytest.fixture(autouse=True)
def in_a_folder_with_ffmpeg(tmp_path, monkeypatch):
    require_program("ffmpeg")
    monkeypatch.chdir(tmp_path)


def first_picture(path, **options):
    return nano_frames(path, **options)[0][0].pixels


@pytest.fixture
def decoded_packets(monkeypatch):
    """The sizes of the packets that reach the decoder."""
    sizes, decode_packet = [], file_reader.decode_packet

    def counted(packet, damage=None):
        sizes.append(packet.size)
        return decode_packet(packet, damage)

    monkeypatch.setattr(file_reader, "decode_packet", counted)
    return sizes


def test_skipped_damage_is_a_warning_and_an_early_end_is_an_error(caplog):
    damaged = VideoSource(str(zeroed(clip(Path("a.mp4"), NO_B_FRAMES), 5, 15)), every_frame=True)
    whole = Path(clip(Path("b.mkv"), NO_B_FRAMES)).read_bytes()
    Path("b.mkv").write_bytes(whole[: len(whole) // 2])
    short = VideoSource("b.mkv", every_frame=True)
    Agent([damaged, short]).run()
    assert (damaged.runner.errors, damaged.runner.inbox.drops, short.runner.errors) == (0, {"damaged": 2}, 1)
    assert "2 damaged packets" in caplog.text and "cut short" in caplog.text


def test_damage_is_said_once_with_its_count_and_keeps_numbers_and_times():
    frames, problems = nano_frames(zeroed(clip(Path("a.mp4"), NO_B_FRAMES), 5, 15, 16))
    assert [(frame.number, frame.time) for frame in frames] == [(n, n / 10) for n in range(30) if n not in (5, 15, 16)]
    assert problems == ["a.mp4 is damaged: 3 damaged packets were skipped."]


@pytest.mark.parametrize("options", [NO_B_FRAMES, f"{H265}:bframes=0"])
def test_lost_parts_of_a_transport_stream_are_said(options):
    path = clip(Path("a.ts"), options, size="320x240")
    start, _ = packet_places(path)[10]
    _, problems = nano_frames(edited(path, lambda data: data[: start + 376] + data[start + 752 :]))
    assert problems == ["a.ts is damaged: 1 frame was partly lost."]


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", f"{H264} -movflags faststart"), ("a.mkv", H264), ("a.avi", H264), ("a.flv", H264)]
)
def test_a_file_that_is_cut_short_gives_its_start_and_says_so(name, options):
    frames, [problem] = nano_frames(cut(clip(Path(name), options), 0.6))
    assert 10 < len(frames) < 20 and "it is cut short, and ends at 1." in problem


def test_a_transport_stream_that_ends_in_zeros_says_so():
    frames, [problem] = nano_frames(edited(clip(Path("a.ts")), lambda data: data + bytes(3 * len(data))))
    assert len(frames) == 30 and "its last 7" in problem


def test_reading_goes_on_after_an_error_of_the_demuxer():
    def spoil_a_header(data):
        at = data.index(b"FRAME", len(data) // 2)
        data[at:at] = b"no header\n"

    frames, [problem] = nano_frames(edited(clip(Path("a.y4m"), "", size="16x16"), spoil_a_header))
    assert len(frames) == 30 and "1 unreadable part was skipped" in problem


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: path.write_bytes(b""), "it is empty"),
        (lambda path: path.write_bytes(b"words " * 99), "it is not a video"),
        (lambda path: cut(clip(path), 0.5), "it lacks its index"),
        (lambda path: zeroed(clip(path), *range(30)), "none of its frames can be decoded"),
        (lambda path: ffmpeg(SOUND, path), "it holds no video"),
        (lambda path: edited(clip(path), lambda data: data.replace(b"avc", b"xyz")), "FFmpeg has no decoder"),
        (lambda path: clip(path, f"{H264} -colorspace ycgco"), "its colours are coded as YCgCo"),
    ],
)
def test_a_file_that_cannot_be_shown_says_why(make, reason):
    make(Path("a.mp4"))
    with pytest.raises(InputError, match=f"^Cannot read a.mp4: {reason}"):
        nano_frames("a.mp4")


def test_dolby_vision_without_a_base_layer_is_warned_of():
    path = edited(clip(Path("a.mp4"), f"{H265} -tag:v hvc1", 0.3), lambda data: data.replace(b"hvc1", b"dvh1"))
    frames, [problem] = nano_frames(path)
    assert len(frames) == 3 and "Dolby Vision" in problem


@pytest.mark.parametrize("suffix", ["ts", "mkv"])
def test_an_interval_goes_on_after_the_clock_restarts(suffix):
    part = clip(Path(f"a.{suffix}"))
    frames, _ = nano_frames(joined(Path(f"b.{suffix}"), part, part), interval=1)
    assert [(frame.number, frame.time) for frame in frames] == [(10 * n, n) for n in range(6)]


def test_one_absurd_timestamp_does_not_move_the_others():
    path = clip(Path("a.ivf"), "-c:v libvpx -deadline realtime", 1)
    start, _ = packet_places(path)[4]
    frames, _ = nano_frames(edited(path, lambda data: data[: start + 8] + b"\1" + data[start + 9 :]))
    assert [frame.time for frame in frames] == [n / 10 for n in range(10)]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_a_span_is_reached_without_decoding_what_is_before_it(name, decoded_packets):
    frames, _ = nano_frames(clip(Path(name), seconds=20, size="64x48"), interval=0.5, start=15.25, end=16.8)
    assert [(frame.number, frame.time) for frame in frames] == [(n, n / 10) for n in (153, 158, 163)]
    assert len(decoded_packets) < 25


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.flv"])
def test_a_start_past_the_end_is_refused_early_with_the_length(name, decoded_packets):
    path = clip(Path(name), NO_B_FRAMES, seconds=20, size="64x48")
    with pytest.raises(InputError, match=r"start is 3600 s, but its video ends at 20 s\."):
        nano_frames(path, start=3600)
    assert len(decoded_packets) < 35
    assert len(nano_frames(path, start=19, end=3600)[0]) == 10


@pytest.mark.parametrize(
    ("span", "message"),
    [
        ({"start": -1}, "start must be"),
        ({"start": float("nan")}, "start must be"),
        ({"end": 0}, "end must be"),
        ({"start": 2, "end": 1}, r"after start \(2\)"),
        ({"start": 1.01, "end": 1.02}, "no frame from 1.01 s to 1.02 s. The next is at 1.1 s"),
    ],
)
def test_bad_spans(span, message):
    with pytest.raises(InputError, match=message):
        nano_frames(clip(Path("a.mp4")), **span)


class SimulatedTime:
    """Stands in for the clock and for the stop event, so that a slow machine is the same in every run."""

    def __init__(self, monkeypatch):
        self.now = 0.0
        monkeypatch.setattr(video_files, "time", SimpleNamespace(monotonic=lambda: self.now))

    def is_set(self):
        return False

    def wait(self, seconds):
        self.now += max(seconds, 0)


@pytest.mark.parametrize("name", ["a.mp4", "a.h264"])
@pytest.mark.parametrize(("decoding", "receiving"), [(0, 0), (0, 0.35), (0.25, 0)])
def test_a_file_that_plays_live_skips_frames_to_stay_on_time(monkeypatch, name, decoding, receiving):
    path = clip(Path(name), seconds=20, size="64x48")
    every_frame, _ = nano_frames(path)
    clock, decode_packet = SimulatedTime(monkeypatch), file_reader.decode_packet
    monkeypatch.setattr(file_reader, "decode_packet", lambda *packet: clock.wait(decoding) or decode_packet(*packet))
    frames, problems = [], []
    for frame in video_frames(parse_address(name), clock, None, on_problem=problems.append):
        frames.append(frame)
        assert frame.live and frame.arrival == pytest.approx(frames[0].arrival + frame.time)
        assert 0 <= round(clock.now - frame.arrival, 6) <= 1
        assert np.array_equal(frame.pixels, every_frame[round(frame.time * 10)].pixels)
        clock.wait(receiving)
    assert frames[-1].time > 15
    if decoding or receiving:
        assert "cannot be played in real time" in problems[0] and len(problems) == 2
        assert f"{200 - len(frames)} of its frames were skipped" in problems[1]
    else:
        assert len(frames) == 200 and not problems


def test_max_side_shrinks_but_never_enlarges_and_each_size_is_claimed():
    path = with_matrix(clip(Path("a.mp4"), f"{H264} -vf setsar=2", 0.4), ORIENTATIONS["turned right"])
    side, claims, pictures = [None], [], []
    frames = video_frames(
        parse_address("a.mp4"), threading.Event(), 0, max_side=lambda: side[0], claim=lambda *new: claims.append(new)
    )
    for side[0], size in [(None, (120, 320)), (80, (30, 80)), (1000, (120, 320)), (1, (1, 1))]:
        pictures.append(next(frames).pixels)
        assert pictures[-1].shape[1::-1] == claims[-1][1] == size
    frames.close()
    assert pixel_error(pictures[1], nano_frames(path)[0][1].pixels) < 12


def test_arrays_and_bare_frames_are_shrunk_too():
    pixels = np.full((30, 50, 3), (200, 30, 90), np.uint8)
    assert displayed_rgb(pixels, 50) is pixels
    for picture in (pixels, pixels[:, ::-1], av.VideoFrame.from_ndarray(pixels, "rgb24")):
        assert displayed_size(picture, 25) == (25, 15)
        assert np.abs(displayed_rgb(picture, 25) - pixels[:15, :25].astype(int)).max() <= 2


def test_sizes_are_refused_before_anything_is_decoded(monkeypatch, decoded_packets):
    def refuse(size, picture_size):
        raise TooLarge(f"No room for {picture_size}.")

    with pytest.raises(TooLarge, match=r"^No room for \(160, 120\)"):
        nano_frames(clip(Path("a.ts")), claim=refuse)
    monkeypatch.setenv("NANO_MAX_MEGAPIXELS", "0.01")
    with pytest.raises(InputError, match="160 x 120 is over"):
        nano_frames("a.ts")
    assert not decoded_packets


def test_a_picture_that_grows_too_large_on_the_way_is_refused(monkeypatch):
    path = joined(Path("c.ts"), clip(Path("a.ts"), seconds=8), clip(Path("b.ts"), seconds=0.2, size="1280x720"))
    monkeypatch.setenv("NANO_MAX_MEGAPIXELS", "0.1")
    with pytest.raises(InputError, match="1280 x 720 is over"):
        nano_frames(path)


def test_a_new_pixel_aspect_holds_from_its_own_keyframe():
    path = joined(Path("c.ts"), clip(Path("a.ts"), seconds=1), clip(Path("b.ts"), f"{H264} -vf setsar=3/2", 1))
    assert [frame.pixels.shape[1] for frame in nano_frames(path)[0]] == [160] * 10 + [240] * 10


def test_the_containers_crop_is_applied_unless_it_does_not_fit():
    whole = first_picture(clip(Path("a.mp4"), seconds=0.1))
    with_clean_aperture(Path("a.mp4"), 120, 80, 10, -4)
    assert np.array_equal(first_picture("a.mp4"), whole[16:96, 30:150])
    too_wide = DecodedFrame(av.VideoFrame.from_ndarray(whole, "rgb24"), crop=Crop(left=100, right=60))
    assert np.array_equal(displayed_rgb(too_wide), whole)

    def crop_left_and_bottom(data):  # They take the place of the track's colour element and interlacing flag.
        at = data.index(b"\x55\xb0", data.index(b"\xb0\x81\xa0\xba\x81\x78"))
        size = 3 + data[at + 2] - 128
        data[at - 3 : at + size] = b"\x54\xcc\x81\x14\x54\xaa" + bytes([128 + size - 4]) + (8).to_bytes(size - 4, "big")

    matroska = clip(Path("a.mkv"), f"{H264} -color_range tv -write_crc32 0", 0.1)
    assert np.array_equal(first_picture(edited(matroska, crop_left_and_bottom)), whole[:-8, 20:])


def test_interlaced_video_loses_its_combs():
    moving_bar = "-f lavfi -i color=black:s=160x120:r=20:d=0.4,geq=lum=16+219*between(X-16*N\\,0\\,30):cb=128:cr=128"
    ffmpeg(moving_bar, "-vf tinterlace=interleave_top,setfield=tff", H264, "-flags +ildct -crf 5", Path("a.ts"))
    with av.open("a.ts") as video:
        woven = next(video.decode(video=0)).to_ndarray(format="rgb24")
    combing = [np.abs(np.diff(pixels.astype(int), axis=0)).mean() for pixels in (woven, first_picture("a.ts"))]
    assert combing[0] > 30 and combing[1] < 2


@pytest.mark.parametrize("name", ["a.h264", "a.mkv"])
def test_deinterlacing_keeps_the_colours(name):
    Image.new("RGB", (64, 64), (40, 200, 90)).save("a.png")
    colours = "-vf scale=out_color_matrix=bt709:out_range=pc,setfield=tff -colorspace bt709 -color_range pc"
    ffmpeg("-i a.png", colours, H264, "-flags +ildct", Path(name))
    assert np.abs(first_picture(name) - np.array([40, 200, 90])).max() <= 3


def test_transparent_video_is_shown_on_white_and_a_colour_profile_does_no_harm():
    picture = Image.new("RGBA", (32, 32), (200, 0, 0, 0))
    picture.paste((0, 0, 200, 128), (16, 0, 32, 32))
    picture.save("a.png", icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    ffmpeg("-loop 1 -i a.png -frames:v 20 -c copy a.mov")
    frames, _ = nano_frames("a.mov")
    assert len(frames) == 20 and frames[-1].pixels[0, [0, -1]].tolist() == [[255, 255, 255], [127, 127, 227]]


@pytest.mark.parametrize(("transfer", "max_side"), [("smpte2084", None), ("arib-std-b67", 16)])
def test_hdr_gives_back_the_colours_that_it_was_made_from(transfer, max_side):
    Image.new("RGB", (64, 64), (180, 90, 50)).save("a.png")
    path = hdr_clip(Path("a.mp4"), transfer, source="-i a.png", nits=203)
    assert np.abs(first_picture(path, max_side=lambda: max_side) - np.array([180, 90, 50])).max() <= 5  # 10 bits of PQ


def test_decoded_frames_do_not_wait_for_the_garbage_collector():
    path = with_matrix(clip(Path("a.mp4")), ORIENTATIONS["mirrored"])
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        nano_frames(path)
        gc.collect()
        assert not [each for each in gc.garbage if isinstance(each, av.VideoFrame | av.CodecContext)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


@pytest.mark.parametrize(
    ("suffix", "options", "field"),
    [
        ("mp4", f"{H264} -refs 7 -x264-params cqm=jvt", "max_num_ref_frames"),
        ("ts", f"{H264} -refs 2 -profile:v baseline", "max_num_ref_frames"),
        ("mkv", f"{H264} -refs 9 -pix_fmt yuv444p", "max_num_ref_frames"),
        ("mp4", f"{H265}:ref=5:temporal-layers=1", "sps_max_dec_pic_buffering_minus1"),
        ("ts", H265, "sps_max_dec_pic_buffering_minus1"),
    ],
)
def test_reference_frames_are_read_as_ffmpeg_reads_them(suffix, options, field):
    path = clip(Path(f"a.{suffix}"), options, 0.2, size="150x110")
    trace = ffmpeg("-i", path, "-c copy -bsf:v trace_headers -f null -").stderr.decode()
    stated = [int(line.split()[-1]) for line in trace.splitlines() if field in line][-1]
    with av.open(str(path)) as video:
        decoder = video.streams.video[0].codec_context
        assert buffered_frames(decoder.name, decoder.extradata) == stated + 1
        for length in range(len(decoder.extradata)):
            assert buffered_frames(decoder.name, decoder.extradata[:length]) in (None, stated + 1)


@pytest.mark.parametrize("options", [f"{H264} -preset ultrafast -refs 6", f"{H265} -pix_fmt yuv420p10le", "-c:v mjpeg"])
def test_the_estimate_is_near_the_memory_that_a_decoder_takes(options):
    clip(Path("a.mkv"), options, 1, size="1280x720")
    script = Path(__file__).parents[2] / "benchmarks" / "decoder_memory.py"
    measured, estimate = map(int, subprocess.check_output([sys.executable, script, "--measure", "a.mkv"]).split())
    assert abs(estimate - measured) < 0.15 * measured + 500_000
