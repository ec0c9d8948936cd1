"""A node's language model or detector, which is named or given, and is loaded on first use."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from nano import NanoLLM
from nano.backends.remote.prompts import LONGEST_SIDES
from nano.model.detector import DetectorModel, parse_options
from nano.model.options import LoadOptions, check_model

if TYPE_CHECKING:
    from nano.backends.remote.backend import RemoteBackend
    from nano.model.loaders.remote import ServerCheck


class LazyModel:
    """Says what can be known of a model without loading it. Equal names and load options share one instance."""

    def __init__(self, model: str | NanoLLM, load: dict[str, Any] | None) -> None:
        self._model = model
        self._load = load or {}
        if isinstance(model, str):
            check_model(model, self._load)

    @property
    def remote_url(self) -> str | None:
        """The address of the model's server, if it is not on this machine."""
        if isinstance(self._model, NanoLLM):
            return self._model.config.base_url if self._model.config.device == "remote" else None
        return self._load.get("base_url")

    @property
    def largest_picture_side(self) -> int | None:
        """The longest side of a picture that the model can use, or None if only loading it would tell."""
        if isinstance(self._model, str):
            detail = str(self._load.get("image_detail") or LoadOptions.image_detail).lower()
            return LONGEST_SIDES[detail] if self.remote_url else None
        backend = self._model.backend
        if self.remote_url:
            return cast("RemoteBackend", backend).largest_picture_side
        pictures = backend.embeddings.require("A picture").pictures if backend.embeddings else None
        return pictures.max_side if pictures else None

    @cached_property
    def _server_check(self) -> "ServerCheck":
        from nano.model.loaders.remote import ServerCheck  # only now, since pydantic is slow to import

        assert isinstance(self._model, str)
        return ServerCheck(self._model, self._load)

    def check_peer(self, is_retry: bool) -> None:
        """Raises a RemoteError within seconds if the model is on a server that does not offer it now."""
        if self.remote_url and isinstance(self._model, str):
            self._server_check.run(is_retry)

    def get(self) -> NanoLLM:
        """Returns the model. The first call loads it."""
        if isinstance(self._model, str):
            self._model = NanoLLM.from_pretrained(self._model, use_cache=True, **self._load)
        return self._model


class LazyDetector:
    """A detector that is loaded on first use."""

    def __init__(self, model: str | DetectorModel, load: dict[str, Any] | None) -> None:
        self._model = model
        self._load = load or {}
        parse_options(self._load)

    @property
    def loaded(self) -> DetectorModel | None:
        return None if isinstance(self._model, str) else self._model

    def load(self) -> DetectorModel:
        if isinstance(self._model, str):
            self._model = DetectorModel.from_pretrained(self._model, use_cache=True, **self._load)
        return self._model
