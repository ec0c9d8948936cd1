"""Turns generation options into a request's parameters. An option that the server cannot honour is an error."""

import json
from typing import Any

from nano.backends.remote.card import Card
from nano.backends.remote.dialects import Dialect
from nano.backends.remote.prompts import ChatPrompt, RemotePrompt
from nano.backends.remote.typed import schema_for
from nano.decoding.options import Options
from nano.errors import InputError

_SEED_MODULUS = 2**31 - 1
"""Seeds are reduced by this, since some servers take 32 bits. A prime keeps the higher bits significant."""


def _check_supported(options: Options) -> None:
    unsupported = {
        "functions": options.functions,
        "detokenize=False": not options.detokenize,
        "max_new_tokens=0": not options.max_new_tokens,
        "Token ids in stop_tokens": not all(isinstance(stop, str) for stop in options.stop_tokens),
        "logprobs with a regex": options.regex is not None and options.logprobs is not None,
    }
    for name, asked in unsupported.items():
        if asked:
            raise InputError(f"{name} cannot be used with a remote server. Leave that out, or run the model here.")
    if "" in options.stop_tokens:
        raise InputError("stop_tokens holds an empty entry, which would end every reply at once.")


def _sampling(options: Options, card: Card) -> dict[str, Any]:
    samples = options.do_sample and options.temperature > 0 and options.top_p > 0
    body = {"temperature": options.temperature if samples else 0, "top_p": options.top_p if samples else 1}
    body |= {name: getattr(options, name) for name in ("presence_penalty", "frequency_penalty")}
    if options.seed is not None:
        body["seed"] = int(options.seed) % _SEED_MODULUS
    extensions = {
        "top_k": samples and options.top_k,
        "min_p": samples and options.min_p,
        "repetition_penalty": options.repetition_penalty != 1,
        "min_new_tokens": options.min_new_tokens > 0,
    }
    for name, is_used in extensions.items():
        if not is_used:
            continue
        if name not in card.dialect.names:
            raise InputError(f"{name} is not part of OpenAI's API, and this server is not known to take it.")
        body[card.dialect.names[name]] = getattr(options, name)
    return {**card.dialect.neutral, **body}


def _response_format(schema: dict[str, Any], dialect: Dialect, is_chat: bool) -> dict[str, Any]:
    if dialect.completion_schema and not is_chat:
        return {dialect.completion_schema: schema}
    if dialect.schema_as_text:
        return {"response_format": {"type": "json_object", "schema": json.dumps(schema)}}
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}}


def _template_kwargs(prompt: ChatPrompt, options: Options, dialect: Dialect) -> dict[str, Any]:
    if not dialect.takes_template_kwargs:
        if prompt.variables.keys() - {"enable_thinking"}:  # the backend only warns about that one
            raise InputError("This server is not known to take chat_template_kwargs. Leave them out.")
        return {}
    variables = dict(prompt.variables)
    thinking = options.template_thinking if dialect.thinks_before_typed else options.thinking
    if thinking is not None:
        variables["enable_thinking"] = thinking
    return {"chat_template_kwargs": variables} if variables else {}


def _max_tokens(prompt: RemotePrompt, options: Options, card: Card) -> int:
    """Returns the limit for thinking and answer together. Only a reply that was asked to think gets the budget."""
    budget = (options.max_thinking_tokens or 0) if options.thinking else 0
    if card.context:
        budget = max(min(budget, card.context - len(prompt) - options.max_new_tokens), 0)
    return options.max_new_tokens + budget


def parameters(prompt: RemotePrompt, options: Options, card: Card) -> dict[str, Any]:
    """Returns the body of a request, without its messages or prompt."""
    _check_supported(options)
    body = {"model": card.name, "stream": True, "stream_options": {"include_usage": True}}
    body |= _sampling(options, card)
    is_chat = isinstance(prompt, ChatPrompt)
    # vLLM refuses a limit that the context cannot reach. A chat needs none then, but a completion would get 16 tokens.
    if not (is_chat and card.context and options.max_new_tokens >= card.context):
        body["max_tokens"] = _max_tokens(prompt, options, card)
    if isinstance(prompt, ChatPrompt):
        body |= _template_kwargs(prompt, options, card.dialect)
    if options.stop_tokens:
        body["stop"] = list(options.stop_tokens)
    if options.logprobs is not None:
        alternatives = max(options.logprobs, 1)  # with 0, llama.cpp sends no scores at all
        body |= {"logprobs": True, "top_logprobs": alternatives} if is_chat else {"logprobs": alternatives}
    if options.typed:
        body |= _response_format(schema_for(options), card.dialect, is_chat)
    if isinstance(prompt, ChatPrompt) and prompt.tools:
        body |= {"tools": list(prompt.tools), "tool_choice": "none" if options.typed else "auto"}
    return body
