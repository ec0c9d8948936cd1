"""Keeps an earlier release's import path of `nano.media.video.file_clock`."""

import sys

from nano.media.video import file_clock

sys.modules[__name__] = file_clock
