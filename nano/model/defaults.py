"""The models that nano uses when the user names none."""

import logging
from collections.abc import Callable
from typing import TypeVar

from nano.builder.store import is_stored
from nano.errors import DoesNotFit, ModelError
from nano.model.options import COMPILED_APIS, LoadOptions
from nano.weights.source import CheckpointSource

logger = logging.getLogger(__name__)

T = TypeVar("T")


class DefaultName(str):
    """The name of a model that nano chose. Another model may stand in for it, but never for one that a user named."""


TEXT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
VISION_MODEL = DefaultName("HuggingFaceTB/SmolVLM-500M-Instruct")
VIDEO_MODEL = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
EARLIER_VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
"""The default of the first release, which may be all that an upgraded box has."""

HUB_TIMEOUT = 15.0
"""How many seconds a machine that has the earlier model waits for the Hub's first answer about the default."""


def _is_on_machine(name: str, options: LoadOptions) -> bool:
    """Returns whether the model can be loaded without a download."""
    source = CheckpointSource.parse(name)
    if options.api in COMPILED_APIS and is_stored(source, options.recipe):
        return True
    return source.local_folder() is not None


def load_default_vision_model(options: LoadOptions, load: Callable[[str], T]) -> T:
    """Loads the default vision model, by calling `load` with its name.

    If that fails, and the machine or the remote server has the earlier default, it loads that one and warns.
    """
    is_remote = options.api == "openai"
    if options.revision or not (is_remote or _is_on_machine(EARLIER_VISION_MODEL, options)):
        return load(str(VISION_MODEL))
    try:
        if not (is_remote or _is_on_machine(VISION_MODEL, options)):
            CheckpointSource.parse(VISION_MODEL).repository().check_reachable(HUB_TIMEOUT)
        return load(str(VISION_MODEL))
    except (DoesNotFit, ModelError) as cause:
        reason = str(cause)
    model = load(EARLIER_VISION_MODEL)
    logger.warning(
        "Using %s, which raises many more false alarms than the default, %s. That one could not be loaded: %s",
        EARLIER_VISION_MODEL,
        VISION_MODEL,
        reason,
    )
    return model
