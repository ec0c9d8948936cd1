"""Cuts clips, with some seconds of the past, from cameras and video files. docs/clips.md has the rules."""

from nano_vision.clips.footage import Footage
from nano_vision.clips.frame_footage import FrameFootage
from nano_vision.clips.partial_file import recover_clip
from nano_vision.clips.recording import Clip, Recording
from nano_vision.clips.ring import CLIP_MEMORY_BYTES

__all__ = ["CLIP_MEMORY_BYTES", "Clip", "Footage", "FrameFootage", "Recording", "recover_clip"]
