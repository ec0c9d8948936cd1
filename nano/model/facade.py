"""Defines NanoLLM, the public interface of a loaded model. docs/python.md is its manual."""

import os
import weakref
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np

from nano.arrays import Array, from_numpy
from nano.backends.batch import is_batch, start_batch
from nano.backends.kv_cache import KVCache
from nano.backends.response import AttributeDict, StreamingResponse
from nano.decoding.options import Options
from nano.errors import InputError, NanoError, choose, unknown
from nano.media.pictures import Picture
from nano.media.tiling import DETAILS
from nano.model.defaults import VISION_MODEL, DefaultName, load_default_vision_model
from nano.model.loading import load
from nano.model.options import LoadOptions, locate
from nano.model.sharing import Shared
from nano.prompt.long_text import memory_to_tokenize
from nano.prompt.rows import Rows, token_list
from nano.weights.bundle import is_bundle
from nano.weights.held_files import HeldFiles
from nano.weights.source import CheckpointSource

_ENCODE_OPTIONS = ("text_pair", "padding", "padding_side", "truncation", "max_length", "stride", "split_special_tokens")
_DECODE_OPTIONS = ("clean_up_tokenization_spaces", "spaces_between_special_tokens")


def _has_transformers_options(given: dict[str, Any], known: tuple[str, ...], *own_names: str) -> bool:
    """Returns whether there are options for transformers. It checks their names, as transformers ignores typos."""
    for name in given.keys() - known:
        raise unknown("tokenizer option", name, known + own_names)
    return bool(given)


def read_whole(response: StreamingResponse, typed: bool) -> StreamingResponse:
    """Waits for a reply and returns it. Ctrl+C stops it, and a typed reply that was cut off raises NanoError."""
    try:
        response.wait()
    finally:
        if not response.stopped:
            response.stop()
    if typed and response.finish_reason != "stop":
        raise NanoError(f"The reply was cut off after {len(response.tokens)} tokens. Raise max_new_tokens.")
    return response


def deliver(response: StreamingResponse, options: Options, streaming: bool | None) -> Any:
    """Returns the result of `generate`: the response itself, or without `streaming` its whole text or tokens."""
    if streaming or streaming is None:
        return response
    read_whole(response, options.typed)
    return response.text if options.detokenize else response.tokens


