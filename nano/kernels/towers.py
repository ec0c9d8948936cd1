"""Traces a vision tower, with its head, as one routine."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from nano.architectures.spec import AttentionPooling, DetectionHead, Projector, TextEncoder, TokenPooling, VisionTower
from nano.kernels import operations as op
from nano.kernels.attention import attend, compute_angles, project_qkv, store_kv
from nano.kernels.clamped import ClampedLayers
from nano.kernels.layers import add_to_residual, trace_layer, trace_mlp
from nano.kernels.trace import Routine, Trace
from nano.kernels.transformer import Matrices, Transformer
from nano.weights.program import Buffer


def _outputs(model: Transformer, rows: Routine) -> Routine:
    """Continues the routine `rows` over the head's rows, which are fewer."""
    return model.trace.routine(rows.name, f"{model.name}.outputs")


def _hidden(model: Transformer) -> str:
    return model.per_row("hidden", "float32", model.width)


def _last_hidden_state(model: Transformer, rows: Routine) -> str:
    """Applies the final norm to every row, if the stack has one, and returns the buffer with the result."""
    if not model.stack.final_norm:
        return model.x
    model.normalize(rows, f"{model.name}.final_norm", _hidden(model), consumer=None)
    return _hidden(model)


def _project(model: Transformer, run: Routine, name: str, projector: Projector, x: str, most_rows: int) -> None:
    """Projects `x` into the buffer `<name>.features`.

    The patches of each merged square lie side by side, so merging them moves no data.
    """
    first = f"{name}.first" if projector.first else name
    columns = model.matrices[first].columns
    last = model.matrices[name]
    operand = model.for_operand("merged", columns, most_rows)
    if projector.norm is not None:
        stack = replace(model.stack, norm=projector.own_norm or model.stack.norm)
        with_own_norm = Transformer(model.trace, model.name, stack, model.matrices, model.capacity)
        width = stack.width if columns == model.width else columns
        with_own_norm.normalize(run, f"{name}.norm", operand, consumer=first, x=x, width=width)
    else:
        model.prepare(run, x, first, operand)
    if projector.first:
        projected = model.for_operand("projected", last.columns, most_rows)
        model.up_project(run, first, operand, name, projected, projector.bias, projector.activation, gated=False)
        operand = projected
    features = model.trace.declare(f"{name}.features", Buffer("float32", most_rows * last.rows))
    model.linear(run, name, operand, features, projector.bias)


def _average(model: Transformer, rows: Routine, tower: VisionTower, x: str) -> str:
    """Averages the patches of each merged square, and returns the buffer with the result."""
    pooled = model.buffer("pooled", Buffer("float32", tower.rows_per_tile * model.width))
    _outputs(model, rows).add(op.Pool(model.width, tower.merge**2), x=x, out=pooled)
    return pooled


def _downsample(model: Transformer, rows: Routine, tower: VisionTower, x: str) -> str:
    """Copies the rows that `<name>.squares` lists into a buffer, and returns that.

    `x` gets one more row than the tower writes, which stays zero and serves as padding.
    """
    count = tower.rows_per_tile * tower.merge**2
    model.trace.declare(x, Buffer("float32", (tower.rows + 1) * model.width))
    gathered = model.buffer("gathered", Buffer("float32", count * model.width))
    run = model.trace.routine(rows.name, f"{model.name}.square_rows")
    run.add(op.Gather(model.width), x=x, selected=model.input("squares", count), out=gathered)
    return gathered


def _projector(model: Transformer, rows: Routine, tower: VisionTower, head: Projector) -> None:
    x = _last_hidden_state(model, rows)
    if tower.merging == "average":
        x = _average(model, rows, tower, x)
    elif tower.merging == "downsample":
        x = _downsample(model, rows, tower, x)
    most_rows = tower.skipped_rows + tower.rows_per_tile
    _project(model, _outputs(model, rows), f"{model.name}.projector", head, x, most_rows)


def pool_token(model: Transformer, rows: Routine, encoder: VisionTower | TextEncoder, head: TokenPooling) -> None:
    """Projects the row that `<name>.selected` names into the buffer `<name>.features`."""
    run = _outputs(model, rows)
    projection = f"{encoder.name}.projection"
    features = model.buffer("features", Buffer("float32", model.matrices[projection].rows))
    model.normalize(run, f"{encoder.name}.final_norm", model.operand, projection, selected=model.input("selected", 1))
    model.linear(run, projection, model.operand, features, head.bias)


