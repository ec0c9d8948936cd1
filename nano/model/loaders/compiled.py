"""Loads a model on the compiled engine."""

import logging
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from nano.architectures.families import read_spec
from nano.architectures.spec import ModelSpec
from nano.builder.convert import lay_out
from nano.builder.outline import Outline, outline_of_bundle
from nano.builder.store import obtain_bundle
from nano.device.cuda import Gpu
from nano.device.memory import megabytes
from nano.device.plan import Needs, Plan
from nano.engines.opening import open_on_cpu, open_on_gpu
from nano.errors import DoesNotFit, InputError
from nano.media.tiling import check_size
from nano.model.loaders.base import Loader, Parts
from nano.model.loaders.needs import compiled_needs, offloaded
from nano.model.loaders.placement import targets_for
from nano.runtime.offload import Layer, decoder_layers
from nano.weights.bundle import is_bundle
from nano.weights.plan import plan_tensors
from nano.weights.schemes import SCHEMES

logger = logging.getLogger(__name__)

_SMALLER_SCHEMES = ("q8f16_0", "awq", "q4f16_1")


class CompiledLoader(Loader):
    def _other_schemes(self, outline: Outline, spec: ModelSpec, on_gpu: bool, int8: bool) -> dict[str, Needs]:
        setting = "quantization"
        if outline.is_imported:
            setting = "the original checkpoint at quantization"
        elif self.source.folder and is_bundle(self.source.folder):
            setting = "a new bundle of the checkpoint at quantization"
        layouts = {name: lay_out(plan_tensors(spec, SCHEMES[name])) for name in _SMALLER_SCHEMES}
        return {f"{setting}={name}": compiled_needs(spec, each, on_gpu, int8) for name, each in layouts.items()}

    def _plan_for(self, outline: Outline, gpu: Gpu | None) -> tuple[Plan, list[Layer]]:
        """And the layers that stay on disk."""
        spec, int8 = read_spec(outline.config), self.options.kv_dtype == "int8"
        if self.options.eviction and not spec.can_shift:
            raise InputError(f"{self.source.name}'s cached keys cannot be renumbered. Leave out eviction.")
        check_size(spec.vision, self.options.image_size)
        tensors = outline.tensors(spec)
        needs, layers = compiled_needs(spec, tensors, bool(gpu), int8), decoder_layers(tensors)

        def smaller() -> dict[str, Needs]:
            others = {} if int8 else {"kv_dtype=int8": compiled_needs(spec, tensors, bool(gpu), int8_cache=True)}
            if self.options.offload:
                return {setting: offloaded(other, layers) for setting, other in others.items()}
            schemes = self._other_schemes(outline, spec, bool(gpu), int8)
            lighter = {setting: other for setting, other in schemes.items() if other.weights < needs.weights}
            return lighter | others | {"offload=True (which is slow)": offloaded(needs, layers)}

        gpu_free = gpu.free_bytes() if gpu else None
        plan = partial(self.plan, max_positions=spec.decoder.max_positions, gpu_free=gpu_free)
        if not self.options.offload:
            return plan(needs, alternatives=smaller), []
        with suppress(DoesNotFit):
            return plan(needs), []
        leanest = plan(offloaded(needs, layers), alternatives=smaller)
        plans = (
            (replace(leanest, needs=offloaded(needs, layers[kept:])), layers[kept:]) for kept in range(len(layers))
        )
        return [fitting for fitting in plans if not fitting[0].exceeded()][-1]

    def load(self, gpu: Gpu | None) -> Parts:
        recipe, plan_for = self.options.recipe, partial(self._plan_for, gpu=gpu)
        bundle, target = obtain_bundle(self.source, recipe, targets_for(gpu, self.options.kv_dtype == "int8"), plan_for)
        outline = outline_of_bundle(bundle, recipe)
        spec, (plan, streamed) = read_spec(outline.config), plan_for(outline)  # again: a build takes a while
        self.announce(plan, spec.decoder.max_positions)
        if streamed:
            size = megabytes(sum(entry.nbytes for layer in streamed for entry in layer.values()))
            logger.info("%d layers stay on disk, so each step reads %s.", len(streamed), size)
        if gpu:
            engine = open_on_gpu(bundle, spec, plan.context, gpu, target.kernels, streamed)
        else:
            engine = open_on_cpu(bundle, spec, plan.context, target.kernels, self.threads, streamed)
        origin = Path(bundle.manifest.origin.folder)
        checkpoint = origin if origin.is_absolute() and (origin / "config.json").is_file() else bundle.folder
        details = {"quant": outline.quantization, "target": target.kernels, "params_size": bundle.weight_bytes / 1e6}
        details |= {"device": "cuda" if gpu else "cpu", "offloaded_layers": len(streamed)}
        return Parts(engine, plan, bundle.folder, checkpoint, spec.vision, details)
