"""Loads a model on transformers."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nano.architectures.families import IS_RECOGNIZER, read_spec
from nano.architectures.spec import VisionTower
from nano.config_file import Config
from nano.device.plan import Needs
from nano.engines.context import DEFAULT_CONTEXT, media_rows_for, pages_for
from nano.engines.protocol import MAX_RECURRENT_SEQUENCES, Engine
from nano.errors import ModelError
from nano.media.tiling import read_tiling
from nano.media.whole import LONGEST_SIDES
from nano.model.loaders.base import LoadedEngine, Loader
from nano.model.loaders.needs import runtime_bytes
from nano.prompt.tokenizer import Tokenizer
from nano.weights.bundle import is_bundle
from nano.weights.checkpoint import Checkpoint
from nano.weights.program import PAGE
from nano.weights.source import read_config

if TYPE_CHECKING:
    from nano.engines.hf_pictures import ProcessorPictures

logger = logging.getLogger(__name__)

_TORCH_SCRATCH_BYTES = 300_000_000
_PICTURES_HELD = 16
"""An allowance for the pictures that sequences keep, in case they must be computed again."""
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


def transformers_needs(folder: Path, text_config: Any, tile_rows: int, paged: bool, sees: bool) -> Needs:
    """Returns the needs of a model on transformers, where everything is float32."""
    config = Config({name: _largest(text_config, name) for name in _SIZES})
    layers: int = config.get("num_hidden_layers", 1)

    def cache(context: int) -> int:
        if paged:
            return (pages_for(context) * PAGE + context) * layers * _row_bytes(config)  # a step copies its sequence
        # The running sequences fit in one context. Each idle one may fill another, and so may the checkpoint.
        states = (2 * MAX_RECURRENT_SEQUENCES + 1) * _state_bytes(config)
        return layers * (states + (MAX_RECURRENT_SEQUENCES + 2) * context * _row_bytes(config))

    def media_store(context: int) -> int:
        if not tile_rows:
            return _PICTURES_HELD * 4 * LONGEST_SIDES["low"] ** 2 if sees else 0
        width = config.size("hidden_size")
        return 4 * width * media_rows_for(context, width, tile_rows)

    return Needs(
        weights=4 * Checkpoint(folder).parameters,
        vision=0,
        scratch=_TORCH_SCRATCH_BYTES,
        runtime=runtime_bytes(config.get("vocab_size", 0), has_vision=sees),
        cache=cache,
        media_store=media_store,
    )


def _largest(text_config: Any, name: str) -> Any:
    """Returns a size from a config, and the largest if its layers differ."""
    layers = text_config.per_layer_config if getattr(text_config, "is_heterogeneous", False) else [text_config]
    values = [getattr(layer, name, None) for layer in layers]
    return max((value for value in values if isinstance(value, int)), default=None)


def _known_tower(config: dict[str, Any]) -> VisionTower | None:
    """Returns the model's vision tower, if nano can prepare its tiles and run it apart from the decoder."""
    from nano.engines.hf import TOWERS

    if config.get("model_type") in TOWERS:
        with suppress(ModelError):  # Only the tower's view of a picture matters, so the rest need not compile.
            return read_spec(config | {"text_config": {}, "vision_feature_layer": -1}).vision
    return None


