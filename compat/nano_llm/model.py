"""NanoLLM's model class, on top of nano's."""

import os
from functools import cached_property
from typing import Any, ClassVar

import nano
from nano.errors import InputError
from nano.model.options import LoadOptions
from nano.model.sharing import Shared
from nano_llm.chat.stream import deliver
from nano_llm.functions import generation_options
from nano_llm.options import pick, program_load_options
from nano_llm.utils import AttributeDict

_ENCODE_OPTIONS = ("padding", "truncation", "max_length")


class NanoLLM(nano.NanoLLM):
    """A model that ignores unknown keywords and ends each reply in a stop token, as NanoLLM's programs expect."""

    vla = None
    _instances: ClassVar[Shared["NanoLLM"]] = Shared(lambda model: model._finalizer.alive)

    @staticmethod
    def from_pretrained(model: Any, api: str | None = None, use_cache: bool = False, **kwargs: Any) -> "NanoLLM":
        if model is None:
            raise InputError("No model was named. Pass --model with a Hugging Face id or a folder.")
        options = program_load_options({"api": api, **kwargs})
        token = options.pop("api_token", None)
        if not use_cache:
            return NanoLLM(model, token, **options)
        key = os.fspath(model), LoadOptions.parse(options, model)
        return NanoLLM._instances.get(key, lambda: NanoLLM(model, token, **options))

    @cached_property
    def vision(self) -> list[AttributeDict]:
        """The list of vision towers, with the statistics of each. It has one entry or none."""
        if not self.has_vision:
            return []
        return [AttributeDict(stats=AttributeDict(picture_tokens=self.backend.picture_tokens))]

    def generate(self, inputs: Any, streaming: bool = True, **kwargs: Any) -> Any:
        cache: dict[str, Any] = {name: kwargs.get(name) for name in ("kv_cache", "cache_position")}
        options = generation_options(kwargs)
        return deliver(super().generate(inputs, **cache, **options), streaming, options)

    def tokenize(self, text: str, *args: Any, **kwargs: Any) -> Any:
        known = ("add_special_tokens", "dtype", "return_tensors", *_ENCODE_OPTIONS)
        return super().tokenize(text, *args, **pick(kwargs, known))

    def detokenize(self, tokens: Any, skip_special_tokens: bool = False, **kwargs: Any) -> str:
        return super().detokenize(tokens, skip_special_tokens, **pick(kwargs, ["clean_up_tokenization_spaces"]))

    def embed_tokens(self, tokens: Any, return_tensors: str = "np", **kwargs: Any) -> Any:
        return super().embed_tokens(tokens, return_tensors)

    def embed_image(  # type: ignore[override]
        self, image: Any, return_tensors: str = "pt", return_dict: bool = False, **kwargs: Any
    ) -> Any:
        return super().embed_image(image, return_tensors, return_dict, kwargs.get("image_detail"))
