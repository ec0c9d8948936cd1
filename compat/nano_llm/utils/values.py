"""NanoLLM's helpers for dicts, prompts and tensors."""

from typing import Any

from nano.arguments import as_list
from nano.arrays import from_numpy, to_numpy
from nano.backends import response
from nano.cli.prompts import expand


class AttributeDict(response.AttributeDict):
    """A dict whose keys can also be read and set as attributes."""

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def load_prompts(prompts: Any, concat: bool = False) -> Any:
    """Returns a list of prompts, or with `concat` one string. A .txt file holds one prompt, and a .json file a list."""
    if prompts is None:
        return None
    texts = [prompt.value for given in as_list(prompts) for prompt in expand(str(given))]
    return " ".join(texts) if concat else texts


def convert_tensor(
    tensor: Any, return_tensors: str = "pt", device: Any = None, dtype: Any = None, **kwargs: Any
) -> Any:
    """Returns an array or a tensor as the kind that `return_tensors` names, with this dtype and on this device."""
    if tensor is None:
        return None
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    array = to_numpy(tensor)
    if dtype is not None:
        array = array.astype(dtype)
    converted = from_numpy(array, return_tensors)
    return converted.to(device) if device and return_tensors == "pt" else converted
