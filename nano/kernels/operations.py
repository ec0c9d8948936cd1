"""The operations that every target offers. Equal operations share a kernel, so depth costs no compile time.

Each works on the first `rows` rows of its buffers, and a row's result never depends on the other rows,
except on the earlier ones of its sequence.
Activations are float32 [rows, width]. An *operand* is an activation made ready for a matrix of `operand_bits`,
in a form that is the target's own business, and that fits in `operand_bytes`.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from nano.architectures.spec import Activation
from nano.arrays import round_up
from nano.weights.layout import TILE, MatrixFormat
from nano.weights.program import PAGE


def operand_bytes(rows: int, width: int) -> int:
    return 4 * round_up(rows, 8) * width


@dataclass(frozen=True)
class Heads:
    """The layout of a row of `qkv`: query heads, key heads, then value heads, each `size` wide after padding."""

    queries: int
    keys: int
    size: int
    unpadded_size: int
    kv_dtype: str = "float16"
    queries_only: bool = False
    """Whether a row ends after its queries, as in cross-attention. The rows with its keys have no queries."""
    rounded: bool = False
    """Whether a target may round all that attention multiplies to 8 bits, and keep the cache in a form of its own.

    The rows must be one whole input, in the slots from 0 on, of which each sees all. `size` must be a power of two.
    """

    @property
    def int8(self) -> bool:
        """Whether the cache holds each row of a head as 8-bit levels and a scale."""
        return self.kv_dtype == "int8"

    @property
    def group(self) -> int:
        """The number of query heads that share a key head."""
        return self.queries // self.keys

    @property
    def qkv_width(self) -> int:
        if self.queries_only:
            return self.out_width
        return round_up((self.queries + 2 * self.keys) * self.size, TILE)

    @property
    def out_width(self) -> int:
        return round_up(self.queries * self.size, TILE)

    @property
    def cached_size(self) -> int:
        """The 16-bit words of one head's keys and values in a page. With int8, float32 scales for both come last."""
        return PAGE * (self.size + 4) if self.int8 else 2 * PAGE * self.size

    @property
    def page_size(self) -> int:
        """The 16-bit words in one layer's page."""
        return self.keys * self.cached_size


@dataclass(frozen=True)
class Lookup:
    """out[r] = table[ids[r]] * scale, or with `accumulate` that is added. Rows with a negative id stay as they are."""

    table: MatrixFormat
    accumulate: bool = False
    scale: float = 1.0


@dataclass(frozen=True)
class Inject:
    """out[r] += x[r], in the rows with a negative id."""

    width: int


@dataclass(frozen=True)
class Add:
    """out[r] += x[r]."""

    width: int


@dataclass(frozen=True)
class Scale:
    """out[r] *= factor[0]."""

    width: int


@dataclass(frozen=True)
class Gather:
    """out[r] = x[selected[r]]. They are different buffers."""

    width: int


@dataclass(frozen=True)
class Clamp:
    """out[r, c] = x[r, c], kept between bounds[c] and bounds[width + c]. They are different buffers."""

    width: int
    out_width: int = 0
    """The width of a row of out, if the result is only its part from `out_start` on."""
    out_start: int = 0

    @property
    def out_stride(self) -> int:
        return self.out_width or self.width


@dataclass(frozen=True)
class Pool:
    """out[r] = the mean of the `count` rows of x from row count * r on."""

    width: int
    count: int


@dataclass(frozen=True)
class Gate:
    """out[r] = activation(gate[r]) * x[r], as an operand.

    With several `parts`, a row of x is that many times as wide, and the part numbered part[0] is used.
    """

    width: int
    activation: Activation | Literal["sigmoid"]
    operand_bits: int | None
    parts: int = 1


@dataclass(frozen=True)
class MergeClassToken:
    """out[r] = x[r + 1] * x[0]: each patch's row times the class token's, which comes before them."""

    width: int


