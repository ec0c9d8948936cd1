"""What the loaders of all local engines share: the memory plan, and what they hand back."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from nano.architectures.spec import VisionTower
from nano.device.cpu import default_threads
from nano.device.plan import Needs, Plan, make_plan
from nano.engines.context import context_length
from nano.engines.protocol import Engine
from nano.media.tiling import Tiling
from nano.model.options import LoadOptions
from nano.prompt.vocabulary import Vocabulary
from nano.weights.source import CheckpointSource

logger = logging.getLogger(__name__)

E_co = TypeVar("E_co", bound=Engine, covariant=True)


@dataclass(frozen=True)
class LoadedEngine(Generic[E_co]):
    """An engine that is ready to run, with what its loader found out about the model."""

    engine: E_co
    plan: Plan
    folder: Path
    """The folder that holds the model's config, tokenizer and template."""
    checkpoint: Path
    """The path that `model_path` reports: the original checkpoint, if that is on this machine."""
    tower: VisionTower | None
    details: dict[str, Any]
    """Entries for the model's `config`."""
    tokenizer: Vocabulary | None = None
    """The tokenizer, if the loader has read it. Otherwise it is the folder's tokenizer.json."""
    tiling: Tiling | None = None
    """How the model takes pictures, if its engine's library prepares them and there is no `tower`."""


class Loader:
    """The base of the local engines' loaders, which applies the load options to a memory plan."""

    def __init__(self, source: CheckpointSource, options: LoadOptions) -> None:
        self.source = source
        self.options = options
        self.threads = options.threads or default_threads()

    def plan(self, needs: Needs, max_positions: int, **extra: Any) -> Plan:
        """Plans the memory. It may shorten the context only if the user did not ask for a length."""
        options = self.options
        context = context_length(options.max_context_len, max_positions)
        return make_plan(
            self.source.name,
            needs,
            context,
            may_shorten=not options.max_context_len,
            limit=options.memory_limit,
            **extra,
        )

    def announce(self, plan: Plan, max_positions: int) -> None:
        """Logs the plan, with a warning if it shortened the context."""
        logger.debug("The memory plan:\n%s", plan.table())
        usual = context_length(self.options.max_context_len, max_positions)
        if plan.context < usual:
            logger.warning("To fit in memory, the context is %d tokens instead of %d.", plan.context, usual)
