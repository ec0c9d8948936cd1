"""Keeps an earlier release's import path of `nano.media.video.file_reader`."""

import sys

from nano.media.video import file_reader

sys.modules[__name__] = file_reader
