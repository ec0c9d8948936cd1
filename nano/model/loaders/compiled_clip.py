"""A CLIP or SigLIP checkpoint on the compiled engine."""

import numpy as np
from PIL import Image

from nano.architectures.clip import Square, read_clip_spec
from nano.arrays import Array
from nano.builder.outline import Outline, outline_of_bundle
from nano.builder.store import obtain_bundle
from nano.device.cpu import default_threads
from nano.device.cuda import Gpu
from nano.device.plan import Plan, make_plan
from nano.engines.opening import open_clip_engine
from nano.errors import ModelError
from nano.model.loaders.needs import compiled_needs
from nano.model.loaders.placement import on_best_device, one_load_at_a_time, targets_for
from nano.model.options import LoadOptions
from nano.prompt.tokenizer import Tokenizer
from nano.weights.source import Source


class CompiledClip:
    def __init__(self, source: Source, options: LoadOptions) -> None:
        with one_load_at_a_time:
            on_best_device(options.device, lambda gpu: self._load(source, options, gpu))
            self._plan.commit()

    def _load(self, source: Source, options: LoadOptions, gpu: Gpu | None) -> None:
        def plan(outline: Outline) -> Plan:
            spec, gpu_free = read_clip_spec(outline.config), gpu.free_bytes() if gpu else None
            needs, limit = compiled_needs(spec, outline.tensors(spec), bool(gpu)), options.memory_limit
            return make_plan(source.name, needs, spec.max_positions, may_shorten=False, limit=limit, gpu_free=gpu_free)

        bundle, target = obtain_bundle(source, options.recipe, targets_for(gpu), plan)
        outline = outline_of_bundle(bundle, options.recipe)
        spec, self._plan = read_clip_spec(outline.config), plan(outline)
        self._tokenizer, self._square = Tokenizer(bundle.folder), Square.read(bundle.folder, spec)
        self.dimensions, self.max_tokens = spec.dimensions, spec.max_positions
        self.logit_scale = float(np.exp(bundle.read_tensor("logit_scale").view(np.float32)[0]))
        # SigLIP was trained on text of one length only.
        pad_token = self._tokenizer.named_tokens.get("pad_token", "</s>")
        self._padding = self._tokenizer.encode(pad_token) if spec.is_siglip else []
        self._engine = open_clip_engine(bundle, spec, gpu or target.name, options.threads or default_threads())

    def tokenize(self, text: str) -> list[int]:
        lower = self._tokenizer.config.get("do_lower_case")
        tokens = self._tokenizer.encode(text.lower() if lower else text, add_special_tokens=True, literal=True)
        if not tokens or max(tokens + self._padding) >= self._engine.spec.vocab_size:
            raise ModelError("The checkpoint's tokenizer.json does not belong to its weights.")
        return tokens

    def embed_tokens(self, tokens: list[int]) -> Array:
        return self._engine.embed_tokens((tokens + self._padding * self.max_tokens)[: self.max_tokens])

    def embed_image(self, image: Image.Image) -> Array:
        return self._engine.embed_pixels(self._square.cut(image))

    def close(self) -> None:
        self._engine.close()
        self._plan.release()