def _attention_pooling(model: Transformer, rows: Routine, tower: VisionTower, head: AttentionPooling) -> None:
    """Puts the probe in row 0, lets it attend to the patches, and leaves the result in row 0 of the residual stream."""
    name = f"{tower.name}.head"
    hidden = _last_hidden_state(model, rows)
    cache = model.kv_cache(name, head.attention)
    model.lookup(rows, "probe", model.input("first_row"), hidden)
    model.prepare(rows, hidden, f"{name}.qkv", model.operand)
    project_qkv(model, rows, name, head.attention)
    store_kv(model, rows, cache, head.attention)

    probe = _outputs(model, rows)
    attended = attend(model, probe, name, cache, head.attention)
    model.linear(probe, attended.matrix, attended.operand, model.x, attended.bias)
    add_to_residual(model, probe, trace_mlp(model, probe, name, head.mlp))


def _detection_head(model: Transformer, rows: Routine, tower: VisionTower, head: DetectionHead) -> None:
    """Fills the buffers `<name>.classes` and `<name>.boxes`, with a row for each patch."""
    name = tower.name
    hidden = _last_hidden_state(model, rows)
    patches = _outputs(model, rows)
    patches.add(op.MergeClassToken(model.width), x=hidden, out=model.x)
    model.normalize(patches, f"{name}.head_norm", hidden, consumer=None)

    class_head = f"{name}.class_head"
    classes = model.per_row("classes", "float32", model.matrices[class_head].rows)
    model.prepare(patches, hidden, class_head, model.operand)
    model.linear(patches, class_head, model.operand, classes, bias=True)

    first, second, last = (f"{name}.box_head.{number}" for number in range(len(head.box_layers)))
    expanded = model.for_operand("expanded", model.width)
    boxes = model.per_row("boxes", "float32", model.matrices[last].rows)
    model.prepare(patches, hidden, first, model.operand)
    model.up_project(patches, first, model.operand, second, expanded, bias=True, activation="gelu", gated=False)
    model.up_project(patches, second, expanded, last, model.operand, bias=True, activation="gelu", gated=False)
    model.linear(patches, last, model.operand, boxes, bias=True)


_HEADS: dict[type, Callable[[Transformer, Routine, VisionTower, Any], None]] = {
    Projector: _projector,
    TokenPooling: pool_token,
    AttentionPooling: _attention_pooling,
    DetectionHead: _detection_head,
}


def _embed_patches(model: Transformer, run: Routine, tower: VisionTower) -> None:
    """Fills the residual stream from the patches, their positions and any class token.

    A tower that feeds a decoder may see tiles of any shape, so the engine writes its positions and class token before
    each run. Any other always sees the same square, and kernels look those embeddings up.
    """
    out = _hidden(model) if tower.first_norm else model.x
    if not tower.feeds_decoder:
        model.lookup(run, "position_embedding", model.ids, out)
    matrix = f"{tower.name}.patch_embedding"
    columns = model.matrices[matrix].columns
    pixels = model.for_operand("pixels", columns)
    model.prepare(run, model.per_row("patches", "float32", columns), matrix, pixels)
    model.linear(run, matrix, pixels, out, bias=tower.has_patch_bias, accumulate=True)
    if tower.class_embedding and not tower.feeds_decoder:
        model.lookup(run, "class", model.input("first_row"), out, accumulate=True)
    if tower.first_norm:
        model.normalize(run, f"{tower.name}.first_norm", model.x, consumer=None, x=out)


def trace_vision_tower(trace: Trace, tower: VisionTower, matrices: Matrices) -> None:
    model = Transformer(trace, tower.name, tower.stack, matrices, tower.rows)
    rows = trace.routine(tower.routine, f"{tower.name}.rows")
    _embed_patches(model, rows, tower)
    compute_angles(model, rows)
    for number in range(len(tower.stack.layers)):
        if tower.clamped:
            ClampedLayers(trace, tower.name, tower.stack, matrices, tower.rows).trace_layer(rows, number)
        else:
            trace_layer(model, rows, number)
        for tap, (layer, projector) in enumerate(tower.taps):
            if layer == number:
                name = f"{tower.name}.tap{tap}"
                _project(model, _outputs(model, rows), name, projector, model.x, tower.rows // tower.merge**2)
    _HEADS[type(tower.head)](model, rows, tower, tower.head)
