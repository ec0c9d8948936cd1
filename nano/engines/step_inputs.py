"""Turns a step's chunks into the integers that a decoder's kernels read: a few for each row."""

from collections.abc import Sequence

from nano.architectures.spec import Decoder
from nano.cache.media import picture_spans
from nano.cache.states import StateSlots
from nano.engines.buffers import whole_blocks
from nano.engines.protocol import Chunk
from nano.weights.program import NO_STATE, ZERO_STATE

Inputs = dict[str, list[int]]
"""The contents of input buffers, by their names without the component's."""


def _visible(chunk: Chunk, two_way_pictures: bool) -> list[int]:
    """Returns how many rows of its sequence each row sees."""
    visible = list(range(chunk.start + 1, chunk.start + len(chunk.keys) + 1))
    if two_way_pictures:
        for span in picture_spans(chunk.keys):
            visible[span.start : span.stop] = [chunk.start + span.stop] * len(span)
    return visible


def _state_slots(chunk: Chunk) -> list[int]:
    """Returns two slots for each row: the one with the state before it, and the one for the state after it."""
    stop = chunk.start + len(chunk.keys)
    source, saved = chunk.states or StateSlots(0 if chunk.start else None, {stop: 0})
    slots = [NO_STATE] * (2 * len(chunk.keys))
    slots[0] = ZERO_STATE if source is None else source
    for length, slot in saved.items():
        slots[2 * (length - chunk.start) - 1] = slot
    return slots


def step_inputs(decoder: Decoder, chunks: Sequence[Chunk], capacity: int) -> Inputs:
    """Returns the inputs that follow from the chunks alone. `capacity` is the most rows that a step may have."""
    inputs: Inputs = {name: [] for name in ("ids", "slots", "visible", "table_starts", "tables", "selected")}
    for chunk in chunks:
        inputs["ids"] += [max(key, -1) for key in chunk.keys]
        inputs["slots"] += chunk.slots()
        inputs["visible"] += _visible(chunk, decoder.two_way_pictures)
        inputs["table_starts"] += [len(inputs["tables"])] * len(chunk.keys)
        inputs["tables"] += whole_blocks(chunk.pages)
        stop = len(inputs["ids"]) - chunk.lookahead
        inputs["selected"] += range(stop - chunk.want.rows, stop)
    if decoder.two_way_pictures:
        inputs["visible"] += [0] * (capacity - len(inputs["visible"]))
        inputs["visible"] += [place for chunk in chunks for place in _visible(chunk, two_way_pictures=False)]
    if decoder.stack.is_recurrent:
        inputs["state_slots"] = [slot for chunk in chunks for slot in _state_slots(chunk)]
    return inputs


def selected_inputs(inputs: Inputs, coordinates: int) -> Inputs:
    """Returns the inputs of the last layers of a decoder that runs those only on the rows that get logits."""
    rows = inputs["selected"]
    return {
        "selected_visible": [inputs["visible"][row] for row in rows],
        "selected_table_starts": [inputs["table_starts"][row] for row in rows],
        "selected_positions": [inputs["positions"][row * coordinates + n] for row in rows for n in range(coordinates)],
    }
