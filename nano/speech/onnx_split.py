"""Cuts a Piper network's ONNX file in two where its vocoder begins, so that the vocoder can run on short pieces.

It reads only as much of the protobuf format as that takes: the names of the nodes' inputs and outputs.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

# The numbers of the fields in onnx.proto
_MODEL_GRAPH = 7
_GRAPH_NODE = 1
_GRAPH_NAME = 2
_GRAPH_INITIALIZER = 5
_GRAPH_INPUT = 11
_GRAPH_OUTPUT = 12
_NODE_INPUT = 1
_NODE_OUTPUT = 2
_NODE_OPERATION = 4
_TENSOR_NAME = 8
_VALUE_NAME = 1
_VALUE_TYPE = 2

_FLOAT_TENSOR = b"\x0a\x02\x08\x01"
"""The type of a float32 tensor of any shape."""
_VARINT = 0
_DELIMITED = 2
_FIXED_BYTES = {1: 8, 5: 4}


@dataclass(frozen=True)
class _Field:
    number: int
    value: memoryview
    encoded: memoryview
    """The whole field, with its tag and length."""

    @cached_property
    def parts(self) -> list["_Field"]:
        return list(_fields(self.value))

    def texts(self, number: int) -> list[bytes]:
        return [bytes(part.value) for part in self.parts if part.number == number]


def _read_varint(data: memoryview, offset: int) -> tuple[int, int]:
    """Returns a number, and the offset after it."""
    value = 0
    for index, byte in enumerate(data[offset : offset + 10]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, offset + index + 1
    raise ValueError("it is cut short, or is not an ONNX file")


def _fields(message: memoryview) -> Iterator[_Field]:
    end = 0
    while end < len(message):
        start = end
        tag, offset = _read_varint(message, start)
        number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            end = _read_varint(message, offset)[1]
        elif wire_type == _DELIMITED:
            length, offset = _read_varint(message, offset)
            end = offset + length
        else:
            end = offset + _FIXED_BYTES.get(wire_type, len(message))
        if end > len(message) or not number:
            raise ValueError("it is cut short, or is not an ONNX file")
        yield _Field(number, message[offset:end], message[start:end])


def _varint(value: int) -> bytes:
    low, high = value & 0x7F, value >> 7
    return bytes([low | 0x80]) + _varint(high) if high else bytes([low])


def _header(number: int, length: int) -> bytes:
    return _varint(number * 8 + _DELIMITED) + _varint(length)


def _field(number: int, value: bytes) -> bytes:
    return _header(number, len(value)) + value


def _inputs_of(nodes: Iterable[_Field]) -> set[bytes]:
    return {name for node in nodes for name in node.texts(_NODE_INPUT)}


class SplitNetwork:
    """The two halves of a VITS network. A ValueError says why a file cannot be split.

    The encoder turns phonemes into frames, and the vocoder turns each frame into some samples. The cut is before the
    first transposed convolution, after which a sample depends only on the frames near it.
    """

    def __init__(self, model: memoryview) -> None:
        fields = list(_fields(model))
        self._preamble = [field.encoded for field in fields if field.number != _MODEL_GRAPH]
        self._graph = [part for field in fields if field.number == _MODEL_GRAPH for part in field.parts]
        self._nodes = self._parts(_GRAPH_NODE)
        upsamplers = (node for node in self._nodes if node.texts(_NODE_OPERATION) == [b"ConvTranspose"])
        inputs = next((node.texts(_NODE_INPUT) for node in upsamplers), None)
        if not inputs or not self._parts(_GRAPH_OUTPUT):
            raise ValueError("it is not a Piper voice, as it has no vocoder")
        self._frames = inputs[0]
        self._frames_type = _field(_VALUE_NAME, self._frames) + _field(_VALUE_TYPE, _FLOAT_TENSOR)

    def encoder(self) -> bytes:
        """Returns a model with the voice's inputs, whose one output is the frames."""
        later_values = {self._frames}
        nodes = []
        for node in self._nodes:  # ONNX lists each node after those that it needs.
            if later_values.isdisjoint(node.texts(_NODE_INPUT)):
                nodes.append(node)
            else:
                later_values.update(filter(None, node.texts(_NODE_OUTPUT)))
        # A node's subgraph may use a weight that no node names, so only the vocoder's own are left out.
        unwanted = _inputs_of(self._nodes) - _inputs_of(nodes)
        weights = [each for each in self._parts(_GRAPH_INITIALIZER) if unwanted.isdisjoint(each.texts(_TENSOR_NAME))]
        return self._model([*nodes, *weights, *self._parts(_GRAPH_INPUT)], _field(_GRAPH_OUTPUT, self._frames_type))

    def vocoder(self) -> bytes:
        """Returns a model whose one input is the frames, and whose one output is the samples."""
        output = self._parts(_GRAPH_OUTPUT)[0]
        wanted = set(output.texts(_VALUE_NAME))
        nodes: list[_Field] = []
        for node in reversed(self._nodes):
            if wanted.intersection(node.texts(_NODE_OUTPUT)) - {self._frames, b""}:
                nodes.insert(0, node)
                wanted.update(node.texts(_NODE_INPUT))
        weights = [each for each in self._parts(_GRAPH_INITIALIZER) if wanted.intersection(each.texts(_TENSOR_NAME))]
        return self._model([*nodes, *weights, output], _field(_GRAPH_INPUT, self._frames_type))

    def _parts(self, number: int) -> list[_Field]:
        return [part for part in self._graph if part.number == number]

    def _model(self, kept: list[_Field], added: bytes) -> bytes:
        graph: list[bytes | memoryview] = [*(part.encoded for part in kept), added, _field(_GRAPH_NAME, b"half")]
        return b"".join([*self._preamble, _header(_MODEL_GRAPH, sum(map(len, graph))), *graph])
