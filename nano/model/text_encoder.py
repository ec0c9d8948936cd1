"""`TextEncoderModel`, which embeds, classifies, reranks and finds answers. docs/encoders.md is its manual."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, ClassVar, NamedTuple, overload

import numpy as np

from nano.architectures.families import read_encoder_spec
from nano.architectures.spec import BidirectionalEncoder, ModelSpec, SequenceClassifier, SpanPredictor
from nano.arrays import Array
from nano.config_file import Config
from nano.engines.bidirectional import BidirectionalRunner, Tokens
from nano.errors import ContextError, InputError, ModelError, unknown
from nano.model.answers import Answer, best_answer
from nano.model.encoder_model import EncoderModel, parse_encoder_options
from nano.model.loaders.compiled import load_committed
from nano.model.options import LoadOptions
from nano.model.sentence_settings import SentenceSettings, label_scores, sigmoid, unit_length
from nano.model.sharing import Shared
from nano.prompt.encoder_inputs import EncoderTokenizer
from nano.prompt.vocabulary import check_text
from nano.weights.source import CheckpointSource, read_config

logger = logging.getLogger(__name__)

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_EXAMPLES = {
    "embed": DEFAULT_MODEL,
    "classify": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "rerank": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "answer": "distilbert/distilbert-base-cased-distilled-squad",
}


class Ranked(NamedTuple):
    """A document's place among those that were given to `rerank`, and its relevance."""

    position: int
    score: float


def parse_options(given: dict[str, Any]) -> LoadOptions:
    """Checks the load options of a text encoder, without loading it."""
    return parse_encoder_options("text encoder", given)


def _read_spec(config: Mapping[str, Any]) -> ModelSpec:
    spec = read_encoder_spec(config)
    SentenceSettings.read(config)  # so that settings which nano cannot follow are refused before any download
    return spec


def _tasks(encoder: BidirectionalEncoder) -> tuple[str, ...]:
    if isinstance(encoder.head, SequenceClassifier):
        return ("rerank", "classify") if encoder.head.labels == 1 else ("classify",)
    return ("answer",) if isinstance(encoder.head, SpanPredictor) else ("embed",)


def _several(texts: Any) -> list[Any]:
    """Returns a list of one text, or of any sequence of them."""
    if isinstance(texts, str):
        return [texts]
    if not isinstance(texts, Sequence | np.ndarray) or isinstance(texts, bytes):
        raise InputError(f"Expected a text or a list of texts, not {type(texts).__name__}.")
    return list(texts)


