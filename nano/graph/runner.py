"""A plugin's life: its thread, its restarts after a failure, and its counters."""

import logging
import math
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

from nano.backoff import Backoff
from nano.errors import NanoError
from nano.graph.edge import BEHIND, FAILING, SOUND_BEHIND, STALLED, Edge, ReceiverState
from nano.graph.inbox import Inbox
from nano.graph.lock import graph_lock
from nano.graph.memory import NodeMemory
from nano.graph.messages import Message
from nano.graph.turns import Work, latest_turn, working_on

logger = logging.getLogger(__name__)

FAILED = "failed"
"""The reason for the drop of an input on which `process` raised."""

_LOSS_WARNINGS = {
    BEHIND: "%s cannot keep up with a live source, so its oldest inputs are being dropped.",
    STALLED: "%s has stalled, so its oldest inputs are being dropped.",
    FAILING: "%s keeps failing, so its oldest inputs are being dropped.",
}
_SOUND_REPORT_SECONDS = 60
_SHEDDING_WARNING = "%s has fallen behind, so the answers that wait for it are losing their frames."


class Runnable(Protocol):
    """What a runner needs of its plugin."""

    name: str
    input_names: list[str]
    threaded: bool
    interrupted: bool

    def run(self) -> None: ...

    def _runner_open(self) -> None: ...

    def _runner_close(self) -> None: ...

    def _runner_process(self, message: Message) -> Any: ...

    def _runner_describe(self) -> ReceiverState: ...


