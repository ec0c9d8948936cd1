"""The path under which NanoLLM has WhisperASR."""

from nano_llm.plugins.speech.auto_asr import WhisperASR

__all__ = ["WhisperASR"]
