"""Plans the tensors of an MLP, and of a mixture of experts."""

from functools import lru_cache

import numpy as np

from nano.architectures.spec import Experts, Mlp, Stack
from nano.arrays import Array
from nano.weights.layout import TILE
from nano.weights.method import DENSE, QuantMethod
from nano.weights.plan.tensors import Plans, Sources, pad, plan_linear, projections, span


@lru_cache(maxsize=8)  # With hundreds of experts these are large, and all the layers can share them.
def _rows(height: int, parts: int, experts: int = 1) -> Array:
    """Returns the rows of projections that each have `height` outputs, of which an expert has `parts`.

    A gate's tile lies just before the tile that it multiplies, so that one task has both.
    """
    rows = pad(np.arange(experts * parts * height).reshape(experts, parts, height))
    return rows.reshape(experts, parts, -1, TILE).swapaxes(1, 2).ravel()


def plan_mlp(name: str, mlp: Mlp, stack: Stack, method: QuantMethod) -> Plans:
    parts = 2 if mlp.gated else 1
    up = projections(mlp.up, [mlp.hidden_width] * parts, stack.width)
    down: Sources = {mlp.down: (stack.width, mlp.hidden_width)}
    residual = span(stack.width)
    yield from plan_linear(f"{name}.up", up, _rows(mlp.hidden_width, parts), residual, method, mlp.bias, mlp.transposed)
    yield from plan_linear(f"{name}.down", down, residual, span(mlp.hidden_width), method, mlp.bias, mlp.transposed)


def plan_experts(name: str, experts: Experts, stack: Stack, method: QuantMethod) -> Plans:
    """Plans all the experts as two tall matrices. The router is not rounded, since a near tie would change a choice."""
    width = stack.width
    hidden = experts.expert.hidden_width
    router: Sources = {experts.router: (experts.count, width)}
    numbers = range(experts.count)
    ups = [each.format(expert=number) for number in numbers for each in experts.expert.up]
    downs = [experts.expert.down.format(expert=number) for number in numbers]
    if experts.shared:
        router[experts.shared_gate] = (1, width)
        ups += experts.shared.up
        downs.append(experts.shared.down)
    yield from plan_linear(f"{name}.router", router, span(experts.stored), span(width), DENSE)
    up: Sources = dict.fromkeys(ups, (hidden, width))
    yield from plan_linear(f"{name}.experts.up", up, _rows(hidden, 2, experts.stored), span(width), method)
    down: Sources = dict.fromkeys(downs, (width, hidden))
    yield from plan_linear(f"{name}.experts.down", down, _rows(width, 1, experts.stored), span(hidden), method)
