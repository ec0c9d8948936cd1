"""Keeps track of which answers and boxes a TextOverlay should be showing."""

from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nano import Plugin
from nano_vision.frame import Frame

_MOST_BLOCKS = 64
_MOST_LINES = 32


class Asked(NamedTuple):
    """The metadata `asked` of an answer: the node that gave it, and all the prompts that it put to that frame."""

    node: Plugin
    prompts: tuple[str, ...]


@dataclass
class _Block:
    """One node's answers about one camera."""

    texts: dict[Any, str] = field(default_factory=dict)
    """The latest answer to each prompt."""
    frame: Any = None
    answered: set[Any] = field(default_factory=set)
    """The prompts that have been answered for that frame."""
    detections: list[dict[str, Any]] = field(default_factory=list)

    def keep_only(self, prompts: Any) -> None:
        self.texts = {prompt: self.texts[prompt] for prompt in prompts if prompt in self.texts}


class Captions:
    """The latest answer to each prompt, for each camera and for each node that asks."""

    def __init__(self) -> None:
        self._blocks: dict[tuple[Any, Any], _Block] = {}
        self._recently_used: OrderedDict[tuple[Any, Any], None] = OrderedDict()

    def add(self, answer: dict[str, Any], metadata: dict[str, Any]) -> None:
        frame = metadata.get("frame")
        camera = frame.camera if isinstance(frame, Frame) else None
        if answer.get("event") in ("detections", "crossing"):
            self._add_event(answer, self._block(camera, metadata.get("sender")))
            return
        prompt = answer.get("prompt")
        asked = metadata.get("asked")
        if isinstance(asked, Asked):
            self._forget_prompts_not_in(asked)
            block = self._block(camera, asked.node)
            block.texts[prompt] = str(answer["text"])
            block.keep_only(dict.fromkeys([*asked.prompts, prompt]))  # This also puts them in the prompts' order.
            return
        # Without a list of the prompts, one is taken to be gone once a whole frame has been answered without it.
        block = self._block(camera, (metadata.get("sender"), prompt is None))
        frame_id = (frame.source, frame.number) if isinstance(frame, Frame) else answer.get("frame")
        if frame_id != block.frame:
            block.keep_only([prompt for prompt in block.texts if prompt in block.answered])
            block.frame = frame_id
            block.answered = set()
        block.texts[prompt] = str(answer["text"])
        block.keep_only(list(block.texts)[-_MOST_LINES:])
        block.answered = (block.answered | {prompt}) & set(block.texts)

    def texts_for(self, camera: str) -> list[str]:
        """Returns a camera's captions. One that nobody asks about shows those of the others, under their names."""
        has_own = any(about == camera for about, _ in self._blocks)
        texts: list[str] = []
        for about, block in self._current_blocks():
            if about in (camera, None):
                texts += block.texts.values()
            elif not has_own:
                texts += [f"{about}: {text}" for text in block.texts.values()]
        return texts

    def detections_for(self, camera: str) -> list[dict[str, Any]]:
        """Returns the latest boxes of each detector that looks at a camera."""
        return [each for about, block in self._current_blocks() if about == camera for each in block.detections]

    def _current_blocks(self) -> Iterator[tuple[str | None, _Block]]:
        """Yields each block with its camera, unless its node has been removed from the graph."""
        for (about, node), block in self._blocks.items():
            if not (isinstance(node, Plugin) and node.stopping.is_set()):
                yield about, block

    @staticmethod
    def _add_event(event: dict[str, Any], block: _Block) -> None:
        """A detector has a line for its counts, and another for the totals of its crossings."""
        if "totals" in event:
            block.texts["totals"] = ", ".join(f"{total} {direction}" for direction, total in event["totals"].items())
        elif "detections" in event:
            block.texts["counts"] = str(event["text"])
            block.detections = event["detections"]

    def _forget_prompts_not_in(self, asked: Asked) -> None:
        """A node's prompts change for all its cameras at once."""
        for (_, node), block in self._blocks.items():
            if node is asked.node:
                block.keep_only(asked.prompts)

    def _block(self, camera: str | None, node: Any) -> _Block:
        key = (camera, node)
        self._recently_used[key] = None
        self._recently_used.move_to_end(key)
        if len(self._recently_used) > _MOST_BLOCKS:
            oldest, _ = self._recently_used.popitem(last=False)
            del self._blocks[oldest]
        return self._blocks.setdefault(key, _Block())
