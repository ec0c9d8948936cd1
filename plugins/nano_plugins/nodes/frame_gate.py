"""A node that lets through the frames in which something has changed."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from nano import Plugin
from nano.arguments import check_number
from nano_vision.frame import Frame
from nano_vision.gate import Gate
from nano_vision.zones import Points, Region


class FrameGate(Plugin, accepts=Frame, produces=Frame):
    """Passes the frames that differ from the last that passed.

    It runs on the camera's thread, so it sees the frames that come while a model is busy.
    """

    tunable = ("min_area", "max_age")

    def __init__(
        self,
        min_area: float = 0.003,
        max_age: float = 60.0,
        *,
        zone: Points | None = None,
        masks: list[Points] | None = None,
    ) -> None:
        super().__init__(threaded=False)
        self._region = Region.parse(zone, masks)
        self._awaited: set[str] = set()
        self.tune(min_area, max_age)

    def tune(self, min_area: float, max_age: float) -> None:
        check_number("min_area", min_area, "share of the frame, above 0 and at most 1", lambda share: 0 < share <= 1)
        check_number("max_age", max_age, "number of seconds above 0", lambda seconds: seconds > 0)
        self.min_area = min_area
        self.max_age = max_age
        self._gates: dict[Any, Gate] = defaultdict(lambda: Gate(min_area, max_age, self._region))

    def largest_frame_side(self) -> int:
        return 0

    def reset(self) -> None:
        """Lets each camera's next frame through."""
        self._gates.clear()

    def let_through(self, camera: str) -> None:
        """Lets one camera's next frame through, for a node that needs a second look at a still scene."""
        self._awaited.add(camera)

    def process(self, input: Frame, **metadata: Any) -> Frame | None:
        gate = self._gates[input.camera]
        is_awaited = input.camera in self._awaited
        self._awaited.discard(input.camera)
        if not gate.passes(input.pixels, input.time) and not is_awaited:
            self.report_drop("unchanged")
            return None
        return replace(input, onset=True) if gate.onset else input
