"""Serve the web UI, the OpenAI API and a graph, on one port."""

import argparse
import asyncio
import logging
import re
import socket
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from nano.arguments import check_integer
from nano.cli import flags
from nano.device.memory import parse_size, return_large_blocks_at_once
from nano.errors import InputError
from nano.model.clip import DEFAULT_MODEL, full_name
from nano.model.text_encoder import DEFAULT_MODEL as DEFAULT_ENCODER
from nano.prompt.templates import Template, read_template
from nano.prompt.vocabulary import Vocabulary
from nano.server.app import listen, serve, tls_context
from nano.server.appliance import Appliance
from nano.server.guard import Access, choose_token, is_loopback
from nano.server.intake import Traffic
from nano.server.models import ModelChoice
from nano.server.speech_models import SpeechModels
from nano.server.state_folder import open_state_folder
from nano.speech.recognition import DEFAULT_RECOGNIZER
from nano.speech.synthesis import DEFAULT_VOICE

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--graph", metavar="FILE", help="a graph to run (default: one for the browser's webcam)")
    text = f"for /v1/embeddings and search, or none (default: {DEFAULT_MODEL}, loaded on first use)"
    parser.add_argument("--embedding-model", metavar="MODEL", help=text)
    text = f"for /v1/embeddings of documents, or none (default: {DEFAULT_ENCODER}, loaded on first use)"
    parser.add_argument("--text-embedding-model", metavar="MODEL", help=text)
    text = "a name, or a .json or .jinja file, for the API, the chat page and the graph (default: the model's)"
    parser.add_argument("--chat-template", metavar="NAME", help=text)
    group = parser.add_argument_group("speech")
    text = f"the Whisper model that listens, or none (default: {DEFAULT_RECOGNIZER}, loaded on first use)"
    group.add_argument("--speech-model", metavar="MODEL", help=text)
    text = f"a Piper voice, its .onnx file, or none; repeatable (default: {DEFAULT_VOICE}, loaded on first use)"
    group.add_argument("--voice", action="append", metavar="NAME", help=text)
    text = "offer speech and the model to Home Assistant, with no login; the default host is 127.0.0.1"
    group.add_argument("--wyoming", metavar="[HOST:]PORT", help=text)
    group = parser.add_argument_group("network")
    group.add_argument("--host", default="127.0.0.1", help="0.0.0.0 lets other machines in (default: %(default)s)")
    group.add_argument("--port", type=int, default=8050, help="or 0 for any that is free (default: %(default)s)")
    group.add_argument("--token", help="that clients must send (default: $NANO_TOKEN, or beyond loopback a new one)")
    group.add_argument("--allow-host", action="append", metavar="NAME", help="another name for the server; repeatable")
    group.add_argument("--tls-cert", metavar="FILE", help="serve HTTPS with this PEM certificate")
    group.add_argument("--tls-key", metavar="FILE", help="its key, unless that is in the same file")
    group.add_argument("--max-request-size", default="32MB", metavar="SIZE", help="(default: %(default)s)")
    group.add_argument("--max-requests", type=int, default=64, metavar="N", help="at a time (default: %(default)s)")
    flags.add_model_flags(parser, f"the graph's, or {flags.VISION_MODEL}")


def _embedding_name(given: str | None, default: str | None) -> str | None:
    """Returns the full name of the embedding model that a flag asks for, or None if it is turned off."""
    name = given or default
    return None if name is None or name.lower() == "none" else full_name(name)


def _use_template(appliance: Appliance, make_template: Callable[[Vocabulary], Template]) -> None:
    """Makes a template the default of the server's model, for all who share that."""
    assert appliance.loaded
    backend = appliance.loaded.backend
    backend.default_template = backend.template(make_template)


def _make_appliance(args: argparse.Namespace) -> Appliance:
    """Checks the flags and the graph file, and returns the appliance with nothing loaded yet."""
    size = parse_size(args.max_request_size, "--max-request-size")
    traffic = Traffic(size, check_integer("--max-requests", args.max_requests, 1))
    choice = ModelChoice.make(args.model, flags.load_options(args), args.graph, flags.VISION_MODEL)
    if args.chat_template and choice.options.get("base_url"):
        raise InputError("A remote server applies its own chat template. Leave out --chat-template.")
    make_template = None if args.chat_template is None else read_template(args.chat_template)
    speech = SpeechModels(args.speech_model, args.voice or (), choice.machine_options)
    if args.voice or args.wyoming:
        speech.check_voices()
    graph = None if args.graph is None else choice.open_graph(args.graph)
    folder = open_state_folder()
    access = Access(choose_token(args.token, args.host, folder / "token"), args.host, args.allow_host or ())
    embedding_name = _embedding_name(args.embedding_model, DEFAULT_MODEL)
    appliance = Appliance(choice, embedding_name, graph, folder, access, traffic, speech=speech)
    default_encoder = DEFAULT_ENCODER if embedding_name else None
    appliance.text_embedding_name = _embedding_name(args.text_embedding_model, default_encoder)
    if appliance.text_embedding_name and args.text_embedding_model:
        appliance.preparations.append(appliance.text_embedding_model)
    if make_template:
        appliance.preparations.append(partial(_use_template, appliance, make_template))
    if appliance.embedding_name and args.embedding_model:  # A named one loads at the start, the default on first use.
        appliance.preparations.append(appliance.embedding_model)
    return appliance


def _parse_wyoming_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not re.fullmatch(r"[0-9]{1,5}", port):
        raise InputError(f"--wyoming takes a port, or a host and a port as in 0.0.0.0:10300, not {text!r}.")
    return host.strip("[]") or "127.0.0.1", int(port)


def _address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _listen_for_wyoming(host: str, port: int) -> socket.socket:
    listener = listen(host, port, "--wyoming")
    logger.info("The Wyoming services are at tcp://%s", _address_of(listener))
    if not is_loopback(listener.getsockname()[0]):
        logger.warning(
            "Wyoming has no login and no encryption, and the token does not apply to it. Anyone who can reach that "
            "port can use the speech models and the language model. Let only Home Assistant through the firewall."
        )
    return listener


def run(args: argparse.Namespace) -> None:
    return_large_blocks_at_once()
    if args.tls_key and not args.tls_cert:
        raise InputError("--tls-key needs --tls-cert.")
    tls = None if args.tls_cert is None else tls_context(args.tls_cert, args.tls_key)
    wyoming = None if args.wyoming is None else _parse_wyoming_address(args.wyoming)
    appliance = _make_appliance(args)
    with listen(args.host, args.port) as listener, ExitStack() as stack:
        logger.info("Listening on %s://%s", "https" if tls else "http", _address_of(listener))
        if wyoming:
            appliance.wyoming_listener = stack.enter_context(_listen_for_wyoming(*wyoming))
        asyncio.run(serve(appliance, listener, tls))
