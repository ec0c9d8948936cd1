"""Generated video files, and a comparison of what nano and the ffmpeg program see in them."""

import io
import math
import re
import struct
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image

from nano_vision.address import parse_address
from nano_vision.video_files import video_frames

H264 = "-c:v libx264 -preset veryfast -g 10 -sc_threshold 0 -pix_fmt yuv420p"
H265 = "-c:v libx265 -preset ultrafast -pix_fmt yuv420p -x265-params log-level=none:keyint=10:pools=none"
SOUND = "-f lavfi -i sine=d=3"
SOFT = "gblur=sigma=5:planes=6"
"""Blurs the colour planes. When they scale, FFmpeg's releases put colour samples up to half a pixel apart."""
_HDR_SOURCE = "-f lavfi -i testsrc2=s=480x360:r=10:d=0.3,gblur=sigma=9"
ORIENTATIONS = {
    "upright": (1, 0, 0, 1),
    "turned right": (0, 1, -1, 0),
    "upside down": (-1, 0, 0, -1),
    "turned left": (0, -1, 1, 0),
    "mirrored": (-1, 0, 0, 1),
    "flipped": (1, 0, 0, -1),
    "transposed": (0, 1, 1, 0),
    "transversed": (0, -1, -1, 0),
}
TONE_MAP = (
    "zscale=t=linear:npl=203:agamma=0,format=gbrpf32le,zscale=p=bt709,"
    "tonemap=mobius:param=0.5:desat=0:peak=49.26,zscale=t=bt709:agamma=0,format=gbrp,"
)
"""The filters with which ffmpeg maps HDR by nearly the same curve as nano."""


def ffmpeg(*arguments, check=True):
    """Runs ffmpeg. Texts are split at spaces, and paths are not."""
    words = [word for each in arguments for word in (each.split() if isinstance(each, str) else [each])]
    result = subprocess.run(["ffmpeg", "-hide_banner", "-nostdin", "-y", *words], capture_output=True)
    assert not (check and result.returncode), result.stderr.decode(errors="replace")[-1000:]
    return result


def clip(path, options=H264, seconds=3, rate=10, size="160x120"):
    """Writes a moving test picture, in which every frame differs from the others."""
    ffmpeg(f"-f lavfi -i testsrc2=s={size}:r={rate}:d={seconds}", options, "-threads 1", path)
    return path


def hdr_clip(path, transfer, options="", source=_HDR_SOURCE, nits=400):
    """Writes 10-bit BT.2020 video, in which the source's white has the given brightness."""
    to_hdr = f"zscale=tin=bt709:pin=bt709:t={transfer}:p=bt2020:m=bt2020nc:r=tv:npl={nits}:agamma=0"
    tags = f"-color_trc {transfer} -color_primaries bt2020 -colorspace bt2020nc"
    ffmpeg(source, f"-vf format=gbrp,{to_hdr},format=yuv420p10le", H265, "-pix_fmt yuv420p10le", tags, options, path)
    return path


def edited(path, edit):
    data = bytearray(path.read_bytes())
    path.write_bytes(edit(data) or data)
    return path


def joined(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def cut(path, share):
    return edited(path, lambda data: data[: int(len(data) * share)])


def packet_places(path):
    with av.open(str(path)) as video:
        return [(packet.pos, packet.size) for packet in video.demux(video=0) if packet.size]


def zeroed(path, *numbers, keep=0.0):
    """Overwrites video packets with zeros, after the share of each that is kept."""
    places = packet_places(path)

    def edit(data):
        for start, size in (places[number] for number in numbers):
            kept = int(size * keep)
            data[start + kept : start + size] = bytes(size - kept)

    return edited(path, edit)


def with_matrix(path, matrix):
    """Sets the display matrix of an MP4's first track."""

    def edit(data):
        a, b, c, d = (round(value * 65536) for value in matrix)
        struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, a, b, 0, c, d)

    return edited(path, edit)


def with_clean_aperture(path, width, height, right_shift=0, down_shift=0):
    """Adds a `clap` box to an H.264 MP4 that has one track and its index at the end."""
    box = struct.pack(">I4s4IiIiI", 40, b"clap", width, 1, height, 1, right_shift, 1, down_shift, 1)

    def edit(data):
        at = data.rindex(b"moov")
        for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
            at = data.index(name, at)
            struct.pack_into(">I", data, at - 4, struct.unpack_from(">I", data, at - 4)[0] + len(box))
        data[at + 82 : at + 82] = box

    return edited(path, edit)


