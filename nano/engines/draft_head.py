"""Runs a compiled draft head. Norms and concatenations of its inputs are small, and are done on the host."""

from collections.abc import Callable, Sequence

import numpy as np

from nano.architectures.spec import Decoder
from nano.architectures.spec.draft_heads import MAX_DRAFTS, DraftLayer, MedusaHeads
from nano.arrays import Array, round_up
from nano.engines.buffers import as_in_buffer, read_activation, write_inputs, write_rotaries
from nano.engines.protocol import Chunk, OutputRequest
from nano.engines.step_inputs import step_inputs
from nano.runtime.protocol import Runtime
from nano.weights.layout import TILE
from nano.weights.plan.draft_heads import DRAFT
from nano.weights.program import MAX_ROWS

_ATTENTION_INPUTS = ("slots", "visible", "table_starts", "tables", "selected")


def _rms_norm(rows: Array, weight: Array, eps: float) -> Array:
    return np.asarray(rows / np.sqrt(np.square(rows).mean(-1, keepdims=True) + eps) * weight[: rows.shape[-1]])


class _HeadRunner:
    """What both kinds of head have in common. `DraftHeadEngine` says what the methods do."""

    def __init__(
        self, decoder: Decoder, vocab_size: int, read_tensor: Callable[[str], Array], runtime: Runtime
    ) -> None:
        self._decoder = decoder
        self._runtime = runtime
        self._width = decoder.stack.width
        self._final_norm = read_tensor("decoder.final_norm")
        is_token = np.arange(round_up(vocab_size, TILE)) < vocab_size
        runtime.write("decoder.draft_allowed", np.packbits(is_token, bitorder="little").view(np.uint32))

    def _read(self, buffer: str, rows: int) -> Array:
        return read_activation(self._runtime, f"decoder.{buffer}", rows, self._width)

    def _choice(self, number: int = 0) -> int:
        return int(self._runtime.read(f"decoder.draft_choice{number}", 0, 1)[0])

    def hidden_states(self, rows: int) -> Array:
        return _rms_norm(self._read("x", rows), self._final_norm, self._decoder.stack.norm.eps)


class MedusaRunner(_HeadRunner):
    def __init__(
        self, decoder: Decoder, heads: MedusaHeads, read_tensor: Callable[[str], Array], runtime: Runtime
    ) -> None:
        super().__init__(decoder, decoder.vocab_size, read_tensor, runtime)
        self._count = heads.count

    def follow(self, chunks: Sequence[Chunk], hidden: Array) -> None:
        """Does nothing, since Medusa keeps no cache."""

    def propose(self, pages: Sequence[int], row: int, hidden: Array, token: int, count: int) -> list[int]:
        write_inputs(self._runtime, "decoder", rows=[1], draft_inputs=as_in_buffer(hidden[None]))
        self._runtime.run("draft")
        return [self._choice(number) for number in range(min(count, self._count))]


class DraftLayerRunner(_HeadRunner):
    def __init__(
        self,
        decoder: Decoder,
        head: DraftLayer,
        read_tensor: Callable[[str], Array],
        runtime: Runtime,
        embed: Callable[[Array], Array],
    ) -> None:
        super().__init__(decoder, head.vocab_size, read_tensor, runtime)
        self._head = head
        self._embed = embed
        self._input_norms = [read_tensor(f"{DRAFT}.input_norm{number}") for number in range(len(head.input_norms))]
        # EAGLE-3 goes on from its layer's output as it is, and the first EAGLE has no norm there.
        self._output_norm = read_tensor(f"{DRAFT}.final_norm") if head.stack.final_norm and not head.taps else None
        self._tokens = read_tensor(f"{DRAFT}.tokens").astype(int) if head.token_offsets else range(head.vocab_size)
        write_rotaries(runtime, "decoder", head.stack)
        if head.taps:
            runtime.write("decoder.every_row", np.arange(MAX_ROWS))

    def hidden_states(self, rows: int) -> Array:
        if not self._head.taps:
            return super().hidden_states(rows)
        taps = np.hstack([self._read(f"{layer}.tap", rows) for layer in self._head.taps])
        write_inputs(self._runtime, "decoder", rows=[rows], draft_inputs=as_in_buffer(taps))
        self._runtime.run("fuse_taps")
        return self._read("x", rows)

    def follow(self, chunks: Sequence[Chunk], hidden: Array) -> None:
        head = self._head
        parts = [self._embed(np.array([key for chunk in chunks for key in chunk.keys]))[:, : self._width], hidden]
        for number, weight in enumerate(self._input_norms):
            parts[number] = _rms_norm(parts[number], weight, head.stack.norm.eps)
        if head.taps:
            self._runtime.write("decoder.x", as_in_buffer(parts[1] if head.normalizes_residual else hidden))
        inputs = step_inputs(self._decoder, chunks, MAX_ROWS)
        write_inputs(
            self._runtime,
            "decoder",
            rows=[len(hidden)],
            outputs=[len(inputs["selected"])],
            positions=np.repeat([each for chunk in chunks for each in chunk.positions], head.stack.coordinates),
            draft_inputs=as_in_buffer(np.hstack(parts)),
            **{name: inputs[name] for name in _ATTENTION_INPUTS},
        )
        self._runtime.run("draft")

    def propose(self, pages: Sequence[int], row: int, hidden: Array, token: int, count: int) -> list[int]:
        drafts: list[int] = []
        hidden = hidden[None]
        for place in range(row, row + min(count, MAX_DRAFTS)):
            self.follow([Chunk([token], {}, pages, place, [place], OutputRequest(1))], hidden)
            token = int(self._tokens[self._choice()])
            if not 0 <= token < self._decoder.vocab_size:
                break
            drafts.append(token)
            hidden = self._read("x", 1)
            if self._output_norm is not None:
                hidden = _rms_norm(hidden, self._output_norm, self._head.stack.norm.eps)
        return drafts
