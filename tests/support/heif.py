"""Writes HEIF files as phones do: a grid of HEVC tiles, with properties that crop, turn and mirror it."""

import io
import struct
import subprocess

import av
import numpy as np

from tests.support.tools import require_program

VERSION_0 = bytes(4)


def box(kind, *parts):
    return struct.pack(">I4s", 8 + sum(map(len, parts)), kind) + b"".join(parts)


def turn_left(quarters):
    return box(b"irot", bytes([quarters]))


def mirror(left_right):
    return box(b"imir", bytes([left_right]))


def crop(width, height, centre_x, centre_y):
    return box(b"clap", struct.pack(">8i", width, 1, height, 1, centre_x, 1, centre_y, 1))


def colours(primaries=1, transfer=13, matrix=6, full_range=True):
    return box(b"colr", b"nclx", struct.pack(">3HB", primaries, transfer, matrix, 128 * full_range))


def encode_tiles(tiles, pixel_format="yuv420p", scale="out_color_matrix=bt601:out_range=pc"):
    """Returns the decoder's configuration and each tile's data, from the ffmpeg program."""
    height, width, _ = tiles[0].shape
    source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -i - -vf scale={scale},format={pixel_format}"
    encoder = "-c:v libx265 -preset ultrafast -x265-params log-level=none:info=0:keyint=1:qp=8:pools=1"
    command = f"-v error {source} {encoder} -movflags frag_keyframe+empty_moov+delay_moov -f mp4 -"
    video = subprocess.check_output([require_program("ffmpeg"), *command.split()], input=np.stack(tiles).tobytes())
    with av.open(io.BytesIO(video)) as file:
        return file.streams[0].codec_context.extradata, [bytes(packet) for packet in file.demux() if packet.size]


def cut_into_tiles(pixels, side):
    padded = np.pad(pixels, [(0, -length % side) for length in pixels.shape[:2]] + [(0, 0)], "edge")
    rows, columns = (range(0, length, side) for length in padded.shape[:2])
    return [padded[top : top + side, left : left + side] for top in rows for left in columns]


def grid_file(size, side, configuration, tiles, *properties):
    """Returns a file whose tiles come first, so that its first picture is not its primary one."""
    count = len(tiles)
    grid = count + 1
    items = [*tiles, struct.pack(">4B2H", 0, 0, (size[1] - 1) // side, (size[0] - 1) // side, *size)]
    if not any(each[4:8] == b"colr" for each in properties):
        properties = (colours(), *properties)
    sizes = [box(b"ispe", VERSION_0, struct.pack(">2I", *each)) for each in ((side, side), size)]
    of_grid = bytes([3, *range(0x84, 0x84 + len(properties))])
    links = [struct.pack(">H4B", number, 3, 0x81, 2, 4) for number in range(1, grid)]
    links.append(struct.pack(">HB", grid, len(of_grid)) + of_grid)
    entries = [struct.pack(">I2H4sx", 2 << 24 | 1, number, 0, b"hvc1") for number in range(1, grid)]
    entries.append(struct.pack(">I2H4sx", 2 << 24, grid, 0, b"grid"))

    def header(start):
        offsets = start + np.cumsum([0, *map(len, items)])
        places = [struct.pack(">3H2I", n + 1, 0, 1, offsets[n], len(item)) for n, item in enumerate(items)]
        return box(b"ftyp", b"heic", VERSION_0, b"mif1heic") + box(
            b"meta",
            VERSION_0,
            box(b"hdlr", bytes(8), b"pict", bytes(13)),
            box(b"pitm", VERSION_0, struct.pack(">H", grid)),
            box(b"iloc", VERSION_0, struct.pack(">2BH", 0x44, 0, grid), *places),
            box(b"iinf", VERSION_0, struct.pack(">H", grid), *(box(b"infe", entry) for entry in entries)),
            box(b"iref", VERSION_0, box(b"dimg", struct.pack(f">{count + 2}H", grid, count, *range(1, grid)))),
            box(
                b"iprp",
                box(b"ipco", box(b"hvcC", configuration), *sizes, *properties),
                box(b"ipma", VERSION_0, struct.pack(">I", grid), *links),
            ),
        )

    return header(len(header(0)) + 8) + box(b"mdat", *items)


def phone_photo(image, *properties, side=128, **encoding):
    tiles = cut_into_tiles(np.asarray(image), side)
    return grid_file(image.size, side, *encode_tiles(tiles, **encoding), *properties)


def large_photo(size, *properties):
    """Returns a green photo of any size, for the cost of one tile."""
    configuration, tile = encode_tiles([np.full((512, 512, 3), (0, 160, 0), np.uint8)])
    return grid_file(size, 512, configuration, tile * (-(-size[0] // 512) * -(-size[1] // 512)), *properties)
