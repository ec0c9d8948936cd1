"""Keeps an earlier release's import path of `nano.media.video.containers`."""

import sys

from nano.media.video import containers

sys.modules[__name__] = containers
