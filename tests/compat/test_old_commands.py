"""NanoLLM's commands, with its flags."""

import av
import pytest

import nano
from tests.support.commands import error_of, python
from tests.support.video import write_video

USUAL = ["--api", "mlc", "--vision-api", "trt", "--max-new-tokens", 8, "--min-new-tokens", 8, "--wrap-tokens", 99]


def reply(model, *parts):
    history = nano.ChatHistory(model)
    for part in parts:
        history.append("user", **{"text" if isinstance(part, str) else "image": part})
    return nano.ChatHistory.generate(history, max_new_tokens=8, min_new_tokens=8).wait().text + "\n"


def run(module, *arguments, **options):
    result = python("-m", module, *arguments, **options)
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
    return result


def frames_in(path):
    with av.open(path) as video:
        return len(list(video.decode(video=0)))


def test_chat(tiny_folder):
    flags = ["--quantization", "q4f16_ft", "--reply-color", "light_blue", "--save-mermaid", "graph.txt"]
    with nano.NanoLLM.from_pretrained(tiny_folder, quantization="q4f16_ft") as model:
        result = run("nano_llm.chat", "--model", tiny_folder, *USUAL, *flags, stdin=b"the cat\nreset\na door\n")
        assert result.stdout == reply(model, "the cat") + reply(model, "a door")
    assert "No effect: --save-mermaid" in result.stderr and "q4f16_ft is the coarsest" in result.stderr


def test_completion(tiny, tiny_folder):
    result = run("nano_llm.completion", "--model", tiny_folder, *USUAL, "--no-streaming", "--prompt", "the cat")
    assert result.stdout == f"the cat{tiny.generate('the cat', False, max_new_tokens=8, min_new_tokens=8)}\n"


def test_the_chat_agent_ends_with_its_input(tiny, tiny_folder):
    result = run(
        "nano_llm.agents.chat", "--model", tiny_folder, *USUAL, "-it", "--prompt", "the cat", stdin=b"/reset\na door"
    )
    assert result.stdout.startswith(reply(tiny, "the cat")) and reply(tiny, "a door") in result.stdout


def test_vision_example(vlm, tiny_vlm_folder, photos):
    result = run(
        "nano_llm.vision.example",
        "--model",
        tiny_vlm_folder,
        *USUAL,
        "--video-input",
        photos / "*.png",
        "--prompt",
        "a",
    )
    assert result.stdout == "".join(reply(vlm, path, "a") for path in sorted(photos.iterdir()))


def test_vision_video(vlm, tiny_vlm_folder, photos, tmp_path):
    flags = ["--video-input", photos, "--video-output", tmp_path / "out.mp4", "--max-images", 1, "--prompt", "a"]
    result = run("nano_llm.vision.video", "--model", tiny_vlm_folder, *USUAL, *flags)
    assert (
        result.stdout.endswith(reply(vlm, "Image 1:", photos / "3.png", "a")) and frames_in(tmp_path / "out.mp4") == 3
    )


def test_video_query(vlm, tiny_vlm_folder, photos):
    flags = ["--video-input", photos, "--web-port", 8050, "--nanodb-reserve", 5, "--prompt", "a", "--prompt", "b"]
    result = run("nano_llm.agents.video_query", "--model", tiny_vlm_folder, *USUAL, *flags)
    assert result.stdout.endswith(reply(vlm, photos / "3.png", "a")) and "serves no web page" in result.stderr


def test_video_stream(tmp_path, cat):
    flags = ["--video-input", write_video(tmp_path / "in.mp4", [cat] * 5), "--video-output", tmp_path / "out.mp4"]
    run("nano_llm.agents.video_stream", *flags)
    assert frames_in(tmp_path / "out.mp4") == 5


@pytest.mark.parametrize(
    ("module", "words"), [("studio", "no Agent Studio"), ("agents.web_chat", "RivaASR is not supported")]
)
def test_the_rest_say_why_not(module, words):
    assert words in error_of(python("-m", f"nano_llm.{module}", "--asr", "riva"))
