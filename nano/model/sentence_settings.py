"""How a checkpoint's rows become embeddings and scores, as sentence-transformers and transformers do it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from nano.arrays import Array
from nano.config_file import Config
from nano.errors import ModelError
from nano.weights.sentence_files import SETTINGS_KEY


def _weighted_mean(rows: Array, first: int) -> Array:
    return np.asarray(np.average(rows[first:], axis=0, weights=np.arange(first, len(rows)) + 1))


_POOLINGS: dict[str, tuple[str, Callable[[Array, int], Array]]] = {
    "cls": ("cls_token", lambda rows, first: rows[first]),
    "max": ("max_tokens", lambda rows, first: rows[first:].max(0)),
    "mean": ("mean_tokens", lambda rows, first: rows[first:].mean(0)),
    "mean_sqrt_len_tokens": (
        "mean_sqrt_len_tokens",
        lambda rows, first: rows[first:].sum(0) / len(rows[first:]) ** 0.5,
    ),
    "weightedmean": ("weightedmean_tokens", _weighted_mean),
    "lasttoken": ("lasttoken", lambda rows, first: rows[-1]),
}
"""Each pooling mode's name in older files, and its function of a text's rows and the first of them that counts."""


def _pooling_modes(pooling: Config) -> tuple[str, ...]:
    flagged = [mode for mode, (flag, _) in _POOLINGS.items() if pooling.get(f"pooling_mode_{flag}")]
    given = pooling.get("pooling_mode") or flagged or "mean"
    modes = tuple(map(str, given if isinstance(given, list) else [given]))
    if not set(modes) <= _POOLINGS.keys():
        raise ModelError(f"The model pools by {given!r}. nano knows {', '.join(_POOLINGS)}.")
    return modes


def _prompts(model: Config) -> dict[str, str]:
    """Returns the prompts by name. Every model has one for queries and one for documents, if only an empty one."""
    given = model.get("prompts", {})
    if not isinstance(given, dict) or not all(isinstance(text, str | None) for text in given.values()):
        raise ModelError("The model's prompts must be texts, each under a name.")
    named = {name: text for name, text in given.items() if text}
    prompts = {"query": "", "document": named.get("passage") or named.get("corpus", "")}
    prompts |= {name: "" for name in given if name not in prompts} | named
    if model.get("default_prompt_name") not in (None, *prompts):
        raise ModelError(f"The model's default prompt {model.get('default_prompt_name')!r} is not among its prompts.")
    return prompts


def _squashes_scores(config: Config, model: Config) -> bool:
    """Returns whether a reranker's scores go through a sigmoid. Three generations of files can say that they do not."""
    activation = (
        model.get("activation_fn")
        or config.section("sentence_transformers").get("activation_fn")
        or config.get("sbert_ce_default_activation_function", "Sigmoid")
    )
    name = str(activation).rpartition(".")[2]
    if name not in ("Sigmoid", "Identity"):
        raise ModelError(f"The model's scores go through {name}, and nano knows only Sigmoid and Identity.")
    return name == "Sigmoid"


@dataclass(frozen=True)
class SentenceSettings:
    """A checkpoint's settings. One that sentence-transformers has not saved gets that library's defaults."""

    pooling: tuple[str, ...]
    """The modes whose vectors are joined end to end."""
    pools_prompt: bool
    normalizes: bool
    max_tokens: int | None
    lowers_case: bool
    prompts: dict[str, str]
    default_prompt: str
    dimensions: int | None
    """The number of a vector's first values that are kept, if not all."""
    squashes_scores: bool

    @staticmethod
    def read(values: Mapping[str, Any]) -> "SentenceSettings":
        """Reads a config that has the files of `weights/sentence_files.py` in it."""
        config = Config(values)
        files = config.section(SETTINGS_KEY)
        pooling, transformer, model = map(files.section, ("pooling", "transformer", "model"))
        prompts = _prompts(model)
        return SentenceSettings(
            pooling=_pooling_modes(pooling),
            pools_prompt=bool(pooling.get("include_prompt", True)),
            normalizes=bool(files.get("normalize")),
            max_tokens=transformer.size("max_seq_length") if transformer.get("max_seq_length") else None,
            lowers_case=bool(transformer.get("do_lower_case")),
            prompts=prompts,
            default_prompt=prompts.get(model.get("default_prompt_name"), ""),
            dimensions=model.size("truncate_dim") if model.get("truncate_dim") else None,
            squashes_scores=_squashes_scores(config, model),
        )

    def embedding(self, rows: Array, prompt_tokens: int) -> Array:
        """Pools a text's rows, of which the first `prompt_tokens` are its prompt's."""
        first = 0 if self.pools_prompt else min(prompt_tokens, len(rows) - 1)
        vector = np.concatenate([_POOLINGS[mode][1](rows, first) for mode in self.pooling], dtype=np.float32)
        return (unit_length(vector) if self.normalizes else vector)[: self.dimensions]


def unit_length(vectors: Array) -> Array:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32(1e-12)))


def sigmoid(logits: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))


def softmax(logits: Array) -> Array:
    return np.asarray(np.exp(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)))


def label_scores(logits: Array, problem_type: object) -> Array:
    """Returns a classifier's scores for one text, by the kind of problem that its config says it was trained on."""
    if problem_type == "regression":
        return logits
    return sigmoid(logits) if problem_type == "multi_label_classification" or len(logits) == 1 else softmax(logits)
