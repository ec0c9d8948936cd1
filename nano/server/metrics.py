"""Serves /metrics, in Prometheus' text format."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from nano.device import memory
from nano.device.shares import process_plan
from nano.graph.file import GraphFile
from nano.graph.stats import stats_of
from nano.model.facade import shared_models
from nano.server.appliance import Appliance
from nano.server.health import examine, node_problem
from nano.server.speech_monitor import SpeechMonitor

if TYPE_CHECKING:
    from prometheus_client import Metric

_HELP = {
    "nano_ready": "1 once the model has loaded and the graph has started.",
    "nano_problems": "How many problems /healthz lists.",
    "nano_http_responses_total": "Responses to the requests that were let in.",
    "nano_api_requests": "Requests to /v1 that are under way.",
    "nano_websocket_clients": "Open websockets.",
    "nano_tokens_total": "Tokens of finished replies: computed for the prompt, found in the cache, or generated.",
    "nano_reply_seconds_total": "Time that finished replies spent in each phase.",
    "nano_jobs": "Sequences in the engine's batch, or waiting for it.",
    "nano_cache_pages": "Pages of the KV cache that a job is using, that are kept for reuse, or that are free.",
    "nano_speech_seconds_total": "Sound that the audio routes and the Wyoming services recognized or synthesized.",
    "nano_speech_errors_total": "Failures of the recognizer or a voice in that work.",
    "nano_speech_jobs": "Recordings, utterances or sentences of that work that are under way.",
    "nano_node_inputs_total": "Messages that a node has taken.",
    "nano_node_outputs_total": "Messages that a node has put out.",
    "nano_node_errors_total": "Failures of a node.",
    "nano_node_dropped_total": "Messages for a node that were dropped, by it or on its edges.",
    "nano_node_up": "0 for a lost camera, or a node that is failing or stuck.",
    "nano_edge_dropped_total": "Messages that an edge has dropped.",
    "nano_edge_waiting": "Messages that are waiting on an edge.",
    "nano_memory_planned_bytes": "The most memory that each part of the process may take.",
    "process_cpu_seconds_total": "User and system time.",
    "process_open_fds": "Open file descriptors.",
    "process_resident_memory_bytes": "Resident memory, which includes mapped weights.",
}
Sample = tuple[str, Mapping[str, object], float]
"""A metric's name, its labels and its value."""
Labels = tuple[tuple[str, str], ...]


def _server_samples(appliance: Appliance) -> Iterator[Sample]:
    yield "nano_ready", {}, int(appliance.ready)
    yield "nano_problems", {}, len(examine(appliance).problems)
    yield "nano_api_requests", {}, appliance.traffic.requests
    yield "nano_websocket_clients", {}, len(appliance.hub.clients)
    for status, count in appliance.traffic.responses.items():
        yield "nano_http_responses_total", {"status": status}, count
    for part, size in process_plan().items():
        yield "nano_memory_planned_bytes", {"part": part}, size
    yield "process_cpu_seconds_total", {}, time.process_time()
    yield "process_open_fds", {}, len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    yield "process_resident_memory_bytes", {}, memory.resident_bytes()


def _model_samples() -> Iterator[Sample]:
    for model in shared_models():
        name = {"model": model.config.name}
        totals = model.backend.totals
        for kind in ("input", "cached", "output"):
            yield "nano_tokens_total", name | {"kind": kind}, totals[f"{kind}_tokens"]
        for phase in ("prefill", "decode"):
            yield "nano_reply_seconds_total", name | {"phase": phase}, totals[f"{phase}_time"]
        for state, count in zip(("running", "waiting"), model.backend.jobs, strict=True):
            yield "nano_jobs", name | {"state": state}, count
        for state, count in model.backend.pages.items():
            yield "nano_cache_pages", name | {"state": state}, count


def _speech_samples(monitor: SpeechMonitor) -> Iterator[Sample]:
    for task, seconds in monitor.seconds.items():
        yield "nano_speech_seconds_total", {"task": task}, seconds
        yield "nano_speech_errors_total", {"task": task}, monitor.errors[task]
        yield "nano_speech_jobs", {"task": task}, monitor.under_way(task)


def _graph_samples(graph: GraphFile, stall_seconds: float) -> Iterator[Sample]:
    for name, plugin in graph.nodes.items():
        for count in ("inputs", "outputs", "errors"):
            yield f"nano_node_{count}_total", {"node": name}, getattr(plugin.runner, count)
        yield "nano_node_up", {"node": name}, int(not node_problem(plugin, stall_seconds))
        for reason, dropped in stats_of(plugin).dropped.items():
            yield "nano_node_dropped_total", {"node": name, "reason": reason}, dropped
        for channel, receiver, edge in plugin.connections:
            ends = {"from": name, "output": plugin.output_names[channel], "to": receiver.name}
            yield "nano_edge_dropped_total", ends, edge.dropped
            yield "nano_edge_waiting", ends, len(edge.queue)


class _Snapshot:
    """A Prometheus collector of samples that have been taken already."""

    def __init__(self, samples: Iterable[Sample]) -> None:
        self._totals: defaultdict[str, defaultdict[Labels, float]] = defaultdict(lambda: defaultdict(float))
        for name, labels, value in samples:
            # A name that comes from a path need not be valid Unicode.
            series = tuple((label, str(text).encode(errors="replace").decode()) for label, text in labels.items())
            self._totals[name][series] += value  # two models may have one name

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        for name, totals in self._totals.items():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(name, _HELP[name])
            for labels, value in totals.items():
                family.add_sample(name, dict(labels), value)
            yield family

    def render(self) -> bytes:
        """Returns the text format. The library is imported here, so that it does not slow the server's start."""
        from prometheus_client import CollectorRegistry, generate_latest

        registry = CollectorRegistry()
        registry.register(self)
        return generate_latest(registry)


def install(appliance: Appliance) -> None:
    async def metrics(request: Request) -> Response:
        samples = [*_server_samples(appliance), *_model_samples(), *_speech_samples(appliance.speech.monitor)]
        if appliance.graph:
            samples += _graph_samples(appliance.graph, appliance.stall_seconds)
        text = await asyncio.to_thread(_Snapshot(samples).render)  # the first import would block the event loop
        return Response(text, media_type="text/plain; version=0.0.4")

    appliance.routes.append(Route("/metrics", metrics))