def remuxed(source, path, before="", after=""):
    ffmpeg(before, "-i", source, "-c copy", after, path)
    return path


def latin1_tags(path):
    """Writes a clip whose title, stream title and chapter title are not UTF-8."""
    chapters = path.with_suffix(".txt")
    chapters.write_text(";FFMETADATA1\ntitle=Entr_e\n[CHAPTER]\nTIMEBASE=1/1\nSTART=0\nEND=1\ntitle=Entr_e\n")
    source = "-f lavfi -i testsrc2=s=160x120:r=10:d=1 -i"
    tags = "-map_metadata 1 -metadata:s:v title=Entr_e -metadata:s:v handler_name=Entr_e"
    ffmpeg(source, chapters, H264, "-bf 0", tags, path)
    return edited(path, lambda data: data.replace(b"Entr_e", "Entrée".encode("latin-1")))


def _second_video(size):
    return f"-f lavfi -i testsrc=s={size}:r=10:d=3 -map 0 -map 1"


def _cases():
    """Yields a kind, a name, and a function that writes the clip into a folder. A * marks those that the tests run."""

    def plain(name, options=H264, **source):
        return lambda folder: clip(folder / name, options, **source)

    def then(make, change, *arguments, **options):
        return lambda folder: change(make(folder), *arguments, **options)

    def copied(make, name, before="", after=""):
        return lambda folder: remuxed(make(folder), folder / name, before, after)

    def chain(name, *makers):
        return lambda folder: joined(folder / name, *(make(folder) for make in makers))

    mjpeg = "-c:v mjpeg -q:v 3"
    codecs = {
        "H.264": (H264, "*mp4 mov mkv ts m2ts flv *avi nut 3gp"),
        "H.265": (H265, "mp4 *mkv ts"),
        "MPEG-4": ("-c:v mpeg4 -bf 2 -g 10 -q:v 3", "mp4 avi mkv ts"),
        "MPEG-2": ("-c:v mpeg2video -bf 2 -g 10 -q:v 3 -r 25", "mpg ts vob mxf"),
        "MJPEG": (mjpeg, "*avi mov mkv"),
        "VP8": ("-c:v libvpx -g 10 -deadline realtime", "webm"),
        "VP9": ("-c:v libvpx-vp9 -g 10 -deadline realtime", "webm mp4 ivf"),
        "AV1": ("-c:v libaom-av1 -g 10 -cpu-used 8 -usage realtime", "mp4 mkv"),
        "WMV": ("-c:v wmv2 -q:v 3", "wmv"),
        "ProRes": ("-c:v prores", "mov"),
        "FFV1": ("-c:v ffv1", "mkv"),
        "PNG": ("-c:v png", "mov"),
        "Uncompressed": ("-c:v rawvideo -pix_fmt bgr24", "avi"),
        "Y4M": ("", "y4m"),
    }
    for codec, (options, suffixes) in codecs.items():
        for suffix in suffixes.split():
            yield "Codecs and containers", f"{codec} in {suffix}", plain(f"a.{suffix.strip('*')}", options)
    yield "Codecs and containers", "fragmented MP4", plain("a.mp4", f"{H264} -movflags frag_keyframe+empty_moov")

    yield "Streams and tags", "with sound", plain("a.mp4", f"{SOUND} {H264}")
    yield "Streams and tags", "TS with sound", plain("a.ts", f"{SOUND} {H264}")
    yield "Streams and tags", "longer sound", plain("a.mkv", f"{SOUND} {H264} -c:a pcm_s16le", seconds=1)
    both = "-disposition:v:0 0 -disposition:v:1 0"
    yield "Streams and tags", "*larger second stream", plain("a.ts", f"{_second_video('320x240')} {H264} {both}")
    default = "-disposition:v:0 0 -disposition:v:1 default"
    yield "Streams and tags", "*smaller default stream", plain("a.mkv", f"{_second_video('80x60')} {H264} {default}")
    cover = f"-f lavfi -i color=red:s=3000x2000:r=1:d=1 -map 1 -map 0 {H264} -c:v:0 mjpeg -pix_fmt:v:0 yuvj420p"
    yield "Streams and tags", "*cover art", plain("a.mp4", f"{cover} -disposition:v:0 attached_pic")
    for suffix in ("*avi", "*mkv", "mp4", "flv"):
        name = f"a.{suffix.strip('*')}"
        yield "Streams and tags", f"Latin-1 tags in {suffix}", lambda folder, name=name: latin1_tags(folder / name)
    larger = plain("b.ts", size="320x180")
    yield "Streams and tags", "size change", chain("c.ts", plain("a.ts"), larger)
    yield (
        "Streams and tags",
        "MJPEG size change",
        chain("c.mjpeg", plain("a.mjpeg", mjpeg), plain("b.mjpeg", mjpeg, size="96x64")),
    )

    no_b = plain("a.mp4", f"{H264} -bf 0")
    indexed = f"{H264} -movflags faststart"
    yield "Damage", "*one packet", then(no_b, zeroed, 15)
    yield "Damage", "*first packet", then(no_b, zeroed, 0)
    yield "Damage", "a keyframe", then(no_b, zeroed, 10)
    yield "Damage", "last packet", then(no_b, zeroed, 29)
    yield "Damage", "five packets", then(no_b, zeroed, 12, 13, 14, 15, 16)
    yield "Damage", "half a packet", then(no_b, zeroed, 15, keep=0.5)
    yield "Damage", "among B-frames", then(plain("a.mp4"), zeroed, 13)
    yield "Damage", "H.265", then(plain("a.mp4", f"{H265}:bframes=0"), zeroed, 19)
    yield "Damage", "*MJPEG", then(plain("a.mov", mjpeg), zeroed, 0, 7)
    yield "Damage", "MPEG-4", then(plain("a.mp4", "-c:v mpeg4 -g 10"), zeroed, 15)
    yield "Damage", "VP9", then(plain("a.mp4", codecs["VP9"][0]), zeroed, 19)
    yield "Damage", "Matroska block", then(plain("a.mkv", f"{H264} -bf 0 -cluster_time_limit 500"), zeroed, 15)
    yield "Damage", "TS without its start", then(plain("a.ts"), edited, lambda data: data[188 * 30 :])
    yield "Damage", "MP4 cut short", then(plain("a.mp4", indexed), cut, 0.6)
    yield "Damage", "Matroska cut short", then(plain("a.mkv"), cut, 0.6)
    yield "Damage", "AVI cut short", then(plain("a.avi", "-c:v mpeg4"), cut, 0.6)
    yield "Damage", "TS cut short", then(plain("a.ts", f"{H264} -bf 0"), cut, 0.6)

    short = plain("a.mp4", seconds=0.3)
    for name, matrix in ORIENTATIONS.items():
        yield "Turns and mirrors", f"*{name}", then(short, with_matrix, matrix)
    tilted = (math.cos(0.5), math.sin(0.5), -math.sin(0.5), math.cos(0.5))
    yield (
        "Turns and mirrors",
        "tilted",
        then(
            plain("a.mp4", f"{H264} -vf drawbox=c=black,gblur=sigma=5", seconds=0.3, size="640x480"),
            with_matrix,
            tilted,
        ),
    )
    yield "Turns and mirrors", "turned, in Matroska", copied(then(short, with_matrix, (0, 1, -1, 0)), "b.mkv")

    wide = plain("a.mp4", f"{H264} -vf {SOFT},setsar=2", seconds=0.3, size="480x360")
    yield "Aspect and crop", "*wide pixels", wide
    yield "Aspect and crop", "narrow pixels", plain("a.ts", f"{H264} -vf {SOFT},setsar=8/9")
    yield "Aspect and crop", "raw stream", plain("a.h264", f"{H264} -vf {SOFT},setsar=4/3")
    for suffix in ("*mkv", "mp4", "avi"):
        name = f"b.{suffix.strip('*')}"
        yield (
            "Aspect and crop",
            f"overridden by {suffix}",
            copied(plain("a.mp4", f"{H264} -bf 0 -vf {SOFT},setsar=2"), name, after="-aspect 1:1"),
        )
    yield "Aspect and crop", "*wide and turned", then(wide, with_matrix, ORIENTATIONS["turned right"])
    yield "Aspect and crop", "odd size", plain("a.mkv", "-vf format=yuv444p,crop=157:113 -c:v ffv1", seconds=0.3)
    yield "Aspect and crop", "codec's crop", plain("a.mp4", size="150x110")
    aperture = then(short, with_clean_aperture, 120, 80, 10, -4)
    yield "Aspect and crop", "MP4's crop", aperture
    yield "Aspect and crop", "Matroska's crop", copied(aperture, "b.mkv")
    yield "Aspect and crop", "cropped and turned", then(aperture, with_matrix, ORIENTATIONS["turned left"])

    for matrix, tag in (("bt601", "smpte170m"), ("bt709", "bt709"), ("bt2020", "bt2020nc")):
        for levels in ("tv", "pc"):
            options = f"-vf scale=out_color_matrix={matrix}:out_range={levels} -colorspace {tag} -color_range {levels}"
            yield "Colour", f"*{matrix} {levels}", plain("a.mkv", f"{options} -c:v ffv1", seconds=0.3)
    yield "Colour", "unspecified HD", plain("a.mp4", seconds=0.3, size="1280x720")
    for format in ("*gray", "gray10le", "yuvj420p", "yuv422p", "yuv444p", "*yuv420p10le"):
        yield "Colour", format, plain("a.mp4", f"{H264} -vf {SOFT} -pix_fmt {format.strip('*')}", seconds=0.3)
    for format in ("*gray", "gray16le", "nv12", "yuyv422", "rgb48le", "pal8", "monob"):
        yield "Colour", f"raw {format}", plain("a.nut", f"-c:v rawvideo -pix_fmt {format.strip('*')}", seconds=0.3)
    yield "HDR", "*PQ", lambda folder: hdr_clip(folder / "a.mp4", "smpte2084")
    yield "HDR", "*HLG", lambda folder: hdr_clip(folder / "a.mp4", "arib-std-b67")
    yield "HDR", "PQ at 4000 nits", lambda folder: hdr_clip(folder / "a.mkv", "smpte2084", nits=4000)
    yield "HDR", "PQ in VP9", lambda folder: hdr_clip(folder / "a.webm", "smpte2084", "-c:v libvpx-vp9")
    phone = then(lambda folder: hdr_clip(folder / "a.mov", "arib-std-b67", "-tag:v hvc1"), with_matrix, (0, 1, -1, 0))
    yield "HDR", "HLG, turned, as from a phone", phone

    def offset(name, seconds, options=H264):
        return plain(name, f"{options} -output_ts_offset {seconds}")

    variable = f"{H264} -vf select=lt(mod(n\\,10)\\,3)+gt(n\\,24) -fps_mode vfr"
    yield "Clocks", "*restart", chain("c.ts", plain("a.ts"), plain("b.ts", seconds=2))
    yield "Clocks", "three restarts", chain("c.ts", *[plain("a.ts", seconds=1)] * 4)
    yield (
        "Clocks",
        "restart at another rate",
        chain("c.ts", plain("a.ts", f"{H264} -bf 0"), plain("b.ts", f"{H264} -bf 0", rate=25)),
    )
    yield "Clocks", "restart in H.265", chain("c.ts", *[plain("a.ts", H265)] * 2)
    yield "Clocks", "restart in MPEG-PS", chain("c.mpg", *[plain("a.mpg", codecs["MPEG-2"][0])] * 2)
    yield "Clocks", "*jump ahead", chain("c.ts", plain("a.ts"), offset("b.ts", 5000))
    yield "Clocks", "jump back", chain("c.ts", offset("a.ts", 5000), plain("b.ts"))
    yield (
        "Clocks",
        "gap of 4 s",
        chain("c.ts", plain("a.ts"), offset("b.ts", 7, f"{H264} -mpegts_flags initial_discontinuity")),
    )
    yield "Clocks", "*wrap", offset("a.ts", 2**33 / 90000 - 3)
    for suffix in ("ts", "*mkv", "mp4", "flv"):
        yield "Clocks", f"late start in {suffix}", offset(f"a.{suffix.strip('*')}", 100)
    yield "Clocks", "*negative start", offset("a.mp4", -1)
    yield (
        "Clocks",
        "*video after sound",
        plain("a.mkv", f"{SOUND} {H264} -c:a pcm_s16le -vf setpts=PTS+1/TB -fps_mode passthrough"),
    )
    yield "Clocks", "*edit list", copied(plain("a.mp4"), "b.mp4", before="-ss 0.45")
    for suffix in ("*mp4", "mkv", "ts"):
        yield "Clocks", f"variable rate in {suffix}", plain(f"a.{suffix.strip('*')}", variable)
    yield "Clocks", "dropped frames in AVI", plain("a.avi", f"{variable} -c:v mpeg4")
    yield "Clocks", "a minute's gap in mkv", plain("a.mkv", f"{H264} -vf setpts=PTS+gte(N\\,15)*60/TB -fps_mode vfr")
    yield "Clocks", "time lapse in TS", plain("a.ts", f"{H264} -bf 0", rate="1/2", seconds=20)
    yield "Clocks", "29.97 a second", plain("a.mp4", rate="30000/1001")
    yield "Clocks", "open GOPs", plain("a.mp4", f"{H264} -x264-params open-gop=1:b-adapt=0")
    yield "Clocks", "open GOPs in TS", plain("a.ts", f"{H264} -x264-params open-gop=1:b-adapt=0")
    yield "Clocks", "open GOPs in H.265", plain("a.mkv", f"{H265}:b-adapt=0:bframes=3")
    yield "Clocks", "*intra refresh", plain("a.mkv", f"{H264} -bf 0 -intra-refresh 1")
    yield "Clocks", "*raw H.264", plain("a.h264")
    yield "Clocks", "raw H.264 at 60 a second", plain("a.h264", rate=60, seconds=1)
    yield "Clocks", "raw H.265", plain("a.h265", H265, rate=15)
    yield "Clocks", "*raw MJPEG", plain("a.mjpeg", mjpeg)
    yield "Clocks", "raw MPEG-2", plain("a.m2v", f"{codecs['MPEG-2'][0]} -r 30")


