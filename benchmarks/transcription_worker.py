"""Transcribes WAV files with one recognizer, and prints the texts and the seconds as JSON.

benchmarks/transcription.py starts it, perhaps in another environment, so each recognizer imports only what it needs.
All decode greedily, with the language given and no timestamps. Reading the files is timed, but not loading the model.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

Transcribe = Callable[[str, str], str]
"""Takes a file's path and a language's code."""


def load_nano(model: str, threads: int, live: bool = False, **options: Any) -> Transcribe:
    from nano.speech.recognition import SpeechRecognizer

    recognizer = SpeechRecognizer(model, threads=threads, **options)
    return lambda path, language: recognizer.transcribe(path, language=language, temperature=0, live=live).text


def load_faster_whisper(model: str, threads: int) -> Transcribe:
    from faster_whisper import WhisperModel

    whisper = WhisperModel(model, device="cpu", compute_type="int8", cpu_threads=threads)

    def transcribe(path: str, language: str) -> str:
        segments, _ = whisper.transcribe(path, language, beam_size=1, temperature=0, without_timestamps=True)
        return "".join(segment.text for segment in segments)

    return transcribe


def load_transformers(model: str, threads: int) -> Transcribe:
    import torch
    import transformers

    from nano.media.sound import SPEECH_RATE, join_sounds
    from nano.media.sound_files import read_sound

    torch.set_num_threads(threads)
    processor = transformers.WhisperProcessor.from_pretrained(model)
    whisper = transformers.WhisperForConditionalGeneration.from_pretrained(model, dtype=torch.float32).eval()

    def transcribe(path: str, language: str) -> str:
        samples = join_sounds(read_sound(path), SPEECH_RATE).samples
        features = processor(samples, sampling_rate=SPEECH_RATE, return_tensors="pt").input_features
        tokens = whisper.generate(features, language=language, task="transcribe", do_sample=False, num_beams=1)
        return processor.decode(tokens[0], skip_special_tokens=True)

    return transcribe


LOADERS = {"nano": load_nano, "faster-whisper": load_faster_whisper, "transformers": load_transformers}


def main() -> None:
    kind, options, language, *paths = sys.argv[1:]
    transcribe = LOADERS[kind](**json.loads(options))
    started = time.perf_counter()
    texts = [transcribe(path, language) for path in paths]
    print(json.dumps({"texts": texts, "seconds": time.perf_counter() - started}))


if __name__ == "__main__":
    main()
