"""Reads what a GGUF file says about its model, without llama.cpp and without touching the weights."""

import mmap
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nano.errors import ModelError

_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
"""The `struct` format for each of GGUF's numeric value types."""
_STRING = 8
_ARRAY = 9
_MAX_ARRAY_LENGTH = 1024
"""Longer arrays are skipped. Those with a value for each layer are short, and llama.cpp reads the vocabulary."""


class _Reader:
    """A cursor over a GGUF header."""

    def __init__(self, data: mmap.mmap) -> None:
        self._data = data
        self._offset = 0

    def numbers(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f"<{layout}", self._data, self._offset)
        self._offset += struct.calcsize(f"<{layout}")
        return values

    def string(self) -> str:
        (length,) = self.numbers("Q")
        text: bytes = self.numbers(f"{length}s")[0]
        return text.decode(errors="replace")

    def value(self) -> Any:
        """Reads a value. An array of strings or a long array is skipped, and given as a range of its length."""
        (kind,) = self.numbers("I")
        if kind != _ARRAY:
            return self.string() if kind == _STRING else self.numbers(_NUMBERS[kind])[0]
        kind, count = self.numbers("IQ")
        if kind == _STRING:
            for _ in range(count):
                self._offset += 8 + struct.unpack_from("<Q", self._data, self._offset)[0]
        elif count > _MAX_ARRAY_LENGTH:
            self._offset += count * struct.calcsize(_NUMBERS[kind])
        else:
            return list(self.numbers(f"{count}{_NUMBERS[kind]}"))
        return range(count)


def _read_metadata(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            reader = _Reader(data)
            magic, version, _, count = reader.numbers("4sIQQ")
            if magic != b"GGUF" or version not in (2, 3):
                raise ValueError
            return {reader.string(): reader.value() for _ in range(count)}
    except OSError as cause:
        raise ModelError(f"Cannot read {path}: {cause.strerror}.") from None
    except (struct.error, KeyError, OverflowError, ValueError):
        raise ModelError(f"{path} is damaged, or is not a GGUF file of version 2 or 3. Download it again.") from None


class GgufFile:
    """A GGUF model's metadata. A large model comes in several parts, of which the first describes it."""

    def __init__(self, parts: Sequence[Path]) -> None:
        self.path = parts[0]
        self.metadata = _read_metadata(self.path)
        self.nbytes = sum(part.stat().st_size for part in parts)
        self.architecture = str(self.metadata.get("general.architecture"))
        self.vocab_size = len(self.metadata.get("tokenizer.ggml.tokens", ()))
        self.layers = self.size("block_count")
        self.width = self.size("embedding_length")
        self.max_positions = self.size("context_length")
        causal = self.metadata.get(f"{self.architecture}.attention.causal", True)
        if not (causal and self.vocab_size and self.layers and self.max_positions):
            raise ModelError(f"{self.path} holds no model that generates text. Name the language model's own file.")
        self.is_recurrent = any(kind in key for key in self.metadata for kind in (".ssm.", ".wkv.", ".shortconv."))

    def _each_layer(self, name: str, default: int = 0) -> list[int]:
        value = self.metadata.get(f"{self.architecture}.{name}", default)
        return value if isinstance(value, list) else [value] * self.metadata.get(f"{self.architecture}.block_count", 1)

    def size(self, name: str, default: int = 0) -> int:
        """Returns one of the architecture's sizes, and the largest if the layers differ."""
        return max(self._each_layer(name, default), default=default)

    @property
    def row_bytes(self) -> int:
        """The size of one token's keys and values in all layers, in float16."""
        heads = self.size("attention.head_count")
        if not heads:
            return 0
        head = sum(self.size(f"attention.{kind}_length", self.width // heads) for kind in ("key", "value"))
        return 2 * head * sum(self._each_layer("attention.head_count_kv", heads))

    @property
    def state_bytes(self) -> int:
        """The size of one sequence's recurrent state, in float32, as if every layer had one."""
        mamba = self.size("ssm.inner_size") * (self.size("ssm.state_size") + self.size("ssm.conv_kernel"))
        rwkv = self.width * self.size("wkv.head_size")
        convolution = self.width * self.size("shortconv.l_cache")
        return 4 * self.layers * (mamba + rwkv + convolution)
