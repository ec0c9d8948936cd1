"""The quick part of benchmarks/against_ffmpeg.py."""

import pytest

from tests.support.clips import CASES, compare
from tests.support.tools import require_program


@pytest.mark.parametrize("case", [case for case in CASES if case.is_quick], ids=lambda case: case.name)
def test_frames_times_and_pixels_agree_with_ffmpeg(tmp_path, case):
    require_program("ffmpeg")
    result = compare(case.make(tmp_path), is_hdr=case.kind == "HDR")
    assert result.agrees, result
    assert len(result.problems) == (case.kind == "Damage")
