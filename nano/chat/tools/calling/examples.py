"""The few-shot examples that teach a model to write a plan of calls, and to report its outcome.

Small models are sensitive to their wording and order. After a change, run benchmarks/accuracy.py.
"""

from typing import NamedTuple

NO_CALL = "No function needed."
LOOK_FIRST = "Then decide from the result."
"""The last line of a plan that needs another round of calls once its results are known."""

INSTRUCTION = (
    "You turn a message into the function calls that it asks for. "
    f"If it asks for none of the functions, write: {NO_CALL}"
)
GREETING = "Message: Hey, how is it going?"
"""An exchange that follows the list of real tools. Without one before the message, the model copies the examples."""


class Lesson(NamedTuple):
    """A list of made-up tools, and example messages with the plan to write for each."""

    signatures: list[str]
    exchanges: list[tuple[str, str]]


LESSONS = (
    Lesson(
        [
            '- Waters one of the beds. -> water(bed: "herbs" | "roses", liters: float, warm: bool = False)',
            "- Switches the fan on or off. -> set_fan(on: bool)",
            "- Returns the humidity of the air. -> read_humidity()",
        ],
        [
            ("Message: Give the roses 1.5 liters.", 'water(bed="roses", liters=1.5)'),
            ("Message: Hi there!", NO_CALL),
            ("Message: How humid is it?", "read_humidity()"),
            ("Message: Which planet is the largest?", NO_CALL),
            (
                "Message: Fan off, and then water the herbs with two liters",
                'set_fan(on=False)\nwater(bed="herbs", liters=2)',
            ),
            ("Message: If the humidity is over 70, start the fan.", f"read_humidity()\n{LOOK_FIRST}"),
            ("Result: 82", "set_fan(on=True)"),
        ],
    ),
    Lesson(
        [
            "- Sends a text message to a contact. -> send_message(to: str, text: str)",
            "- Prints the open document. -> print_copies(copies: int)",
            "- Scrolls down, or up if negative. -> scroll(lines: int)",
            "- Powers the computer off. -> shut_down()",
        ],
        [
            ("Message: Could you print 12 copies?", "print_copies(copies=12)"),
            ("Message: Thank you, well done.", NO_CALL),
            ("Message: Go up 4 lines", "scroll(lines=-4)"),
            ("Message: Who invented the printer?", NO_CALL),
            (
                "Message: Tell Maria that lunch is ready and power off.",
                'send_message(to="Maria", text="Lunch is ready.")\nshut_down()',
            ),
            ("Message: Book me a taxi.", NO_CALL),
            ("Message: Shut down", "shut_down()"),
        ],
    ),
)

_ORDER = ('Give the roses 1.5 liters.\n\nDone: water(bed="roses", liters=1.5)', "I gave the roses 1.5 liters.")
_TWO_ORDERS = (
    "Fan off, and then print 3 copies\n\nDone: set_fan(on=False)\nDone: print_copies(copies=3), which returned: ok",
    "I switched the fan off, and printed 3 copies.",
)
_FAILED_ORDER = (
    "Print 500 copies\n\nFailed: print_copies(copies=500). "
    "Error: bad arguments for print_copies. copies: Input should be less than or equal to 50.",
    "I did not print them, because I can print at most 50 copies.",
)
_QUESTION = ("How humid is it?\n\nDone: read_humidity(), which returned: 64", "The humidity is 64.")

REPORTS = (_ORDER, _TWO_ORDERS, _QUESTION)
"""Messages with the outcomes of their calls, and the answers to give."""
REPORTS_AFTER_FAILURE = (_ORDER, _FAILED_ORDER, _QUESTION)
"""The examples for a turn in which a call failed.

There are two sets because the model copies them: with one, it would deny a call that ran, or claim one that failed.
"""
