"""Loads `talk`'s models, feeds the conversation, and prints both of its sides."""

import argparse
import os
import signal
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

from nano import BotFunctions, ChatHistory, NanoLLM
from nano.chat.voice import Asked, Conversation, ConversationEvent, Problem, ReplyEnded, ReplyText
from nano.cli import flags, prompts, report, terminal
from nano.device.memory import return_large_blocks_at_once
from nano.errors import InputError, NanoError
from nano.media.sound import Sound
from nano.media.sound_files import read_sound
from nano.speech.devices import SoundInput
from nano.speech.recognition import SpeechRecognizer
from nano.speech.synthesis import Voice
from nano.speech.vad import FRAME
from nano_plugins.commands.talk.camera import Camera
from nano_plugins.commands.talk.settings import WRAP_TOKENS, Settings
from nano_plugins.commands.talk.sound import SoundEnds, print_devices

_READ_SECONDS = 0.2
_CAUTION = "The model cannot check or control your home, and may make up answers about it."


class _Printer:
    """Prints a line for each question and for each reply."""

    def __init__(self) -> None:
        self.has_failed = False
        self.error: OSError | None = None
        """Why stdout cannot be written, which ends the command."""
        self._reply = ""

    def __call__(self, event: ConversationEvent) -> None:
        try:
            self._print(event)
        except OSError as error:
            self.error = error

    def check(self) -> None:
        if self.error:
            raise self.error

    def _print(self, event: ConversationEvent) -> None:
        if isinstance(event, Asked):
            print(terminal.paint(f"You: {' '.join(event.text.split())}", "blue"), flush=True)
        elif isinstance(event, ReplyText):
            label = "" if self._reply else "Nano: "
            self._reply += event.text
            print(terminal.paint(label + event.text.replace("\n", " "), "green"), end="", flush=True)
        elif isinstance(event, ReplyEnded):
            if self._reply:
                print(flush=True)
            for call in event.tool_calls:
                terminal.note(f"[{call['name']} returned {call['result']}]")
            if event.interrupted and self._reply:
                terminal.note(f"[stopped after: {event.text}]" if event.text else "[stopped before it was heard]")
            self._reply = ""
        elif isinstance(event, Problem):
            self.has_failed = True


def _play_recording(path: str, conversation: Conversation, printer: _Printer) -> None:
    """Feeds a file as fast as the models allow. It stands still during each reply, as a patient person would."""
    for sound in read_sound(path):
        for start in range(0, len(sound.samples), FRAME):
            conversation.hear(Sound(sound.samples[start : start + FRAME]))
            conversation.wait_for_transcript()
            if not conversation.is_turn_open:
                conversation.wait()
        printer.check()
    conversation.release()
    conversation.wait()


def _read_lines(conversation: Conversation, push_to_talk: bool, printer: _Printer) -> None:
    """Asks each line of stdin. At a terminal a line interrupts the reply, and from a pipe it waits its turn."""
    is_pressed = False
    for line in prompts.piped_lines():
        if line.strip():
            try:
                conversation.send(prompts.check_line(line))
            except NanoError as error:
                report(error)
                printer.has_failed = True
            if not terminal.is_interactive():
                conversation.wait()
        elif not push_to_talk:
            conversation.interrupt()
        elif is_pressed and conversation.is_turn_open:
            is_pressed = False
            conversation.release()
        else:
            is_pressed = True
            conversation.press()
            terminal.note("Listening. Press Enter again when you are done.")
        printer.check()


def _listen(microphone: SoundInput, conversation: Conversation, push_to_talk: bool, printer: _Printer) -> None:
    """Listens until Ctrl+C, or Ctrl+D at a terminal. A service's stdin ends at once, and that ends nothing."""
    is_over = threading.Event()

    def read_keyboard() -> None:
        try:
            _read_lines(conversation, push_to_talk, printer)
        except (NanoError, OSError) as error:
            report(error)
        if terminal.is_interactive() or push_to_talk:
            is_over.set()

    threading.Thread(target=read_keyboard, name="nano-keyboard", daemon=True).start()
    while not is_over.is_set():
        if sound := microphone.read(_READ_SECONDS):
            conversation.hear(sound)
        printer.check()


