"""Reads config.json into a spec, for every architecture that the compiled engine runs."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from nano.architectures.bert import BERT_TYPES, bert
from nano.architectures.clip import CLIP_TYPES, dual_encoder
from nano.architectures.decoders import DECODERS
from nano.architectures.draft_heads import DRAFT_HEAD, with_draft_head
from nano.architectures.original_llava import ORIGINAL_LLAVA, in_sections, original_llava
from nano.architectures.owlvit import owlvit
from nano.architectures.spec import ModelSpec, Renames
from nano.architectures.t5 import t5
from nano.architectures.towers import WITH_TOWERS
from nano.architectures.whisper import whisper
from nano.config_file import USE_HF, Config
from nano.errors import ModelError

SpecReader = Callable[[Mapping[str, Any]], ModelSpec]
"""Reads a parsed config.json, and raises ModelError if the model is not of the kind that the caller can use."""

_USE_SERVER = "Run it on a server such as vLLM, with base_url (--base-url)."
_USE_ORIGINAL = 'Name a GGUF file of it, or the unquantized checkpoint with api="hf" (--api hf).'
_IS_DETECTOR = "This model finds objects. Use it with `nano-edge watch --detect`, or DetectorModel."
_IS_ENCODER = "This model encodes text. Use it with TextEncoderModel, or `serve --text-embedding-model`."
IS_RECOGNIZER = "This model turns speech into text. Use it with `nano-edge transcribe`, or SpeechRecognizer."

_RENAMES: dict[str, Renames] = {"gpt2": (("transformer.", ""),), "gpt_neox": (("lm_head.", "embed_out."),)}

ARCHITECTURES = sorted([*DECODERS, *WITH_TOWERS, ORIGINAL_LLAVA])
"""The values of model_type for which the compiled engine generates text."""


def _without_hf_advice(read: Callable[[Config], ModelSpec], values: Mapping[str, Any]) -> ModelSpec:
    """Reads a kind of model that api="hf" does not run, so that no refusal advises that."""
    try:
        return read(Config(values))
    except ModelError as error:
        raise ModelError(str(error).removesuffix(USE_HF).rstrip()) from None


def _other_engine(values: Mapping[str, Any]) -> str:
    """Returns the advice for a model that the compiled engine refuses. It names api="hf" only if that will run it."""
    classes = str(values.get("architectures") or "ForCausalLM")
    sees = values.keys() & {"vision_config", "encoder"}
    if not re.search("CausalLM|ConditionalGeneration|LMHeadModel|VisionEncoderDecoder", classes):
        return "It does not generate text."
    has_own_code = "auto_map" in values and values.get("model_type") not in ARCHITECTURES
    if has_own_code or "mm_vision_tower" in values or (values.get("is_encoder_decoder") and not sees):
        return _USE_SERVER
    return _USE_ORIGINAL if values.get("quantization_config") else USE_HF


def read_spec(values: Mapping[str, Any]) -> ModelSpec:
    """Reads a model that generates text. Raises ModelError if the compiled engine would compute it wrongly."""
    try:
        spec = _read_generator(in_sections(values))
    except ModelError as error:
        raise ModelError(str(error).replace(USE_HF, _other_engine(values))) from None
    return with_draft_head(spec, Config(values)) if values.get(DRAFT_HEAD) else spec


def _read_generator(values: Mapping[str, Any]) -> ModelSpec:
    family = values.get("model_type")
    if family == "t5":
        return _without_hf_advice(t5, values)
    if family in BERT_TYPES and not values.get("is_decoder"):
        raise ModelError(_IS_ENCODER)
    if family in CLIP_TYPES:
        raise ModelError("This model makes embeddings, not text. Use it with `nano-edge index`, or ClipModel.")
    if family == "owlvit":
        raise ModelError(_IS_DETECTOR)
    if family == "whisper":
        raise ModelError(IS_RECOGNIZER)
    if family == ORIGINAL_LLAVA:
        return original_llava(Config(values))
    if family not in ARCHITECTURES:
        raise ModelError(
            f"The compiled engine does not support the architecture {family!r}; "
            f"it supports {', '.join(ARCHITECTURES)}. {USE_HF}"
        )
    if family in DECODERS:
        return ModelSpec((DECODERS[family](Config(values)),), _RENAMES.get(family, ()))
    return WITH_TOWERS[family](Config(values))


def read_clip_spec(values: Mapping[str, Any]) -> ModelSpec:
    """Reads a model that embeds pictures and text."""
    family = values.get("model_type")
    if family == "owlvit":
        raise ModelError(_IS_DETECTOR)
    if family == "whisper":
        raise ModelError(IS_RECOGNIZER)
    if family in BERT_TYPES:
        raise ModelError(_IS_ENCODER)
    if family not in CLIP_TYPES:
        raise ModelError(
            f"The architecture {family!r} is not CLIP or SigLIP. Try google/siglip-base-patch16-224, "
            "or open_clip:ARCHITECTURE/WEIGHTS."
        )
    return dual_encoder(Config(values))


def read_detector_spec(values: Mapping[str, Any]) -> ModelSpec:
    """Reads a model that finds the objects that a text names."""
    family = values.get("model_type")
    if family != "owlvit":
        name = "OWLv2" if family == "owlv2" else f"The architecture {family!r}"
        raise ModelError(f"{name} is not OWL-ViT, the only detector that nano runs. Try google/owlvit-base-patch32.")
    return _without_hf_advice(owlvit, values)


def read_whisper_spec(values: Mapping[str, Any]) -> ModelSpec:
    """Reads a model that turns speech into text."""
    family = values.get("model_type")
    if family != "whisper":
        raise ModelError(
            f"The architecture {family!r} is not Whisper, the only speech recognizer that nano runs. "
            "Try openai/whisper-base."
        )
    if "quantization_config" in values:
        raise ModelError("nano reads only Whisper's plain weights, and quantizes them. Name the original checkpoint.")
    return _without_hf_advice(whisper, values)


def read_encoder_spec(values: Mapping[str, Any]) -> ModelSpec:
    """Reads a model that embeds or classifies text, or finds answers in it."""
    family = values.get("model_type")
    if family not in BERT_TYPES:
        raise ModelError(
            f"The architecture {family!r} is none of the text encoders that nano runs: {', '.join(BERT_TYPES)}. "
            "Try sentence-transformers/all-MiniLM-L6-v2."
        )
    if "quantization_config" in values:
        raise ModelError(
            "nano reads only an encoder's plain weights, and quantizes them. Name the original checkpoint."
        )
    return _without_hf_advice(bert, values)


def read_any_spec(values: Mapping[str, Any]) -> ModelSpec:
    """Reads any model of which a bundle can be built."""
    if values.get("model_type") in BERT_TYPES:
        return read_encoder_spec(values)
    if values.get("model_type") == "whisper":
        return read_whisper_spec(values)
    if values.get("model_type") in ("owlvit", "owlv2"):
        return read_detector_spec(values)
    return read_clip_spec(values) if values.get("model_type") in CLIP_TYPES else read_spec(values)
