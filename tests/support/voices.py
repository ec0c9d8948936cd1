"""A tiny Piper voice, which loads at once."""

import json

import numpy as np

HOP = 1024
"""The samples that the tiny voice makes for each id."""


def _varint(value):
    return bytes([value & 0x7F | 0x80]) + _varint(value >> 7) if value > 0x7F else bytes([value])


def _message(*fields):
    """Encodes pairs of a field's number and its value as protobuf."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += _varint(number * 8) + _varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += _varint(number * 8 + 2) + _varint(len(data)) + data
    return encoded


def _node(operation, inputs, output, *attributes):
    return 1, _message(*((1, name) for name in inputs), (2, output), (4, operation), *((5, a) for a in attributes))


def _weight(name, array):
    kind = 1 if array.dtype == np.float32 else 7
    return 5, _message(*((1, size) for size in array.shape), (2, kind), (8, name), (9, array.tobytes()))


def _value(number, name, kind):
    return number, _message((1, name), (2, _message((1, _message((1, kind))))))


def tiny_voice(path, speakers=(), **settings):
    """Writes a voice that hums at 500 Hz for each id. Its speaker number n adds n to the ids, which set the level."""
    hum = np.sin(2 * np.pi * np.arange(HOP) / 32).astype(np.float32).reshape(1, 1, HOP) / 200
    graph = [
        _node("Add", ["input", "sid" if speakers else "zero"], "sum"),
        _node("Cast", ["sum"], "levels", _message((1, "to"), (3, 1), (20, 2))),
        _node("Unsqueeze", ["levels", "zero"], "frames"),
        _node("ConvTranspose", ["frames", "hum"], "output", _message((1, "strides"), (8, HOP), (20, 7))),
        _weight("zero", np.zeros(1, np.int64)),
        _weight("hum", hum),
        *(_value(11, name, 7) for name in ("input", "input_lengths", *(["sid"] if speakers else []))),
        _value(11, "scales", 1),
        _value(12, "output", 1),
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_message((1, 8), (8, _message((2, 15))), (7, _message((2, "tiny"), *graph))))
    symbols = "_^$ ,.!?abcdefghijklmnopqrstuvwxyz" + "".join(map(chr, range(0x250, 0x2D1)))
    defaults = {
        "audio": {"sample_rate": 16000},
        "espeak": {"voice": "en-us"},
        "phoneme_id_map": {symbol: [number + 20] for number, symbol in enumerate(symbols)},
        "num_speakers": len(speakers) or 1,
        "speaker_id_map": {name: number for number, name in enumerate(speakers)},
    }
    path.with_suffix(".onnx.json").write_text(json.dumps(defaults | settings))
    return path
