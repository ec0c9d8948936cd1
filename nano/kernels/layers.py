"""Traces a layer from its spec: a mixer and a feed-forward part, each added to the residual stream."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from nano.architectures.spec import Attention, Experts, GatedDelta, LayerInputGate, Mlp, ShortConvolution
from nano.arrays import round_up
from nano.kernels import operations as op
from nano.kernels.attention import trace_attention, trace_cross_attention
from nano.kernels.recurrent import trace_gated_delta, trace_short_convolution
from nano.kernels.trace import Routine
from nano.kernels.transformer import OutputProjection, Transformer
from nano.weights.layout import TILE
from nano.weights.program import Buffer

_MIXERS: dict[type, Callable[[Transformer, Routine, str, Any, str | None], OutputProjection]] = {
    Attention: trace_attention,
    ShortConvolution: trace_short_convolution,
    GatedDelta: trace_gated_delta,
}
"""The tracer of each kind of mixer. It reads the residual stream, and applies the norm that it is given."""


def trace_mlp(model: Transformer, run: Routine, layer: str, mlp: Mlp) -> OutputProjection:
    up, down = f"{layer}.up", f"{layer}.down"
    expanded = model.for_operand("expanded", round_up(mlp.hidden_width, TILE))
    model.read_residual(run, f"{layer}.mlp_norm", up)
    model.up_project(run, up, model.operand, down, expanded, mlp.bias, mlp.activation, mlp.gated)
    return OutputProjection(down, expanded, mlp.bias)


def _add_experts(model: Transformer, run: Routine, layer: str, experts: Experts) -> None:
    """Routes each row, and adds its experts' results to the residual stream."""
    matrices = {part: f"{layer}.experts.{part}" for part in ("up", "down")}
    up, down = (model.matrices[name] for name in matrices.values())
    up, down = (replace(form, rows=form.rows // experts.stored) for form in (up, down))
    route = op.Route(experts.count, experts.chosen, experts.renormalize, bool(experts.shared))
    logits = model.per_row("router_logits", "float32", route.logits_width)
    routing = {
        "choices": model.per_row("expert_choices", "int32", experts.active),
        "weights": model.per_row("expert_weights", "float32", experts.active),
    }
    all_choices = model.capacity * experts.active
    work = {
        "expanded": model.for_operand("expanded", down.columns, all_choices),
        "results": model.buffer("expert_results", Buffer("float32", all_choices * model.width)),
        "groups": model.buffer("expert_groups", Buffer("int32", 4 * (all_choices + experts.stored))),
    }
    operand, router_operand = model.read_residual(run, f"{layer}.mlp_norm", matrices["up"], f"{layer}.router")
    model.linear(run, f"{layer}.router", router_operand, logits)
    run.add(route, logits=logits, **routing)
    operation = op.ExpertMlp(up, down, experts.stored, experts.active, experts.expert.activation)
    run.add(operation, x=operand, out=model.x, **matrices, **routing, **work)


def _input_gate(model: Transformer, run: Routine, layer: str, gate: LayerInputGate) -> OutputProjection:
    gates = model.per_row("gate", "float32", gate.width)
    number = model.trace.declare(f"{layer}.number", Buffer("int32", 1))  # The engine writes it, so layers share code.
    model.read_residual(run, None, f"{layer}.input_gate")
    model.linear(run, f"{layer}.input_gate", model.operand, gates)
    operand = model.gate(run, model.layer_inputs, gates, gate.activation, f"{layer}.input_out", part=number)
    return OutputProjection(f"{layer}.input_out", operand, bias=False)


def add_to_residual(model: Transformer, run: Routine, output: OutputProjection, post_norm: bool = False) -> None:
    if not post_norm:
        model.linear(run, output.matrix, output.operand, model.x, output.bias, accumulate=True)
        return
    branch = model.per_row("branch", "float32", model.width)
    model.linear(run, output.matrix, output.operand, branch, output.bias)
    operation = op.Normalize(model.stack.norm.kind, model.stack.width, model.stack.norm.eps, None, accumulate=True)
    run.add(operation, x=branch, weight=f"{output.matrix}.norm", bias=f"{output.matrix}.norm.bias", out=model.x)


def trace_layer(model: Transformer, run: Routine, number: int, root: str = "") -> None:
    """Traces a layer whose tensors are named `<root>.<number>`. By default the root is the component's name."""
    layer = model.stack.layers[number]
    name = f"{root or model.name}.{number}"
    post_norm = bool(layer.post_norms)
    mixer_norm = f"{name}.attention_norm" if layer.mixer_norm else None

    # A parallel feed-forward part reads the residual stream before the mixer changes it.
    early = trace_mlp(model, run, name, layer.mlp) if layer.parallel else None
    add_to_residual(model, run, _MIXERS[type(layer.mixer)](model, run, name, layer.mixer, mixer_norm), post_norm)
    if model.stack.norm.follows:
        model.normalize(run, f"{name}.attention_norm", model.x, consumer=None)
    if cross := layer.cross_attention:
        add_to_residual(model, run, trace_cross_attention(model, run, f"{name}.cross", cross.attention))

    if isinstance(layer.feed_forward, Experts):
        _add_experts(model, run, name, layer.feed_forward)
    else:
        add_to_residual(model, run, early or trace_mlp(model, run, name, layer.feed_forward), post_norm)
    if model.stack.norm.follows:
        model.normalize(run, f"{name}.mlp_norm", model.x, consumer=None)

    if layer.input_gate:
        add_to_residual(model, run, _input_gate(model, run, name, layer.input_gate), post_norm=True)
    if layer.scalar:
        run.add(op.Scale(model.width), factor=f"{name}.scalar", out=model.x)