@dataclass(frozen=True)
class Normalize:
    """out = norm(x) * weight, plus bias for a layer norm. With `gather`, row r comes from x[selected[r]]."""

    kind: Literal["rms", "layer"]
    width: int
    eps: float
    operand_bits: int | None
    """The bits of the matrix for which the result is made an operand. None leaves it an activation."""
    gather: bool = False
    accumulate: bool = False
    """Whether the result is added to the activation that is in `out`."""

    @property
    def padded_width(self) -> int:
        return round_up(self.width, TILE)


@dataclass(frozen=True)
class NormalizeHeads:
    """An RMS norm of each query and key head of qkv, in place. `weight` has a head for queries, then one for keys.

    There may be no keys, and `weight` then has only one head.
    """

    heads: Heads
    eps: float
    values: bool = False
    """Whether the value heads are normalized too, with no weight."""


@dataclass(frozen=True)
class Prepare:
    """out = x, as an operand. With `ordered`, column c comes from column order[c]."""

    width: int
    operand_bits: int
    ordered: bool = False


@dataclass(frozen=True)
class Unfold:
    """out[r] = the `taps` rows of x around row stride * r, side by side, as an operand: a convolution's inputs.

    x has `stride` times as many rows as out, and zeros stand in for any before or after them.
    """

    width: int
    taps: int
    stride: int
    operand_bits: int


@dataclass(frozen=True)
class Linear:
    """out = x @ matrix.T + bias, where x is an operand. With `accumulate`, the result is added to out."""

    matrix: MatrixFormat
    bias: bool = False
    accumulate: bool = False


@dataclass(frozen=True)
class UpProjection:
    """The first half of an MLP: out = activation(x @ matrix.T + bias), from operand to operand.

    When gated, tiles alternate between gate and value, and out = activation(gate) * value.
    """

    matrix: MatrixFormat
    bias: bool
    activation: Activation
    gated: bool
    operand_bits: int | None

    @property
    def out_width(self) -> int:
        return self.matrix.rows // (2 if self.gated else 1)


@dataclass(frozen=True)
class Angles:
    """out[r] = the cosines, then the sines, of positions[r] * frequencies.

    A position may have several coordinates, and then pair p follows the one numbered axes[p].
    """

    pairs: int
    coordinates: int = 1
    gain: float = 1.0
    """A factor on the cosines and sines of the pairs whose frequency is not zero."""


@dataclass(frozen=True)
class StoreKV:
    """Rotates the queries and keys of qkv by `angles`, and puts row r's keys and values in cache slot slots[r].

    With no key heads it only rotates, and has neither `slots` nor `cache`.
    """

    heads: Heads
    rotary: bool


@dataclass(frozen=True)
class LoadKV:
    """Fills row r of qkv from cache slot sources[r], with zeros for the queries."""

    heads: Heads


@dataclass(frozen=True)
class Attend:
    """Row r attends to the first visible[r] rows of the pages listed from tables[table_starts[r]] on."""

    heads: Heads
    scale: float
    window: int | None = None
    """A sliding window: only so many of the last rows are seen. A sequence's rows must then come in order."""
    cap: float | None = None
    """A soft cap: scores become cap * tanh(score / cap)."""
    normalizes: bool = False
    """Whether it also writes normalizers[r, head], the logarithm to base 2 of the softmax's denominator."""
    own_at: int = 0
    """Where in `visible` the rows' own places start, for rows that see later ones.

    Row r is the row numbered visible[own_at + r] - 1 of its sequence. The window reaches back from that row, and the
    later rows that it sees come on top of the window.
    """
    bias_reach: int = 0
    """If set, bias[head, bias_reach + d] is added to the scaled score of the key that comes d rows after the query.

    The distance d is clamped to this many rows either way. Such attention neither normalizes nor has a cap.
    """


@dataclass(frozen=True)
class AttentionScores:
    """Adds up the attention that each key of some pages got, over rows and heads. It follows an Attend that normalizes.

    Its own rows are the pages. entries[n] holds four numbers: the page, the index in its sequence of the page's first
    key, the sequence's first row in the step, and its number of rows there. The sums are added to out[n].
    """

    attend: Attend


