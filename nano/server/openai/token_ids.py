"""Turns the token ids that LangChain sends for embeddings back into text.

They are those of OpenAI's cl100k_base, whatever the model. Its vocabulary is downloaded at the first such request.
"""

import base64
import hashlib
import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from nano.errors import InputError, NanoError
from nano.files import make_folder, nano_home, write_atomically
from nano.http_client import download

logger = logging.getLogger(__name__)

VOCABULARY_FILE = "cl100k_base.tiktoken"
_URL = f"https://openaipublic.blob.core.windows.net/encodings/{VOCABULARY_FILE}"
_SHA256 = "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7"
_MOST_BYTES = 2_000_000
_DOWNLOAD_SECONDS = 30


def _is_vocabulary(data: bytes) -> bool:
    return hashlib.sha256(data).hexdigest() == _SHA256


def _fetch(path: Path) -> bytes:
    logger.info("A client has sent OpenAI's token ids, so %s is downloaded once to read them.", _URL)
    try:
        data = download(_URL, _MOST_BYTES, _DOWNLOAD_SECONDS)
        if not _is_vocabulary(data):
            raise OSError("it has another checksum")
    except (OSError, NanoError) as cause:
        raise InputError(
            f"Token ids need {_URL}, which the server cannot download: {cause}. Copy it into NANO_HOME, or send text. "
            "In LangChain, pass check_embedding_ctx_length=False."
        ) from None
    make_folder(path.parent)
    write_atomically(path, data)
    return data


@cache
def _vocabulary(path: Path) -> list[bytes]:
    """Returns each token's bytes. The file has a line for each, in order, with those in base64 and then its id."""
    data = path.read_bytes() if path.is_file() else b""
    return list(map(base64.b64decode, (data if _is_vocabulary(data) else _fetch(path)).split()[::2]))


def text_of(ids: Sequence[int]) -> str:
    """Returns the text. LangChain cuts a long one between any two tokens, which may be inside a character."""
    vocabulary = _vocabulary(nano_home() / VOCABULARY_FILE)
    if not all(0 <= each < len(vocabulary) for each in ids):
        raise InputError("These are not the token ids of OpenAI's cl100k_base. Send text.")
    return b"".join(vocabulary[each] for each in ids).decode(errors="replace")
