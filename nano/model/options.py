"""The options of `from_pretrained`. Each is declared here once, and is checked before any work is done."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from nano.backends.remote.endpoint import KEY_VARIABLE, RETRIES, TIMEOUT, parse_url
from nano.builder.recipe import OPTIONS as WEIGHT_OPTIONS
from nano.builder.recipe import Recipe
from nano.cache.eviction import H2O_LAMBDA, POLICIES, SHORTEST_CONTEXT, SINKS, Eviction, kept_rows
from nano.device.memory import parse_size
from nano.device.targets import KV_DTYPES
from nano.errors import InputError, unknown
from nano.media.tiling import DETAILS, SCALINGS
from nano.model.loaders.gguf_source import GgufSource, names_gguf
from nano.option_fields import Declaration, Flag, boolean, declarations, integer, names_with, number, one_of, option
from nano.weights.source import CheckpointSource, check_revision

COMPILED_APIS = ("mlc", "awq", "auto_gptq")
"""The values of `api` that mean the compiled engine."""
APIS = (*COMPILED_APIS, "hf", "llama_cpp", "openai")
DEVICES = ("auto", "cuda", "cpu")
MAX_THREADS = 256
MAX_RETRIES = 20
MAX_TIMEOUT = 86_400

_WHY_NO_WEIGHT_OPTIONS = {
    "hf": "runs the checkpoint unquantized, as it is",
    "llama_cpp": "runs a GGUF file as it is",
    "openai": "leaves the model to the server",
}


class LoadTrait(Enum):
    """Says where a load option applies."""

    REMOTE_ONLY = auto()
    """Only api='openai' takes it."""
    LOCAL_ONLY = auto()
    """Every api but 'openai' takes it."""
    COMPILED_ONLY = auto()
    """Only the compiled engine takes it."""
    H2O_ONLY = auto()
    """It needs eviction='h2o'."""
    MACHINE = auto()
    """It is about the machine, so a server gives it to every model that it loads, CLIP models included."""
    DRAFT = auto()
    """A draft model is loaded with the same value as the main model."""
    CLIP = auto()
    """A ClipModel and a DetectorModel take it."""


_MACHINE_TRAITS = (LoadTrait.MACHINE, LoadTrait.LOCAL_ONLY, LoadTrait.DRAFT, LoadTrait.CLIP)


def _check_size(name: str, value: Any) -> int:
    return parse_size(value, name)


def _check_model_name(name: str, value: Any) -> Any:
    CheckpointSource.parse(value)
    return value


def _check_vision_api(name: str, value: Any) -> Any:
    if str(value).lower() != "auto":
        raise InputError("vision_api can only be 'auto': the vision tower runs on the engine that `api` chooses.")
    return value


@dataclass(frozen=True)
class LoadOptions:
    """The checked options of one load. It is hashable, so that `use_cache` can find a model by it."""

    api: str = option(
        "mlc",
        one_of(APIS),
        Flag(f"the engine: {', '.join(APIS)}", default_help="{}, the compiled one, unless the model needs another"),
    )
    recipe: Recipe = field(default_factory=Recipe)
    """The options that decide the compiled engine's weights."""
    revision: str | None = option(
        None,
        lambda name, value: check_revision(value),
        Flag("a branch, tag or commit of the model on Hugging Face", default_help="main"),
        traits=[LoadTrait.LOCAL_ONLY, LoadTrait.CLIP],
    )
    max_context_len: int | None = option(
        None,
        integer(2),
        Flag("tokens of context", int, "4096, or less if the model or the memory allows no more"),
        traits=[LoadTrait.DRAFT],
    )
    memory_limit: int | None = option(
        None,
        _check_size,
        Flag("the most for the whole process, such as 2GB", default_help="what is available"),
        traits=_MACHINE_TRAITS,
    )
    device: str = option(
        "auto",
        one_of(DEVICES),
        Flag(", ".join(DEVICES), default_help="{}, which says what it chose and why"),
        traits=_MACHINE_TRAITS,
    )
    threads: int | None = option(
        None, integer(1, MAX_THREADS), Flag("CPU threads", int, "one for each core"), traits=_MACHINE_TRAITS
    )
    image_detail: str = option(
        "low", one_of(DETAILS), Flag(f"{' or '.join(DETAILS)}: one tile for a picture, or up to 17")
    )
    image_size: int | None = option(
        None,
        integer(1),
        Flag("pixels along a tile, such as 384: quicker, and coarser", int, "the model's own"),
        traits=[LoadTrait.COMPILED_ONLY],
    )
    vision_scaling: str = option(
        "resize",
        one_of(SCALINGS),
        Flag(f"{' or '.join(SCALINGS)} a picture to make it square"),
        traits=[LoadTrait.LOCAL_ONLY],
    )
    kv_dtype: str = option(
        "float16",
        one_of(KV_DTYPES),
        Flag(f"{' or '.join(KV_DTYPES)}, which about halves the KV cache"),
        traits=[LoadTrait.COMPILED_ONLY, LoadTrait.DRAFT],
    )
    eviction: str | None = option(
        None,
        one_of(POLICIES),
        Flag(f"{' or '.join(POLICIES)}: go on past the context, by dropping old tokens from the cache"),
        traits=[LoadTrait.COMPILED_ONLY],
    )
    raw_window: int | None = option(
        None,
        integer(1),
        Flag("with h2o: how many of the latest tokens always stay", int, "half the context"),
        traits=[LoadTrait.H2O_ONLY],
    )
    h2o_lambda: float = option(
        H2O_LAMBDA,
        number("number of at least 0", lambda rate: rate >= 0),
        Flag("with h2o: how fast old attention fades, for each token", float),
        traits=[LoadTrait.H2O_ONLY],
    )
    offload: bool = option(
        False,
        boolean,
        Flag("read the layers that do not fit in memory from disk, at every step", bool),
        traits=[LoadTrait.COMPILED_ONLY],
    )
    draft_model: str | os.PathLike[str] | None = option(  # noqa: RUF009, since `option` returns a field
        None,
        _check_model_name,
        Flag("a smaller model with the same tokenizer, which guesses tokens ahead"),
        traits=[LoadTrait.COMPILED_ONLY],
    )
    base_url: str | None = option(
        None,
        flag=Flag(f"the OpenAI API of a server that runs the model; its key may be in ${KEY_VARIABLE}"),
        traits=[LoadTrait.REMOTE_ONLY],
    )
    request_timeout: float = option(
        TIMEOUT,
        number(f"number of seconds above 0 and up to {MAX_TIMEOUT}", lambda seconds: 0 < seconds <= MAX_TIMEOUT),
        Flag("with --base-url: seconds of silence to put up with", float, "{:g}"),
        traits=[LoadTrait.REMOTE_ONLY],
    )
    max_retries: int = option(
        RETRIES,
        integer(0, MAX_RETRIES),
        Flag("with --base-url: further tries of a request that finds no service", int),
        traits=[LoadTrait.REMOTE_ONLY],
    )
    gguf_choice: str | None = None
    """Names the GGUF file that llama.cpp runs, where a model has several. Callers give it as `quantization`."""
    projector: str | None = None
    """Names the GGUF file with which llama.cpp sees pictures. Callers give it as `vision_model`."""

    @staticmethod
    def parse(given: Mapping[str, Any], model: str | os.PathLike[str] = "") -> "LoadOptions":
        """Checks a caller's options, in which None stands for the default. The default `api` depends on the model."""
        for name in given:
            if name not in LOAD_OPTIONS or name == "api_token":
                raise unknown("model option", name, [*LOAD_OPTIONS.keys() - {"vision_api"}, "use_cache"])
        values = {name: LOAD_OPTIONS[name].checked(value) for name, value in given.items() if value is not None}
        values.pop("vision_api", None)
        if "base_url" in values:
            values.setdefault("api", "openai")
        elif model and names_gguf(model):
            values.setdefault("api", "llama_cpp")
        api = values.get("api", LoadOptions.api)
        weight_options = {name: values.pop(name) for name in WEIGHT_OPTIONS if name in values}
        if api in COMPILED_APIS:
            return LoadOptions(**values, recipe=Recipe.parse(weight_options))
        if api == "llama_cpp" and "quantization" in weight_options:
            values["gguf_choice"] = str(weight_options.pop("quantization"))
        if api == "llama_cpp" and "vision_model" in weight_options:
            values["projector"] = str(weight_options.pop("vision_model"))
        if weight_options:
            name = next(iter(weight_options))
            raise InputError(f"api={api!r} {_WHY_NO_WEIGHT_OPTIONS[api]}. Leave out {name}, or use api='mlc'.")
        return LoadOptions(**values)

    def __post_init__(self) -> None:
        """Refuses options that are each valid, but do not go together."""
        if self.api == "hf" and self.device == "cuda":
            raise InputError("api='hf' runs on the CPU only. Use api='mlc' for the GPU.")
        if self.api not in COMPILED_APIS:
            self._refuse(LoadTrait.COMPILED_ONLY, "{} needs the compiled engine. Leave it out, or use api='mlc'.")
        self._check_eviction()
        if self.api == "openai":
            self._check_remote()
        else:
            self._refuse(LoadTrait.REMOTE_ONLY, "{} is for a remote server, with api='openai'. Leave it out.")

    def _refuse(self, trait: LoadTrait, message: str) -> None:
        """Raises an InputError if an option with this trait is not at its default. `{}` stands for its name."""
        for name in load_options_with(trait):
            if getattr(self, name) != LOAD_OPTIONS[name].default:
                raise InputError(message.format(name))

    def _check_eviction(self) -> None:
        if self.eviction != "h2o":
            self._refuse(LoadTrait.H2O_ONLY, "{} is for eviction='h2o'. Add that, or leave it out.")
        elif self.draft_model is not None or self.recipe.draft_head:
            name = "draft_head" if self.recipe.draft_head else "draft_model"
            raise InputError(f"eviction='h2o' never speculates, since wrong guesses would count. Leave out {name}.")
        if self.max_context_len:
            self.eviction_for(self.max_context_len)

    def _check_remote(self) -> None:
        if self.base_url is None:
            raise InputError("api='openai' needs base_url (--base-url), such as http://localhost:8000/v1.")
        parse_url(self.base_url)
        self._refuse(LoadTrait.LOCAL_ONLY, "api='openai' leaves the model to the server. Leave out {}.")

    def eviction_for(self, context: int) -> Eviction | None:
        """Returns the eviction policy for a context of this length, or None if there is no eviction."""
        if self.eviction is None:
            return None
        if context < SHORTEST_CONTEXT:
            raise InputError(f"eviction needs a max_context_len of at least {SHORTEST_CONTEXT}, not {context}.")
        if self.eviction == "window":
            return Eviction.window(context)
        recent = self.raw_window or context // 2
        room = kept_rows(context) - SINKS
        if recent >= room:
            raise InputError(
                f"With a context of {context}, raw_window must be under {room}, to leave room for older tokens."
            )
        return Eviction(context, recent, self.h2o_lambda)

    def for_draft(self) -> "LoadOptions":
        """Returns the options with which this model's draft model is loaded."""
        return LoadOptions(**{name: getattr(self, name) for name in load_options_with(LoadTrait.DRAFT)})


