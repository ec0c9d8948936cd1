"""A mixture of experts. The GPU sorts the choices by expert itself, so the host never learns of them."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce

from tvm import tirx

from nano.arrays import ceil_div
from nano.kernels.cuda.elementwise import THREADS, each_quad
from nano.kernels.cuda.linear import Tiling, each_result, multiply_tiles, tilings
from nano.kernels.cuda.threads import LARGEST_FLOAT, OPERAND_ROWS, WARP, CudaKernel, parts, real
from nano.kernels.emit import ALL_ROWS, Expr, blocks_of, cast, divide, index, splat
from nano.kernels.operations import ExpertMlp, Route
from nano.kernels.routing import EXCLUDED, Groups, Segment, sort_key
from nano.weights.layout import TILE, MatrixFormat

_FEW_ROWS = 8
_LONGEST_SEGMENT = 32


def route(operation: Route) -> Iterator[CudaKernel]:
    """Yields the router. A warp takes a row, and finds the best remaining expert once for each choice."""
    k = CudaKernel(WARP)
    excluded = tirx.const(EXCLUDED, "int32")
    with k.when(k.block < k.rows):
        logits = k.pointer("logits", "float32") + k.block * operation.logits_width
        choices = k.pointer("choices", "int32") + k.block * operation.active
        weights = k.pointer("weights", "float32") + k.block * operation.active
        numbers = [k.let(cast(k.lane + first, "int32")) for first in range(0, operation.experts, WARP)]
        mine = [logits.load(number) for number in numbers]
        keys = [
            k.register(tirx.Select(number < operation.experts, sort_key(k, logit), excluded))
            for number, logit in zip(numbers, mine, strict=True)
        ]
        ranks = [k.register(tirx.const(-1, "int32")) for _ in numbers]

        with k.loop(operation.chosen) as choice:
            best = k.warp_reduce(reduce(tirx.max, (key.get() for key in keys)), tirx.max)
            candidates = (
                tirx.Select(tirx.EQ(key.get(), best), number, tirx.const(operation.experts, "int32"))
                for number, key in zip(numbers, keys, strict=True)
            )
            winner = k.warp_reduce(reduce(tirx.min, candidates), tirx.min)
            for number, key, rank in zip(numbers, keys, ranks, strict=True):
                with k.when(tirx.EQ(number, winner)):
                    key.set(excluded)
                    rank.set(cast(choice, "int32"))

        counted = [
            rank.get() >= 0 if operation.renormalize else number < operation.experts
            for number, rank in zip(numbers, ranks, strict=True)
        ]
        kept = [k.let(tirx.Select(counts, x, real(-LARGEST_FLOAT))) for counts, x in zip(counted, mine, strict=True)]
        peak = k.warp_reduce(reduce(tirx.max, kept), tirx.max)
        powers = [k.call("float32", "expf", logit - peak) for logit in kept]
        total = k.warp_reduce(reduce(operator.add, powers), operator.add)
        for number, rank, power in zip(numbers, ranks, powers, strict=True):
            with k.when(rank.get() >= 0):
                choices.store(rank.get(), number)
                weights.store(rank.get(), power / total)
        if operation.shared:
            with k.when(tirx.EQ(k.lane, index(0))):
                choices.store(operation.chosen, tirx.const(operation.experts, "int32"))
                weights.store(operation.chosen, k.sigmoid(logits.load(operation.experts)))
    yield k


def _sort_choices(operation: ExpertMlp) -> CudaKernel:
    """Returns the kernel that fills `groups`, in one block. A thread counts and then lists an expert's choices."""
    k = CudaKernel(min(WARP * ceil_div(operation.experts, WARP), 512))
    k.rows_per_block = ALL_ROWS
    groups = Groups(k, operation)
    choices = k.pointer("choices", "int32")
    counts = k.array("int32", operation.experts, "shared")
    with k.strided(operation.experts) as expert:
        count = k.register(tirx.const(0, "int32"))
        with k.loop(groups.choices) as choice:
            count.set(count.get() + cast(tirx.EQ(index(choices.load(choice)), expert), "int32"))
        counts.store(expert, count.get())
    k.barrier()

    with k.strided(operation.experts) as expert:
        place = k.register(tirx.const(0, "int32"))
        segments = k.register(tirx.const(0, "int32"))
        with k.loop(expert) as earlier:
            place.set(place.get() + counts.load(earlier))
            segments.set(segments.get() + blocks_of(counts.load(earlier), _LONGEST_SEGMENT))
        own = index(counts.load(expert))
        with k.loop(blocks_of(own, _LONGEST_SEGMENT)) as number:
            done = number * _LONGEST_SEGMENT
            size = tirx.min(own - done, index(_LONGEST_SEGMENT))
            groups.store_segment(index(segments.get()), Segment(expert, place.get() + done, size))
            segments.set(segments.get() + 1)
        with k.when(tirx.EQ(expert, index(operation.experts - 1))):
            groups.segment_count.store(0, segments.get())
        with k.loop(groups.choices) as choice, k.when(tirx.EQ(index(choices.load(choice)), expert)):
            groups.order.store(place.get(), cast(choice, "int32"))
            place.set(place.get() + 1)
    return k