def _max_positions(text: Any, unlimited: int) -> int:
    """Returns the longest context. LongRoPE's is its original length, past which the cached keys would be wrong."""
    rope = getattr(text, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return int(rope["original_max_position_embeddings"])
    return int(getattr(text, "max_position_embeddings", getattr(text, "max_seq_len", unlimited)))


class _CaptionerTokenizer(Tokenizer):
    """A checkpoint's tokenizer, with a chat template that is ours."""

    template = ""

    def chat_template(self) -> str:
        return self.template


def _spare_token(tokenizer: Tokenizer) -> str:
    """Returns a control token that the tokenizer never puts at the start of a text."""
    first = tokenizer.encode("", add_special_tokens=True)[:1]
    return next((name for name, token in tokenizer.control_tokens.items() if token not in first), "")


class _Vision(NamedTuple):
    """How a model is shown pictures: through a tower that nano knows, through its processor, or not at all."""

    tower: VisionTower | None = None
    pictures: "ProcessorPictures | None" = None
    tokenizer: Tokenizer | None = None


class TransformersLoader(Loader):
    """Checks a checkpoint, plans its memory and opens it on transformers, for api='hf'."""

    def _check(self, folder: Path) -> Any:
        """Returns transformers' config. It reads no weights, so it can refuse a model before they download."""
        from nano.engines.hf_library import load_config, model_class

        name = self.source.name
        if is_bundle(folder):
            raise ModelError(f"{name} is a bundle, which api='hf' cannot read. Name the original checkpoint.")
        values = read_config(folder)
        if values.get("model_type") == "whisper":  # transformers would run its decoder, with no sound
            raise ModelError(IS_RECOGNIZER)
        sections = (values, values.get("text_config"))
        if any(isinstance(section, dict) and section.get("quantization_config") for section in sections):
            raise ModelError(
                f"{name} is quantized, and api='hf' runs only plain weights. Name the unquantized checkpoint or a GGUF "
                "file. Or leave out api (--api): the compiled engine reads AWQ, GPTQ, compressed-tensors and MLC."
            )
        config = load_config(folder)
        model_class(config)
        return config

    def _vision(self, folder: Path, config: Any) -> _Vision:
        from nano.engines.hf_library import has_plain_cache, takes_pictures
        from nano.engines.hf_pictures import CaptionerPictures, has_processor, load_processor, read_pictures

        if not takes_pictures(config):
            return _Vision()
        tower = _known_tower(read_config(folder)) if has_plain_cache(config) else None
        if tower:
            with suppress(ModelError):
                read_tiling(folder, tower)
                return _Vision(tower)
        if not has_processor(folder):
            logger.warning("%s has no preprocessor_config.json, so it takes no pictures.", self.source.name)
            return _Vision()
        tokenizer = _CaptionerTokenizer(folder)
        crop = self.options.vision_scaling == "crop"
        processor = load_processor(folder, config)
        pictures = read_pictures(processor, _spare_token(tokenizer), crop, self.options.image_detail)
        if not isinstance(pictures, CaptionerPictures):
            return _Vision(pictures=pictures)
        tokenizer.template = pictures.template
        return _Vision(pictures=pictures, tokenizer=tokenizer)

    def load(self) -> LoadedEngine[Engine]:
        from nano.engines.hf import PagedEngine, can_be_paged
        from nano.engines.hf_library import has_plain_cache, load_model, text_config
        from nano.engines.hf_stateful import StatefulTransformers

        folder = self.source.fetch_metadata(self._check)
        vision = self._vision(folder, self._check(folder))
        folder = self.source.fetch_weights(folder)
        config = self._check(folder)  # some quantized checkpoints show it only by their weights' files
        text = text_config(config)
        paged = has_plain_cache(config) and not vision.pictures
        tile_rows = vision.tower.rows_per_tile if vision.tower else 0
        max_positions = _max_positions(text, self.options.max_context_len or DEFAULT_CONTEXT)
        needs = transformers_needs(folder, text, tile_rows, paged, sees=bool(vision.tower or vision.pictures))
        plan = self.plan(needs, max_positions)
        self.announce(plan, max_positions)

        model = load_model(folder, config, self.threads)
        engine: Engine
        if paged and (vision.tower or can_be_paged(model)):
            engine = PagedEngine(model, tile_rows, plan.context)
        else:
            # If the plan was made for pages, it has no room for more than one idle sequence.
            max_idle = 1 if paged else MAX_RECURRENT_SEQUENCES
            engine = StatefulTransformers(model, vision.pictures, plan.context, max_idle)
        details = {"quant": None, "target": "torch", "params_size": plan.needs.weights / 1e6, "device": "cpu"}
        return LoadedEngine(engine, plan, folder, folder, vision.tower, details, vision.tokenizer, vision.pictures)
