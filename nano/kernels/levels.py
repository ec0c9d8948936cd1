"""The part of int8 KV cache quantization that is the same on every target."""

from tvm import tirx

from nano.kernels.emit import Expr, Kernel, bits_as

_TINY = 1e-20
_HUGE = 65504.0


def scale_for(k: Kernel, largest: Expr) -> Expr:
    """Returns the int8 scale for a row whose largest magnitude is `largest`.

    The scale is rounded to 12 significant bits, so that a row stays the same when it is loaded and stored again, as
    the rows of a copied page are.
    """
    exact = k.let(tirx.min(tirx.max(largest, _TINY), _HUGE) * (1 / 127))
    return k.let(bits_as(k.let((bits_as(exact, "int32") + 0x800) & -0x1000), "float32"))