class TextEncoderModel(EncoderModel):
    """A model of BERT's kind. Its head decides which of the four tasks it does. Any number of threads may use one."""

    _shared: ClassVar[Shared["TextEncoderModel"]] = Shared(EncoderModel._is_open)

    def __init__(self, model: str | os.PathLike[str] = DEFAULT_MODEL, **options: Any) -> None:
        parsed = parse_options(options)
        source = CheckpointSource.parse(model, options.get("api_token"), parsed.revision)
        with ExitStack() as resources:
            loaded = load_committed(source, parsed, _read_spec)
            resources.callback(loaded.plan.release)
            resources.callback(loaded.engine.close)
            encoder = loaded.engine.spec.find(BidirectionalEncoder)
            assert encoder
            config = read_config(loaded.folder)
            self._settings = settings = SentenceSettings.read(config)
            self._tokenizer = EncoderTokenizer(
                loaded.folder, encoder.vocab_size, encoder.max_positions, settings.max_tokens, settings.lowers_case
            )
            label_names = Config(config).section("id2label")
            super().__init__(resources.pop_all().close)
        self._runner = loaded.engine.runner(BidirectionalRunner)
        self._problem_type = config.get("problem_type")
        self.name = str(source.folder or source.name)
        self.tasks = _tasks(encoder)
        """The names of the methods that it serves."""
        self.max_tokens = self._tokenizer.max_tokens
        whole = len(settings.pooling) * encoder.stack.width
        self.dimensions = min(settings.dimensions or whole, whole)
        count = encoder.head.labels if isinstance(encoder.head, SequenceClassifier) else 0
        self.labels = tuple(str(label_names.get(str(number), f"LABEL_{number}")) for number in range(count))

    @staticmethod
    def from_pretrained(
        model: str | os.PathLike[str] = DEFAULT_MODEL, use_cache: bool = False, **options: Any
    ) -> "TextEncoderModel":
        """Loads a model. With `use_cache`, the same model and options give the same instance."""
        if not use_cache:
            return TextEncoderModel(model, **options)
        key = (CheckpointSource.parse(model), parse_options(options))
        return TextEncoderModel._shared.get(key, lambda: TextEncoderModel(model, **options))

    def check_task(self, task: str) -> None:
        if task not in self.tasks:
            raise InputError(
                f"{self.name} was trained for {self.tasks[0]}(), not for {task}(). Try {_EXAMPLES[task]} for that."
            )

    def _tokenize(self, pairs: Sequence[tuple[str, str | None]], truncate: bool) -> list[Tokens]:
        """Tokenizes every input before any is run. One that is too long is cut with a warning, or refused."""
        tokenized = [self._tokenizer.tokenize(*pair) for pair in pairs]
        cut = [number for number, (_, was_cut) in enumerate(tokenized) if was_cut]
        if cut and not truncate:
            raise ContextError(f"Text {cut[0]} is over the {self.max_tokens} tokens that {self.name} reads. Split it.")
        if cut:
            logger.warning(
                "%s reads %d tokens, so it cut %d of %d texts short.", self.name, self.max_tokens, len(cut), len(pairs)
            )
        return [tokens for tokens, _ in tokenized]

    def _run(self, texts: Sequence[Tokens], head: Callable[[Array], Array]) -> list[Array]:
        """Returns `head` of each text's rows. Other callers, and speech, get their turns between the batches."""
        results: list[Array] = []
        for batch in self._runner.batches(texts):
            with self._turn():
                all_rows = self._runner.encode(batch)
            results += map(head, all_rows)
        if not all(np.isfinite(result).all() for result in results):
            raise ModelError(f"The output of {self.name} is not finite. Its weights are out of range.")
        return results

    def _prompt(self, name: str | None) -> str:
        if name is None:
            return self._settings.default_prompt
        if not isinstance(name, str) or name not in self._settings.prompts:
            raise unknown("prompt_name", name, self._settings.prompts)
        return self._settings.prompts[name]

    def _embedding_inputs(self, texts: Sequence[str], prompt_name: str | None, truncate: bool) -> list[Tokens]:
        self.check_task("embed")
        prompt = self._prompt(prompt_name)
        for text in texts:
            check_text(text)
        return self._tokenize([(prompt + text, None) for text in texts], truncate)

    def _embed_inputs(self, inputs: Sequence[Tokens], prompt_name: str | None = None) -> Array:
        prompt_tokens = self._tokenizer.count_prompt(self._prompt(prompt_name))
        vectors = self._run(inputs, lambda rows: self._settings.embedding(rows, prompt_tokens))
        return np.array(vectors, np.float32).reshape(-1, self.dimensions)

    def embed(
        self,
        texts: str | Sequence[str],
        *,
        prompt_name: str | None = None,
        normalize: bool = False,
        truncate: bool = True,
    ) -> Array:
        """Returns float32 [dimensions] for a text, or [texts, dimensions] for several.

        `normalize` gives the vectors length 1 even if the model's own settings do not.
        """
        vectors = self._embed_inputs(self._embedding_inputs(_several(texts), prompt_name, truncate), prompt_name)
        if normalize:
            vectors = unit_length(vectors)
        return vectors[0] if isinstance(texts, str) else vectors

    def split(self, text: str, most_tokens: int) -> list[Tokens]:
        """Returns the inputs that together hold all of a text, for `embed_pieces`."""
        self.check_task("embed")
        return self._tokenizer.pieces(self._settings.default_prompt + text, most_tokens)

    def embed_pieces(self, texts: Sequence[list[Tokens]]) -> Array:
        """Returns a vector of length 1 for each text that `split` has cut: the mean of those of its pieces."""
        vectors = self._embed_inputs([piece for pieces in texts for piece in pieces])
        starts = np.cumsum([0, *map(len, texts[:-1])])
        return unit_length(np.add.reduceat(vectors, starts))

    @overload
    def classify(self, texts: str, pair: str | None = None, *, truncate: bool = True) -> dict[str, float]: ...  # type: ignore[overload-overlap]

    @overload
    def classify(
        self, texts: Sequence[str], pair: str | None = None, *, truncate: bool = True
    ) -> list[dict[str, float]]: ...

    def classify(self, texts: str | Sequence[str], pair: str | None = None, *, truncate: bool = True) -> Any:
        """Returns each label's score, best first, for a text or for each of several.

        `pair` is a second text for each, such as the hypothesis for a model of entailment.
        """
        self.check_task("classify")
        inputs = self._tokenize([(text, pair) for text in _several(texts)], truncate)
        all_scores = [label_scores(each, self._problem_type) for each in self._run(inputs, self._runner.class_logits)]
        results = [
            {self.labels[label]: float(scores[label]) for label in np.argsort(-scores, kind="stable")}
            for scores in all_scores
        ]
        return results[0] if isinstance(texts, str) else results

    def rerank(self, query: str, documents: Sequence[str], *, truncate: bool = True) -> list[Ranked]:
        """Returns each document's position in `documents` with its relevance to the query, best first."""
        self.check_task("rerank")
        documents = _several(documents)
        for text in (query, *documents):
            check_text(text)
        inputs = self._tokenize([(self._settings.default_prompt + query, each) for each in documents], truncate)
        logits = np.ravel(self._run(inputs, self._runner.class_logits))
        scores = sigmoid(logits) if self._settings.squashes_scores else logits
        return [Ranked(int(position), float(scores[position])) for position in np.argsort(-logits, kind="stable")]

    def answer(self, question: str, context: str) -> Answer:
        """Returns the words of the context that best answer the question. A long one is read in windows."""
        self.check_task("answer")
        windows = list(self._tokenizer.windows(question, context))
        if not windows or not question.strip():
            raise InputError("The question and the context must each have some words.")
        logits = self._run([window.tokens for window in windows], self._runner.span_logits)
        return best_answer(context, windows, logits)
