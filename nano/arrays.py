"""The array type, and conversion to and from torch tensors without depending on torch."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nano.errors import InputError, NanoError, choose

Array: TypeAlias = NDArray[Any]


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")  # whoever holds a tensor has imported it
    return torch is not None and isinstance(value, torch.Tensor)


def to_numpy(value: Any) -> Array:
    """Converts a tensor, an array or nested lists. A tensor of floats becomes float32, as numpy has no bfloat16."""
    if is_tensor(value):
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() else value).numpy()
    try:
        return np.asarray(value)
    except ValueError:
        raise InputError("Expected an array, but got lists of different lengths.") from None


def from_numpy(array: Array, return_tensors: str | None) -> Any:
    """Returns the array itself for "np" or None, and a copy as a torch tensor for "pt"."""
    if choose("return_tensors", return_tensors or "np", ("np", "pt")) == "np":
        return array
    try:
        import torch
    except ImportError:
        raise NanoError("return_tensors='pt' needs PyTorch. Install it, or use 'np'.") from None
    return torch.from_numpy(np.array(array))
