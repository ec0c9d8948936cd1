"""Runs a request's replies and sends them, whole or as server-sent events. They stop when the client leaves."""

import asyncio
import json
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from threading import Event
from typing import Any, ClassVar

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from nano.server.appliance import Appliance
from nano.server.http import as_http_error, error_body, json_response
from nano.server.openai.bodies import GenerationBody
from nano.server.openai.choices import Choice, Delta
from nano.server.threads import pieces

STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # Without this, nginx would hold the events back.
]


class GenerationResponse(Response, ABC):
    """The response to a chat or a completion request.

    It does all of its work while it is being sent, so that one `finally` stops the replies however it ends.
    """

    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    """The `object` field of a response that is not streamed."""
    chunk_object: ClassVar[str]
    """The `object` field of each chunk of a stream."""
    request: GenerationBody
    model_name: str

    def __init__(self, appliance: Appliance, data: bytes) -> None:
        super().__init__()
        self.appliance = appliance
        self.model = appliance.model
        self.data = data
        self.choices: list[Choice] = []
        """The `n` choices of the first prompt, then those of the second, and so on."""
        self.abandoned = Event()
        """Set once the response has ended or the client has left."""
        self._id_and_time = {"id": f"{self.id_prefix}-{secrets.token_hex(12)}", "created": int(time.time())}

    @abstractmethod
    def start(self) -> None:
        """Sets `request` and `model_name`, and adds each choice as soon as it has started. It runs on a worker."""

    @abstractmethod
    def choice_json(self, index: int, delta: Delta, first: bool) -> dict[str, Any]:
        """Returns an entry of `choices`, for the whole response or a chunk. `first` marks a choice's first entry."""

    def _stop(self) -> None:
        self.abandoned.set()
        for choice in list(self.choices):
            choice.stop()

    async def _run_on_worker(self, function: Callable[[], None]) -> None:
        """Runs a function that starts replies, and stops those if the client has left meanwhile."""

        def work() -> None:
            try:
                function()
            finally:
                if self.abandoned.is_set():  # A function that failed may have started some replies too.
                    self._stop()

        may_have_pictures = b"image_url" in self.data
        workers = self.appliance.picture_workers if may_have_pictures else self.appliance.workers
        await workers.run(work)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._run_on_worker(self.start)
            if self.request.stream:
                await self._stream(send)
            else:
                await self._follow(None)
                response = await self.appliance.workers.run(self._whole_response)
                await response(scope, receive, send)
        finally:
            self._stop()

    async def _follow(self, on_change: Callable[[int, bool], Awaitable[None]] | None) -> None:
        """Waits for all the choices. `on_change` gets the index of one that has changed, and whether it has ended."""

        async def follow(index: int, choice: Choice) -> None:
            async with aclosing(pieces(choice.replies[-1])) as texts:
                async for _ in texts:
                    if on_change:
                        await on_change(index, False)
            start_retry = choice.retry()
            if start_retry:
                await self._run_on_worker(start_retry)
                await follow(index, choice)
            elif on_change:
                await on_change(index, True)

        tasks = [asyncio.ensure_future(follow(index, choice)) for index, choice in enumerate(self.choices)]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    def _usage(self) -> dict[str, Any]:
        """Returns the token counts. A prompt counts once, however many replies it has."""
        prompts = [choice.replies[0].stats for choice in self.choices[:: self.request.n]]
        replies = [reply for choice in self.choices for reply in choice.replies]
        prompt_tokens = sum(stats.input_tokens + stats.cached_tokens for stats in prompts)
        completion_tokens = sum(reply.stats.output_tokens for reply in replies)
        reasoning_tokens = sum(reply.reasoning_tokens for reply in replies)
        usage = {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": completion_tokens,
            "total_tokens": prompt_tokens + completion_tokens,
            "prompt_tokens_details": {"cached_tokens": sum(stats.cached_tokens for stats in prompts)},
        }
        if reasoning_tokens:
            usage["completion_tokens_details"] = {"reasoning_tokens": reasoning_tokens}
        return usage

    def _envelope(self, kind: str, choices: list[dict[str, Any]]) -> dict[str, Any]:
        return self._id_and_time | {"object": kind, "model": self.model_name, "choices": choices}

    def _whole_response(self) -> Response:
        choices = [
            self.choice_json(index, choice.next_delta(ended=True), first=True)
            for index, choice in enumerate(self.choices)
        ]
        return json_response(self._envelope(self.whole_object, choices) | {"usage": self._usage()})

    async def _stream(self, send: Send) -> None:
        with_usage = self.request.stream_options.include_usage

        async def send_event(data: str, more: bool = True) -> None:
            await send({"type": "http.response.body", "body": f"data: {data}\n\n".encode(), "more_body": more})

        async def send_chunk(index: int, delta: Delta, first: bool = False) -> None:
            body = self._envelope(self.chunk_object, [self.choice_json(index, delta, first)])
            if with_usage:
                body["usage"] = None
            await send_event(json.dumps(body))

        async def send_delta(index: int, ended: bool) -> None:
            delta = self.choices[index].next_delta(ended)
            if not delta.is_empty:
                await send_chunk(index, delta)

        await send({"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS})
        # The first chunks go in order, because clients build their list of choices from them.
        for index in range(len(self.choices)):
            await send_chunk(index, Delta("", [], [], None), first=True)
        try:
            await self._follow(send_delta)
        except Exception as error:  # The status has been sent, so the error goes in an event.
            await send_event(json.dumps(error_body(as_http_error(error))), more=False)
            return
        if with_usage:
            await send_event(json.dumps(self._envelope(self.chunk_object, []) | {"usage": self._usage()}))
        await send_event("[DONE]", more=False)