class NanoLLM:
    """A language model, with or without vision. Any number of threads may use one at the same time."""

    _finalizer: "weakref.finalize[Any, Any]"
    _shared: ClassVar[Shared["NanoLLM"]] = Shared(lambda model: model._finalizer.alive)

    def __init__(self, model_path: str | os.PathLike[str], api_token: str | None = None, **kwargs: Any) -> None:
        loaded = load(model_path, api_token, LoadOptions.parse(kwargs, model_path))
        self.backend = loaded.backend
        self.config = loaded.config
        self.model_path = loaded.model_path
        self.config_path = loaded.config_path
        self.has_vision = loaded.backend.has_vision
        self.has_video = loaded.backend.has_video
        self.has_embed = loaded.backend.has_embed
        self._finalizer = weakref.finalize(self, loaded.close)
        folder = loaded.backend.files.provider
        self._held_files = HeldFiles(folder) if folder else None

    @staticmethod
    def from_pretrained(
        model: str | os.PathLike[str],
        api: str | None = None,
        use_cache: bool = False,
        *,
        api_token: str | None = None,
        **kwargs: Any,
    ) -> "NanoLLM":
        """Loads a Hugging Face id, a folder or a GGUF file, or with `base_url` connects to a server's model.

        The options are `quantization`, `max_context_len`, `memory_limit`, `device` and the rest of LoadOptions.
        With `use_cache`, the same model and options give the same instance.
        """
        options = LoadOptions.parse({"api": api, **kwargs}, model)
        if isinstance(model, DefaultName):
            by_name = partial(NanoLLM.from_pretrained, api=api, use_cache=use_cache, api_token=api_token, **kwargs)
            load_default = partial(load_default_vision_model, options, by_name)
            if not use_cache:
                return load_default()
            return NanoLLM._shared.get((DefaultName, options), load_default)
        if not use_cache:
            return NanoLLM(model, api_token, api=api, **kwargs)
        source = locate(model, options)
        if isinstance(source, CheckpointSource) and not (source.folder and is_bundle(source.folder)):
            options = replace(options, recipe=options.recipe.without_defaults())
        return NanoLLM._shared.get((source, options), lambda: NanoLLM(model, api_token, api=api, **kwargs))

    def close(self) -> None:
        """Frees the model without waiting for garbage collection. Unfinished replies end with an error."""
        self._finalizer()
        if self._held_files:
            self._held_files.close()

    def __enter__(self) -> "NanoLLM":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def stats(self) -> AttributeDict:
        """The token counts, times and rates of the reply that finished last."""
        return self.backend.stats

    @cached_property
    def tokenizer(self) -> Any:
        """The model's tokenizer as a transformers object. That library is imported only when this is first read."""
        self.backend.files.require("model.tokenizer")
        if self.config_path is None:
            raise NanoError("A GGUF model has no tokenizer of transformers. Use tokenize and detokenize, as they are.")
        try:
            from transformers import AutoTokenizer
        except ImportError:
            raise NanoError("model.tokenizer needs transformers: pip install transformers") from None
        assert self._held_files
        with self._held_files.folder() as folder:
            return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)

    def generate(
        self,
        inputs: Any,
        streaming: bool = True,
        *,
        kv_cache: KVCache | None = None,
        cache_position: int | None = None,
        **kwargs: Any,
    ) -> Any:
        """Continues text, token ids or embeddings, after whatever `kv_cache` holds.

        Returns a StreamingResponse, or the whole text if `streaming` is off. A list of prompts gives a list of those.
        """
        options = Options.parse(kwargs, self.backend.sampling_defaults)
        if options.thinking is not None:
            raise InputError("thinking is set by the chat template, which this method does not use. Use a ChatHistory.")
        if not is_batch(inputs):
            response = self.backend.generate(self, inputs, options, kv_cache, cache_position)
            return deliver(response, options, streaming)
        if kv_cache is not None or cache_position:
            raise InputError("A kv_cache holds one conversation. Leave it out: prompts share what they begin with.")
        responses = start_batch(self.backend, self, inputs, options)
        try:
            return [deliver(response, options, streaming) for response in responses]
        except BaseException:
            for response in responses:
                response.stop()
            raise

    def logits(self, inputs: Any) -> Array:
        """Returns float32 [N, vocabulary]: the scores for the token after each position."""
        return self.backend.logits.require("logits")(inputs)

    def tokenize(
        self,
        text: str,
        add_special_tokens: bool = False,
        dtype: Any = np.int32,
        return_tensors: str = "np",
        **kwargs: Any,
    ) -> Any:
        """Returns token ids, as [1, N]. Further arguments go to transformers' `encode`."""
        if _has_transformers_options(
            kwargs, _ENCODE_OPTIONS, "add_special_tokens", "dtype", "return_tensors", "return_tokens"
        ):
            tokenizer = self.tokenizer
            texts = (each for each in (text, kwargs.get("text_pair")) if isinstance(each, str))
            with memory_to_tokenize("".join(texts), "with transformers' options"):
                ids = tokenizer.encode(text, add_special_tokens=add_special_tokens, **kwargs)
        else:
            ids = self.backend.tokenization.require("tokenize").tokenizer.encode(text, add_special_tokens)
        if type(dtype).__module__ == "torch":
            dtype = str(dtype).removeprefix("torch.")
        return from_numpy(np.array([ids], dtype), return_tensors)

    def detokenize(self, tokens: Any, skip_special_tokens: bool = False, **kwargs: Any) -> str:
        """Returns the text of token ids. Further arguments go to transformers' `decode`."""
        tokenizer, vocab_size = self.backend.tokenization.require("detokenize")
        ids = token_list(tokens, vocab_size)
        if _has_transformers_options(kwargs, _DECODE_OPTIONS, "skip_special_tokens"):
            return str(self.tokenizer.decode(ids, skip_special_tokens=skip_special_tokens, **kwargs))
        return tokenizer.decode(ids, skip_special_tokens)

    def embed_text(
        self,
        text: str,
        add_special_tokens: bool = False,
        use_cache: bool = False,
        return_tensors: str = "np",
        return_tokens: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Returns float32 [1, N, width], and with `return_tokens` the ids too. `use_cache` is ignored."""
        tokens = self.tokenize(text, add_special_tokens, return_tensors=return_tensors, **kwargs)
        embedding = self.embed_tokens(tokens, return_tensors)
        return (embedding, tokens) if return_tokens else embedding

    def embed_tokens(self, tokens: Any, return_tensors: str = "np") -> Any:
        """Returns the embeddings of token ids, as float32 [1, N, width]."""
        embedder = self.backend.embeddings.require("embed_tokens")
        rows = Rows(token_list(tokens, self.config.vocab_size))
        return from_numpy(embedder.embed(rows), return_tensors)

    def embed_image(
        self, image: Any, return_tensors: str = "np", return_dict: bool = False, image_detail: str | None = None
    ) -> Any:
        """Returns a picture's rows for a prompt, as float32 [1, N, width].

        With `return_dict`, it returns a dict of those rows as `embedding`, and the vision tower's output as
        `hidden_state`, which is [tiles, patches, the tower's width].
        """
        embedder = self.backend.embeddings.require("embed_image")
        if embedder.pictures is None:
            raise InputError(f"{self.config.name} cannot see pictures. Try {VISION_MODEL}.")
        picture = Picture(image)
        detail = choose("image_detail", image_detail or embedder.pictures.default_detail, DETAILS)
        if not return_dict:
            return from_numpy(embedder.embed(embedder.pictures.place(picture, detail).rows), return_tensors)
        rows, hidden_state = embedder.embed_with_hidden_state(picture, detail)
        return AttributeDict(
            embedding=from_numpy(rows, return_tensors), hidden_state=from_numpy(hidden_state, return_tensors)
        )


def shared_models() -> list[NanoLLM]:
    """Returns the open models that were loaded with `use_cache`. It does not wait for one that is loading."""
    return NanoLLM._shared.still_open()
