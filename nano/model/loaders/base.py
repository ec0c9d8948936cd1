"""What the loaders of all local engines share: the memory plan, and what they hand back."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nano.architectures.spec import VisionTower
from nano.device.cpu import default_threads
from nano.device.plan import Needs, Plan, make_plan
from nano.engines.context import context_length
from nano.engines.protocol import Engine
from nano.model.options import LoadOptions
from nano.prompt.vocabulary import Vocabulary
from nano.weights.source import Source

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Parts:
    engine: Engine
    plan: Plan
    folder: Path
    checkpoint: Path
    tower: VisionTower | None
    details: dict[str, Any]
    tokenizer: Vocabulary | None = None
    """If it is not the folder's tokenizer.json."""


class Loader:
    def __init__(self, source: Source, options: LoadOptions) -> None:
        self.source, self.options, self.threads = source, options, options.threads or default_threads()

    def plan(self, needs: Needs, max_positions: int, **extra: Any) -> Plan:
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
        logger.debug("The memory plan:\n%s", plan.table())
        if plan.context < (usual := context_length(self.options.max_context_len, max_positions)):
            logger.warning("To fit in memory, the context is %d tokens instead of %d.", plan.context, usual)
