"""The path under which NanoLLM has PiperTTS."""

from nano_llm.plugins.speech.auto_tts import PiperTTS

__all__ = ["PiperTTS"]
