"""Not supported: a client of NVIDIA Riva."""

from nano_llm.uncovered import SPEECH, missing

RivaTTS = missing("RivaTTS", SPEECH)