def _tilings(form: MatrixFormat, tiles: int) -> list[Tiling]:
    """Returns the tilings for few rows and for many. A row chooses an expert only once, so a segment fits either."""
    few, many, _ = tilings(tiles, form.bits)
    assert (few.most_rows, many.most_rows) == (_FEW_ROWS, _LONGEST_SEGMENT)
    both = (few, replace(many, most_rows=None))
    return [replace(each, ahead=min(each.ahead, ceil_div(form.groups, each.splits))) for each in both]


@contextmanager
def _each_segment(k: CudaKernel, operation: ExpertMlp, groups: Groups, count: int) -> Iterator[tuple[Segment, Expr]]:
    """Emits a loop over the block's segments, and yields a segment and which of its `count` parts the block takes.

    The number of segments is not known at the launch. So there is a block for each part that one row needs, and with
    more rows each takes several segments.
    """
    k.rows_per_block = ALL_ROWS
    k.tasks_per_block = operation.active * count
    first, part = map(k.let, divide(k.task, count))
    with k.loop(blocks_of(index(groups.segment_count.load()) - first, operation.active)) as turn:
        yield groups.segment(first + turn * operation.active), part
        k.barrier()  # The next turn writes the shared memory that the first warp may still be reading.


def _places(k: CudaKernel, tiling: Tiling, segment: Segment) -> list[Expr]:
    """Returns the place in the sorted order of this lane's choice, for each tile of rows. Spare lanes take the last."""
    members = (n * OPERAND_ROWS + k.g for n in range(tiling.row_tiles))
    return [k.let(segment.first + tirx.min(member, segment.size - 1)) for member in members]


def _project_up(operation: ExpertMlp, tiling: Tiling) -> CudaKernel:
    """Returns the kernel that computes `expanded`, with the choices in their sorted order."""
    k = tiling.kernel()
    form = operation.up
    groups = Groups(k, operation)
    with _each_segment(k, operation, groups, form.tiles // 2) as (segment, part):
        rows = [divide(index(groups.order.load(place)), operation.active)[0] for place in _places(k, tiling, segment)]
        tile = k.pointer("up", "uint8") + (segment.expert * form.tiles + 2 * part) * form.tile_bytes
        sums = multiply_tiles(k, form, tiling, tile, 2, k.pointer("x", "uint32"), rows)
        for member, (gates, values) in each_result(k, tiling, sums, segment.size):
            pairs = zip(parts(gates), parts(values), strict=True)
            expanded = [k.let(k.activate(gate, operation.activation) * value) for gate, value in pairs]
            column = part * TILE + 4 * k.g
            k.store_quad(form.rows // 2, segment.first + member, column, expanded, operation.down.bits, "expanded")
    return k


def _project_down(operation: ExpertMlp, tiling: Tiling) -> CudaKernel:
    """Returns the kernel that computes `results`, with the choices in their first order again."""
    k = tiling.kernel()
    form = operation.down
    groups = Groups(k, operation)
    with _each_segment(k, operation, groups, form.tiles) as (segment, part):
        tile = k.pointer("down", "uint8") + (segment.expert * form.tiles + part) * form.tile_bytes
        sums = multiply_tiles(k, form, tiling, tile, 1, k.pointer("expanded", "uint32"), _places(k, tiling, segment))
        for member, (quad,) in each_result(k, tiling, sums, segment.size):
            choice = index(groups.order.load(segment.first + member))
            k.pointer("results", "float32").store(choice * form.rows + part * TILE + 4 * k.g, quad)
    return k


def _add_results(operation: ExpertMlp) -> CudaKernel:
    k = CudaKernel(THREADS)
    width = operation.down.rows
    with each_quad(k, width) as (row, column):
        total = splat(0.0, 4)
        for number in range(operation.active):
            choice = row * operation.active + number
            weight = splat(k.pointer("weights", "float32").load(choice), 4)
            total = k.let(total + weight * k.pointer("results", "float32").load(choice * width + column, 4))
        out = k.pointer("out", "float32") + (row * width + column)
        out.store(0, out.load(0, 4) + total)
    return k


def expert_mlp(operation: ExpertMlp) -> Iterator[CudaKernel]:
    assert not (operation.up.ordered or operation.down.ordered)
    yield _sort_choices(operation)
    yield from (_project_up(operation, tiling) for tiling in _tilings(operation.up, 2))
    yield from (_project_down(operation, tiling) for tiling in _tilings(operation.down, 1))
    yield _add_results(operation)
