"""Keeps an earlier release's import path of `nano.media.video.decoding`."""

import sys

from nano.media.video import decoding

sys.modules[__name__] = decoding
