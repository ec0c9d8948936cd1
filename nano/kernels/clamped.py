"""Traces Gemma 4's vision layers, in which every matrix has bounds on its inputs and on its outputs."""

from nano.architectures.spec import Attention, Mlp
from nano.kernels import operations as op
from nano.kernels.attention import attend, store_kv
from nano.kernels.layers import add_to_residual
from nano.kernels.trace import Routine
from nano.kernels.transformer import OutputProjection, Transformer


class ClampedLayers(Transformer):
    """A view of a component's buffers, through which each matrix product is clamped before and after."""

    def prepare(self, run: Routine, x: str, consumer: str, out: str) -> None:
        columns = self.matrices[consumer].columns
        clamped = self.per_row("clamping", "float32", columns)
        run.add(op.Clamp(columns), x=x, bounds=f"{consumer}.input_bounds", out=clamped)
        super().prepare(run, clamped, consumer, out)

    def linear(self, run: Routine, matrix: str, x: str, out: str, bias: bool = False, accumulate: bool = False) -> None:
        assert not (bias or accumulate)
        self._multiply(run, matrix, x, out, op.Clamp(self.matrices[matrix].rows))

    def _multiply(self, run: Routine, matrix: str, x: str, out: str, clamp: op.Clamp) -> None:
        product = self.per_row("clamping", "float32", clamp.width)
        super().linear(run, matrix, x, product)
        run.add(clamp, x=product, bounds=f"{matrix}.output_bounds", out=out)

    def _normalized(self, run: Routine, norm: str) -> str:
        hidden = self.per_row("hidden", "float32", self.width)
        self.normalize(run, norm, hidden, consumer=None)
        return hidden

    def _attention(self, run: Routine, layer: str, attention: Attention) -> OutputProjection:
        heads = self.heads(attention)
        hidden = self._normalized(run, f"{layer}.attention_norm")
        qkv = self.per_row("qkv", "float32", heads.qkv_width)
        start = 0
        for matrix in (f"{layer}.{part}" for part in "qkv"):
            width = self.matrices[matrix].rows
            self.prepare(run, hidden, matrix, self.operand)
            self._multiply(run, matrix, self.operand, qkv, op.Clamp(width, heads.qkv_width, start))
            start += width
        normalize = op.NormalizeHeads(heads, self.stack.norm.eps, values=attention.value_norm)
        run.add(normalize, qkv=qkv, weight=f"{layer}.head_norms")
        cache = self.kv_cache(layer, attention)
        store_kv(self, run, cache, attention)
        return attend(self, run, layer, cache, attention)

    def _mlp(self, run: Routine, layer: str, mlp: Mlp) -> OutputProjection:
        down = f"{layer}.down"
        width = self.matrices[down].columns
        hidden = self._normalized(run, f"{layer}.mlp_norm")
        gate = self.per_row("gate", "float32", width)
        up = self.per_row("qkv", "float32", width)  # Attention is done with this buffer.
        for matrix, out in ((f"{layer}.gate", gate), (f"{layer}.up", up)):
            self.prepare(run, hidden, matrix, self.operand)
            self.linear(run, matrix, self.operand, out)
        product = self.per_row("attended", "float32", width)  # It is done with this one too.
        run.add(op.Gate(width, mlp.activation, None), x=up, gate=gate, out=product)
        self.prepare(run, product, down, self.for_operand("operand", width))
        return OutputProjection(down, self.operand, bias=False)

    def trace_layer(self, run: Routine, number: int) -> None:
        layer = self.stack.layers[number]
        name = f"{self.name}.{number}"
        add_to_residual(self, run, self._attention(run, name, layer.attention), post_norm=True)
        add_to_residual(self, run, self._mlp(run, name, layer.mlp), post_norm=True)
