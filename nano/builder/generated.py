"""Bundles with random weights, for checking and timing a machine that has no model and no network."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from nano.architectures.families import read_spec
from nano.arrays import Array
from nano.builder.convert import lay_out
from nano.weights.bundle import WEIGHTS, Entry, Manifest, Origin, seal
from nano.weights.layout import SCALE_BYTES, MatrixFormat
from nano.weights.plan import plan_tensors
from nano.weights.row_table import LAYER_EMBEDDINGS
from nano.weights.schemes import SCHEMES

_TABLE_PIECE = 1 << 24


def llama_config(width: int, layers: int, heads: int, kv_heads: int, mlp_width: int, vocab_size: int) -> dict[str, Any]:
    return {
        "model_type": "llama",
        "hidden_size": width,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": kv_heads,
        "intermediate_size": mlp_width,
        "vocab_size": vocab_size,
        "max_position_embeddings": 8192,
        "tie_word_embeddings": True,
    }


def _matrix(random: np.random.PCG64, form: MatrixFormat) -> Array:
    """Returns a random matrix whose outputs are about as large as its inputs.

    It is made from raw bits by exact steps, so that every machine gets the same bytes.
    """
    data: Array = random.random_raw(form.nbytes // 8).view(np.int8)
    spread = form.columns**-0.5
    if form.dense:
        return np.asarray(data.view(np.int16) * np.float32(spread / 32768), np.float16)
    blocks = data.reshape(-1, form.block_bytes)
    signs = np.where(blocks[:, : SCALE_BYTES // 2] < 0, -1, 1)
    np.maximum(data, -127 if form.bits == 8 else -128, out=data)
    blocks[:, :SCALE_BYTES] = (signs * spread / 2 ** (form.bits - 1)).astype(np.float16).view(np.int8)
    return data


def _table(random: np.random.PCG64, size: int) -> Iterator[bytes]:
    """Yields a table whose bytes are small numbers, whether they are read as levels, as scales or as float16."""
    for start in range(0, size, _TABLE_PIECE):
        yield (random.random_raw(_TABLE_PIECE // 8).view(np.uint8)[: size - start] & 0x9F).tobytes()


def _vector_value(name: str) -> float:
    """Returns what fills a vector. A recurrent state must decay slowly enough to matter."""
    return {"bias": 0.1, "decay": -1.5}.get(name.rpartition(".")[2], 1)


def write_random_weights(tensors: dict[str, Entry], path: Path) -> None:
    random = np.random.PCG64(0)
    with path.open("wb") as file:
        for name, entry in tensors.items():
            file.seek(entry.offset)
            if entry.matrix:
                file.write(_matrix(random, entry.matrix).data)
            elif name == LAYER_EMBEDDINGS:
                file.writelines(_table(random, entry.nbytes))
            else:
                file.write(np.full(entry.nbytes // 4, _vector_value(name), np.float32).data)


def write_generated_bundle(folder: Path, config: dict[str, Any], quantization: str) -> None:
    """Writes a bundle with no kernels yet, whose tokenizer has a token for each byte."""
    spec = read_spec(config)
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({letter: n for n, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel()
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.save(str(folder / "tokenizer.json"))
    if spec.vision:
        (folder / "preprocessor_config.json").write_text("{}")
    tensors = lay_out(plan_tensors(spec, SCHEMES[quantization]))
    write_random_weights(tensors, folder / WEIGHTS)
    seal(folder, Manifest(Origin(folder.name, "", ""), quantization, tensors, {}))
