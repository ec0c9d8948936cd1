"""Traces a draft head as the routine `draft`, over the decoder's own buffers, which a finished step has no use for."""

import copy

from nano.architectures.spec import Decoder
from nano.architectures.spec.draft_heads import DraftLayer, MedusaHeads
from nano.kernels import operations as op
from nano.kernels.attention import attend, compute_angles, project_qkv, store_kv
from nano.kernels.layers import add_to_residual, trace_layer, trace_mlp
from nano.kernels.trace import Routine
from nano.kernels.transformer import Transformer
from nano.weights.plan import head_of
from nano.weights.plan.draft_heads import DRAFT
from nano.weights.program import Buffer


def trace_tap(model: Transformer, step: Routine, decoder: Decoder, layer: int) -> None:
    """Keeps a copy of a layer's input, if the draft head reads that."""
    if isinstance(decoder.draft_head, DraftLayer) and layer in decoder.draft_head.taps:
        every_row = model.per_row("every_row", "int32")
        tap = model.per_row(f"{layer}.tap", "float32", model.width)
        step.add(op.Gather(model.width), x=model.x, selected=every_row, out=tap)


def _read_inputs(model: Transformer, run: Routine, matrix: str) -> str:
    """Makes the rows that the engine has written into an operand, and returns that."""
    columns = model.matrices[matrix].columns
    operand = model.for_operand("operand", columns)
    model.prepare(run, model.per_row("draft_inputs", "float32", columns), matrix, operand)
    return operand


def _choose(model: Transformer, run: Routine, matrix: str, number: int = 0, bias: bool = False) -> None:
    """Puts the best token for the operand's first row in `draft_choice<number>`."""
    vocabulary = model.matrices[matrix].rows
    logits = model.buffer("logits", Buffer("float32", vocabulary))
    allowed = model.buffer("draft_allowed", Buffer("uint32", vocabulary // 32))
    choice = model.buffer(f"draft_choice{number}", Buffer("int32", 1, role="result"))
    model.linear(run, matrix, model.operand, logits, bias)
    run.add(op.Argmax(vocabulary), logits=logits, allowed=allowed, choices=choice)


def _eagle3_layer(model: Transformer, run: Routine) -> None:
    """Traces a layer whose attention reads the joined rows. The engine has written its residual stream."""
    name = f"{DRAFT}.0"
    (layer,) = model.stack.layers
    cache = model.kv_cache(name, layer.attention)
    _read_inputs(model, run, f"{name}.qkv")
    project_qkv(model, run, name, layer.attention)
    store_kv(model, run, cache, layer.attention)
    add_to_residual(model, run, attend(model, run, name, cache, layer.attention))
    add_to_residual(model, run, trace_mlp(model, run, name, layer.mlp))


def _draft_layer(model: Transformer, decoder: Decoder, head: DraftLayer) -> None:
    projection = f"{DRAFT}.projection"
    run = model.trace.routine("draft", "decoder.rows")
    projecting = model.trace.routine("fuse_taps", "decoder.rows") if head.taps else run
    model.linear(projecting, projection, _read_inputs(model, projecting, projection), model.x, head.projection_bias)
    compute_angles(model, run)
    if head.taps:
        _eagle3_layer(model, run)
    else:
        trace_layer(model, run, 0, DRAFT)

    last = model.trace.routine("draft", "decoder.outputs")
    matrix = f"{DRAFT}.head" if head.head else head_of(decoder)
    if head.stack.final_norm:
        model.normalize(last, f"{DRAFT}.final_norm", model.operand, matrix, selected="decoder.selected")
    else:
        row = model.buffer("draft_row", Buffer("float32", model.width))
        last.add(op.Gather(model.width), x=model.x, selected="decoder.selected", out=row)
        model.prepare(last, row, matrix, model.operand)
    _choose(model, last, matrix, bias=decoder.head_bias and not head.head)
    if not head.stack.rotaries.keys() <= decoder.stack.rotaries.keys():
        compute_angles(model, model.trace.routine("move", "decoder.rows"), with_gain=False)


def _medusa(model: Transformer, heads: MedusaHeads) -> None:
    run = model.trace.routine("draft", "decoder.rows")
    row = model.buffer("draft_row", Buffer("float32", model.width))
    for number in range(heads.count):
        block, head = f"{DRAFT}.{number}.block", f"{DRAFT}.{number}.head"
        operand = _read_inputs(model, run, block)
        model.up_project(run, block, operand, None, row, bias=True, activation="silu", gated=False)
        run.add(op.Add(model.width), x="decoder.draft_inputs", out=row)
        model.prepare(run, row, head, model.operand)
        _choose(model, run, head, number)


def trace_draft_head(model: Transformer, decoder: Decoder) -> None:
    """Traces the decoder's head, if it has one. That must come before `move` is traced, which moves its cache too."""
    head = decoder.draft_head
    if isinstance(head, MedusaHeads):
        _medusa(model, head)
    elif head:
        drafting = copy.copy(model)
        drafting.stack = head.stack
        drafting.score_routine = None
        _draft_layer(drafting, decoder, head)
