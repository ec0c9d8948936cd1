"""Not supported: a client of NVIDIA Riva."""

from nano_llm.uncovered import SPEECH, missing

RivaASR = missing("RivaASR", SPEECH)
