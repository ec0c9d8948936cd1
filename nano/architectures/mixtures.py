"""Gives a decoder's layers a mixture of experts in place of their MLP, as each family that has one does."""

from dataclasses import replace

from nano.architectures.llama_like import change_layers
from nano.architectures.spec import Decoder, Experts, Layer, Mlp
from nano.config_file import Config
from nano.errors import ModelError

_QWEN_NAMES = ("gate_proj", "up_proj", "down_proj")


def _expert(like: Mlp, root: str, names: tuple[str, str, str], hidden_width: int) -> Mlp:
    gate, up, down = (f"{root}.{name}" for name in names)
    return replace(like, hidden_width=hidden_width, up=(gate, up), down=down)


def _counts(config: Config, count: int, chosen: int) -> tuple[int, int]:
    """Returns the number of experts, which has two names, and the number that a row uses."""
    count = config.size("num_experts", config.size("num_local_experts", count))
    chosen = config.size("num_experts_per_tok", chosen)
    if chosen > count:
        raise ModelError("config.json: num_experts_per_tok is more than the number of experts.")
    return count, chosen


def mixtral_experts(decoder: Decoder, config: Config) -> Decoder:
    def change(number: int, layer: Layer) -> Layer:
        root = f"model.layers.{number}.block_sparse_moe"
        expert = _expert(layer.mlp, root + ".experts.{expert}", ("w1", "w3", "w2"), layer.mlp.hidden_width)
        return replace(layer, feed_forward=Experts(*_counts(config, 8, 2), f"{root}.gate", expert))

    return change_layers(decoder, change)


def qwen3_experts(decoder: Decoder, config: Config) -> Decoder:
    step = config.size("decoder_sparse_step", 1)
    dense_layers = config.numbers("mlp_only_layers") if config.get("mlp_only_layers") else []

    def change(number: int, layer: Layer) -> Layer:
        if number in dense_layers or (number + 1) % step:
            return layer
        root = f"model.layers.{number}.mlp"
        expert = _expert(layer.mlp, root + ".experts.{expert}", _QWEN_NAMES, config.size("moe_intermediate_size", 768))
        experts = Experts(*_counts(config, 128, 8), f"{root}.gate", expert, config.flag("norm_topk_prob"))
        return replace(layer, feed_forward=experts)

    return change_layers(decoder, change)


def qwen3_5_experts(decoder: Decoder, config: Config) -> Decoder:
    hidden_width = config.size("moe_intermediate_size", 512)
    config.option("shared_expert_intermediate_size", 512, [hidden_width])

    def change(number: int, layer: Layer) -> Layer:
        root = f"model.layers.{number}.mlp"
        experts = Experts(
            *_counts(config, 256, 8),
            router=f"{root}.gate",
            expert=_expert(layer.mlp, root + ".experts.{expert}", _QWEN_NAMES, hidden_width),
            shared=_expert(layer.mlp, f"{root}.shared_expert", _QWEN_NAMES, hidden_width),
            shared_gate=f"{root}.shared_expert_gate",
        )
        return replace(layer, feed_forward=experts)

    return change_layers(decoder, change)