def _warm_up(chat: ChatHistory) -> None:
    """Prefills the system prompt and any examples of tool calls, so that the first reply is as quick as the others."""
    chat.append("user", text="Hello.")
    chat.generate(max_new_tokens=1, confirm=lambda name, arguments: False).join()


def _start(
    args: argparse.Namespace,
    settings: Settings,
    ends: SoundEnds,
    camera: Camera | None,
    printer: _Printer,
    stack: ExitStack,
) -> Conversation:
    """Loads the small models first, so that mistakes show early and the large one gets the memory that is left."""
    voice = recognizer = None
    if ends.output:
        voice = stack.enter_context(Voice.from_pretrained(args.voice, threads=args.threads))
        voice.speaker_number(args.speaker)
    if ends.microphone or ends.recording:
        recognizer = stack.enter_context(SpeechRecognizer(args.speech_model, **settings.speech_load))
        if args.language is not None and args.language.lower() != "auto":
            recognizer.check_language(args.language)
    name = flags.VISION_MODEL if args.model is None else args.model
    model = stack.enter_context(NanoLLM.from_pretrained(name, **settings.load))
    if camera:
        stack.callback(camera.end)
        camera.begin(model)
    tools = BotFunctions() if args.enable_tools else None
    history = ChatHistory(model, args.chat_template, settings.system_prompt, WRAP_TOKENS, tools=tools)
    if ends.microphone and model.backend.counts_tokens:
        _warm_up(history.branch())
    conversation = Conversation(
        history,
        recognizer,
        voice,
        ends.output,
        printer,
        camera.latest if camera else None,
        options=settings.turns,
        language=args.language,
        wake_phrase=args.wake_phrase,
        push_to_talk=args.push_to_talk,
        speed=args.speed,
        speaker=args.speaker,
        generation=settings.generation,
    )
    return stack.enter_context(conversation)


def _greeting(args: argparse.Namespace) -> str:
    if args.push_to_talk:
        return "Press Enter to speak, or type a line. Ctrl+C leaves."
    how = f'Say "{args.wake_phrase}" and a question' if args.wake_phrase else "Speak"
    return f"Listening. {how}, or type a line. Ctrl+C leaves."


def _has_no_stdin() -> bool:
    return sys.stdin is None or os.path.samestat(os.fstat(0), Path(os.devnull).stat())


def _check_input(args: argparse.Namespace, ends: SoundEnds) -> None:
    if args.push_to_talk and not ends.microphone:
        raise InputError("--push-to-talk needs a microphone.")
    is_microphone_missing = not (ends.microphone or ends.recording or args.prompt) and args.audio_input is None
    if is_microphone_missing and _has_no_stdin():
        raise NanoError("There is no microphone and no keyboard, so there is nothing to listen to.")


def run(args: argparse.Namespace) -> int:
    if args.list_devices:
        print_devices()
        return 0
    return_large_blocks_at_once()
    settings = Settings.read(args)
    camera = Camera(args) if args.video_input is not None else None
    printer = _Printer()
    with ExitStack() as stack:
        ends = SoundEnds(args, stack)
        _check_input(args, ends)
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: sys.exit(0)))
        conversation = _start(args, settings, ends, camera, printer, stack)
        for question in settings.questions:
            conversation.send(question)
            conversation.wait()
        if ends.recording:
            _play_recording(ends.recording, conversation, printer)
        elif ends.microphone:
            stack.enter_context(ends.microphone)
            terminal.note(_CAUTION)
            terminal.note(_greeting(args))
            _listen(ends.microphone, conversation, args.push_to_talk, printer)
        elif not settings.questions:
            if terminal.is_interactive():
                terminal.note("Type a line. Ctrl+D leaves.")
            _read_lines(conversation, False, printer)
    printer.check()
    return 1 if printer.has_failed and not ends.microphone else 0
