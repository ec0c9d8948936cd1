"""Connects to a model on another server."""

import logging
import time
from collections.abc import Mapping
from typing import Any

from nano.backends.remote.backend import RemoteBackend
from nano.backends.remote.card import read_card
from nano.backends.remote.endpoint import Endpoint, find_key, parse_url
from nano.backends.response import AttributeDict
from nano.deadline import Deadline
from nano.engines.context import DEFAULT_CONTEXT, context_length
from nano.errors import ModelError, NanoError, RemoteError
from nano.http_client import load_library
from nano.model.defaults import EARLIER_VISION_MODEL, DefaultName
from nano.model.options import LoadOptions

logger = logging.getLogger(__name__)

FIRST_CHECK_SECONDS = 3
"""How long a silent server may hold up the start of a graph or of nano's own server."""
LATER_CHECK_SECONDS = 15
_UNKNOWN = ("type", "quant", "target", "threads", "memory_plan", "vocab_size", "prefill_chunk_size", "params_size")


class ServerCheck:
    """Finds out quickly whether a server has a model, for a caller that can go on without it."""

    def __init__(self, name: str, load: Mapping[str, Any]) -> None:
        """`load` holds the arguments of `from_pretrained`. A mistake in them is raised here."""
        options = LoadOptions.parse({key: value for key, value in load.items() if key != "api_token"}, name)
        timeout = min(options.request_timeout, 2 * LATER_CHECK_SECONDS)
        self._name = name
        self._endpoint = Endpoint(parse_url(options.base_url), find_key(load.get("api_token")), timeout, retries=0)
        self._deadline = Deadline()

    def run(self, is_retry: bool) -> None:
        """Raises a RemoteError unless the server lists the model. One that lacks it may still be loading it."""
        seconds = LATER_CHECK_SECONDS if is_retry else FIRST_CHECK_SECONDS
        load_library()
        try:
            self._deadline.run(self._find_model, seconds, cancel=lambda: None)
        except TimeoutError:
            raise RemoteError(f"The server at {self._endpoint} does not answer. Check that it is running.") from None
        except NanoError as error:
            raise RemoteError(str(error)) from None

    def _find_model(self) -> None:
        try:
            read_card(self._endpoint, self._name)
        except ModelError:
            if not isinstance(self._name, DefaultName):
                raise
            read_card(self._endpoint, EARLIER_VISION_MODEL)  # It may stand in for the default.


def connect(name: str, key: str | None, options: LoadOptions) -> tuple[RemoteBackend, AttributeDict]:
    """Connects to the server, and returns the backend with the model's `config`."""
    started = time.perf_counter()
    endpoint = Endpoint(parse_url(options.base_url), find_key(key), options.request_timeout, options.max_retries)
    card = read_card(endpoint, name)
    if card.context:
        context = context_length(options.max_context_len or card.context, card.context)
    elif options.max_context_len:
        context = options.max_context_len
    else:
        context = DEFAULT_CONTEXT
        logger.info("The server does not say how long its context is. Taking %d: max_context_len changes it.", context)
    config = AttributeDict(
        dict.fromkeys(_UNKNOWN),
        name=card.name.rpartition("/")[2],
        api=options.api,
        base_url=str(endpoint),
        device="remote",
        device_reason="base_url names a server",
        max_length=context,
        load_time=time.perf_counter() - started,
    )
    return RemoteBackend(endpoint, card, context, options.image_detail), config
