"""Compares nano's frames, times and pixels with those of the ffmpeg program, over generated clips or given files.

Run it from the repository's root, as `python -m benchmarks.against_ffmpeg`.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import av

from tests.support.clips import CASES, Comparison, compare, ffmpeg


def print_summary(results: dict[str, list[Comparison]]) -> None:
    print("\n| Kind | Clips that agree | Frames | Largest time error | Largest pixel error |\n|---|---|---|---|---|")
    for kind, found in results.items():
        agreeing = sum(each.agrees for each in found)
        frames = sum(each.frames for each in found)
        time_error = max(each.time_error for each in found)
        pixel_error = max(each.pixel_error for each in found)
        print(f"| {kind} | {agreeing} of {len(found)} | {frames:,} | {1000 * time_error:.1f} ms | {pixel_error:.2f} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="videos to compare, instead of the generated clips")
    parser.add_argument("--only", default="", metavar="TEXT", help="take the clips with this in their kind or name")
    args = parser.parse_args()
    print(ffmpeg("-version").stdout.decode().split(" Copyright")[0], "against PyAV", av.__version__)
    results = defaultdict(list)

    def record(kind: str, name: str, result: Comparison) -> None:
        results[kind].append(result)
        print("agrees " if result.agrees else "DIFFERS", f"{kind}: {name}", "" if result.agrees else result, flush=True)
        for problem in result.problems:
            print("       ", problem)

    for file in args.files:
        record("Files", file.name, compare(file))
    for case in [] if args.files else CASES:
        if args.only in f"{case.kind}: {case.name}":
            with tempfile.TemporaryDirectory() as folder:
                record(case.kind, case.name, compare(case.make(Path(folder)), is_hdr=case.kind == "HDR"))
    print_summary(results)
    return int(not all(each.agrees for found in results.values() for each in found))


if __name__ == "__main__":
    sys.exit(main())
