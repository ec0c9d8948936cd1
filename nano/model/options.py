"""The options of `from_pretrained`, checked before any work is done."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from nano.arguments import check_integer, check_number
from nano.backends.remote.endpoint import RETRIES, TIMEOUT, parse_url
from nano.builder.recipe import OPTIONS, Recipe
from nano.cache.eviction import H2O_LAMBDA, POLICIES, SHORTEST_CONTEXT, SINKS, Eviction, kept_rows
from nano.device.memory import parse_size
from nano.device.targets import KV_DTYPES
from nano.errors import InputError, choose, unknown
from nano.media.tiling import DETAILS, SCALINGS
from nano.model.loaders.gguf_source import GgufSource, names_gguf
from nano.weights.source import Source

COMPILED_APIS = ("mlc", "awq", "auto_gptq")
"""The values of `api` that mean the compiled engine."""
APIS = (*COMPILED_APIS, "hf", "llama_cpp", "openai")
DEVICES = ("auto", "cuda", "cpu")
MAX_THREADS, MAX_RETRIES, MAX_TIMEOUT = 256, 20, 86_400
_CHOICES: dict[str, Collection[str]] = {
    "api": APIS,
    "device": DEVICES,
    "eviction": POLICIES,
    "image_detail": DETAILS,
    "kv_dtype": KV_DTYPES,
    "vision_scaling": SCALINGS,
}
_REMOTE_ONLY = ("base_url", "request_timeout", "max_retries")
_LOCAL_ONLY = ("device", "threads", "memory_limit", "vision_scaling")
_COMPILED_ONLY = ("kv_dtype", "eviction", "offload", "draft_model", "image_size")
_H2O_ONLY = ("raw_window", "h2o_lambda")
_REFUSALS = {
    "hf": "runs the checkpoint unquantized, as it is",
    "llama_cpp": "runs a GGUF file as it is",
    "openai": "leaves the model to the server",
}


@dataclass(frozen=True)
class LoadOptions:
    api: str = "mlc"
    recipe: Recipe = field(default_factory=Recipe)
    max_context_len: int | None = None
    memory_limit: int | None = None
    device: str = "auto"
    threads: int | None = None
    image_detail: str = "low"
    image_size: int | None = None
    vision_scaling: str = "resize"
    kv_dtype: str = "float16"
    eviction: str | None = None
    raw_window: int | None = None
    h2o_lambda: float = H2O_LAMBDA
    offload: bool = False
    draft_model: str | os.PathLike[str] | None = None
    base_url: str | None = None
    request_timeout: float = TIMEOUT
    max_retries: int = RETRIES
    gguf_choice: str | None = None
    """What `quantization` means to llama.cpp: which of several files to run."""

    @staticmethod
    def parse(given: Mapping[str, Any], model: str | os.PathLike[str] = "") -> "LoadOptions":
        """None stands for the default. That of `api` depends on the model."""
        known = [
            *OPTIONS,
            *(option.name for option in fields(LoadOptions) if option.name not in ("recipe", "gguf_choice")),
        ]
        for name in given:
            if name not in (*known, "vision_api"):
                raise unknown("model option", name, [*known, "api_token", "use_cache"])
        values = {name: value for name, value in given.items() if value is not None}
        if str(values.pop("vision_api", "auto")).lower() != "auto":
            raise InputError("vision_api can only be 'auto': the vision tower runs on the engine that `api` chooses.")
        if "base_url" in values or (model and names_gguf(model)):
            values.setdefault("api", "openai" if "base_url" in values else "llama_cpp")
        for name in values.keys() & _CHOICES:
            values[name] = choose(name, values[name], _CHOICES[name])
        for name, least in (
            ("max_context_len", 2),
            ("threads", 1),
            ("image_size", 1),
            ("raw_window", 1),
            ("max_retries", 0),
        ):
            if name in values:
                values[name] = check_integer(name, values[name], least)
        if "memory_limit" in values:
            values["memory_limit"] = parse_size(values["memory_limit"])
        api, for_weights = values.get("api", "mlc"), {name: values.pop(name) for name in OPTIONS if name in values}
        if api in COMPILED_APIS:
            return LoadOptions(**values, recipe=Recipe.parse(for_weights))
        if api == "llama_cpp" and "quantization" in for_weights:
            values["gguf_choice"] = str(for_weights.pop("quantization"))
        for name in for_weights:
            raise InputError(f"api={api!r} {_REFUSALS[api]}. Leave out {name}, or use api='mlc'.")
        return LoadOptions(**values)

    def __post_init__(self) -> None:
        if (self.threads or 0) > MAX_THREADS:
            raise InputError(f"threads must be at most {MAX_THREADS}, not {self.threads}.")
        if self.api == "hf" and self.device == "cuda":
            raise InputError("api='hf' runs on the CPU only. Use api='mlc' for the GPU.")
        self._check_context()
        if self.api == "openai":
            self._check_remote()
        elif changed := self._changed(_REMOTE_ONLY):
            raise InputError(f"{changed[0]} is for a remote server, with api='openai'. Leave it out.")

    def _changed(self, names: Collection[str]) -> list[str]:
        return [name for name in names if getattr(self, name) != getattr(LoadOptions, name)]

    def _check_context(self) -> None:
        if self.offload not in (True, False):
            raise InputError(f"offload must be True or False, not {self.offload!r}.")
        if self.api not in COMPILED_APIS and (changed := self._changed(_COMPILED_ONLY)):
            raise InputError(f"{changed[0]} needs the compiled engine. Leave it out, or use api='mlc'.")
        if self.eviction != "h2o" and (changed := self._changed(_H2O_ONLY)):
            raise InputError(f"{changed[0]} is for eviction='h2o'. Add that, or leave it out.")
        check_number("h2o_lambda", self.h2o_lambda, "number of at least 0", lambda rate: rate >= 0)
        if self.draft_model is not None:
            Source.parse(self.draft_model)
            if self.eviction == "h2o":
                raise InputError(
                    "eviction='h2o' never speculates, since wrong guesses would count. Leave out draft_model."
                )
        if self.max_context_len:
            self.eviction_for(self.max_context_len)

    def eviction_for(self, context: int) -> Eviction | None:
        if self.eviction is None:
            return None
        if context < SHORTEST_CONTEXT:
            raise InputError(f"eviction needs a max_context_len of at least {SHORTEST_CONTEXT}, not {context}.")
        if self.eviction == "window":
            return Eviction.window(context)
        if (recent := self.raw_window or context // 2) >= (room := kept_rows(context) - SINKS):
            raise InputError(
                f"With a context of {context}, raw_window must be under {room}, to leave room for older tokens."
            )
        return Eviction(context, recent, self.h2o_lambda)

    def _check_remote(self) -> None:
        if self.base_url is None:
            raise InputError("api='openai' needs base_url (--base-url), such as http://localhost:8000/v1.")
        parse_url(self.base_url)
        if changed := self._changed(_LOCAL_ONLY):
            raise InputError(f"api='openai' {_REFUSALS['openai']}. Leave out {changed[0]}.")
        rule = f"number of seconds above 0 and up to {MAX_TIMEOUT}"
        check_number("request_timeout", self.request_timeout, rule, lambda seconds: 0 < seconds <= MAX_TIMEOUT)
        if self.max_retries > MAX_RETRIES:
            raise InputError(f"max_retries must be at most {MAX_RETRIES}, not {self.max_retries}.")


def locate(model: str | os.PathLike[str], options: LoadOptions, token: str | None = None) -> Source | GgufSource | str:
    """Where the model is, found without the network. A remote server's is only a name."""
    if options.api == "llama_cpp":
        return GgufSource.parse(model, options.gguf_choice, token)
    if options.api == "openai":
        if not isinstance(model, str) or not model.strip():
            raise InputError(f"The model must be its name on the server, not {model!r}.")
        return model
    if str(model).lower().endswith(".gguf") and not os.path.isdir(model):
        raise InputError(f"api={options.api!r} cannot read a GGUF file. Leave out api, or use api='llama_cpp'.")
    return Source.parse(model, token)


def check_model(model: str, load: Mapping[str, Any]) -> None:
    """Finds mistakes in the arguments of `from_pretrained` long before it is called."""
    locate(model, LoadOptions.parse({key: value for key, value in load.items() if key != "api_token"}, model))