class Runner:
    """Runs one plugin. It opens it once, hands it each message once, and closes it when no call is under way."""

    def __init__(self, plugin: Runnable) -> None:
        self.inbox = Inbox(plugin._runner_describe)
        self.memory = NodeMemory(lambda: plugin.name)
        self.stopping = threading.Event()
        self.started = False
        self.finished = False
        self.is_unattended = False
        """Whether it is part of a live graph, which starts in spite of faults."""
        self.inputs = 0
        self.outputs = 0
        self.errors = 0
        self.problem: str | None = None
        """The last failure, until something works again."""
        self.busy_since: float | None = None
        """When the input that is being processed came, or last gave an output."""
        self.error_listeners: list[Callable[[BaseException], None]] = []
        self._plugin = plugin
        self._lasting_problem: str | None = None
        self._warnings_given: set[str] = set()
        self._sounds_lost = 0
        self._sound_lost_at = -math.inf
        self._backoff = Backoff()
        self._opening = threading.RLock()
        self._is_open = False
        self._pending_starts = 0
        """How many starts, on any thread, have opened the plugin and have not given up."""
        self._outside_calls = 0
        """How many calls of `open`, `process` or `close` are under way on threads other than the plugin's own."""

    @property
    def running(self) -> bool:
        return self.started and not self.stopping.is_set()

    # Starting and stopping

    def open(self) -> None:
        """Opens the plugin on the caller's thread, so that a graph that cannot work says so at once."""
        with self._opening:
            with graph_lock:
                if self.stopping.is_set():
                    raise NanoError(f"{self._plugin.name} has been stopped. Make a new plugin.")
                if self.started:
                    return
                self._outside_calls += 1
            try:
                self._open()
                self._pending_starts += 1
            finally:
                self._end_outside_call()

    def undo_open(self) -> None:
        """Closes a plugin that was opened for a start that failed. It can be started again."""
        with self._opening:
            self._pending_starts -= 1
            if not self.started and not self._pending_starts:
                self._close()

    def launch(self) -> None:
        """Starts the thread of a plugin that has been opened, unless it was stopped meanwhile."""
        with graph_lock:
            if self.started or self.stopping.is_set():
                return
            self.started = True
            is_source = not self._plugin.input_names
            if is_source or self._plugin.threaded:
                self.inbox.busy = is_source
                self.inbox.reader = threading.Thread(target=self._serve, name=self._plugin.name, daemon=True)
                self.inbox.reader.start()

    def request_stop(self) -> None:
        """Refuses all further input, and returns at once."""
        with graph_lock:
            self._plugin.interrupted = True
            self.stopping.set()
            self.inbox.close()
            self.memory.release()

    def close_if_unused(self) -> None:
        """Closes a stopped plugin that has no thread to do so. If a call is under way, its end does."""
        with graph_lock:
            if not self.stopping.is_set() or self.inbox.reader or self._outside_calls or not self._is_open:
                return
            self._outside_calls += 1
        try:
            self._close()
        finally:
            self._end_outside_call()

    def join(self, timeout: float) -> bool:
        """Waits for the plugin's thread, or for the calls on other threads. Returns whether they ended in time."""
        thread = self.inbox.reader
        if thread is None:
            with graph_lock:
                own_calls = _calls_on_this_thread.runners.count(self)
                # The last call closes the plugin a moment after it has ended.
                return graph_lock.wait_for(
                    lambda: self._outside_calls <= own_calls and (own_calls > 0 or not self._is_open), timeout
                )
        if thread is threading.current_thread():
            return True
        thread.join(timeout)
        return not thread.is_alive()

    def _end_outside_call(self) -> None:
        """Ends a call on another thread. If the plugin was stopped during it, the last such call closes it."""
        with graph_lock:
            self._outside_calls -= 1
            if self.stopping.is_set():
                graph_lock.notify_all()
        self.close_if_unused()

    def _open(self) -> None:
        if not self._is_open:
            self._plugin._runner_open()
            self._is_open = True

    def _close(self) -> None:
        with graph_lock:
            was_open = self._is_open
            self._is_open = False
        try:
            if was_open:
                self._plugin._runner_close()
        except Exception as error:
            self.report(error)

    # Messages

    def receive(self, edge: Edge, message: Message) -> None:
        """Takes a message from a sender: into the inbox, or straight to `process` if the plugin is not threaded."""
        if self._plugin.threaded:
            self.inbox.put(edge, message)
            self._report_lost_sound()
            self._warn_of_losses(edge)
            return
        with graph_lock:
            if not self.inbox.admits(edge, message):
                self.inbox.received += 1
                return
            work = self._begin_inline(message)
        try:
            self._finish_inline(work)
        except Exception as error:  # It is this plugin's failure, and not its sender's.
            self.report(error)

    def call(self, message: Message) -> Any:
        """Processes a message on the caller's thread, and returns the result."""
        with graph_lock:
            work = self._begin_inline(message)
        return self._finish_inline(work)

    def count_output(self) -> None:
        with graph_lock:
            self.outputs += 1
            if self.busy_since is not None:
                self.busy_since = time.monotonic()
            if not self._plugin.input_names:
                self.problem = self._lasting_problem

    def count_drop(self, reason: str) -> None:
        with graph_lock:
            self.inbox.drops[reason] += 1

    def _begin(self, message: Message) -> Work:
        """Starts work on a message. The lock must be held since its admission, so that no interrupt falls between."""
        self._plugin.interrupted = self.stopping.is_set()
        self.inputs += 1
        return Work(message, self.inbox, latest_turn())

    def _begin_inline(self, message: Message) -> Work:
        self.inbox.received += 1
        self._outside_calls += 1
        return self._begin(message)

    def _finish_inline(self, work: Work) -> Any:
        _calls_on_this_thread.runners.append(self)
        try:
            return self._process(work)
        finally:
            _calls_on_this_thread.runners.pop()
            self._end_outside_call()

    def _process(self, work: Work) -> Any:
        errors_before = self.errors
        self.busy_since = time.monotonic()
        try:
            self._open_after_failure()
            with working_on(work):
                result = self._plugin._runner_process(work.message)
        except BaseException:
            self.count_drop(FAILED)
            raise
        finally:
            self.busy_since = None
        if self.errors == errors_before:  # The plugin may have reported one and gone on.
            self.problem = self._lasting_problem
        return result

    def _open_after_failure(self) -> None:
        if self.inbox.reader is threading.current_thread():
            self._open()

    # The plugin's own thread

    def _serve(self) -> None:
        if self._plugin.input_names:
            while self._serve_one_input():
                pass
        else:
            while not self.stopping.is_set() and not self._attempt(self._run_source):
                pass
        self._close()
        self.memory.release()
        self.finished = True
        self.inbox.finish()

    def _serve_one_input(self) -> bool:
        with graph_lock:
            message = self.inbox.take()
            if message is None:
                return False
            work = self._begin(message)
        self._attempt(lambda: self._process(work))
        self.inbox.finish()
        return True

    def _run_source(self) -> None:
        self._open()
        self._plugin.run()

    def _attempt(self, action: Callable[[], object]) -> bool:
        """Returns whether the action worked. If not, the plugin is closed, and is opened again after a pause."""
        try:
            action()
        except (Exception, SystemExit) as error:
            self.report(error)
            self.inbox.set_failing(True)
            self._close()
            self.stopping.wait(self._backoff.next_pause())
            return False
        if self.inbox.failing:
            self.inbox.set_failing(False)
        self._backoff.reset()
        return True

    # Problems

    def report(self, error: BaseException) -> None:
        """Logs and counts a failure. Only an error that nano did not raise on purpose gets a traceback."""
        with graph_lock:
            self.errors += 1
            self.problem = str(error) or type(error).__name__
        traceback = None if isinstance(error, NanoError) else error
        logger.error("%s failed: %s", self._plugin.name, error, exc_info=traceback)
        for listener in self.error_listeners:
            listener(error)

    def set_lasting_problem(self, problem: str | None) -> None:
        """Sets or clears a problem that successful inputs do not clear. Each change is logged once."""
        before = self._lasting_problem
        self._lasting_problem = problem
        self.problem = problem
        if problem and problem != before:
            logger.warning("%s: %s", self._plugin.name, problem)
        elif before and not problem:
            logger.info("%s works again.", self._plugin.name)

    def _report_lost_sound(self) -> None:
        """Counts a loss of live sound as an error, at most once a minute."""
        lost = self.inbox.drops.get(SOUND_BEHIND, 0)
        if lost > self._sounds_lost and time.monotonic() - self._sound_lost_at >= _SOUND_REPORT_SECONDS:
            self._sounds_lost = lost
            self._sound_lost_at = time.monotonic()
            self.report(NanoError("It cannot keep up with live sound, so the oldest is being dropped."))

    def _warn_of_losses(self, edge: Edge) -> None:
        """Logs each kind of loss once. Frames that replace each other are no loss."""
        warnings = [text for reason, text in _LOSS_WARNINGS.items() if self.inbox.drops.get(reason)]
        if edge.frames_shed:
            warnings.append(_SHEDDING_WARNING)
        for warning in warnings:
            if warning in self._warnings_given:
                continue
            self._warnings_given.add(warning)
            if warning == _LOSS_WARNINGS[STALLED]:  # These could have waited, so the run has left something undone.
                self.report(NanoError(warning % "It"))
            else:
                logger.warning(warning, self._plugin.name)


class _InlineCalls(threading.local):
    """The runners whose `process` this thread is inside. A plugin that stops itself must not wait for its own call."""

    def __init__(self) -> None:
        self.runners: list[Runner] = []


_calls_on_this_thread = _InlineCalls()
