"""The base class of the quantized formats, and the unpacking that their readers share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nano.arrays import Array, ceil_div
from nano.errors import ModelError
from nano.weights.checkpoint import Checkpoint
from nano.weights.method import QuantMethod
from nano.weights.plan import TensorPlan
from nano.weights.quantize import GROUP
from nano.weights.schemes import SCHEMES
from nano.weights.stored import StoredTensor

USE_ORIGINAL = "Name the original checkpoint, and nano will quantize it."
WORD_DTYPES = ("I32", "U32")
GPTQMODEL_EXTRAS = ("adapter", "rotation", "activation")
"""Settings for steps that GPTQModel can add to the forward pass, in GPTQ and AWQ checkpoints alike."""

RowReader = Callable[[Array], Array]
"""A function that takes the indices of some outputs, and reads a row of values for each."""


class Settings:
    """Checked access to `quantization_config`, or to a part of it."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = {key: value for key, value in values.items() if value is not None}

    def refuse(self, key: str) -> ModelError:
        setting = f"{key}={self.values.get(key)!r:.80}"
        return ModelError(f"This checkpoint is quantized with {setting}, which nano cannot import. {USE_ORIGINAL}")

    def option(self, key: str, default: Any, implemented: Collection[Any]) -> Any:
        """Returns a setting, in lower case. Raises ModelError unless its value is one of those implemented."""
        value = self.values.get(key, default)
        value = value.lower() if isinstance(value, str) else value
        if value not in list(implemented):
            raise self.refuse(key)
        return value

    def forbid(self, *keys: str) -> None:
        for key in keys:
            if self.values.get(key):
                raise self.refuse(key)

    def section(self, key: str) -> "Settings":
        values = self.values.get(key, {})
        if not isinstance(values, Mapping):
            raise self.refuse(key)
        return Settings(values)

    def group_size(self, key: str, default: int) -> int:
        """Returns a group size that is a multiple of ours, or -1, which stands for a whole row."""
        size = self.values.get(key, default)
        if type(size) is not int or (size != -1 and (size < 1 or size % GROUP)):
            raise self.refuse(key)
        return size


@dataclass(frozen=True)
class Packed:
    """One layer's matrix: weight [n, k] is (levels[n, k] - zeros[n, groups[k]]) * scales[n, groups[k]]."""

    bits: int
    groups: Array
    levels: RowReader
    """Reads the levels as uint8, which is also the type of the zeros."""
    scales: RowReader
    zeros: RowReader | None = None
    """Reads the zero points. If it is None, they are all the middle of the levels' range."""

    @property
    def middle(self) -> int:
        return 1 << (self.bits - 1)


class Format(ABC):
    """Reads the layers of one quantized format.

    The constructor refuses settings that are not implemented, so that this happens before any weights download.
    """

    name: str
    """The name that a bundle records as its quantization."""
    layers: QuantMethod
    """How layers are stored according to the settings. Where the tensors disagree, they decide."""
    head: QuantMethod = SCHEMES["q8f16_0"].head
    rest = SCHEMES["q8f16_0"]
    """The scheme for the matrices that the checkpoint leaves unquantized."""
    scheme: str | None = None
    """The value of the `quantization` option that also describes this format, if there is one."""

    @abstractmethod
    def __init__(self, settings: Settings) -> None: ...

    @abstractmethod
    def find(self, checkpoint: Checkpoint, layer: str, outputs: int, inputs: int) -> Packed | None:
        """Returns a layer's quantized matrix, or None if that layer is not quantized."""

    def adapt(self, plan: TensorPlan, checkpoint: Checkpoint) -> TensorPlan:
        """Adjusts a tensor's plan, for a format whose tensors differ from those of transformers."""
        return plan


def split_words(words: Array, bits: int) -> Array:
    """Unpacks words into uint8 values of 4 or 8 bits, starting from the lowest bits of the first word."""
    bytes_ = np.ascontiguousarray(words).view(np.uint8)
    if bits == 8:
        return bytes_
    return np.stack([bytes_ & 15, bytes_ >> 4], axis=-1).reshape(*words.shape[:-1], -1)


def packed_along_inputs(tensor: StoredTensor, axis: int, bits: int, inputs: int) -> RowReader:
    """Reads a tensor in which each word holds consecutive inputs of one output. `axis` is that of the outputs."""
    return lambda rows: split_words(tensor.take(rows, axis), bits)[:, :inputs]


def packed_along_outputs(
    tensor: StoredTensor, axis: int, bits: int, add: int = 0, order: Iterable[int] = ()
) -> RowReader:
    """Reads a tensor in which each word holds consecutive outputs. `axis` is that of the outputs.

    `add` is added to each word first. `order` gives each output's slot in a word, if they are shuffled.
    """
    slot_of_output = np.array(list(order) or range(32 // bits))

    def read(rows: Array) -> Array:
        numbers, word = np.unique(rows // len(slot_of_output), return_inverse=True)
        words = tensor.take(numbers, axis).view(np.uint32) + np.uint32(add)
        values = split_words(words, bits).reshape(*words.shape, -1)
        return values[word, :, slot_of_output[rows % len(slot_of_output)]]

    return read


def interleaved_nibbles(tensor: StoredTensor, outputs: int, inputs: int) -> RowReader:
    """Reads FasterTransformer's order: four rows take turns with 64 inputs each, and every 32 inputs are shuffled."""
    if outputs % 4 or inputs % 64:
        raise ModelError(f"{tensor.name} in {tensor.path} is interleaved, which its shape does not allow.")
    quads = tensor.as_bytes(outputs // 4)

    def read(rows: Array) -> Array:
        numbers, quad = np.unique(rows // 4, return_inverse=True)
        runs = split_words(quads.take(numbers, 0), 4).reshape(len(numbers), -1, 4, 64)[quad, :, rows % 4]
        return runs.reshape(-1, 8, 4).swapaxes(1, 2).reshape(len(rows), inputs)

    return read


def even_groups(inputs: int, size: int) -> Array:
    """Returns each input's group, for groups of `size` consecutive inputs. A size of -1 makes one group."""
    return np.arange(inputs) // (inputs if size == -1 else size)


def listed_groups(tensor: StoredTensor, inputs: int, count: int) -> Array:
    """Returns each input's group as a `g_idx` tensor lists it. There are `count` groups."""
    tensor.expect((inputs,), ("I32", "I64"))
    groups = tensor.whole()
    if groups.min() < 0 or groups.max() >= count:
        raise ModelError(f"{tensor.name} in {tensor.path} names groups that have no scale. The checkpoint is damaged.")
    return groups


def bits_of(tensor: StoredTensor, axis: int, inputs: int) -> int:
    """Returns a layer's bits per weight, from the number of words along `axis`, since layers may differ."""
    for bits in (4, 8):
        if tensor.shape[axis : axis + 1] == (ceil_div(inputs * bits, 32),):
            return bits
    raise ModelError(
        f"{tensor.name} in {tensor.path} has shape {tensor.shape}, which is not {inputs} inputs at 4 or 8 bits. "
        + USE_ORIGINAL
    )
