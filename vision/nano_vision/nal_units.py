"""Keeps an earlier release's import path of `nano.media.video.nal_units`."""

import sys

from nano.media.video import nal_units

sys.modules[__name__] = nal_units