LOAD_OPTIONS: dict[str, Declaration] = {
    # The weight options end up in `LoadOptions.recipe`, and `Recipe.parse` checks them.
    **{
        name: Declaration(name, flag=Flag(text), traits=[LoadTrait.CLIP] if name == "quantization" else [])
        for name, text in WEIGHT_OPTIONS.items()
    },
    **declarations(LoadOptions),
    # The token travels beside LoadOptions: it is a secret, and makes no difference to which model is loaded.
    "api_token": Declaration(
        "api_token",
        flag=Flag("Hugging Face token for gated models (default: $HF_TOKEN), or the key for --base-url"),
        traits=[LoadTrait.MACHINE, LoadTrait.CLIP],
    ),
    # NanoLLM's programs pass this, and it has no effect.
    "vision_api": Declaration("vision_api", check=_check_vision_api, flag=Flag(help=None)),
}
"""Every load option that a caller can give, by name."""


def load_options_with(trait: LoadTrait) -> tuple[str, ...]:
    """Returns the names of the load options that have a trait."""
    return names_with(trait, LOAD_OPTIONS)


def locate(
    model: str | os.PathLike[str], options: LoadOptions, token: str | None = None
) -> CheckpointSource | GgufSource | str:
    """Returns where the model is, without using the network. For a model on a remote server, that is its name."""
    if options.api == "llama_cpp":
        return GgufSource.parse(model, options.gguf_choice, token, options.revision)
    if options.api == "openai":
        if not isinstance(model, str) or not model.strip():
            raise InputError(f"The model must be its name on the server, not {model!r}.")
        return model
    if str(model).lower().endswith(".gguf") and not os.path.isdir(model):
        raise InputError(f"api={options.api!r} cannot read a GGUF file. Leave out api, or use api='llama_cpp'.")
    return CheckpointSource.parse(model, token, options.revision)


def check_model(model: str, load: Mapping[str, Any]) -> None:
    """Checks the arguments of `from_pretrained` without loading anything, so that a mistake shows early."""
    without_token = {name: value for name, value in load.items() if name != "api_token"}
    locate(model, LoadOptions.parse(without_token, model))