@dataclass(frozen=True)
class Convolve:
    """A causal depthwise convolution along each sequence: out[r] = the sum of weight[t] * input[r + 1 + t - taps].

    The inputs before a step come from `state`, in which a slot holds the last taps - 1 of them, oldest first.
    state_slots[r] is two numbers: the slot that has the state before row r, and the slot that gets the state after it.
    The first is NO_STATE for all but the first row of a sequence in the step, and the second may be for any row.
    A slot that one sequence writes is read by no other in that step, but may be the one that it has read itself.
    """

    channels: int
    taps: int
    bias: bool = False
    silu: bool = False
    """Whether SiLU is applied to the result."""
    gated: bool = False
    """Whether a row of x is B, C and x side by side. The input is then B * x, and the result is multiplied by C."""

    @property
    def state_size(self) -> int:
        return (self.taps - 1) * self.channels


@dataclass(frozen=True)
class DeltaRule:
    """The gated delta rule. A row of x has the query heads, the key heads and the value heads, in that order.

    Queries and keys are divided by sqrt(their sum of squares + 1e-6), and queries also by sqrt(key_size).
    Neighbouring value heads share them. A row of `gates` has an a for each value head and then a b for each, padded to
    whole tiles, and `decay` has each head's A_log and then each one's dt_bias. For each row and value head:

        S *= exp(-exp(A_log) * softplus(a + dt_bias))
        S += outer(k, sigmoid(b) * (v - k @ S))
        out = q @ S

    S is float32 [key_size, value_size], and lies in `state` in a layout that is the target's own.
    `state_slots` is as for `Convolve`. Both sizes are multiples of 32.
    """

    key_heads: int
    value_heads: int
    key_size: int
    value_size: int

    @property
    def out_width(self) -> int:
        return self.value_heads * self.value_size

    @property
    def x_width(self) -> int:
        return 2 * self.key_heads * self.key_size + self.out_width

    @property
    def gates_width(self) -> int:
        return round_up(2 * self.value_heads, TILE)

    @property
    def state_size(self) -> int:
        return self.key_size * self.out_width


@dataclass(frozen=True)
class Route:
    """choices[r] = the experts with the highest logits[r], best first, and weights[r] = their softmax over all experts.

    Of equal logits, the first wins. A row of logits is padded to whole tiles.
    """

    experts: int
    chosen: int
    renormalize: bool
    """Whether a row's weights are scaled to add up to 1."""
    shared: bool = False
    """Whether each row has one more choice: the expert numbered `experts`, weighted by the sigmoid of its logit."""

    @property
    def logits_width(self) -> int:
        return round_up(self.experts + self.shared, TILE)

    @property
    def active(self) -> int:
        return self.chosen + self.shared


@dataclass(frozen=True)
class ExpertMlp:
    """out[r] += the sum, in order, of weights[r, n] * the gated MLP of expert choices[r, n] on the operand x[r].

    The matrices `up` and `down` each hold all the experts' tiles, one expert after the other, and only those of chosen
    experts are read. A row's choices are all different. An expert's tiles of `up` alternate between gate and value.

    A target may use three work buffers: `expanded`, an operand of `down` for each choice; `results`, a row of out for
    each choice; and `groups`, with four int32 for each choice and for each expert. They are sized for the most rows
    that a run may have.
    """

    up: MatrixFormat
    """The format of one expert's part of the matrix, and likewise `down`."""
    down: MatrixFormat
    experts: int
    active: int
    activation: Activation


@dataclass(frozen=True)
class Argmax:
    """choices[r] = the first index of the largest logit whose bit in allowed[r] is set."""

    width: int


Operation: TypeAlias = (
    Lookup
    | Inject
    | Add
    | Scale
    | Gather
    | Clamp
    | Pool
    | Gate
    | MergeClassToken
    | Normalize
    | NormalizeHeads
    | Prepare
    | Unfold
    | Linear
    | UpProjection
    | Angles
    | StoreKV
    | LoadKV
    | Attend
    | AttentionScores
    | Convolve
    | DeltaRule
    | Route
    | ExpertMlp
    | Argmax
)
