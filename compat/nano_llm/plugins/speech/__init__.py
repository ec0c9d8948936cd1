"""NanoLLM's plugins for voice activity, recognition and synthesis."""

from nano_llm.plugins.speech.auto_asr import AutoASR, WhisperASR
from nano_llm.plugins.speech.auto_tts import AutoTTS, PiperTTS
from nano_llm.plugins.speech.vad_filter import VADFilter

__all__ = ["AutoASR", "AutoTTS", "PiperTTS", "VADFilter", "WhisperASR"]
