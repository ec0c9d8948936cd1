"""NanoLLM's plugins for microphones, speakers and sound files."""

from nano_llm.plugins.audio.audio_input import AudioInputDevice
from nano_llm.plugins.audio.audio_output import AudioOutputDevice, AudioRecorder

__all__ = ["AudioInputDevice", "AudioOutputDevice", "AudioRecorder"]
