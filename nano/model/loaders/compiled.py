"""Loads a model of any kind on the compiled engine."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from nano.architectures.families import SpecReader, read_spec
from nano.architectures.spec import Decoder, Experts, ModelSpec
from nano.builder.contents import BundleContents, contents_of_bundle
from nano.builder.convert import lay_out
from nano.builder.job import compiler_digest
from nano.builder.store import PendingBundle, find_bundle
from nano.device.cuda import Gpu
from nano.device.memory import megabytes
from nano.device.plan import Needs, Plan
from nano.engines.compiled import CompiledEngine
from nano.engines.opening import open_on_cpu, open_on_gpu
from nano.engines.pools import has_window_pool
from nano.errors import DoesNotFit, InputError
from nano.media.tiling import check_size
from nano.model.loaders.base import LoadedEngine, Loader
from nano.model.loaders.needs import compiled_needs, offloaded
from nano.model.loaders.placement import load_lock, on_best_device, targets_for
from nano.model.options import LoadOptions
from nano.prompt.tokenizer import Tokenizer
from nano.runtime.offload import LayerMatrices, decoder_layers
from nano.weights.bundle import Bundle, Entry, is_bundle
from nano.weights.plan import plan_tensors
from nano.weights.schemes import SCHEMES
from nano.weights.source import CheckpointSource

logger = logging.getLogger(__name__)

_SMALLER_SCHEMES = ("q8f16_0", "awq", "q4f16_1")


def _has_outlying_keys(config: dict[str, Any]) -> bool:
    """Returns whether the decoder is of Qwen2's family, in which a few dimensions of the keys have huge biases."""
    return bool((config.get("text_config") or config).get("model_type") == "qwen2")


def _predates_window_pages(pending: PendingBundle) -> bool:
    """Returns whether a bundle that needs no build has kernels whose layers all keep every row."""
    bundle = pending.existing
    kernels = bundle.manifest.kernels.get(pending.target.kernels) if bundle else None
    if not (bundle and kernels) or kernels.compiler == compiler_digest():
        return False
    return not has_window_pool(bundle.program(pending.target.kernels))


