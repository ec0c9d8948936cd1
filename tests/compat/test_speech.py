import re
import wave

import numpy as np
import pytest

from nano.cli import serve
from nano.media.sound import SPEECH_RATE, join_sounds
from nano_llm import Plugin
from nano_llm.agents.voice_chat import VoiceChat
from nano_llm.agents.web_chat import WebChat
from nano_llm.plugins import AudioRecorder, AutoASR, AutoTTS, ChatQuery, RateLimit, VADFilter, rate_limit, text
from nano_llm.plugins.speech.auto_asr import whisper_checkpoint
from nano_llm.utils import ArgParser, audio_db, audio_rms, audio_silent, convert_audio, resample_audio
from tests.support.speech import recorded, silence, words

TONE = np.sin(np.arange(16_000) * 2 * np.pi * 440 / 16_000).astype(np.float32) / 2


def test_audio_helpers():
    levels = convert_audio(np.array([-2, -1, 0, 0.5, 1], np.float32))
    assert levels.dtype == np.int16 and levels.tolist() == [-32767, -32767, 0, 16383, 32767]
    assert convert_audio(levels.tobytes(), np.float32) == pytest.approx([-1, -1, 0, 0.5, 1], abs=1e-4)
    assert audio_rms(TONE) == pytest.approx(0.5 / 2**0.5) and audio_db(TONE) == pytest.approx(-9.03, abs=0.01)
    assert audio_silent(bytes(4)) and audio_silent(TONE, 0.4) and not (audio_silent(TONE) or audio_silent(bytes(4), -1))
    faster = resample_audio(convert_audio(TONE), 16_000, 48_000)
    assert (faster.dtype, len(faster), np.abs(np.fft.rfft(faster)).argmax()) == (np.int16, 48_000, 440)


def test_the_filter_passes_speech_then_none_and_interrupts_once_a_turn():
    vad, target, seen, interrupts = VADFilter(threaded=False), Plugin(), [], []
    target.handle_interrupt = interrupts.append
    vad.add(lambda samples, **metadata: seen.append((samples, metadata))).add(target, channel=1)
    stream = join_sounds([silence(1), recorded("hello")[0], silence(1.5)] * 2, SPEECH_RATE).resampled(48_000)
    for piece in np.array_split(stream.pcm16(), 77):
        vad(piece.tobytes(), sample_rate=48_000)
    assert re.fullmatch(r"(s{8,18}\.){2}", "".join("." if samples is None else "s" for samples, _ in seen))
    assert len(seen[0][0]) == 1600 and seen[0][1]["sample_rate"] == 16_000 and seen[0][1]["vad_confidence"] > 0.5
    assert audio_silent(seen[0][0], 0.001) and len(interrupts) == 2


def test_text_is_gathered_into_phrases():
    tts = AutoTTS()
    pieces = [
        "Well, ",
        "it costs about 3",
        ".",
        "5 euros, ",
        "*smiles* so <tool_call>a, b, c, d.",
        "</tool_call>go</s>",
    ]
    said = [words(tts.filter_text(tts.buffer_text(piece)) or "") for piece in pieces]
    assert said == [[], [], [], words("Well it costs about 3.5 euros"), [], ["so", "go"]]
    assert tts.buffer_text("Hi") is None and tts.buffer_text("!", final=True) == "Hi!"
    tts.buffering = "none"
    assert tts.buffer_text("Hi") == "Hi"


def test_sound_is_paced_in_real_time(monkeypatch):
    class Clock:
        now = 100.0

        def perf_counter(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    monkeypatch.setattr(rate_limit, "time", clock := Clock())
    limit, times = RateLimit(rate=1.0, chunk=4000, threaded=False), []
    limit.add(lambda piece: times.append(clock.now - 100))
    limit(TONE, sample_rate=8000)
    assert times == pytest.approx([0, 0.4, 0.9, 1.4], abs=0.011)


def test_a_recorder_converts_to_its_rate(tmp_path):
    recorder = AudioRecorder(tmp_path / "a.wav", audio_output_channels=2, sample_rate_hz=8000, threaded=False).start()
    recorder(TONE, sample_rate=16_000)
    recorder.stop()
    with wave.open(str(tmp_path / "a.wav")) as file:
        assert (file.getnchannels(), file.getframerate(), file.getnframes()) == (2, 8000, 8000)


def test_voice_chat_answers_speech(model, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(text, "piped_lines", list)
    flags = ["--asr", "whisper_tiny", "--tts", "piper", "--partial-transcripts", "0", "--voice-speaker", "p339"]
    parser = ArgParser(extras=[*ArgParser.Defaults, "asr", "tts", "audio_output"])
    options = vars(parser.parse_args([*flags, "--audio-output-file", str(tmp_path / "reply.wav")]))
    agent = VoiceChat(llm=ChatQuery(model, regex=r"The door is open\."), use_cache=False, **options)
    agent.tts_output.rate = 15
    agent.asr.add(lambda text: agent.llm.interrupt(recursive=False), AutoASR.OutputFinal)  # as NanoLLM's own agent does
    agent.asr.disconnect(agent.llm).add(agent.llm)
    agent.start()
    try:
        agent.vad(join_sounds([recorded("young man")[0], silence(1)], SPEECH_RATE).pcm16(), sample_rate=SPEECH_RATE)
        assert agent.wait(120)
        assert "open" in words(agent.asr.model.transcribe(tmp_path / "reply.wav", language="en").text)
    finally:
        agent.stop()
        agent.asr.model.close()
        agent.tts.model.close()
    assert re.search("## .*young man", capsys.readouterr().out)


def test_web_chat_serves_our_ui(monkeypatch, caplog):
    served = []
    monkeypatch.setattr(serve, "run", served.append)
    parser = ArgParser(extras=["model", "chat", "generation", "asr", "tts", "audio_output", "web"])
    flags = "--model a/b --api mlc --asr whisper_small --tts none --web-port 0 --web-title Hi"
    WebChat(**vars(parser.parse_args(flags.split()))).run()
    [args] = served
    assert (args.model, args.speech_model, args.voice) == ("a/b", "openai/whisper-small", ["none"])
    assert (args.host, args.port) == ("127.0.0.1", 0) and "No effect: web_title." in caplog.text


def test_whisper_names():
    names = ["whisper", "Whisper-Tiny", "small", "whisper_base.en", "me/whisper-x"]
    sizes = ["base", "tiny", "small", "base.en"]
    assert list(map(whisper_checkpoint, names)) == [*(f"openai/whisper-{size}" for size in sizes), "me/whisper-x"]
