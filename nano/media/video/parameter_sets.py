"""Reads from an H.264 or H.265 sequence parameter set (SPS) how many frames its decoder keeps. PyAV does not say."""

from functools import lru_cache

from nano.media.video.nal_units import header_units

_H264_PROFILES_WITH_CHROMA_FORMAT = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)
_MOST_FRAMES = 16


class _Bits:
    """Reads the fields of a NAL unit. Reading past its end raises ValueError."""

    def __init__(self, unit: bytes) -> None:
        payload = unit[:1024].replace(b"\0\0\3", b"\0\0")
        self._bits = "".join(f"{byte:08b}" for byte in payload)
        self._at = 0

    def read(self, count: int) -> int:
        self._at += count
        if self._at > len(self._bits):
            raise ValueError
        return int("0" + self._bits[self._at - count : self._at], 2)

    def golomb(self) -> int:
        """Reads an unsigned exponential Golomb code."""
        zeros = self._bits.index("1", self._at) - self._at
        return self.read(2 * zeros + 1) - 1

    def skip_golombs(self, count: int) -> None:
        for _ in range(count):
            self.golomb()


def _skip_scaling_list(bits: _Bits, size: int) -> None:
    scale = 8
    for _ in range(size):
        code = bits.golomb()
        change = (code + 1) // 2 if code % 2 else -code // 2
        scale = (scale + change) % 256
        if not scale:
            return


def _h264_frames(bits: _Bits) -> int:
    """Returns max_num_ref_frames, with one more for the frame being decoded (ITU-T H.264, 7.3.2.1.1)."""
    bits.read(8)  # the unit's header
    profile = bits.read(8)
    bits.read(16)  # constraints and level
    bits.golomb()  # the set's id
    if profile in _H264_PROFILES_WITH_CHROMA_FORMAT:
        is_444 = bits.golomb() == 3
        bits.read(1 if is_444 else 0)
        bits.skip_golombs(2)  # bit depths
        bits.read(1)
        if bits.read(1):
            for index in range(12 if is_444 else 8):
                if bits.read(1):
                    _skip_scaling_list(bits, 16 if index < 6 else 64)
    bits.golomb()  # the length of frame numbers
    order_type = bits.golomb()
    if order_type == 0:
        bits.golomb()
    elif order_type == 1:
        bits.read(1)
        bits.skip_golombs(2)
        bits.skip_golombs(bits.golomb())
    return bits.golomb() + 1


def _h265_frames(bits: _Bits) -> int:
    """Returns the size of the decoded picture buffer for the highest sub-layer (ITU-T H.265, 7.3.2.2)."""
    bits.read(20)  # the unit's header, and the id of the video parameter set
    more_layers = bits.read(3)
    bits.read(1 + 96)  # nesting, and the general profile, tier and level
    present = [(bits.read(1), bits.read(1)) for _ in range(more_layers)]
    bits.read(2 * (8 - more_layers) if more_layers else 0)
    for has_profile, has_level in present:
        bits.read(88 * has_profile + 8 * has_level)
    bits.golomb()  # the set's id
    is_444 = bits.golomb() == 3
    bits.read(1 if is_444 else 0)
    bits.skip_golombs(2)  # width and height
    if bits.read(1):
        bits.skip_golombs(4)  # the conformance window
    bits.skip_golombs(3)  # bit depths, and the length of order counts
    if bits.read(1):
        bits.skip_golombs(3 * more_layers)
    return bits.golomb() + 1


@lru_cache(maxsize=16)
def buffered_frames(codec: str, extradata: bytes | None) -> int | None:
    """Returns the number of frames that a decoder of "h264" or "hevc" keeps, or None if the header does not say."""
    try:
        for unit in header_units(codec, extradata or b""):
            if codec == "h264" and unit[0] & 31 == 7:
                return min(_h264_frames(_Bits(unit)), _MOST_FRAMES + 1)
            if codec == "hevc" and unit[0] >> 1 == 33:
                return min(_h265_frames(_Bits(unit)), _MOST_FRAMES + 1)
    except ValueError:
        return None
    return None
