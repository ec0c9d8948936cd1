"""Splits H.264 and H.265 into NAL units, and joins them so that each keyframe can be decoded by itself."""

_START_CODE = b"\0\0\1"
_PARAMETER_SETS = {"h264": (7, 8), "hevc": (32, 33, 34)}
"""The types of the units that a decoder needs before any picture, in the order in which it needs them."""
_DELIMITER = {"h264": 9, "hevc": 35}
_LENGTH_SIZE_AT = {"h264": 4, "hevc": 21}
"""The byte of an avcC or hvcC record that says how many bytes each unit's length has."""
_HVCC_ARRAYS_AT = 23
_H264_IDR = 5


def _split_at_start_codes(data: bytes) -> list[bytes]:
    units = (unit.rstrip(b"\0") for unit in data.split(_START_CODE)[1:])
    return [unit for unit in units if unit]


def _split_by_lengths(data: bytes, at: int, length_size: int, most: int) -> tuple[list[bytes], int]:
    """Returns up to `most` units that each follow their length, and the offset after them."""
    units = []
    for _ in range(most):
        start = at + length_size
        if start >= len(data):
            break
        at = start + int.from_bytes(data[at:start], "big")
        units.append(data[start:at])
    return [unit for unit in units if unit], at


def header_units(codec: str, extradata: bytes) -> list[bytes]:
    """Returns the NAL units of a stream's header, which has start codes, or is an MP4's avcC or hvcC record."""
    if extradata.startswith(b"\0"):
        return _split_at_start_codes(extradata)
    if codec == "h264":
        sequence_sets, at = _split_by_lengths(extradata, 6, 2, int.from_bytes(extradata[5:6], "big") & 31)
        picture_sets, _ = _split_by_lengths(extradata, at + 1, 2, int.from_bytes(extradata[at : at + 1], "big"))
        return sequence_sets + picture_sets
    units = []
    at = _HVCC_ARRAYS_AT
    while at + 3 < len(extradata):
        array, at = _split_by_lengths(extradata, at + 3, 2, int.from_bytes(extradata[at + 1 : at + 3], "big"))
        units += array
    return units


class AnnexB:
    """Rewrites one stream's packets with start codes, and with the latest parameter sets before each keyframe.

    Cameras send those with each keyframe, only once, or only in the stream's header.
    """

    def __init__(self, codec: str, extradata: bytes | None) -> None:
        self._codec = codec
        self._sets: dict[int, list[bytes]] = {kind: [] for kind in _PARAMETER_SETS[codec]}
        self._length_size = 0
        """The bytes of the length before each unit of a packet, or 0 if units follow start codes."""
        self.read_header(extradata or b"")

    def read_header(self, extradata: bytes) -> None:
        at = _LENGTH_SIZE_AT[self._codec]
        is_record = len(extradata) > at and not extradata.startswith(b"\0")
        self._length_size = (extradata[at] & 3) + 1 if is_record else 0
        self._remember_sets(header_units(self._codec, extradata))

    @property
    def has_parameter_sets(self) -> bool:
        return all(self._sets.values())

    def _type_of(self, unit: bytes) -> int:
        return unit[0] & 31 if self._codec == "h264" else unit[0] >> 1 & 63

    def _remember_sets(self, units: list[bytes]) -> None:
        for kind in self._sets:
            if found := [unit for unit in units if self._type_of(unit) == kind]:
                self._sets[kind] = found

    def _split(self, data: bytes) -> list[bytes]:
        if self._length_size:
            return _split_by_lengths(data, 0, self._length_size, len(data))[0]
        return _split_at_start_codes(data)

    def is_whole(self, data: bytes) -> bool:
        """Returns whether a packet's units and their lengths fill it. With start codes, that cannot be told."""
        if not self._length_size:
            return True
        units, end = _split_by_lengths(data, 0, self._length_size, len(data))
        return bool(units) and end <= len(data)

    def may_open_gop(self, keyframe: bytes) -> bool:
        """Returns whether an H.264 keyframe is no IDR picture, so that later pictures may name earlier ones."""
        return self._codec == "h264" and _H264_IDR not in map(self._type_of, self._split(keyframe))

    def convert(self, data: bytes, is_keyframe: bool) -> bytes:
        if not self._length_size and not is_keyframe and self.has_parameter_sets:
            return data
        units = self._split(data)
        self._remember_sets(units)
        if is_keyframe:
            left_out = (*self._sets, _DELIMITER[self._codec])
            picture = [unit for unit in units if self._type_of(unit) not in left_out]
            units = [unit for sets in self._sets.values() for unit in sets] + picture
        return (b"\0" + _START_CODE).join([b"", *units])
