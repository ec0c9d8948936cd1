import numpy as np
import pytest
from PIL import Image

from nano.media import resizing


@pytest.mark.parametrize("resample", [Image.Resampling.LANCZOS, Image.Resampling.BICUBIC, Image.Resampling.BILINEAR])
@pytest.mark.parametrize(
    ("before", "after"), [((451, 300), (1024, 682)), ((777, 1001), (512, 512)), ((900, 900), (900, 512))]
)
def test_strips_give_the_same_pixels_as_the_whole(monkeypatch, before, after, resample):
    monkeypatch.setattr(resizing, "default_threads", lambda: 3)
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*before[::-1], 3), np.uint8))
    assert resizing.resize(image, after, resample).tobytes() == image.resize(after, resample).tobytes()