@dataclass(frozen=True)
class Case:
    kind: str
    name: str
    make: object
    is_quick: bool


CASES = [Case(kind, name.replace("*", ""), make, "*" in name) for kind, name, make in _cases()]


def nano_frames(path, interval=0, **options):
    """Returns a file's frames as nano reads them, and the problems that it reports."""
    problems = []
    address = parse_address(str(path))
    return list(video_frames(address, threading.Event(), interval, on_problem=problems.append, **options)), problems


def ffmpeg_frames(path, filters=""):
    """Returns the time and pixels of each frame that the ffmpeg program shows, with its pixels made square."""
    square = "scale=round(iw*sar):ih:eval=frame,format=rgb24"
    output = "-an -sn -fps_mode passthrough -enc_time_base 1/90000 -noautoscale -f rawvideo -"
    result = ffmpeg("-nostats -threads 1 -i", Path(path), f"-vf {filters}{square},showinfo", output, check=False)
    pixels = io.BytesIO(result.stdout)
    frames = []
    for time, width, height in re.findall(rb"pts_time:(\S+) .* s:(\d+)x(\d+)", result.stderr):
        shape = int(height), int(width), 3
        frames.append((float(time), np.frombuffer(pixels.read(math.prod(shape)), np.uint8).reshape(shape)))
    return frames


