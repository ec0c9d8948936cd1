"""The part of rotary position embedding (RoPE) that is the same on every target."""

from tvm import tirx

from nano.kernels.emit import Expr, Kernel, cast, index, splat
from nano.kernels.operations import Angles


def angle_and_gain(k: Kernel, operation: Angles, row: Expr, pair: Expr) -> tuple[Expr, Expr]:
    """Returns a row's rotation angle for one pair of dimensions, and the factor for its cosine and sine."""
    axis = index(k.pointer("axes", "int32").load(pair)) if operation.coordinates > 1 else 0
    position = cast(k.pointer("positions", "int32").load(row * operation.coordinates + axis), "float32")
    frequency = k.pointer("frequencies", "float32").load(pair)
    angle = k.let(position * frequency)
    gain = k.let(tirx.Select(frequency > 0.0, splat(operation.gain, 1), splat(1.0, 1)))
    return angle, gain
