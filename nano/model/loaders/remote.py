"""Connects to a model on another server."""

import logging
import time

from nano.backends.remote.backend import RemoteBackend
from nano.backends.remote.card import read_card
from nano.backends.remote.endpoint import Endpoint, find_key, parse_url
from nano.backends.response import AttributeDict
from nano.engines.context import DEFAULT_CONTEXT, context_length
from nano.model.options import LoadOptions

logger = logging.getLogger(__name__)

_UNKNOWN = ("type", "quant", "target", "threads", "memory_plan", "vocab_size", "prefill_chunk_size", "params_size")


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
