"""Measures the memory that video decoders hold, beside nano's estimate. It needs the ffmpeg program to make clips."""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

SIZES = {"720p": "1280x720", "1080p": "1920x1080", "4K": "3840x2160"}
X264 = "-c:v libx264 -preset ultrafast -coder cabac"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none"
ENCODINGS = {
    "H.264, 1 reference": f"{X264} -refs 1",
    "H.264, 4 references, B-frames": f"{X264} -refs 4 -bf 3",
    "H.264, 8 references": f"{X264} -refs 8",
    "H.264 10-bit, B-frames": f"{X264} -refs 4 -bf 3 -pix_fmt yuv420p10le",
    "H.265, 1 reference": f"{X265}:ref=1:bframes=0",
    "H.265, B-frames": f"{X265}:ref=3",
    "H.265 10-bit, 1 reference": f"{X265}:ref=1:bframes=0 -pix_fmt yuv420p10le",
    "H.265 10-bit, B-frames": f"{X265}:ref=3 -pix_fmt yuv420p10le",
    "MJPEG 4:2:0": "-c:v mjpeg -q:v 5 -pix_fmt yuvj420p",
    "MJPEG 4:2:2": "-c:v mjpeg -q:v 5 -pix_fmt yuvj422p",
    "MPEG-4": "-c:v mpeg4 -q:v 5 -bf 2",
    "VP9": "-c:v libvpx-vp9 -deadline realtime -cpu-used 8",
    "AV1": "-c:v libsvtav1 -preset 12",
}


def anonymous_bytes() -> int:
    """Returns the process's resident memory without its libraries' code, which all cameras share."""
    return 1024 * int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(path: str) -> tuple[int, int]:
    """Returns the most memory that decoding a file added to this process, and the estimate."""
    from nano.media.video.decoding import decode_packet, decoder_bytes, open_video

    before = anonymous_bytes()
    most = 0
    with open_video(path) as (video, stream):
        for packet in video.demux(stream):
            for decoded in decode_packet(packet):
                most = max(most, anonymous_bytes() - before)
                estimate = decoder_bytes(stream, decoded)
    return most, estimate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=Path, help="a folder that keeps the clips for another run")
    parser.add_argument("--measure", metavar="FILE", help="measure only this file")
    args = parser.parse_args()
    if args.measure:
        print(*measure(args.measure))
        return
    print("| Measured / estimated, MB |", " | ".join(SIZES), "|\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        for name, encoding in ENCODINGS.items():
            cells = []
            for size in SIZES.values():
                clip = (args.clips or Path(temporary)) / (re.sub(r"\W", "", name + size) + ".mkv")
                if not clip.exists():
                    source = f"-v error -f lavfi -i testsrc2=s={size}:r=25:d=0.8"
                    subprocess.run(
                        ["ffmpeg", *source.split(), *encoding.split(), clip], check=True, capture_output=True
                    )
                output = subprocess.check_output([sys.executable, __file__, "--measure", clip])
                measured, estimate = (int(value) / 1e6 for value in output.split())
                cells.append(f"{measured:.0f} / {estimate:.0f} ({estimate / measured - 1:+.0%})")
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
