"""Loads a model on transformers."""

from pathlib import Path
from typing import Any

from nano.architectures.families import ARCHITECTURES, IS_RECOGNIZER, read_spec
from nano.architectures.spec import VisionTower
from nano.config_file import USE_HF, Config
from nano.device.plan import Needs
from nano.engines.context import DEFAULT_CONTEXT, media_rows_for, pages_for
from nano.engines.protocol import MAX_RECURRENT_SEQUENCES, Engine
from nano.errors import ModelError
from nano.model.loaders.base import LoadedEngine, Loader
from nano.model.loaders.needs import runtime_bytes
from nano.weights.bundle import is_bundle
from nano.weights.checkpoint import Checkpoint
from nano.weights.program import PAGE
from nano.weights.source import read_config

_TORCH_SCRATCH_BYTES = 300_000_000
_USE_COMPILED = "Leave out api (--api), and the compiled engine runs it."
_USE_SERVER = "Run it on a server such as vLLM or llama-server, and pass base_url (--base-url)."
_SIZES = (
    *("vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads", "head_dim"),
    *("multi_query", "new_decoder_architecture", "expand", "state_size", "conv_kernel"),
)


def _row_bytes(config: Config) -> int:
    """Returns the bytes of one token's keys and values in one layer."""
    heads = config.get("num_attention_heads", 0)
    if not heads:
        return 0
    is_multi_query = config.get("multi_query", False) and not config.get("new_decoder_architecture", False)
    head_dim = config.get("head_dim", config.get("hidden_size", 0) // heads)
    return int(2 * 4 * config.get("num_key_value_heads", 1 if is_multi_query else heads) * head_dim)


def _state_bytes(config: Config) -> int:
    """Returns the bytes of one sequence's state in one recurrent layer, going by Mamba's layout."""
    channels = config.get("expand", 2) * config.get("hidden_size", 0)
    return int(4 * channels * (config.get("state_size", 128) + config.get("conv_kernel", 4)))


def transformers_needs(folder: Path, text_config: Any, tile_rows: int, recurrent: bool) -> Needs:
    """Returns the needs of a model on transformers, where everything is float32."""
    config = Config({name: getattr(text_config, name, None) for name in _SIZES})
    layers: int = config.get("num_hidden_layers", 1)

    def cache(context: int) -> int:
        if recurrent:
            return 2 * MAX_RECURRENT_SEQUENCES * layers * (_state_bytes(config) + context * _row_bytes(config))
        return (pages_for(context) * PAGE + context) * layers * _row_bytes(config)  # a step copies its sequence

    def media_store(context: int) -> int:
        if not tile_rows:
            return 0
        width = config.size("hidden_size")
        return 4 * width * media_rows_for(context, width, tile_rows)

    return Needs(
        weights=4 * Checkpoint(folder).parameters,
        vision=0,
        scratch=_TORCH_SCRATCH_BYTES,
        runtime=runtime_bytes(config.get("vocab_size", 0), has_vision=bool(tile_rows)),
        cache=cache,
        media_store=media_store,
    )


def _hf_tower(config: dict[str, Any]) -> VisionTower | None:
    """Returns the model's vision tower. nano prepares the pictures itself, so a tower it does not know is refused."""
    from nano.engines.hf import TOWERS

    family = config.get("model_type")
    if "vision_config" not in config or family == "gemma3":  # Gemma 3 runs without its tower, as when compiled
        return None
    if family not in TOWERS:
        advice = _USE_COMPILED if family in ARCHITECTURES else _USE_SERVER
        raise ModelError(f"Of the models that see, api='hf' runs SmolVLM and LLaVA, not {family!r}. {advice}")
    try:  # only the tower's view of a picture matters, and the rest need not be something that we compile
        return read_spec(config | {"text_config": {}, "vision_feature_layer": -1}).vision
    except ModelError as cause:
        raise ModelError(
            f"nano cannot prepare pictures for this {family!r} model: {str(cause).removesuffix(USE_HF)}{_USE_SERVER}"
        ) from None


def _max_positions(text: Any, unlimited: int) -> int:
    """Returns the longest context. LongRoPE's is its original length, past which the cached keys would be wrong."""
    rope = getattr(text, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return int(rope["original_max_position_embeddings"])
    return int(getattr(text, "max_position_embeddings", getattr(text, "max_seq_len", unlimited)))


class TransformersLoader(Loader):
    """Checks a checkpoint, plans its memory and opens it on transformers, for api='hf'."""

    def _inspect(self, folder: Path) -> tuple[VisionTower | None, Any]:
        """Returns the tower and the decoder's config. It reads no weights, so it can refuse before they download."""
        from nano.engines.hf import text_config

        name = self.source.name
        if is_bundle(folder):
            raise ModelError(f"{name} is a bundle, which api='hf' cannot read. Name the original checkpoint.")
        config = read_config(folder)
        if config.get("model_type") == "whisper":  # transformers would run its decoder, with no sound
            raise ModelError(IS_RECOGNIZER)
        sections = (config, config.get("text_config"))
        if any(isinstance(section, dict) and section.get("quantization_config") for section in sections):
            raise ModelError(
                f"{name} is quantized, and api='hf' runs only plain weights. Name the unquantized checkpoint or a GGUF "
                "file. Or leave out api (--api): the compiled engine reads AWQ, GPTQ, compressed-tensors and MLC."
            )
        return _hf_tower(config), text_config(folder)

    def load(self) -> LoadedEngine[Engine]:
        from nano.engines.hf import PagedEngine, RecurrentEngine, is_recurrent

        folder = self.source.fetch_weights(self.source.fetch_metadata(self._inspect))
        tower, text = self._inspect(folder)  # some quantized checkpoints show it only by their weights' files
        recurrent = is_recurrent(text)
        tile_rows = tower.rows_per_tile if tower else 0
        max_positions = _max_positions(text, self.options.max_context_len or DEFAULT_CONTEXT)
        plan = self.plan(transformers_needs(folder, text, tile_rows, recurrent), max_positions)
        self.announce(plan, max_positions)
        engine_class = RecurrentEngine if recurrent else PagedEngine
        engine = engine_class(folder, tile_rows, plan.context, self.threads)
        details = {"quant": None, "target": "torch", "params_size": plan.needs.weights / 1e6, "device": "cpu"}
        return LoadedEngine(engine, plan, folder, folder, tower, details)
