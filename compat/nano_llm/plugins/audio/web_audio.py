"""Not supported: sound over NanoLLM's websocket."""

from nano_llm.uncovered import WEB, missing

WebAudioIn = missing("WebAudioIn", WEB)
WebAudioOut = missing("WebAudioOut", WEB)
