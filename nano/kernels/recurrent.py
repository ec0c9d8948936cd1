"""Traces the mixers that keep a state for each sequence, in place of a KV cache."""

from nano.architectures.spec import GatedDelta, ShortConvolution
from nano.kernels import operations as op
from nano.kernels.trace import Routine
from nano.kernels.transformer import OutputProjection, Transformer
from nano.weights.program import Buffer


def _state(model: Transformer, name: str, size: int) -> dict[str, str]:
    """Declares an operation's state, and returns the buffers through which it finds that."""
    state = model.trace.declare(name, Buffer("float32", size, per="state"))
    return {"state": state, "state_slots": model.input("state_slots", 2 * model.capacity)}


def _convolve(model: Transformer, run: Routine, layer: str, operation: op.Convolve, bias: bool) -> str:
    """Projects the component's operand and convolves the result. Returns the buffer that then holds it."""
    projected = model.per_row("qkv", "float32", model.matrices[f"{layer}.qkv"].rows)
    convolved = model.per_row("convolved", "float32", operation.channels)
    weight = f"{layer}.convolution"
    state = _state(model, f"{weight}.state", operation.state_size)
    model.linear(run, f"{layer}.qkv", model.operand, projected, bias)
    run.add(operation, x=projected, weight=weight, bias=f"{weight}.bias", out=convolved, **state)
    return convolved


def trace_short_convolution(
    model: Transformer, run: Routine, layer: str, mixer: ShortConvolution, norm: str | None
) -> OutputProjection:
    model.read_residual(run, norm, f"{layer}.qkv")
    convolved = _convolve(model, run, layer, op.Convolve(model.width, mixer.taps, mixer.bias, gated=True), mixer.bias)
    model.prepare(run, convolved, f"{layer}.attention_out", model.operand)
    return OutputProjection(f"{layer}.attention_out", model.operand, mixer.bias)


def trace_gated_delta(
    model: Transformer, run: Routine, layer: str, mixer: GatedDelta, norm: str | None
) -> OutputProjection:
    rule = op.DeltaRule(mixer.key_heads, mixer.value_heads, mixer.key_size, mixer.value_size)
    gate = model.per_row("gate", "float32", rule.out_width)
    gates = model.per_row("delta_gates", "float32", rule.gates_width)
    attended = model.per_row("attended", "float32", rule.out_width)
    matrices = (f"{layer}.qkv", f"{layer}.attention_gate", f"{layer}.delta_gates")
    _, gate_operand, gates_operand = model.read_residual(run, norm, *matrices)
    convolved = _convolve(model, run, layer, op.Convolve(rule.x_width, mixer.taps, silu=True), bias=False)
    model.linear(run, f"{layer}.attention_gate", gate_operand, gate)
    model.linear(run, f"{layer}.delta_gates", gates_operand, gates)

    state = _state(model, f"{layer}.state", rule.state_size)
    run.add(rule, x=convolved, gates=gates, decay=f"{layer}.decay", out=attended, **state)
    heads = op.Heads(mixer.value_heads, 0, mixer.value_size, mixer.value_size)
    run.add(op.NormalizeHeads(heads, model.stack.norm.eps), qkv=attended, weight=f"{layer}.head_norms")
    operand = model.gate(run, attended, gate, "silu", f"{layer}.attention_out")
    return OutputProjection(f"{layer}.attention_out", operand, bias=False)
