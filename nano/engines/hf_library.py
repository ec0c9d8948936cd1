"""Imports transformers, and loads its configs and models with errors of our own."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nano.errors import ModelError, NanoError

try:
    import torch as torch
    import transformers as transformers
except ImportError as missing:
    raise ModelError(f"api='hf' needs {missing.name}. From nano's checkout, run: pip install '.[hf]'") from None

_OPTIONAL_LIBRARIES = ("torchvision", "timm", "num2words", "sentencepiece", "scipy")
"""The libraries that only some of transformers' models or processors need."""


@contextmanager
def failing_as(problem: str) -> Iterator[None]:
    """Turns whatever transformers raises into a ModelError that starts with `problem`."""
    try:
        yield
    except NanoError:
        raise
    except Exception as cause:  # transformers and its config validation have errors of many kinds
        text = str(cause).strip() or type(cause).__name__
        absent = [name for name in _OPTIONAL_LIBRARIES if name in text.lower() and not _is_installed(name)]
        if absent:
            raise ModelError(f"{problem} without {' and '.join(absent)}. Run: pip install {' '.join(absent)}") from None
        raise ModelError(f"{problem}: {text.splitlines()[0]}") from cause


def _is_installed(library: str) -> bool:
    return bool(getattr(transformers.utils, f"is_{library}_available")())


def load_config(folder: Path) -> Any:
    with failing_as(f"transformers cannot load {folder}"):
        return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)


def text_config(config: Any) -> Any:
    """Returns the part of a config that describes the decoder."""
    return config.get_text_config(decoder=True)


def takes_pictures(config: Any) -> bool:
    return type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING or hasattr(config, "vision_config")


def model_class(config: Any) -> Any:
    """Returns the class with which transformers generates text from such a checkpoint."""
    mappings = (transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, transformers.MODEL_FOR_CAUSAL_LM_MAPPING)
    with failing_as(f"transformers cannot load {config.model_type} models"):
        found = next((mapping[type(config)] for mapping in mappings if type(config) in mapping), None)
    # The causal model of a text encoder-decoder, such as BART, is its decoder without the encoder.
    is_half = config.is_encoder_decoder and not takes_pictures(config)
    if is_half or not hasattr(found, "generate"):
        raise ModelError(
            f"api='hf' runs decoders and image-text models, and {config.model_type!r} is neither in transformers."
        )
    return found


def has_plain_cache(config: Any) -> bool:
    """Whether the config promises that all a sequence's past is a key and a value for each token in each layer."""
    found = model_class(config)
    is_stateful = getattr(found, "_is_stateful", False)  # Only earlier releases of transformers say this.
    if is_stateful or config.is_encoder_decoder or not found._supports_default_dynamic_cache():
        return False
    plain = (transformers.cache_utils.DynamicLayer, transformers.cache_utils.DynamicSlidingWindowLayer)
    with failing_as(f"transformers cannot load {config.model_type} models"):
        return all(type(layer) in plain for layer in transformers.DynamicCache(config=text_config(config)).layers)


def load_model(folder: Path, config: Any, threads: int) -> Any:
    """Loads a checkpoint in float32 on the CPU."""
    torch.set_num_threads(threads)
    with failing_as(f"transformers cannot load {folder}"):
        model, report = model_class(config).from_pretrained(
            folder, dtype=torch.float32, weights_only=True, output_loading_info=True
        )
    # transformers fills a missing tensor with random numbers. A tower's pooler is never part of generation.
    missing = [name for name in report["missing_keys"] if ".pooler." not in name]
    if missing:
        raise ModelError(f"The checkpoint in {folder} has no tensor {min(missing)}.")
    return model.eval().requires_grad_(False)
