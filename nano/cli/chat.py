"""Chat about text, pictures and clips.

With --prompt it answers those and exits. Otherwise it reads lines until the end of input.
"""

import argparse
import os
from collections.abc import Callable, Sequence
from functools import partial
from importlib.metadata import entry_points
from typing import Any

from nano import BotFunctions, Video
from nano.chat import ChatHistory
from nano.chat.pictures import unasked_pictures
from nano.chat.recall.archive import DEFAULT_INDEX, INDEXES
from nano.cli import flags, prompts, report, terminal
from nano.cli.prompts import Prompt
from nano.errors import InputError, NanoError, unknown
from nano.files import nano_home
from nano.media.other_files import warn_of_named_file
from nano.media.picture_files import is_url
from nano.media.pictures import Picture
from nano.model.defaults import VIDEO_MODEL

HELP = """\
Type a message, the path or URL of a picture or a clip, or the path of a .txt or .json file of prompts.
  /reset        start a new chat
  /save FILE    save this chat
  /load FILE    go on with a saved chat
  /exit         leave, as Ctrl+D does
Ctrl+C stops a reply."""
COMMANDS = ("/reset", "/clear", "/save", "/load", "/help", "/exit", "/quit")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_flags(parser)
    flags.add_generation_flags(parser)
    flags.add_printing_flags(parser)
    group = parser.add_argument_group("chat")
    group.add_argument("--system-prompt", metavar="TEXT", help="text, or a .txt or .json file")
    group.add_argument(
        "--chat-template", metavar="NAME", help="a name, or a .json or .jinja file (default: the model's)"
    )
    group.add_argument(
        "--wrap-tokens", type=int, metavar="N", help="tokens kept when the context fills (default: half)"
    )
    group.add_argument(
        "--recall",
        nargs="?",
        const=True,
        default=False,
        type=str.lower,
        choices=list(INDEXES),
        help=f"bring back turns that left the context when a question needs them (default index: {DEFAULT_INDEX})",
    )
    group.add_argument("--save-cache", action="store_true", help="/save also writes the KV cache, for a quick /load")
    group.add_argument("--disable-automatic-generation", action="store_true", help="reply only to the word 'generate'")
    for flag, default in (("--prompt-color", "blue"), ("--reply-color", "green")):
        group.add_argument(flag, default=default, type=str.lower, choices=terminal.COLORS, metavar="COLOR")
    group.add_argument("--enable-tools", action="store_true", help="let the model ask for the time and date")


def _find_answerers() -> list[Callable[[Sequence[str]], str | None]]:
    """Returns the hooks that may answer a message from stored records, as `Appliance.answerers` do for the server.

    An entry in the group `nano.answerers` has the name of a folder in nano's home, and takes that folder first. It is
    imported only if the folder exists, so that it costs other users nothing.
    """
    folders = ((entry, nano_home() / entry.name) for entry in entry_points(group="nano.answerers"))
    return [partial(entry.load(), folder) for entry, folder in folders if os.path.isdir(folder)]


class Session:
    """One run of the command: it applies each prompt to the history, and prints the replies."""

    def __init__(self, history: ChatHistory, args: argparse.Namespace, options: dict[str, Any]) -> None:
        self.history = history
        self.args = args
        self.options = options
        self.system_prompt = history.system_prompt  # which /reset goes back to, even after /load
        self.ended = False
        is_free_text = not (flags.is_typed(args) or args.disable_automatic_generation)
        self._answerers = _find_answerers() if is_free_text else []
        self._record_questions: list[str] = []
        """The questions that the records have answered since anything else happened."""

    def handle(self, prompt: Prompt) -> None:
        """Adds a picture, runs a command or answers a message.

        If this fails or is interrupted before a reply starts, the chat is left as it was.
        """
        text = prompt.value.strip()
        if self.history.model.has_video and (clip := prompts.named_clip(prompt)):
            self._record_questions = []
            self.history.append("user", video=clip)
            return
        if prompt.kind not in ("picture", "command") and self._answer_from_records(text):
            return
        self._record_questions = []
        if prompt.kind == "picture" or (prompt.kind == "typed" and is_url(text) and self.history.model.has_vision):
            self.history.append("user", image=text)
        elif prompt.kind == "command":
            name, *argument = text.split(maxsplit=1)
            self._command("/" + name.lower().removeprefix("/"), prompts.unquote("".join(argument)))
        elif self.args.disable_automatic_generation and text.lower() == "generate":
            self._reply()
        else:
            warn_of_named_file(prompt.value)
            question = self.history.append("user", text=prompt.value)
            try:
                if not self.args.disable_automatic_generation:
                    self._reply()
            except (NanoError, KeyboardInterrupt):
                if self.history[-1] is question:
                    del self.history[question]
                raise

    def _answer_from_records(self, text: str) -> bool:
        """Prints the records' answer, and returns whether they had one. The model's history gets no part of it."""
        questions = [*self._record_questions, text]
        answerers = [] if self.awaits_question else self._answerers
        answer = next(filter(None, (answerer(questions) for answerer in answerers)), None)
        if answer:
            print(terminal.paint(answer, self.args.reply_color), flush=True)
            terminal.note("[from the stored records, not from the model]")
            self._record_questions = questions
        return bool(answer)

    @property
    def awaits_question(self) -> bool:
        """Whether the chat ends with a picture or a clip that nothing has been asked about."""
        return bool(unasked_pictures(self.history.messages))

    @property
    def last_added(self) -> str:
        return "clip" if self.history[-1].type == "video" else "picture"

    def _command(self, name: str, argument: str) -> None:
        if name not in COMMANDS:
            raise unknown("command", name, COMMANDS)
        if name in ("/save", "/load") and not argument:
            raise InputError(f"{name} needs a file, as in: {name} chat.json")
        if name == "/save":
            self.history.save(argument, cache=self.args.save_cache)
            terminal.note(f"Saved {len(self.history)} messages to {argument}.")
        elif name == "/load":
            self.history.load(argument)
            terminal.note(f"Loaded {len(self.history)} messages from {argument}.")
        elif name == "/help":
            terminal.note(HELP)
        elif name in ("/reset", "/clear"):
            self.history.reset(self.system_prompt or True)
            terminal.note("Started a new chat.")
        else:  # /exit or /quit
            self.ended = True

    def _reply(self) -> None:
        response = self.history.generate(**self.options)
        try:
            if flags.is_typed(self.args):
                terminal.print_typed_reply(response, self.args.reply_color)
            else:
                terminal.print_reply(response, not self.args.disable_streaming, self.args.reply_color)
        except KeyboardInterrupt:
            # At a terminal, Ctrl+C stops only the reply. In a script it ends the command.
            if self.args.prompt or not terminal.is_interactive():
                raise
            response.join()
        except NanoError:
            if self.history[-1].role == "bot":
                self.history.pop()
            raise
        if not self.args.disable_stats:
            terminal.print_stats(response)
            if count := len(self.history.recalled):
                terminal.note(f"Recalled {count} earlier {'passage' if count == 1 else 'passages'}.")


