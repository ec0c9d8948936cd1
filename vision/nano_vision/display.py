"""Keeps an earlier release's import path of `nano.media.video.display`."""

import sys

from nano.media.video import display

sys.modules[__name__] = display
