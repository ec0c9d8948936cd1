"""BERT and its relatives, which differ in their weights' names, their positions and their classifiers."""

from dataclasses import dataclass, replace

from nano.architectures.activations import read_activation
from nano.architectures.spec import (
    BidirectionalEncoder,
    ModelSpec,
    Norm,
    PositionBias,
    PositionTable,
    Renames,
    SequenceClassifier,
    SpanPredictor,
    Stack,
)
from nano.architectures.stacks import LayerNames, StackOptions, with_position_bias
from nano.config_file import Config
from nano.errors import ModelError

_BERT_NAMES = LayerNames(
    prefix="encoder.layer.{layer}.",
    attention_norm="attention.output.LayerNorm",
    qkv=("attention.self.query", "attention.self.key", "attention.self.value"),
    attention_out="attention.output.dense",
    mlp_norm="output.LayerNorm",
    up=("intermediate.dense",),
    down="output.dense",
)
_MPNET_NAMES = replace(
    _BERT_NAMES,
    attention_norm="attention.LayerNorm",
    qkv=("attention.attn.q", "attention.attn.k", "attention.attn.v"),
    attention_out="attention.attn.o",
)
_DISTILBERT_NAMES = LayerNames(
    prefix="transformer.layer.{layer}.",
    attention_norm="sa_layer_norm",
    qkv=("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    attention_out="attention.out_lin",
    mlp_norm="output_layer_norm",
    up=("ffn.lin1",),
    down="ffn.lin2",
)
_EMBEDDING_NORM = "embeddings.LayerNorm"
_WITHOUT_HEAD = ("Model", "ForMaskedLM", "ForPreTraining")
"""The endings of the class names in `architectures` whose checkpoints serve for embeddings."""


@dataclass(frozen=True)
class _Family:
    """What sets one family apart. The defaults are RoBERTa's."""

    root: str = "roberta"
    """The prefix of the encoder's weights in a checkpoint that also has a head."""
    names: LayerNames = _BERT_NAMES
    vocab_size: int = 50265
    classifier: SequenceClassifier = SequenceClassifier("classifier.dense", "tanh", "classifier.out_proj")  # noqa: RUF009
    has_token_types: bool = True
    counts_from_padding: bool = True
    """Whether positions start after the pad token's id, as in fairseq."""
    position_bias: PositionBias | None = None


_FAMILIES = {
    "bert": _Family(
        "bert",
        vocab_size=30522,
        classifier=SequenceClassifier("pooler.dense", "tanh", "classifier"),
        counts_from_padding=False,
    ),
    "distilbert": _Family(
        "distilbert",
        _DISTILBERT_NAMES,
        30522,
        SequenceClassifier("pre_classifier", "relu", "classifier"),
        has_token_types=False,
        counts_from_padding=False,
    ),
    "mpnet": _Family(
        "mpnet",
        _MPNET_NAMES,
        30527,
        has_token_types=False,
        position_bias=PositionBias("encoder.relative_attention_bias", buckets=32, reach=128, two_way=True),
    ),
    "roberta": _Family(),
    "xlm-roberta": _Family(vocab_size=30522),
}
BERT_TYPES = tuple(_FAMILIES)


def _in_berts_words(config: Config) -> Config:
    """Adds DistilBERT's settings under the names that the others give them."""
    return config.with_defaults(
        hidden_size=config.size("dim", 768),
        num_hidden_layers=config.size("n_layers", 6),
        num_attention_heads=config.size("n_heads", 12),
        intermediate_size=config.size("hidden_dim", 3072),
        hidden_act=config.get("activation", "gelu"),
    )


def _stack(config: Config, family: _Family) -> Stack:
    width = config.size("hidden_size", 768)
    heads = config.size("num_attention_heads", 12)
    if width % heads:
        raise ModelError("config.json: hidden_size must divide evenly among num_attention_heads.")
    stack = StackOptions(
        width=width,
        layers=config.size("num_hidden_layers", 12),
        heads=heads,
        kv_heads=heads,
        head_dim=width // heads,
        mlp_width=config.size("intermediate_size", 3072),
        norm=Norm("layer", config.number("layer_norm_eps", 1e-12), follows=True),
        activation=read_activation(config, "hidden_act", "gelu"),
        names=family.names,
        final_norm=None,
        qkv_bias=True,
        out_bias=True,
        mlp_bias=True,
    ).build()
    if not family.position_bias:
        return stack
    config.option("relative_attention_num_buckets", 32, [32])
    return with_position_bias(stack, family.position_bias)


def _position_table(config: Config, family: _Family) -> PositionTable:
    table = PositionTable("embeddings.position_embeddings", config.size("max_position_embeddings", 512))
    if family.counts_from_padding:
        table = replace(table, pad_token=config.option("pad_token_id", 1, [0, 1]))
    if table.positions < 1:
        raise ModelError("config.json: max_position_embeddings leaves no room for a token.")
    return table


def _head(config: Config, family: _Family) -> SequenceClassifier | SpanPredictor | None:
    """Returns the head of the class that the checkpoint was saved from."""
    classes = config.get("architectures") or ["Model"]
    name = str(classes[0] if isinstance(classes, list) else classes)
    if name.endswith("ForSequenceClassification"):
        labels = config.get("id2label")
        count = len(labels) if labels and isinstance(labels, dict) else config.size("num_labels", 2)
        return replace(family.classifier, labels=count)
    if name.endswith("ForQuestionAnswering"):
        return SpanPredictor("qa_outputs")
    if name.endswith(_WITHOUT_HEAD):
        return None
    raise ModelError(
        f"nano does not run the head of {name}. It runs encoders for embeddings, sequence classification, reranking "
        "and question answering."
    )


def _renames(stack: Stack, family: _Family) -> Renames:
    """Drops the root. The first checkpoints also call a norm's weight and bias gamma and beta, as TensorFlow did."""
    norms = [_EMBEDDING_NORM, *(norm for layer in stack.layers for norm in (layer.mixer_norm, layer.feed_forward_norm))]
    old_names = (
        (f"{root}{norm}.{old}", f"{norm}.{new}")
        for root in ("", f"{family.root}.")
        for norm in norms
        for old, new in (("gamma", "weight"), ("beta", "bias"))
    )
    return (*old_names, (f"{family.root}.", ""))


def bert(config: Config) -> ModelSpec:
    """Reads a model of any of BERT_TYPES."""
    family = _FAMILIES[config.get("model_type")]
    if family.root == "distilbert":
        config = _in_berts_words(config)
    config.option("position_embedding_type", "absolute", ["absolute"])
    config.option("is_decoder", False, [False])
    table = _position_table(config, family)
    encoder = BidirectionalEncoder(
        stack=_stack(config, family),
        vocab_size=config.size("vocab_size", family.vocab_size),
        max_positions=table.positions,
        embedding="embeddings.word_embeddings",
        position_table=table,
        type_embedding="embeddings.token_type_embeddings" if family.has_token_types else None,
        token_types=config.size("type_vocab_size", 2) if family.has_token_types else 1,
        embedding_norm=_EMBEDDING_NORM,
        head=_head(config, family),
    )
    return ModelSpec((encoder,), _renames(encoder.stack, family))
