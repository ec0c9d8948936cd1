"""Builds the layer specs of a stack in which every layer is attention and a dense MLP."""

from dataclasses import dataclass, replace

from nano.architectures.spec import Activation, Attention, Layer, Mlp, Norm, PositionBias, Rotary, Stack


@dataclass(frozen=True)
class LayerNames:
    """The checkpoint's names for a layer's weights. `prefix` holds {layer}, and the others follow it."""

    prefix: str
    attention_norm: str
    qkv: tuple[str, ...]
    attention_out: str
    mlp_norm: str
    up: tuple[str, ...]
    down: str
    head_norms: tuple[str, ...] = ()
    post_norms: tuple[str, ...] = ()


@dataclass(frozen=True)
class StackOptions:
    """The settings of a plain transformer, as flat as config.json has them. `spec.py` says what each one means."""

    width: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    mlp_width: int
    norm: Norm
    activation: Activation
    names: LayerNames
    final_norm: str | None
    gated: bool = False
    qkv_bias: bool = False
    key_bias: bool = True
    out_bias: bool = False
    mlp_bias: bool = False
    parallel: bool = False
    rotary: Rotary | None = None
    window: int | None = None
    windowed_layers: frozenset[int] = frozenset()
    """The numbers of the layers that have the sliding window."""
    window_rotary: Rotary | None = None
    """The rotary embedding of those layers, if it differs."""
    attention_scale: float | None = None
    score_cap: float | None = None
    qkv_by_head: bool = False
    transposed: bool = False

    def _layer(self, number: int) -> Layer:
        names = self.names
        prefix = names.prefix.format(layer=number)

        def prefixed(suffixes: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(prefix + suffix for suffix in suffixes)

        is_windowed = number in self.windowed_layers
        rotary = self.rotary
        if is_windowed and self.window_rotary:
            rotary = replace(self.window_rotary, name="window_rotary")
        attention = Attention(
            heads=self.heads,
            kv_heads=self.kv_heads,
            head_dim=self.head_dim,
            qkv=prefixed(names.qkv),
            out=prefix + names.attention_out,
            qkv_bias=self.qkv_bias,
            key_bias=self.key_bias,
            out_bias=self.out_bias,
            head_norms=prefixed(names.head_norms),
            rotary=rotary,
            window=self.window if is_windowed else None,
            scale=self.attention_scale,
            score_cap=self.score_cap,
            qkv_by_head=self.qkv_by_head,
            transposed=self.transposed,
        )
        mlp = Mlp(
            hidden_width=self.mlp_width,
            activation=self.activation,
            up=prefixed(names.up),
            down=prefix + names.down,
            gated=self.gated,
            bias=self.mlp_bias,
            transposed=self.transposed,
        )
        return Layer(
            mixer_norm=prefix + names.attention_norm,
            mixer=attention,
            feed_forward_norm=prefix + names.mlp_norm,
            feed_forward=mlp,
            post_norms=prefixed(names.post_norms),
            parallel=self.parallel,
        )

    def build(self) -> Stack:
        return Stack(self.width, self.norm, tuple(map(self._layer, range(self.layers))), self.final_norm)


def with_position_bias(stack: Stack, bias: PositionBias) -> Stack:
    """Returns the stack with that relative position bias in every layer."""
    layers = (replace(layer, mixer=replace(layer.attention, position_bias=bias)) for layer in stack.layers)
    return replace(stack, layers=tuple(layers))
