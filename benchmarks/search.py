"""Times a search over 100,000 entries against the embedding of its query, in alternating runs."""

import argparse
import statistics
import tempfile
import time

import numpy as np
import skimage.data

from nano_vision.index import ImageIndex

QUERIES = ["a red bicycle", "a cat on a chair", "somebody at the door", "a parcel", "smoke", "a forklift", "a dog"]


def fill(index: ImageIndex, entries: int) -> None:
    """Fills the index with noisy copies of one vector. Real ones would take hours, and be no slower to scan."""
    random = np.random.default_rng(0)
    photo = index.model.embed_image(skimage.data.chelsea())
    for start in range(0, entries, 10_000):
        vectors = photo + random.normal(0, 0.03, (min(10_000, entries - start), len(photo)))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        index.catalog.put_photos((f"/photos/{start + n}.jpg", "", vector) for n, vector in enumerate(vectors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=100_000)
    entries = parser.parse_args().entries
    embedding = []
    searching = []
    with tempfile.TemporaryDirectory() as folder, ImageIndex(folder) as index:
        fill(index, entries)
        for query in QUERIES * 3:
            started = time.perf_counter()
            vector = index.model.embed_text(query)
            embedded = time.perf_counter()
            index.catalog.search(vector, 10)
            embedding.append(embedded - started)
            searching.append(time.perf_counter() - embedded)
    embed, search = (1000 * statistics.median(each[1:]) for each in (embedding, searching))
    print(f"A query takes {embed:.0f} ms to embed, and {search:.0f} ms among {entries} entries: {search / embed:.2f}x")
    print(f"The first search reads the index from disk, and took {searching[0]:.2f} s")


if __name__ == "__main__":
    main()
