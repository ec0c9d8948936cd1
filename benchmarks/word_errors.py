"""The word error rate, with one normaliser for every language and every recognizer."""

import re
import unicodedata
from collections.abc import Iterable


def normalized_words(text: str) -> list[str]:
    """Returns the words in lower case, without punctuation. Numbers stay as they are written."""
    return re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())


def word_errors(reference: str, hypothesis: str) -> int:
    """Returns the fewest substitutions, insertions and deletions of words that turn one text into the other."""
    heard = normalized_words(hypothesis)
    row = list(range(len(heard) + 1))
    for word in normalized_words(reference):
        above, row = row, [row[0] + 1]
        for place, other in enumerate(heard):
            row.append(min(above[place] + (word != other), above[place + 1] + 1, row[place] + 1))
    return row[-1]


def error_rate(pairs: Iterable[tuple[str, str]]) -> float:
    """Returns the word error rate in percent, over pairs of a reference and what was heard."""
    pairs = list(pairs)
    errors = sum(word_errors(*pair) for pair in pairs)
    return 100 * errors / sum(len(normalized_words(reference)) for reference, _ in pairs)