def _announce_streaming(streamed: list[LayerMatrices], experts: Experts | None) -> None:
    size = sum(entry.nbytes for layer in streamed for entry in layer.values())
    if experts:
        chosen = megabytes(size // experts.stored * experts.active)
        logger.info("The experts of %d layers stay on disk, so each token reads %s.", len(streamed), chosen)
    else:
        logger.info("%d layers stay on disk, so each step reads %s.", len(streamed), megabytes(size))


@dataclass(frozen=True)
class _PlannedModel:
    """A memory plan, and the model that it was made for."""

    spec: ModelSpec
    tensors: dict[str, Entry]
    plan: Plan
    streamed: list[LayerMatrices]
    """The layers that stay on disk."""


class CompiledLoader(Loader):
    """Finds a model's bundle, plans its memory, builds it if need be, and opens it on a device."""

    def __init__(self, source: CheckpointSource, options: LoadOptions, read_spec: SpecReader = read_spec) -> None:
        """`read_spec` decides which kind of model is accepted: by default, one that generates text."""
        super().__init__(source, options)
        self._read_spec = read_spec
        self._whole_windows = bool(options.eviction)
        """Whether layers with a sliding window keep every row."""

    def _needs(self, spec: ModelSpec, tensors: dict[str, Entry], on_gpu: bool, kv_dtype: str = "") -> Needs:
        return compiled_needs(spec, tensors, on_gpu, kv_dtype or self.options.kv_dtype, self._whole_windows)

    def _other_schemes(self, contents: BundleContents, spec: ModelSpec, on_gpu: bool) -> dict[str, Needs]:
        setting = "quantization"
        if contents.is_imported:
            setting = "the original checkpoint at quantization"
        elif self.source.folder and is_bundle(self.source.folder):
            setting = "a new bundle of the checkpoint at quantization"
        layouts = {name: lay_out(plan_tensors(spec, SCHEMES[name])) for name in _SMALLER_SCHEMES}
        return {f"{setting}={name}": self._needs(spec, each, on_gpu) for name, each in layouts.items()}

    def _alternatives(self, contents: BundleContents, spec: ModelSpec, needs: Needs) -> dict[str, Needs]:
        """Returns the needs under other settings, for a refusal to suggest together with a context length."""
        if spec.audio or not spec.find(Decoder):
            return {}
        tensors = contents.tensors(spec)
        layers = decoder_layers(tensors)
        experts = spec.decoder.stack.experts
        smaller_cache = {}
        if self.options.kv_dtype != "int8" and not _has_outlying_keys(contents.config):
            smaller_cache["kv_dtype=int8"] = self._needs(spec, tensors, needs.on_gpu, "int8")
        if self.options.offload:
            return {setting: offloaded(other, layers, experts) for setting, other in smaller_cache.items()}
        schemes = self._other_schemes(contents, spec, needs.on_gpu)
        lighter = {setting: other for setting, other in schemes.items() if other.weights < needs.weights}
        return lighter | smaller_cache | {"offload=True (which is slow)": offloaded(needs, layers, experts)}

    def _plan_for(self, contents: BundleContents, gpu: Gpu | None) -> _PlannedModel:
        """Checks the options against the model, and plans its memory. With `offload`, it streams the fewest layers."""
        spec = self._read_spec(contents.config)
        if self.options.eviction and not spec.decoder.can_shift:
            raise InputError(f"{self.source.name}'s cached keys cannot be renumbered. Leave out eviction.")
        check_size(spec.vision, self.options.image_size)
        tensors = contents.tensors(spec)
        needs = self._needs(spec, tensors, bool(gpu))
        alternatives = partial(self._alternatives, contents, spec, needs)
        gpu_free = gpu.free_bytes() if gpu else None
        plan = partial(self.plan, max_positions=spec.text.max_positions, gpu_free=gpu_free)
        if not self.options.offload:
            return _PlannedModel(spec, tensors, plan(needs, alternatives=alternatives), [])
        with suppress(DoesNotFit):
            return _PlannedModel(spec, tensors, plan(needs), [])
        layers = decoder_layers(tensors)
        experts = spec.text.stack.experts
        all_streamed = plan(offloaded(needs, layers, experts), alternatives=alternatives)
        # A plan looks only for the memory that it needs, and the whole model's finds all that there is.
        whole = replace(all_streamed, needs=needs).remeasured(self.options.memory_limit, gpu_free)
        for resident in range(len(layers) - 1, 0, -1):
            candidate = replace(whole, needs=offloaded(needs, layers[resident:], experts))
            if not candidate.exceeded():
                return _PlannedModel(spec, tensors, candidate, layers[resident:])
        return _PlannedModel(spec, tensors, all_streamed, layers)

    def _find_and_plan(self, gpu: Gpu | None) -> tuple[PendingBundle, _PlannedModel]:
        """Finds the bundle and plans for it, so that a model that cannot fit is refused before the costly work."""
        targets = targets_for(gpu, self.options.kv_dtype)
        pending = find_bundle(self.source, self.options.recipe, targets, self._read_spec)
        self._whole_windows |= _predates_window_pages(pending)
        try:
            return pending, self._plan_for(pending.contents, gpu)
        except DoesNotFit as refusal:
            if not pending.fallback:
                raise
            pending = pending.fallback(refusal)
        return pending, self._plan_for(pending.contents, gpu)

    def _after_build(self, planned: _PlannedModel, contents: BundleContents, gpu: Gpu | None) -> _PlannedModel:
        """Keeps the plan, unless a build has overtaken it.

        A quantized checkpoint or an adapter can give other tensors than its config foretold, and other programs can
        take memory in the minutes that a build lasts.
        """
        is_as_planned = contents.storage == planned.tensors and self._read_spec(contents.config) == planned.spec
        plan = planned.plan.remeasured(self.options.memory_limit, gpu.free_bytes() if gpu else None)
        if is_as_planned and not plan.exceeded():
            return replace(planned, plan=plan)
        return self._plan_for(contents, gpu)

    def _open(self, bundle: Bundle, planned: _PlannedModel, kernels: str, gpu: Gpu | None) -> CompiledEngine:
        self.announce(planned.plan, planned.spec.text.max_positions)
        if planned.streamed:
            _announce_streaming(planned.streamed, planned.spec.decoder.stack.experts)
        context = planned.plan.context
        if gpu:
            return open_on_gpu(bundle, planned.spec, context, gpu, kernels, planned.streamed, self._whole_windows)
        return open_on_cpu(bundle, planned.spec, context, kernels, self.threads, planned.streamed, self._whole_windows)

    def load(self, gpu: Gpu | None, with_tokenizer: bool = False) -> LoadedEngine[CompiledEngine]:
        """`with_tokenizer` reads that too. It goes before the weights, as the plan has no room for its brief peak."""
        pending, planned = self._find_and_plan(gpu)
        if self.options.kv_dtype == "int8" and _has_outlying_keys(pending.contents.config):
            logger.warning(
                "kv_dtype=int8 can spoil the answers of %s: Qwen2 and Qwen2.5 have a few huge values in their keys, "
                "beside which the rest are rounded away. Leave it out, and lower max_context_len instead.",
                self.source.name,
            )
        bundle = pending.obtain()
        if bundle is not pending.existing:
            planned = self._after_build(planned, contents_of_bundle(bundle, self.options.recipe), gpu)
        tokenizer = Tokenizer(bundle.folder) if with_tokenizer else None
        engine = self._open(bundle, planned, pending.target.kernels, gpu)
        origin = Path(bundle.manifest.origin.folder)
        checkpoint = origin if origin.is_absolute() and (origin / "config.json").is_file() else bundle.folder
        details = {
            "quant": bundle.manifest.quantization,
            "target": pending.target.kernels,
            "params_size": bundle.weight_bytes / 1e6,
            "device": "cuda" if gpu else "cpu",
            "offloaded_layers": len(planned.streamed),
        }
        return LoadedEngine(engine, planned.plan, bundle.folder, checkpoint, planned.spec.vision, details, tokenizer)


def load_committed(source: CheckpointSource, options: LoadOptions, read: SpecReader) -> LoadedEngine[CompiledEngine]:
    """Loads a model on the best device, and counts it in later plans. The caller must release its plan."""
    with load_lock:
        loaded, _ = on_best_device(options.device, CompiledLoader(source, options, read).load)
        loaded.plan.commit()
    return loaded
