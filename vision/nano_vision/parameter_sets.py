"""Keeps an earlier release's import path of `nano.media.video.parameter_sets`."""

import sys

from nano.media.video import parameter_sets

sys.modules[__name__] = parameter_sets
