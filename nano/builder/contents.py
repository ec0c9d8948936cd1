"""What a bundle holds, or is expected to: which is enough to plan memory before any weights download."""

from dataclasses import dataclass, replace
from typing import Any

from nano.architectures.families import read_any_spec
from nano.architectures.spec import ModelSpec
from nano.builder.convert import lay_out
from nano.builder.recipe import Recipe
from nano.errors import InputError
from nano.weights.bundle import Bundle, Entry, Manifest
from nano.weights.configs import read_config
from nano.weights.formats import find_format
from nano.weights.imported import with_orders
from nano.weights.method import QuantMethod
from nano.weights.plan import TensorPlan, plan_tensors
from nano.weights.schemes import SCHEMES, Scheme


def _is_vlm(config: dict[str, Any]) -> bool:
    """Whether a tower feeds the model's decoder. CLIP's does not, and Ministral 3 runs without its own."""
    tower = read_any_spec(config).vision if "vision_config" in config else None
    return bool(tower and tower.feeds_decoder)


@dataclass(frozen=True)
class BundleContents:
    """A bundle's config, its quantization and its tensors."""

    config: dict[str, Any]
    quantization: str
    storage: Scheme | dict[str, Entry]
    """The tensors of a bundle that exists, or the scheme by which a build will make them."""

    def tensors(self, spec: ModelSpec) -> dict[str, Entry]:
        if isinstance(self.storage, dict):
            return self.storage
        return lay_out(with_orders(plan_tensors(spec, self.storage)))

    @property
    def is_calibrated_vlm(self) -> bool:
        return not self.is_imported and SCHEMES[self.quantization].calibration and _is_vlm(self.config)

    @property
    def is_imported(self) -> bool:
        """Whether its weights come from a checkpoint that was quantized already."""
        return self.quantization not in SCHEMES


def contents_of_checkpoint(config: dict[str, Any], recipe: Recipe) -> BundleContents:
    """Returns what a build will hold, and refuses a recipe that does not suit the checkpoint.

    For a quantized checkpoint it is an estimate: only its tensors show which layers it leaves unquantized.
    """
    form = find_format(config)
    if form is None:
        if recipe.calibration and read_any_spec(config).has_whole_input_encoder:
            raise InputError("This model's weights are not fitted to samples. Leave out calibration.")
        if recipe.calibration and read_any_spec(config).is_detector:
            if recipe.calibration_text:
                raise InputError("A detector is fitted to pictures, so calibration must be a folder, not a text file.")
        elif recipe.calibration_photos and not _is_vlm(config):
            raise InputError("This model cannot see pictures, so calibration must be a text file, not a folder.")
        return BundleContents(config, recipe.scheme, SCHEMES[recipe.scheme])
    if recipe.quantization not in (None, form.scheme):
        raise InputError(
            f"This checkpoint is already quantized ({form.name}), and nano does not round it again to "
            f"{recipe.quantization}. Leave out quantization, or name the original checkpoint."
        )
    if recipe.calibration:
        raise InputError(f"This checkpoint is already quantized ({form.name}). Leave out calibration.")
    if recipe.lora:
        raise InputError(f"An adapter cannot be merged into quantized weights ({form.name}). Name the original model.")
    return BundleContents(config, form.name, replace(form.rest, layers=form.layers, head=form.head))


def contents_of_bundle(bundle: Bundle, recipe: Recipe) -> BundleContents:
    """Returns what a bundle holds, and refuses a recipe that asks for another quantization."""
    bundle.verify(only="config.json")
    config = read_config(bundle.folder)
    quantization = bundle.manifest.quantization
    form = None if quantization in SCHEMES else find_format(config)
    if recipe.quantization not in (None, quantization, form and form.scheme):
        raise InputError(
            f"The bundle {bundle.folder} is {quantization}, not {recipe.quantization}. "
            "Leave out quantization, or build from the original checkpoint."
        )
    return BundleContents(config, quantization, bundle.manifest.tensors)


def fits(manifest: Manifest, spec: ModelSpec) -> bool:
    """Whether a manifest's tensors are that model's. Kernels trust their sizes, and it may come from the Hub."""
    if manifest.quantization in SCHEMES:
        scheme = SCHEMES[manifest.quantization]
        earlier = replace(scheme, small_vlm_layers=None)  # the first release gave a small decoder 4 bits too
        return any(manifest.tensors == lay_out(plan_tensors(spec, each)) for each in (scheme, earlier))

    def as_stored(plan: TensorPlan) -> TensorPlan:
        entry = manifest.tensors.get(plan.name)
        form = entry and entry.matrix
        if not (plan.method and form and form.bits in (4, 8)):
            return plan
        return replace(plan, method=QuantMethod(4 if form.bits == 4 else 8, None, form.ordered, form.zero_points))

    return manifest.tensors == lay_out(with_orders(map(as_stored, plan_tensors(spec, SCHEMES["q0f16"]))))
