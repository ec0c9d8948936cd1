"""A mixture of experts. The choices are sorted by expert, so that a step reads each chosen expert's weights once."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager

from tvm import tirx

from nano.kernels.cpu.elementwise import each_group
from nano.kernels.cpu.isa import Isa
from nano.kernels.cpu.linear import ROWS_PER_BLOCK, multiply_tiles
from nano.kernels.cpu.operand import store_group
from nano.kernels.cpu.rows import each_row
from nano.kernels.cpu.vectors import LOG2_E, CpuKernel, lane_numbers, multiply_add
from nano.kernels.emit import ALL_ROWS, Expr, blocks_of, cast, divide, index, splat
from nano.kernels.operations import ExpertMlp, Route
from nano.kernels.routing import EXCLUDED, Groups, Segment, sort_key
from nano.weights.layout import TILE


def _expert_numbers(tile: Expr) -> Expr:
    return splat(cast(tile * TILE, "int32"), TILE) + lane_numbers(TILE)


def route(k: CpuKernel, isa: Isa, operation: Route) -> None:
    """Emits the router, which finds the best remaining expert once for each choice."""
    tiles = operation.logits_width // TILE
    keys = k.array("int32", operation.logits_width)
    with each_row(k) as row:
        logits = k.pointer("logits", "float32") + row * operation.logits_width
        choices = k.pointer("choices", "int32") + row * operation.active
        weights = k.pointer("weights", "float32") + row * operation.active
        with k.loop(tiles) as tile:
            key = sort_key(k, logits.load(tile * TILE, TILE))
            is_expert = _expert_numbers(tile) < operation.experts
            keys.store(tile * TILE, tirx.Select(is_expert, key, splat(EXCLUDED, TILE, "int32")))

        with k.loop(operation.chosen) as choice:
            best = k.register(keys.load(0, TILE))
            numbers = k.register(lane_numbers(TILE))
            with k.loop(tiles) as tile:
                key = keys.load(tile * TILE, TILE)
                numbers.set(tirx.Select(key > best.get(), _expert_numbers(tile), numbers.get()))
                best.set(tirx.max(key, best.get()))
            wins = tirx.EQ(best.get(), splat(k.fold(best.get(), tirx.max), TILE))
            winner = k.fold(tirx.Select(wins, numbers.get(), splat(operation.experts, TILE, "int32")), tirx.min)
            choices.store(choice, winner)
            keys.store(winner, tirx.const(EXCLUDED, "int32"))

        peak = logits.load(choices.load(0))
        total = k.register(splat(0.0, 1))
        with k.loop(operation.chosen) as choice:
            power = k.exp2((logits.load(choices.load(choice)) - peak) * LOG2_E)
            weights.store(choice, power)
            total.set(total.get() + power)
        if not operation.renormalize:
            with k.loop(tiles) as tile:
                powers = k.exp2((logits.load(tile * TILE, TILE) - splat(peak, TILE)) * LOG2_E)
                is_left = keys.load(tile * TILE, TILE) > EXCLUDED
                total.set(total.get() + k.fold(tirx.Select(is_left, powers, splat(0.0, TILE)), operator.add))
        with k.loop(operation.chosen) as choice:
            weights.store(choice, weights.load(choice) / total.get())
        if operation.shared:
            choices.store(operation.chosen, tirx.const(operation.experts, "int32"))
            weights.store(operation.chosen, k.sigmoid(logits.load(operation.experts)))


def _sort_choices(operation: ExpertMlp) -> CpuKernel:
    """Returns the kernel that fills `groups` by a counting sort, in one task."""
    k = CpuKernel()
    k.rows_per_block = ALL_ROWS
    groups = Groups(k, operation)
    choices = k.pointer("choices", "int32")
    counts = k.array("int64", operation.experts)
    places = k.array("int64", operation.experts)
    with k.loop(operation.experts) as expert:
        counts.store(expert, index(0))
    with k.loop(groups.choices) as choice:
        expert = choices.load(choice)
        counts.store(expert, counts.load(expert) + 1)

    place = k.register(index(0))
    segments = k.register(index(0))
    with k.loop(operation.experts) as expert:
        count = counts.load(expert)
        places.store(expert, place.get())
        with k.loop(blocks_of(count, ROWS_PER_BLOCK)) as block:
            size = tirx.min(count - block * ROWS_PER_BLOCK, index(ROWS_PER_BLOCK))
            groups.store_segment(segments.get(), Segment(expert, place.get(), size))
            segments.set(segments.get() + 1)
            place.set(place.get() + size)
    groups.segment_count.store(0, cast(segments.get(), "int32"))

    with k.loop(groups.choices) as choice:
        expert = choices.load(choice)
        groups.order.store(places.load(expert), cast(choice, "int32"))
        places.store(expert, places.load(expert) + 1)
    return k


@contextmanager
def _each_part(k: CpuKernel, operation: ExpertMlp, groups: Groups, parts: int) -> Iterator[tuple[Segment, Expr]]:
    """Emits a loop over the task's share of all the segments' `parts`, and yields a segment and a part's number.

    The number of segments is not known at the launch. So there is a task for each part that one row needs, and with
    more rows each takes a longer run of parts, whose weights follow each other in memory.
    """
    k.rows_per_block = ALL_ROWS
    k.tasks_per_block = operation.active * parts
    segments = index(groups.segment_count.load())
    first, end = (k.let(divide(task * segments, operation.active)[0]) for task in (k.task, k.task + 1))
    with k.loop(end - first) as offset:
        number, part = map(k.let, divide(first + offset, parts))
        yield groups.segment(number), part


def _project_up(isa: Isa, operation: ExpertMlp) -> CpuKernel:
    """Returns the kernel that computes `expanded`, with the choices in their sorted order."""
    k = CpuKernel()
    form = operation.up
    parts = form.tiles // 2
    groups = Groups(k, operation)
    rows = k.array("int64", ROWS_PER_BLOCK)
    with _each_part(k, operation, groups, parts) as (segment, part):
        with k.loop(segment.size) as member:
            rows.store(member, divide(index(groups.order.load(segment.first + member)), operation.active)[0])
        tile = k.pointer("up", "uint8") + (segment.expert * form.tiles + 2 * part) * form.tile_bytes
        results = multiply_tiles(k, isa, form, tile, 2, k.pointer("x", "uint8"), rows.load, segment.size)
        with k.loop(segment.size) as member:
            gates, values = (results.load((2 * member + half) * TILE, TILE) for half in range(2))
            expanded = k.activate(gates, operation.activation) * values
            group = (segment.first + member) * parts + part
            store_group(k, isa, k.pointer("expanded", "uint8"), group, expanded, operation.down.bits)
    return k


def _project_down(isa: Isa, operation: ExpertMlp) -> CpuKernel:
    """Returns the kernel that computes `results`, with the choices in their first order again."""
    k = CpuKernel()
    form = operation.down
    groups = Groups(k, operation)
    with _each_part(k, operation, groups, form.tiles) as (segment, part):
        tile = k.pointer("down", "uint8") + (segment.expert * form.tiles + part) * form.tile_bytes
        x = k.pointer("expanded", "uint8")
        results = multiply_tiles(k, isa, form, tile, 1, x, lambda member: segment.first + member, segment.size)
        with k.loop(segment.size) as member:
            choice = index(groups.order.load(segment.first + member))
            k.pointer("results", "float32").store(choice * form.rows + part * TILE, results.load(member * TILE, TILE))
    return k


def _add_results(operation: ExpertMlp) -> CpuKernel:
    k = CpuKernel()
    width = operation.down.rows
    with each_group(k, width) as (row, column):
        total = splat(0.0, TILE)
        for number in range(operation.active):
            choice = row * operation.active + number
            weight = splat(k.pointer("weights", "float32").load(choice), TILE)
            total = multiply_add(weight, k.pointer("results", "float32").load(choice * width + column, TILE), total)
        out = k.pointer("out", "float32") + (row * width + column)
        out.store(0, out.load(0, TILE) + total)
    return k


def expert_mlp(isa: Isa, operation: ExpertMlp) -> list[CpuKernel]:
    assert not (operation.up.ordered or operation.down.ordered)
    products = [_project_up(isa, operation), _project_down(isa, operation)]
    return [_sort_choices(operation), *products, _add_results(operation)]
