"""From a model's name and load options to a running backend: the choice of device, the memory plan, the engine."""

import os
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from nano.backends.local import LocalBackend
from nano.backends.protocol import Backend
from nano.backends.response import AttributeDict
from nano.decoding.speculation import DraftModel
from nano.device.cpu import default_threads
from nano.errors import InputError
from nano.media.tiling import read_tiling
from nano.model.loaders.base import Parts
from nano.model.loaders.compiled import CompiledLoader
from nano.model.loaders.gguf_source import GgufSource
from nano.model.loaders.hf import TransformersLoader
from nano.model.loaders.placement import on_best_device, one_load_at_a_time
from nano.model.options import LoadOptions, locate
from nano.prompt.tokenizer import Tokenizer, same_tokens
from nano.weights.source import Source, read_config


@dataclass(frozen=True)
class Loaded:
    backend: Backend[Any]
    config: AttributeDict
    model_path: str | None = None
    config_path: str | None = None
    resources: ExitStack = field(default_factory=ExitStack)
    """What the backend does not free."""

    def close(self) -> None:
        with self.resources:
            self.backend.close()


def load(model: str | os.PathLike[str], token: str | None, options: LoadOptions) -> Loaded:
    source = locate(model, options, token)
    if isinstance(source, str):
        from nano.model.loaders.remote import connect  # only now, since pydantic is slow to import

        return Loaded(*connect(source, token, options))
    with one_load_at_a_time, ExitStack() as resources:
        return _load_here(source, token, options, resources)


def _open_engine(source: Source | GgufSource, options: LoadOptions) -> tuple[Parts, str]:
    """And the reason for the choice of device."""
    if isinstance(source, GgufSource):
        from nano.model.loaders.llama import LlamaLoader

        return on_best_device(options.device, LlamaLoader(source, options).load, "llama.cpp was built for it")
    if options.api == "hf":
        return TransformersLoader(source, options).load(), "api='hf' runs only there"
    return on_best_device(options.device, CompiledLoader(source, options).load)


def _count(parts: Parts, resources: ExitStack) -> None:
    parts.plan.commit()
    resources.callback(parts.plan.release)


def _open_draft(token: str | None, options: LoadOptions, resources: ExitStack) -> Parts | None:
    """It comes first, because it is the main model's plan that can make do with what is left."""
    if options.draft_model is None:
        return None
    shared = {
        name: getattr(options, name) for name in ("max_context_len", "memory_limit", "device", "threads", "kv_dtype")
    }
    parts, _ = _open_engine(Source.parse(options.draft_model, token), LoadOptions(**shared))
    resources.callback(parts.engine.close)
    _count(parts, resources)
    return parts


def _load_here(source: Source | GgufSource, token: str | None, options: LoadOptions, resources: ExitStack) -> Loaded:
    started, is_checkpoint = time.perf_counter(), isinstance(source, Source)
    draft = _open_draft(token, options, resources)
    parts, reason = _open_engine(source, options)
    try:
        tokenizer, eviction = parts.tokenizer or Tokenizer(parts.folder), options.eviction_for(parts.plan.context)
        if draft and not same_tokens(draft.folder, parts.folder):
            raise InputError(f"{options.draft_model} has other tokens than {source.name}, so it cannot draft for it.")
        crop = options.vision_scaling == "crop"
        tiling = read_tiling(parts.folder, parts.tower, crop, options.image_size) if parts.tower else None
    except BaseException:
        parts.engine.close()
        raise
    config, limits = AttributeDict(read_config(parts.folder) if is_checkpoint else {}), parts.engine.limits
    config.update(parts.details)
    config.update(
        name=source.name.rpartition("/")[2],
        api=options.api,
        type=config.get("model_type"),
        device_reason=reason,
        threads=options.threads or default_threads(),
        max_length=limits.context,
        memory_plan=parts.plan.items(),
        vocab_size=limits.vocab_size,
        prefill_chunk_size=limits.rows,
        load_time=time.perf_counter() - started,
    )
    _count(parts, resources)
    drafter = DraftModel(draft.engine, limits.vocab_size) if draft else None
    backend = LocalBackend(parts.engine, tokenizer, parts.folder, tiling, options.image_detail, eviction, drafter)
    config_path = str(parts.checkpoint / "config.json") if is_checkpoint else None
    return Loaded(backend, config, str(parts.checkpoint), config_path, resources.pop_all())
