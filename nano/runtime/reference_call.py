"""What the operations in numpy share: their views of a program's buffers, and the activation functions."""

import math
from collections.abc import Callable

import numpy as np

from nano.arrays import Array
from nano.kernels import operations as op

_ERF_GRID = np.linspace(-5, 5, 4001)  # numpy has no erf
_SIGMOIDS: dict[str, Callable[[Array], Array]] = {
    "silu": lambda x: np.tanh(x / 2),
    "quick_gelu": lambda x: np.tanh(1.702 * x / 2),
    "gelu_tanh": lambda x: np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)),
    "gelu": lambda x: np.interp(x / 2**0.5, _ERF_GRID, list(map(math.erf, _ERF_GRID))),
    "relu": np.sign,
}
"""For each activation, the function s from -1 to 1 for which it is x * (1 + s(x)) / 2."""


def activate(x: Array, activation: str) -> Array:
    if activation == "sigmoid":
        return np.asarray((1 + np.tanh(x / 2)) / 2)
    return np.asarray(x * (1 + _SIGMOIDS[activation](x)) / 2)


class Call:
    """Gives views of one operation's buffers, by its names for them. Here an operand is simply float32."""

    def __init__(self, memory: Callable[[str], Array], names: dict[str, str]) -> None:
        self._memory = memory
        self.names = names
        self.count = int(self.whole("rows", "int32")[0])

    def whole(self, name: str, dtype: str = "float32") -> Array:
        return self._memory(self.names[name]).view(dtype)

    def rows(self, name: str, width: int) -> Array:
        return self.whole(name)[: self.count * width].reshape(-1, width)

    def numbers(self, name: str) -> Array:
        return self.whole(name, "int32")[: self.count]

    def heads(self, heads: op.Heads) -> list[Array]:
        """Returns the queries, keys and values, as views of qkv."""
        count = heads.queries if heads.queries_only else heads.queries + 2 * heads.keys
        used = self.rows("qkv", heads.qkv_width)[:, : count * heads.size]
        return np.split(used.reshape(self.count, -1, heads.size), [heads.queries, heads.queries + heads.keys], axis=1)

    def cache(self, heads: op.Heads) -> Array:
        """Returns the keys and values by slot. An int8 cache holds the float32 values that its levels stand for."""
        values = self.whole("cache", "float32" if heads.int8 else "float16")
        slot_size = 2 * heads.keys * heads.size
        return values[: len(values) // slot_size * slot_size].reshape(-1, 2, heads.keys, heads.size)
