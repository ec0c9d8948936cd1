"""The base class of the nodes that run a language model."""

from dataclasses import fields
from typing import Any

from nano import NanoLLM, Plugin
from nano.decoding.options import Options
from nano.decoding.schemas import check_meaning
from nano.files import read_json_object, user_path
from nano.graph.plugin import Channels
from nano_plugins.nodes.event_values import Values, reply_values
from nano_plugins.nodes.lazy_model import LazyModel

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
        self._lazy_model = LazyModel(model, load)

    @property
    def is_remote(self) -> bool:
        """Whether the model is on another server. This does not load it."""
        return self.remote_url is not None

    @property
    def remote_url(self) -> str | None:
        """The address of the server to which the node's inputs go, if the model is not on this machine."""
        return self._lazy_model.remote_url

    @property
    def largest_picture_side(self) -> int | None:
        """The longest side of a picture that the model can use, or None if only loading it would tell."""
        return self._lazy_model.largest_picture_side

    def check_peer(self, is_retry: bool) -> None:
        """Raises a RemoteError within seconds if the model is on a server that does not offer it now."""
        self._lazy_model.check_peer(is_retry)

    def event_values(self, output: str) -> Values:
        return reply_values(self.options)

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
        return self._lazy_model.get()
