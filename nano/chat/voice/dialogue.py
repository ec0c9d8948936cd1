"""`Dialogue`, which decides what each thing that a person says does to the chat and to the reply."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from nano.backends.response import StreamingResponse
from nano.chat.history import ChatHistory
from nano.chat.voice.delivery import Delivery
from nano.chat.voice.events import Asked, ConversationEvent, Problem, ReplyEnded, ReplyText
from nano.chat.voice.reply import Reply
from nano.chat.voice.scene import Scene, View
from nano.errors import NanoError
from nano.media.pictures import Picture
from nano.speech.listener import Guess, Heard, ListenerEvent, NothingHeard, SpeechStarted
from nano.speech.phrases import asks_for_quiet

_LONGEST_JOINED_QUESTION = 1000
_OLDEST_FRAME_SECONDS = 8.0


class Dialogue:
    """Holds the reply under way, and a *draft*: the reply to a guess, which takes over if the guess proves right.

    It runs on the conversation's thread, except for `hold` and its properties.
    """

    def __init__(
        self,
        history: ChatHistory,
        options: Mapping[str, Any],
        camera: Callable[[], Any] | None,
        make_delivery: Callable[[], Delivery | None],
        emit: Callable[[ConversationEvent], None],
        wake: Callable[[], None],
    ) -> None:
        self._history = history
        self._options = options
        self._camera = camera
        self._make_delivery = make_delivery
        self._emit = emit
        self._wake = wake
        self._reply: Reply | None = None
        self._shown = 0
        """The characters of the reply that have gone out as `ReplyText`."""
        self._guess: str | None = None
        """The latest guess, until its draft is started."""
        self._draft: Reply | None = None
        self._scene = Scene()
        self._view = View()
        """What the camera gave at the start of the open turn."""
        self._prefill: StreamingResponse | None = None

    @property
    def is_replying(self) -> bool:
        return self._reply is not None

    @property
    def reply(self) -> Reply | None:
        return self._reply

    def hold(self) -> None:
        if reply := self._reply:
            reply.hold()

    def release(self) -> None:
        if self._reply:
            self._reply.release()

    def handle(self, item: ListenerEvent | Asked | None) -> None:
        """Takes a listener's event, a typed question, or None for an interruption."""
        if item is None or isinstance(item, Asked):
            self._drop_draft()
            self._end_reply(may_have_read=item is not None)
            if item:
                self._begin(item, self._look())
            return
        self._emit(item)
        if isinstance(item, SpeechStarted):
            self._view = self._look()
            self._prefill_frame()
        elif isinstance(item, Guess):
            self._guess = item.text
            if time.monotonic() - self._view.taken_at > _OLDEST_FRAME_SECONDS:
                self._view = self._look()
        elif isinstance(item, Heard):
            self._answer(item.text)
        else:
            self._drop_draft()
        if isinstance(item, NothingHeard):
            self._drop_frame()
            if item.error:
                self._emit(Problem(f"What was said could not be transcribed: {item.error}"))

    def update(self, may_guess: bool) -> None:
        """Passes on what the model has written, ends a reply that has been said, and starts a draft that is due."""
        if self._draft:
            self._draft.update()
        if reply := self._reply:
            self._show(reply)
            if reply.is_over:
                self._end_reply()
        if self._guess is not None and may_guess and (self._reply is None or self._reply.is_written):
            guess, self._guess = self._guess, None
            self._start_draft(guess)

    def close(self) -> None:
        self._drop_draft()
        self._drop_frame()
        self._end_reply()

    # The camera

    def _look(self) -> View:
        if self._camera is None:
            return View()
        try:
            frame = self._camera()
            return View(frame if frame is None or isinstance(frame, Picture) else Picture(frame))
        except NanoError as error:
            self._emit(Problem(f"The model is shown no picture. {error}"))
            return View(is_lost=True)

    def _prefill_frame(self) -> None:
        """Has the frame encoded, and all before the question prefilled, while the person is still speaking."""
        frame = self._view.frame
        if frame is None or not self._history.model.backend.counts_tokens:
            return
        chat, scene = self._chat_so_far()
        scene.next(chat, frame, question=None).hide_earlier(chat)
        with suppress(NanoError):  # The question itself will meet the same error, and report it.
            chat.append("user", image=frame)
            self._prefill = chat.generate(max_new_tokens=0, tool_choice="none")

    def _drop_frame(self) -> None:
        if self._prefill:
            self._prefill.stop()
        self._prefill = None
        self._view = View()

    # Questions

    def _chat_so_far(self) -> tuple[ChatHistory, Scene]:
        """Returns a branch of the chat, and its scene, as they will be if a reply that is written ends here."""
        reply = self._reply
        if reply and reply.is_written and reply.has_had_effect:
            return reply.chat_with(reply.heard), reply.scene
        return self._history.branch(), self._scene

    def _question(self, text: str) -> Asked | None:
        """Returns what spoken words ask, or None if they only tell the reply to stop."""
        reply = self._reply
        if reply is None:
            return Asked(text)
        if asks_for_quiet(text) and not self._history.has_tools:  # With tools, "stop" may be meant for a motor.
            return None
        joined = f"{reply.question.text} {text}"
        if reply.has_had_effect or reply.question.typed or len(joined) > _LONGEST_JOINED_QUESTION:
            return Asked(text)
        return Asked(joined, continues=True)

    def _start(self, question: Asked, view: View) -> Reply:
        chat, scene = self._chat_so_far()
        scene = scene.next(chat, view.frame, question.text)
        return Reply(question, chat, view, scene, self._options, self._make_delivery, self._wake)

    def _start_draft(self, guess: str) -> None:
        if question := self._question(guess):
            with suppress(NanoError):  # If the guess proves right, the error comes again and is reported.
                self._draft = self._start(question, self._view)

    def _drop_draft(self) -> None:
        if self._draft:
            self._draft.stop()
        self._draft = None
        self._guess = None

    def _answer(self, text: str) -> None:
        if self._reply:
            self._reply.stop()
        question = self._question(text)
        view, self._view = self._view, View()
        self._prefill = None
        draft = self._draft if self._draft and self._draft.question == question else None
        if draft:
            self._draft = None
        self._drop_draft()
        self._end_reply()
        if question:
            self._begin(question, view, draft)

    # Replies

    def _begin(self, question: Asked, view: View, draft: Reply | None = None) -> None:
        self._emit(question)
        self._shown = 0
        try:
            self._reply = draft or self._start(question, view)
        except NanoError as error:
            self._emit(Problem(str(error)))
            self._emit(ReplyEnded(""))

    def _show(self, reply: Reply) -> None:
        reply.update()
        if new := reply.text[self._shown :]:
            self._shown += len(new)
            self._emit(ReplyText(new))

    def _end_reply(self, may_have_read: bool = False) -> None:
        """Ends any reply, and gives the history its turn with as much as was heard."""
        reply = self._reply
        if reply is None:
            return
        is_interrupted = not reply.is_over
        reply.stop()
        reply.response.join()
        self._reply = None
        said = reply.heard if is_interrupted else reply.text
        if may_have_read and not said:  # Somebody who types has the text, even while the voice is stalled.
            said = reply.text
        chat = reply.chat_with(said)
        if reply.has_acted or said.strip():
            self._history.adopt(chat)
            self._scene = reply.scene
        if reply.voice_error:
            self._emit(Problem(f"The reply is not spoken. {reply.voice_error}"))
        if reply.response.error:
            self._emit(Problem(f"The reply failed: {reply.response.error}"))
        self._emit(ReplyEnded(said, is_interrupted, tuple(reply.response.tool_calls) if reply.has_acted else ()))
