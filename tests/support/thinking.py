"""Small templates of each kind of thinking model, and scripted replies for a tiny checkpoint."""

import sys
from dataclasses import replace
from pathlib import Path

from nano.cli import main
from nano.decoding.token_jobs import FreeTextJob
from tests.support.appliance import serving

_TURNS = (
    "{% if tools %}<|im_start|>tools\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% if persona %}<|im_start|>system\n{{ persona }}<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content and m.tool_calls %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ m.content }}{% for call in m.tool_calls %}[{{ call.function.name }}]{% endfor %}<|im_end|>\n{% endfor %}"
)


def _template(ending, turns=_TURNS):
    return turns + "{% if add_generation_prompt %}<|im_start|>assistant\n" + ending + "{% endif %}"


EMPTY_BLOCK = "<think>\n\n</think>\n\n"
OPENS_ITSELF = _template("{% if enable_thinking is false %}{{ '<think>\n\n</think>\n\n' }}{% endif %}")
OPENED = _template("{{ '<think>\n\n</think>\n\n' if enable_thinking is false else '<think>\n' }}")
OPENED_NO_SWITCH = _template("{{ '<think>\n' }}")
NO_SWITCH = _template("")
CHANNEL = "{% if enable_thinking %}think\n{% endif %}" + _template(
    "", _TURNS.replace("<think>", "<|channel>thought\n").replace("</think>", "<channel|>")
)


def thinking_checkpoint(folder):
    from tests.support import checkpoints  # which imports torch, and a server should not

    checkpoints.tiny_llama(folder, max_position_embeddings=4096)
    (folder / "chat_template.jinja").write_text(OPENS_ITSELF)
    checkpoints.edit_json(folder / "generation_config.json", do_sample=True, temperature=0.6, top_k=1)
    return folder


def scripted(reply_to):
    """Returns a stand-in for `FreeTextJob.accept` that plays the text which `reply_to` gives for each prompt."""
    accept = FreeTextJob.accept

    def play(job, token, last):
        if job.chosen_tokens == 1:
            tokenizer = job.response.model.backend.tokenizer
            job.script = tokenizer.encode(reply_to(tokenizer.decode(job.request.prompt.keys)) + "<|im_end|>")
        if job.response.scores:
            job.response.scores[-1] = replace(job.response.scores[-1], token=job.script[job.chosen_tokens - 1])
        return accept(job, job.script[job.chosen_tokens - 1], last)

    return play


def _echo(prompt):
    message = prompt.rpartition("<|im_start|>user\n")[2].partition("<|im_end|>")[0]
    return "P:" + prompt.replace("<|im_", "<") if message == "prompt" else message


def serving_echoes(folder):
    """A server whose model writes what the user last wrote, or for the message "prompt", its prompt."""
    return serving("--model", folder, prefix=(sys.executable, "-m", __name__), cwd=Path(__file__).parents[2])


if __name__ == "__main__":
    FreeTextJob.accept = scripted(_echo)
    sys.exit(main(sys.argv[4:]))
