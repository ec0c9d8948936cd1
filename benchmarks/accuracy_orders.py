"""Generates sixty messages for three sets of tools, with the calls that each asks for. A quarter ask for none.

Neither the tools nor the wordings were used in choosing the planner's prompt, and they must not be.
"""

import functools
import random
from collections.abc import Callable, Iterator
from typing import Any, Literal

from nano import ChatHistory, NanoLLM


def take_off(height: float) -> str:
    """Takes off and hovers.

    Args:
        height: Meters above the ground.
    """
    return "Airborne."


def land() -> str:
    """Lands the drone where it is."""
    return "Landed."


def fly(heading: Literal["north", "south", "east", "west"], meters: int) -> str:
    """Flies in a straight line."""
    return "Arrived."


def battery_level() -> int:
    """Returns the battery's charge in percent."""
    return 71


def point_camera(view: Literal["gate", "driveway", "porch", "garden"]) -> None:
    """Points the security camera at one of its views."""


def zoom(factor: int) -> None:
    """Sets the camera's zoom.

    Args:
        factor: 1 is the widest, and 10 the closest.
    """


def record(seconds: int) -> str:
    """Records a video clip."""
    return "Saved as clip-17.mp4"


def set_alarm(armed: bool) -> None:
    """Arms or disarms the alarm."""


def snapshot() -> str:
    """Takes a still photo."""
    return "Saved as photo-3.jpg"


def set_belt_speed(percent: int) -> str:
    """Sets the conveyor belt's speed."""
    return "ok"


def check_stock(item: str) -> int:
    """Returns how many of an item are in the warehouse."""
    return 240


def send_cart(dock: Literal["A", "B", "C"]) -> str:
    """Sends the cart to a loading dock."""
    return "ok"


def emergency_stop() -> str:
    """Stops every machine at once."""
    return "ok"


VALUES: dict[str, list[Any]] = {
    "height": [1.5, 2, 3, 8, 12],
    "heading": ["north", "south", "east", "west"],
    "meters": [5, 15, 40, 75, 120],
    "view": ["gate", "driveway", "porch", "garden"],
    "factor": [2, 3, 5, 8],
    "seconds": [10, 25, 45, 90],
    "percent": [15, 30, 55, 80],
    "item": ["screws", "batteries", "gloves", "cables"],
    "dock": ["A", "B", "C"],
}
Tool = Callable[..., Any]
Wording = tuple[Tool, str, dict[str, Any]]
"""A tool, an order with placeholders for some of its arguments, and the values of its other arguments."""

SETS: list[tuple[list[Wording], list[str]]] = [
    (
        [
            (take_off, "take off to {height} meters", {}),
            (take_off, "lift off and hover at {height} m", {}),
            (land, "land", {}),
            (land, "bring the drone down to the ground", {}),
            (fly, "fly {meters} meters {heading}", {}),
            (fly, "head {heading} for {meters} m", {}),
            (battery_level, "check the battery", {}),
            (battery_level, "tell me how much charge is left", {}),
        ],
        [
            "Good evening!",
            "How do birds fly?",
            "That was a smooth flight.",
            "What is seven times eight?",
            "Sing a song.",
        ],
    ),
    (
        [
            (point_camera, "show me the {view}", {}),
            (point_camera, "point the camera at the {view}", {}),
            (zoom, "zoom to {factor}x", {}),
            (record, "record {seconds} seconds of video", {}),
            (record, "film for {seconds} seconds", {}),
            (set_alarm, "arm the alarm", {"armed": True}),
            (set_alarm, "turn the alarm off", {"armed": False}),
            (snapshot, "take a picture", {}),
        ],
        [
            "Who painted the Mona Lisa?",
            "Cheers, that is all.",
            "My sister has a new camera.",
            "Are you a robot?",
            "Bye!",
        ],
    ),
    (
        [
            (set_belt_speed, "run the belt at {percent} percent", {}),
            (set_belt_speed, "change the conveyor's speed to {percent}%", {}),
            (check_stock, "tell me how many {item} we have", {}),
            (check_stock, "look up the stock of {item}", {}),
            (send_cart, "send the cart to dock {dock}", {}),
            (send_cart, "get the cart over to loading dock {dock}", {}),
            (emergency_stop, "stop everything", {}),
            (emergency_stop, "hit the emergency stop", {}),
        ],
        [
            "Hello again.",
            "What does a forklift do?",
            "I am off to lunch.",
            "Translate 'box' into French.",
            "Great job.",
        ],
    ),
]
FRAMES = ["{}.", "{}", "Please {}.", "Can you {}?", "{} now!"]
SINGLE_ORDERS = 12
DOUBLE_ORDERS = 3


def _fill(wording: Wording, rng: random.Random) -> tuple[str, list[Any]]:
    """Fills an order's placeholders at random, and returns its text with the call that it asks for."""
    tool, text, fixed = wording
    arguments = {name: rng.choice(values) for name, values in VALUES.items() if f"{{{name}}}" in text}
    return text.format(**arguments), [tool.__name__, arguments | fixed]


def messages(wordings: list[Wording], others: list[str], rng: random.Random) -> Iterator[tuple[str, list[Any]]]:
    """Yields each message with the calls that it wants, as a name and arguments."""
    for wording in [*wordings, *rng.sample(wordings, SINGLE_ORDERS - len(wordings))]:
        text, call = _fill(wording, rng)
        framed = rng.choice(FRAMES).format(text)
        yield framed[0].upper() + framed[1:], [call]
    for _ in range(DOUBLE_ORDERS):
        first = rng.choice(wordings)
        second = rng.choice([each for each in wordings if each[0] is not first[0]])
        first_text, first_call = _fill(first, rng)
        second_text, second_call = _fill(second, rng)
        joiner = rng.choice([" and ", ", then "])
        yield f"{first_text[0].upper()}{first_text[1:]}{joiner}{second_text}.", [first_call, second_call]
    yield from ((text, []) for text in others)


def carry_out(name: str) -> list[dict[str, Any]]:
    """Returns each message with the calls that it wanted, those that reached the functions, and the answer."""
    made: list[Any] = []

    def recording(tool: Tool) -> Tool:
        @functools.wraps(tool)
        def recorded(**arguments: Any) -> Any:
            made.append([tool.__name__, arguments])
            return tool(**arguments)

        return recorded

    outcomes = []
    rng = random.Random(0)
    with NanoLLM(name) as model:
        for wordings, others in SETS:
            tools = list(map(recording, dict.fromkeys(tool for tool, _, _ in wordings)))
            for text, wanted in messages(wordings, others, rng):
                made.clear()
                history = ChatHistory(model, tools=tools)
                history.append("user", text=text)
                answer = history.generate(streaming=False)
                outcomes.append({"message": text, "wanted": wanted, "made": list(made), "answer": answer})
    return outcomes
