"""The prompts that calibration runs: stretches of text and, for a vision model, questions about photos."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from nano.architectures.spec import Decoder
from nano.arrays import Array, ceil_div
from nano.engines.towers import TowerRunner
from nano.errors import InputError
from nano.files import read_text
from nano.media.photo_folders import find_photos
from nano.media.pictures import apply_to
from nano.media.tiling import Tiling, cut

BUILT_IN_TEXT = Path(__file__).with_name("calibration.txt")
BUILT_IN_PHOTOS = Path(__file__).with_name("photos")
_SAMPLES = 6
_SAMPLE_TOKENS = 256
_FEWEST_TOKENS = 128
_EXCERPT = 20_000
_MOST_PHOTOS = 8
_ENOUGH_PHOTO_ROWS = 1024
"""The number of rows after which no further photo is encoded, which bounds the build's time and memory."""
_EXCHANGES = (
    ("Is there a door in this picture?", "No."),
    ("Describe what you see in one sentence.", "The picture shows"),
    ("Is it daytime? Answer yes or no.", "Yes"),
    ("How many boxes are there?", "There are"),
    ("What is the main colour of this image?", "The main colour is"),
)
"""Questions and answers for the photos. Only the activations' sizes matter, so an answer need not be true."""


@dataclass(frozen=True)
class Sample:
    """One prompt. A negative key stands for a row of a picture."""

    keys: list[int]
    embeddings: dict[int, Array] = field(default_factory=dict)


def _tokens(text: str, tokenizer: Tokenizer, decoder: Decoder, placeholder: int | None = None) -> list[int]:
    """Tokenizes a text, and leaves out the tokens that the model has no embedding for. A placeholder needs none."""
    tokenizer.no_truncation()
    tokenizer.no_padding()
    tokens = tokenizer.encode(text, add_special_tokens=False).ids
    return [token for token in tokens if token < decoder.vocab_size or token == placeholder]


def text_samples(text_file: Path, tokenizer: Tokenizer, decoder: Decoder) -> list[Sample]:
    """Takes stretches from places spread evenly over the text. Each starts as a prompt does."""
    text = read_text(text_file)
    if len(text) > _SAMPLES * _EXCERPT:  # tokenizing takes a hundred times the text's size
        text = "\n".join(text[at : at + _EXCERPT] for at in np.linspace(0, len(text) - _EXCERPT, _SAMPLES).astype(int))
    tokens = _tokens(text, tokenizer, decoder)
    if len(tokens) < _FEWEST_TOKENS:
        raise InputError(f"{text_file} has {len(tokens)} tokens, and calibration needs at least {_FEWEST_TOKENS}.")
    start = tokenizer.encode("").ids[:1]
    length = min(_SAMPLE_TOKENS, decoder.max_positions - len(start), len(tokens))
    firsts = np.linspace(0, len(tokens) - length, min(_SAMPLES, ceil_div(len(tokens), length))).astype(int)
    return [Sample(start + tokens[first : first + length]) for first in firsts]


def choose_photos(folder: Path) -> list[Path]:
    """Takes photos spread evenly over a folder and the folders below it."""
    photos = find_photos(str(folder), deep=True)
    places = np.linspace(0, len(photos) - 1, min(len(photos), _MOST_PHOTOS))
    return [photos[round(place)] for place in places]


def photo_samples(
    photos: Sequence[Path], tiling: Tiling, tower: TowerRunner, tokenizer: Tokenizer, decoder: Decoder
) -> list[Sample]:
    """Puts each photo into a short exchange."""
    samples: list[Sample] = []
    placeholder = tokenizer.token_to_id(tiling.row_token)
    for photo, (question, answer) in zip(photos, cycle(_EXCHANGES)):
        grid, tiles = apply_to(photo, lambda image: cut(tiling, image, "low"))
        rows: list[Array] = []
        for tile in tiles:
            tower.encode(tile)
            rows += list(tower.read_rows())
        embeddings = {-1 - number: row for number, row in enumerate(rows)}
        markup = tiling.placeholder.strip().replace(tiling.token, tiling.markup(grid))
        tokens = _tokens(f"User:{markup}{question}\nAssistant: {answer}", tokenizer, decoder, placeholder)
        row_keys = iter(embeddings)
        keys = tokenizer.encode("").ids[:1] + [next(row_keys) if token == placeholder else token for token in tokens]
        samples.append(Sample(keys[: decoder.max_positions], embeddings))
        if sum(len(sample.embeddings) for sample in samples) >= _ENOUGH_PHOTO_ROWS:
            break
    return samples
