"""Keeps an earlier release's import path of `nano.media.video.decoder_memory`."""

import sys

from nano.media.video import decoder_memory

sys.modules[__name__] = decoder_memory
