"""Plans the tensors of a draft head."""

from dataclasses import dataclass, replace

import numpy as np

from nano.architectures.spec import Decoder
from nano.architectures.spec.draft_heads import DraftLayer, MedusaHeads
from nano.arrays import Array
from nano.weights.checkpoint import Checkpoint
from nano.weights.plan.layers import plan_stack
from nano.weights.plan.tensors import Plans, TensorPlan, plan_matrix, plan_norm
from nano.weights.schemes import Scheme

DRAFT = "decoder.draft"


@dataclass(frozen=True)
class _Tokens(TensorPlan):
    """The plan of a vector with the decoder's token for each of the head's. Float32 holds such numbers exactly."""

    offsets: str = ""

    def read(self, checkpoint: Checkpoint, start: int, stop: int) -> Array:
        offsets = checkpoint.find(self.offsets)
        offsets.expect((len(self.rows),), ["I64", "I32"])
        return np.asarray((self.rows + offsets.whole())[start:stop, None], np.float32)


def _layer(head: DraftLayer, scheme: Scheme) -> Plans:
    stack = head.stack
    inputs = (len(head.taps) or 2) * stack.width
    shape = (stack.width, inputs)
    yield from plan_matrix(f"{DRAFT}.projection", head.projection, shape, scheme.layers, head.projection_bias)
    for number, norm in enumerate(head.input_norms):
        yield from plan_norm(f"{DRAFT}.input_norm{number}", norm, stack)
    wide = plan_stack(DRAFT, replace(stack, width=2 * stack.width), scheme.layers)
    for plan, wide_plan in zip(plan_stack(DRAFT, stack, scheme.layers), wide, strict=True):
        yield wide_plan if head.taps and plan.name == f"{DRAFT}.0.qkv" else plan
    if head.head:
        yield from plan_matrix(f"{DRAFT}.head", head.head, (head.vocab_size, stack.width), scheme.layers)
    if head.token_offsets:
        yield _Tokens(f"{DRAFT}.tokens", {}, np.arange(head.vocab_size), np.arange(1), None, offsets=head.token_offsets)


def _medusa(heads: MedusaHeads, decoder: Decoder, scheme: Scheme) -> Plans:
    width = decoder.stack.width
    for number in range(heads.count):
        root = f"{heads.root}.{number}"
        yield from plan_matrix(f"{DRAFT}.{number}.block", f"{root}.0.linear", (width, width), scheme.layers, bias=True)
        yield from plan_matrix(f"{DRAFT}.{number}.head", f"{root}.1", (decoder.vocab_size, width), scheme.layers)


def plan_draft_head(decoder: Decoder, scheme: Scheme) -> Plans:
    """Plans every matrix as a layer's, even those for the logits. A draft's errors cost only time."""
    if isinstance(decoder.draft_head, DraftLayer):
        yield from _layer(decoder.draft_head, scheme)
    elif decoder.draft_head:
        yield from _medusa(decoder.draft_head, decoder, scheme)