def _converse(session: Session) -> int:
    """Handles lines of input until they end, and returns the exit status.

    An error is reported, and the chat goes on with the next line. If the input is piped, the status is then 1.
    """
    failed = False
    if terminal.is_interactive():
        terminal.note(f"Chatting with {session.history.model.config.name}. /help lists the commands.")
    for line in terminal.read_lines(session.args.prompt_color):
        if not line.strip():
            continue
        try:
            for prompt in prompts.expand(prompts.check_line(line)):
                session.handle(prompt)
                if prompt.kind != "command" and session.awaits_question and terminal.is_interactive():
                    terminal.note(f"Added the {session.last_added}. Now ask about it.")
        except NanoError as error:
            report(error)
            failed = True
        except KeyboardInterrupt:  # such as during a download, or while a picture is being encoded
            if not terminal.is_interactive():
                raise
            terminal.note("\nStopped.")
        if session.ended:
            break
    if terminal.is_interactive():
        return 0
    if session.awaits_question:
        terminal.note(f"The input ended with a {session.last_added}, and no question about it.")
    return 1 if failed else 0


def _read_system_prompt(given: str | None) -> str | None:
    """Returns the text of --system-prompt, which may name a file."""
    if not given:
        return given
    parts = prompts.expand(given)
    if any(part.kind == "picture" for part in parts):
        raise InputError("--system-prompt takes text. Give pictures with --prompt.")
    return " ".join(part.value for part in parts)


def _read_picture(location: str) -> Picture:
    picture = Picture(location)
    picture.compact()  # A script may name many.
    return picture


def _read_clips(script: list[Prompt]) -> dict[Prompt, Video]:
    clips = {prompt: Video(clip) for prompt in script if (clip := prompts.named_clip(prompt))}
    if script and script[-1] in clips:
        raise InputError('A clip needs a question after it, such as: --prompt "What happens in this video?"')
    return clips


def run(args: argparse.Namespace) -> int:
    options = flags.generation_options(args)
    script = prompts.expand_flags(args.prompt or [])
    system_prompt = _read_system_prompt(args.system_prompt)
    # Pictures are read before the model loads, so that a wrong path does not cost a download.
    pictures = {prompt: _read_picture(prompt.value) for prompt in script if prompt.kind == "picture"}
    if script and script[-1].kind == "picture":
        raise InputError('A picture needs a question after it, such as: --prompt "Describe this picture."')
    clips = {} if args.model else _read_clips(script)
    has_pictures = pictures or any(prompt.kind == "typed" and is_url(prompt.value) for prompt in script)
    default_model = flags.VISION_MODEL if has_pictures else flags.TEXT_MODEL
    model = flags.load_model(args, VIDEO_MODEL if clips else default_model)
    if args.model and model.has_video:  # To any other model, a clip's name is text.
        clips = _read_clips(script)
    tools = BotFunctions() if args.enable_tools else None
    history = ChatHistory(model, args.chat_template, system_prompt, args.wrap_tokens, tools=tools, recall=args.recall)
    session = Session(history, args, options)
    if not script:
        return _converse(session)
    for prompt in script:
        if session.ended:
            break
        # A URL is shown without its query, which may hold a key.
        shown = prompt.value.partition("?")[0] if is_url(prompt.value) else prompt.value
        terminal.note(f">> {shown}")
        if prompt in pictures:
            session.history.append("user", image=pictures[prompt])
        elif prompt in clips:
            session.history.append("user", video=clips[prompt])
        else:
            session.handle(prompt)
    return 0
