"""`Appliance`, which holds the server's models and graph, and the lists that features add themselves to."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from starlette.routing import BaseRoute

from nano.errors import InputError, NanoError, RemoteError
from nano.graph import control
from nano.graph.agent import allow_late_nodes
from nano.graph.file import GraphFile
from nano.graph.plugin import Plugin
from nano.model import NanoLLM
from nano.model.clip import ClipModel
from nano.model.defaults import EARLIER_VISION_MODEL, VISION_MODEL, DefaultName
from nano.model.text_encoder import TextEncoderModel
from nano.server.guard import Access
from nano.server.http import HttpError
from nano.server.hub import Hub
from nano.server.intake import Traffic
from nano.server.models import ModelChoice
from nano.server.speech_models import SpeechModels
from nano.server.threads import Workers

if TYPE_CHECKING:
    from nano.model.loaders.remote import ServerCheck

logger = logging.getLogger(__name__)

# There are few worker threads, since each may hold a decoded picture of 100 megapixels.
_WORKERS = 3
_PICTURE_WORKERS = 2


@dataclass
class Appliance:
    """The state that all of the server's features share.

    A feature is a function in the entry point group `nano.routes`. It is called with this before anything loads, and
    adds its routes, websocket handlers, chores and preparations.
    """

    choice: ModelChoice
    embedding_name: str | None
    graph: GraphFile | None
    folder: Path
    """The folder for what must outlast a restart."""
    access: Access
    traffic: Traffic = field(default_factory=Traffic)
    stall_seconds: float = 60
    """How long an engine or a node may work on one thing before it counts as stuck."""
    speech: SpeechModels = field(default_factory=SpeechModels)
    wyoming_listener: socket.socket | None = None
    """The listening socket of the Wyoming services, if they were asked for."""

    text_embedding_name: str | None = None
    own_nodes: dict[str, Plugin] = field(default_factory=dict)
    """The nodes that features run outside the graph. Their health counts too."""
    routes: list[BaseRoute] = field(default_factory=list)
    hub: Hub = field(default_factory=Hub)
    chores: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    """Background tasks. Each runs on the event loop for as long as the server does."""
    preparations: list[Callable[[], object]] = field(default_factory=list)
    """Start-up hooks. Each runs on the loading thread, after the model has loaded and before the graph starts.

    While a remote model is absent they run without it if there is a graph, and otherwise wait for it.
    """
    answerers: list[Callable[[Sequence[str]], str | None]] = field(default_factory=list)
    """Hooks that may answer a chat message from stored records, in the model's place. Each runs on a worker thread.

    One gets the questions that were just answered in that way, followed by the new message. It returns Markdown, or
    None to leave the message to the model.
    """
    workers: Workers = field(default_factory=lambda: Workers(_WORKERS))
    picture_workers: Workers = field(default_factory=lambda: Workers(_PICTURE_WORKERS))
    """The threads for work that waits for the vision tower, so that it holds up no other work."""
    embedding_worker: Workers = field(default_factory=lambda: Workers(1))
    """The thread for embeddings. It is separate because the first use of `embedding_model` may take minutes."""
    unfinished: set[asyncio.Task[None]] = field(default_factory=set)
    """The running tasks of `see_through`, which a shutdown waits for."""

    loaded: NanoLLM | None = None
    absence: str | None = None
    """Why the remote model cannot be used yet. The server is ready without it."""
    ready: bool = False

    @property
    def model_name(self) -> str:
        return EARLIER_VISION_MODEL if self._runs_earlier_default else str(self.choice.name)

    @property
    def _runs_earlier_default(self) -> bool:
        """Whether the default vision model could not be loaded, and the earlier default runs in its place."""
        is_default = isinstance(self.choice.name, DefaultName)
        return bool(is_default and self.loaded and EARLIER_VISION_MODEL.endswith(f"/{self.loaded.config.name}"))

    @property
    def model_aliases(self) -> tuple[str, ...]:
        """Other names that clients may use for the model. A server that runs either default accepts both names."""
        return (VISION_MODEL, EARLIER_VISION_MODEL) if isinstance(self.choice.name, DefaultName) else ()

    def check_ready(self) -> None:
        """Raises an HttpError 503 until the server is ready. The language model has the first claim on memory."""
        if not self.ready:
            _ = self.model

    @property
    def model(self) -> NanoLLM:
        """The language model. Until the server is ready, or while it is absent, this raises an HttpError 503."""
        absence = self.absence
        if absence:
            raise HttpError(503, absence, "model_unavailable")
        if not (self.ready and self.loaded):
            raise HttpError(503, "The model is still loading. Try again soon.", "model_loading")
        return self.loaded

    @property
    def nodes(self) -> dict[str, Plugin]:
        return self.graph.nodes if self.graph else {}

    def embedding_model(self) -> ClipModel:
        """Returns the CLIP model. The first call blocks while it loads."""
        if self.embedding_name is None:
            raise InputError("This server was started with --embedding-model none.")
        return ClipModel.from_pretrained(self.embedding_name, use_cache=True, **self.choice.machine_options)

    def text_embedding_model(self) -> TextEncoderModel:
        """Returns the text encoder. The first call blocks while it loads."""
        assert self.text_embedding_name
        model = TextEncoderModel.from_pretrained(self.text_embedding_name, True, **self.choice.machine_options)
        model.check_task("embed")
        return model

    def load(self) -> None:
        """Loads the model, runs the preparations and starts the graph. It blocks through any download or build."""
        if self.graph:
            control.reserve_memory(self.graph.agent.plugins)  # The model's plan then leaves room for the cameras.
        # These load first for the same reason. With Wyoming, no spoken command should have to wait for a download.
        self.speech.preload(defaults_too=self.wyoming_listener is not None)
        try:
            self._load_model(is_retry=False)
        except RemoteError as error:
            self._note_absence(error)
        if self.loaded or self.graph:
            self._start_graph()

    def connect_again(self) -> None:
        """Makes one more attempt to reach the remote model that was absent. It blocks for some seconds at most."""
        try:
            self._load_model(is_retry=True)
        except NanoError as error:
            self._note_absence(error)
            return
        logger.info("The model %s is available now.", self.model_name)
        if not self.graph:  # Which graph runs by default depends on whether the model can see.
            self._start_graph()
        self.absence = None

    @cached_property
    def _server_check(self) -> "ServerCheck":
        from nano.model.loaders.remote import ServerCheck  # only now, since pydantic is slow to import

        return ServerCheck(self.choice.name, self.choice.options)

    def _load_model(self, is_retry: bool) -> None:
        if self.choice.options.get("base_url"):
            self._server_check.run(is_retry)
        self.loaded = NanoLLM.from_pretrained(self.choice.name, use_cache=True, **self.choice.options)
        self.loaded.backend.allow_waiting(self.traffic.max_requests)

    def _note_absence(self, error: NanoError) -> None:
        absence = f"The model {self.model_name} is not available. {error} nano keeps trying."
        if absence != self.absence:
            logger.warning("%s", absence)
        self.absence = absence

    def _start_graph(self) -> None:
        for prepare in self.preparations:
            prepare()
        if self.graph:
            allow_late_nodes(self.graph.agent)
            self.graph.agent.start()

    async def see_through(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs `work` to its end even if the caller is cancelled. A server that is stopping waits a moment for it."""
        task = asyncio.create_task(work)
        self.unfinished.add(task)
        task.add_done_callback(self.unfinished.discard)
        await asyncio.shield(task)
