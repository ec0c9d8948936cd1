"""Loads a model as a running backend: chooses its loader and device, and joins its engine to a tokenizer."""

import os
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from nano.backends.local import LocalBackend
from nano.backends.protocol import Backend
from nano.backends.response import AttributeDict
from nano.decoding.speculation import DraftModel
from nano.device.cpu import default_threads
from nano.engines.protocol import Engine
from nano.engines.text_to_text import TextToText
from nano.errors import InputError
from nano.media.tiling import read_tiling
from nano.media.video.layouts import read_video_layout
from nano.model.loaders.base import LoadedEngine
from nano.model.loaders.compiled import CompiledLoader
from nano.model.loaders.gguf_source import GgufSource
from nano.model.loaders.hf import TransformersLoader
from nano.model.loaders.placement import load_lock, on_best_device
from nano.model.options import LoadOptions, locate
from nano.prompt.tokenizer import Tokenizer, same_tokens
from nano.weights.source import CheckpointSource, read_config


@dataclass(frozen=True)
class Loaded:
    """A model's backend, with the facts about it that the facade shows."""

    backend: Backend[Any]
    config: AttributeDict
    model_path: str | None = None
    config_path: str | None = None
    resources: ExitStack = field(default_factory=ExitStack)
    """What has to be freed after the backend: the memory plans, and any draft model."""

    def close(self) -> None:
        with self.resources:
            self.backend.close()


def load(model: str | os.PathLike[str], token: str | None, options: LoadOptions) -> Loaded:
    source = locate(model, options, token)
    if isinstance(source, str):
        from nano.model.loaders.remote import connect  # only now, since pydantic is slow to import

        return Loaded(*connect(source, token, options))
    with load_lock, ExitStack() as resources:
        return _load_here(source, token, options, resources)


def _open_engine(source: CheckpointSource | GgufSource, options: LoadOptions) -> tuple[LoadedEngine[Engine], str]:
    """Loads the model on the best available device, and returns it with the reason for that choice."""
    if isinstance(source, GgufSource):
        from nano.model.loaders.llama import LlamaLoader

        return on_best_device(options.device, LlamaLoader(source, options).load, "llama.cpp was built for it")
    if options.api == "hf":
        return TransformersLoader(source, options).load(), "api='hf' runs only there"
    loaded, reason = on_best_device(options.device, partial(CompiledLoader(source, options).load, with_tokenizer=True))
    if loaded.engine.spec.decoder.encoder:
        generic: LoadedEngine[Engine] = loaded
        return replace(generic, engine=TextToText(loaded.engine)), reason
    return loaded, reason


def _commit_plan(loaded: LoadedEngine[Engine], resources: ExitStack) -> None:
    loaded.plan.commit()
    resources.callback(loaded.plan.release)


def _open_draft(token: str | None, options: LoadOptions, resources: ExitStack) -> LoadedEngine[Engine] | None:
    """Loads the draft model, if any. It goes first, since the main model can shorten its context to what is left."""
    if options.draft_model is None:
        return None
    draft, _ = _open_engine(CheckpointSource.parse(options.draft_model, token), options.for_draft())
    resources.callback(draft.engine.close)
    _commit_plan(draft, resources)
    return draft


def _load_here(
    source: CheckpointSource | GgufSource, token: str | None, options: LoadOptions, resources: ExitStack
) -> Loaded:
    started = time.perf_counter()
    is_checkpoint = isinstance(source, CheckpointSource)
    draft = _open_draft(token, options, resources)
    main, reason = _open_engine(source, options)
    try:
        tokenizer = main.tokenizer or Tokenizer(main.folder)
        eviction = options.eviction_for(main.plan.context)
        if draft and not same_tokens(draft.folder, main.folder):
            raise InputError(f"{options.draft_model} has other tokens than {source.name}, so it cannot draft for it.")
        crop = options.vision_scaling == "crop"
        tiling = read_tiling(main.folder, main.tower, crop, options.image_size) if main.tower else main.tiling
        video = read_video_layout(main.folder, tiling) if tiling else None
    except BaseException:
        main.engine.close()
        raise
    limits = main.engine.limits
    config = AttributeDict(read_config(main.folder) if is_checkpoint else {})
    config.update(main.details)
    config.update(
        name=source.short_name,
        api=options.api,
        type=config.get("model_type"),
        device_reason=reason,
        threads=options.threads or default_threads(),
        max_length=limits.context,
        memory_plan=main.plan.items(),
        vocab_size=limits.vocab_size,
        prefill_chunk_size=limits.rows,
        load_time=time.perf_counter() - started,
    )
    _commit_plan(main, resources)
    drafter = DraftModel(draft.engine, limits.vocab_size) if draft else None
    backend = LocalBackend(main.engine, tokenizer, main.folder, tiling, options.image_detail, eviction, drafter, video)
    config_path = str(main.checkpoint / "config.json") if is_checkpoint else None
    return Loaded(backend, config, str(main.checkpoint), config_path, resources.pop_all())
