"""The base class of the nodes that run a language model."""

from dataclasses import fields
from typing import Any

from nano import NanoLLM, Plugin
from nano.decoding.options import Options
from nano.decoding.schemas import check_meaning
from nano.files import read_json_object, user_path
from nano.graph.plugin import Channels
from nano.model.options import check_model

_TUNABLE_OPTIONS = ("schema", "choices", "regex", "max_new_tokens", "do_sample", "temperature")


class ModelNode(Plugin):
    """A node with a model and generation options.

    Nodes that name the same model with the same `load` options share one instance, which is loaded on first use.
    """

    keyword_options = tuple(field.name for field in fields(Options) if field.name not in ("functions", "detokenize"))

    tunable: tuple[str, ...] = _TUNABLE_OPTIONS

    def __init__(
        self, model: str | NanoLLM, load: dict[str, Any] | None, options: dict[str, Any], outputs: Channels = 1
    ) -> None:
        super().__init__(outputs=outputs)
        if isinstance(options.get("schema"), str):
            options = options | {"schema": read_json_object(user_path(options["schema"]))}
        Options.parse(options)
        self.options = options
        self._model = model
        self._load = load or {}
        if isinstance(model, str):
            check_model(model, self._load)

    @property
    def is_remote(self) -> bool:
        """Whether the model is on another server. This does not load it."""
        if isinstance(self._model, NanoLLM):
            return bool(self._model.config.device == "remote")
        return self._load.get("base_url") is not None

    def settings(self) -> dict[str, Any]:
        settings = {name: self.options.get(name, getattr(Options, name)) for name in _TUNABLE_OPTIONS}
        settings["choices"] = self.options.get("choices")
        return settings

    def tune(self, **options: Any) -> None:
        """Changes generation options. A schema is never a file's name here, and one that means nothing is refused."""
        if options.get("schema") is not None and options["schema"] != self.options.get("schema"):
            check_meaning(options["schema"])
        Options.parse(self.options | options)
        self.options = self.options | options

    @property
    def model(self) -> NanoLLM:
        if isinstance(self._model, str):
            self._model = NanoLLM.from_pretrained(self._model, use_cache=True, **self._load)
        return self._model
