"""Subtitles, as FFmpeg reads them back."""

import io

import av
import pytest

from nano.speech.transcript import Segment, Transcript

SEGMENTS = (Segment(0.5, 59.9996, " One\n\ntwo."), Segment(36_000.02, 36_001.5, " Tom & Jerry --> 東京"))
TRANSCRIPT = Transcript(SEGMENTS, "en", 36_002)


@pytest.mark.parametrize(("form", "arrow"), [("srt", "→"), ("vtt", "-->")])
def test_ffmpeg_reads_the_subtitles(form, arrow):
    with av.open(io.BytesIO(getattr(TRANSCRIPT, form)().encode())) as file:
        packets = [packet for packet in file.demux() if packet.size]
        times = [(packet.pts, packet.pts + packet.duration) for packet in packets]
        texts = [packet.decode()[0].dialogue.decode() for packet in packets]
        assert file.format.name.endswith(form)
    assert times == [(500, 60_000), (36_000_020, 36_001_500)]
    assert texts == ["One two.", f"Tom & Jerry {arrow} 東京"]


def test_segments_are_joined_as_their_language_has_it():
    assert Transcript((Segment(0, 1, " Go"), Segment(1, 2, " on.")), "en", 2).text == "Go on."
    assert Transcript((Segment(0, 1, "東"), Segment(1, 2, "京")), "ja", 2).text == "東京"
    nothing = Transcript((), None, 2)
    assert (nothing.text, nothing.srt(), nothing.vtt()) == ("", "", "WEBVTT\n\n")