def pixel_error(pixels, reference):
    """Returns the mean difference of two pictures in levels of 255, or infinity if their shapes are not alike."""
    height, width, _ = pixels.shape
    if not math.isclose(width / height, reference.shape[1] / reference.shape[0], rel_tol=0.01):
        return math.inf
    smaller = min((width, height), reference.shape[1::-1])
    ours, theirs = (np.asarray(Image.fromarray(each).resize(smaller), float) for each in (pixels, reference))
    return float(np.abs(ours - theirs).mean())


@dataclass(frozen=True)
class Comparison:
    frames: int
    reference_frames: int
    time_error: float
    pixel_error: float
    """The mean difference in the frame that differs most."""
    spans_are_exact: bool
    """Whether reading from a start to an end gives just those frames of the whole file, with their times."""
    problems: list

    @property
    def agrees(self):
        same_frames = self.frames == self.reference_frames
        return same_frames and self.time_error <= 0.001 and self.pixel_error <= 2 and self.spans_are_exact


def _span_is_exact(path, frames, first, last, is_damaged):
    start = (frames[first - 1].time + frames[first].time) / 2 if first % 2 else frames[first].time
    span, problems = nano_frames(path, start=start, end=frames[last].time)
    same_times = [frame.time for frame in span] == [frame.time for frame in frames[first:last]]
    same_pixels = all(np.array_equal(a.pixels, b.pixels) for a, b in zip(span, frames[first:], strict=False))
    # How damage is concealed depends on what was decoded before.
    return same_times and (is_damaged or (same_pixels and not problems))


def compare(path, is_hdr=False):
    frames, problems = nano_frames(path)
    reference = ffmpeg_frames(path, TONE_MAP * is_hdr)
    pairs = list(zip(frames, reference, strict=False))
    last = len(frames) - 1
    starts = {min(round(last * share), last - 1) for share in (0.1, 0.33, 0.45, 0.69, 0.8, 1)}
    return Comparison(
        len(frames),
        len(reference),
        max((abs(frame.time - time) for frame, (time, _) in pairs), default=math.inf),
        max((pixel_error(frame.pixels, pixels) for frame, (_, pixels) in pairs), default=math.inf),
        all(_span_is_exact(path, frames, first, min(first + 4, last), bool(problems)) for first in starts),
        problems,
    )
