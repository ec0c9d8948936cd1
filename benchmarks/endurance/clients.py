"""API clients that never send the same picture twice, and now and then send a huge one."""

import base64
import http.client
import io
import json
import math
import random
import sys
import threading
from collections import Counter

import numpy as np
import skimage.data
from PIL import Image

_PHOTO = Image.fromarray(skimage.data.coffee())
_KINDS = {"photo": 80, "phone JPEG": 6, "huge flat PNG": 8, "noisy PNG": 3, "huge text": 3}
"""Each kind of request, with how many of a hundred are of that kind."""


def _size(megapixels: float) -> tuple[int, int]:
    height = round(math.sqrt(megapixels * 1e6 * 3 / 4))
    return height * 4 // 3, height


def _picture(kind: str, chance: random.Random) -> Image.Image:
    if kind == "noisy PNG":
        size = _size(chance.uniform(1, 7))
        return Image.frombytes("RGB", size, np.random.bytes(3 * math.prod(size)))
    if kind == "huge flat PNG":
        return Image.new(chance.choice(["RGB", "RGBA", "L"]), _size(chance.uniform(10, 99)), chance.randrange(256))
    megapixels = chance.choice([12, 48]) if kind == "phone JPEG" else chance.uniform(0.2, 2)
    return _PHOTO.rotate(chance.uniform(-20, 20)).resize(_size(megapixels), Image.Resampling.NEAREST)


def _body(kind: str, chance: random.Random) -> bytes:
    content: list[dict[str, object]] = [{"type": "text", "text": "What is in this picture?"}]
    if kind == "huge text":
        content = [{"type": "text", "text": "Tell me more. " * chance.randrange(10_000, 2_000_000)}]
    else:
        format = "png" if "PNG" in kind else "jpeg"
        file = io.BytesIO()
        _picture(kind, chance).save(file, format, compress_level=1)
        url = f"data:image/{format};base64,{base64.b64encode(file.getvalue()).decode()}"
        content.insert(0, {"type": "image_url", "image_url": {"url": url}})
    return json.dumps({"messages": [{"role": "user", "content": content}], "max_tokens": 8}).encode()


def _post(port: int, body: bytes) -> str:
    """Returns the response's status, or what happened in its place."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
    try:
        connection.request("POST", "/v1/chat/completions", body)
        response = connection.getresponse()
        text = response.read().decode()
        if response.status >= 400:
            print(f"{response.status}: {json.loads(text)['error']['message']}", file=sys.stderr)
        return str(response.status)
    except ConnectionRefusedError:
        return "not listening"
    except TimeoutError:
        return "timed out"
    except (OSError, http.client.HTTPException):
        return "cut off"
    finally:
        connection.close()


class Clients:
    """Clients that each send their next request as soon as they have an answer, whether the server is up or not."""

    def __init__(self, count: int, port: int, stopping: threading.Event) -> None:
        self.outcomes: Counter[tuple[str, str]] = Counter()
        """How many requests of each kind had each outcome."""
        self._lock = threading.Lock()
        for seed in range(count):
            threading.Thread(target=self._run, args=(random.Random(seed), port, stopping), daemon=True).start()

    def _run(self, chance: random.Random, port: int, stopping: threading.Event) -> None:
        while not stopping.is_set():
            (kind,) = chance.choices(list(_KINDS), list(_KINDS.values()))
            body = _body(kind, chance)
            while (outcome := _post(port, body)) == "not listening" and not stopping.wait(0.2):
                pass
            with self._lock:
                if not stopping.is_set():
                    self.outcomes[kind, outcome] += 1
