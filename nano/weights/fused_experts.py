"""Shows the 3-D tensors in which transformers 5 stacks a layer's experts as one matrix for each expert."""

from dataclasses import replace

from nano.weights.stored import StoredTensor

_PARTS = {".experts.gate_up_proj": ("gate_proj", "up_proj"), ".experts.down_proj": ("down_proj",)}
"""The ending of each stacked tensor's name, with the matrices that an expert has in it, in order."""
_MIXTRAL_PARTS = {"gate_proj": "w1", "up_proj": "w3", "down_proj": "w2"}
_MOST_EXPERTS = 4096
"""A bound on the views that a damaged header can ask for."""


def _matrices(stacked: StoredTensor, parts: int) -> list[StoredTensor]:
    """Cuts [experts, parts * height, width] into views of [height, width], in the order of the file."""
    experts, rows, width = stacked.shape
    count = experts * parts
    size = (stacked.stop - stacked.start) // count
    starts = (stacked.start + number * size for number in range(count))
    return [replace(stacked, shape=(rows // parts, width), start=start, stop=start + size) for start in starts]


def separate_experts(tensors: dict[str, StoredTensor]) -> dict[str, StoredTensor]:
    """Returns views of each stacked expert, under the names that it has in checkpoints that keep them apart.

    Stacking drops the names in which Mixtral differs from other families, so each view is given under both.
    """
    views = {}
    for name, stacked in tensors.items():
        for ending, parts in _PARTS.items():
            if not name.endswith(ending) or len(stacked.shape) != 3 or not 0 < stacked.shape[0] <= _MOST_EXPERTS:
                continue
            block = name.removesuffix(ending)
            mixtral_block = block.removesuffix("mlp") + "block_sparse_moe"
            for number, matrix in enumerate(_matrices(stacked, len(parts))):
                expert, place = divmod(number, len(parts))
                views[f"{block}.experts.{expert}.{parts[place]}.weight"] = matrix
                views[f"{mixtral_block}.experts.{expert}.{_MIXTRAL_PARTS[parts[place]]}.weight"] = matrix
            if router := tensors.get(f"{block}.gate.weight"):
                views[f"{mixtral_block}.gate.weight"] = router
    return views
