"""The child process. It reads a Job from stdin, and reports progress and errors to stdout as lines of JSON."""

import errno
import json
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from nano.architectures.families import read_any_spec
from nano.architectures.spec import Decoder, ModelSpec, VisionTower
from nano.builder.calibration import calibrate, calibrate_tower
from nano.builder.compile import compile_kernels, write_known_results
from nano.builder.contents import fits
from nano.builder.convert import lay_out, write_weights
from nano.builder.inputs import BuildInputs, open_inputs
from nano.builder.job import Job, compiler_digest
from nano.builder.metadata import write_metadata
from nano.builder.observe import observe_tower, unquantized_tower
from nano.builder.other_tower import copy_processor
from nano.builder.recipe import Recipe
from nano.builder.samples import BUILT_IN_PHOTOS, BUILT_IN_TEXT, Sample, choose_photos, photo_samples, text_samples
from nano.builder.tokenizer import read_tokenizer
from nano.device.memory import megabytes
from nano.device.reclaim import drop_from_page_cache
from nano.device.targets import Target
from nano.errors import ModelError, NanoError
from nano.media.pictures import apply_to
from nano.media.tiling import read_tiling
from nano.media.views import Square
from nano.weights.bundle import WEIGHTS, Bundle, Manifest, Origin, is_bundle, seal
from nano.weights.plan import TensorPlan
from nano.weights.schemes import SCHEMES
from nano.weights.source import read_config
from nano.weights.vila_folders import processor_folder

_ROOM_FOR_KERNELS = 20_000_000


def _report(**message: object) -> None:
    """Sends a line to the parent. It raises once the parent has gone, which is what ends an abandoned build."""
    print(json.dumps(message), flush=True)


def _stage(name: str, total: int) -> Callable[[int], None]:
    _report(stage=name, total=total)
    return lambda amount: _report(advance=amount)


def _disk_full(folder: Path, detail: str) -> ModelError:
    return ModelError(
        f"The disk that holds {folder.parent} is full ({detail}). Free some space, or change NANO_HOME or -o."
    )


def _tower_progress(stage: str, inputs: BuildInputs, tower: VisionTower, photos: int) -> Callable[[int], None]:
    size = sum(plan.nbytes for plan in inputs.plans if plan.method and plan.name.startswith(f"{tower.name}."))
    return _stage(stage, photos * size)


def _photo_samples(job: Job, inputs: BuildInputs, spec: ModelSpec, tokenizer: Tokenizer) -> list[Sample]:
    if not spec.vision:
        return []
    photos = choose_photos(job.recipe.calibration_photos or BUILT_IN_PHOTOS)
    tiling = read_tiling(processor_folder(Path(job.recipe.tower or job.source)), spec.vision)
    plans = {plan.name: plan for plan in inputs.plans}
    advance = _tower_progress("Encoding photos", inputs, spec.vision, len(photos))
    tower = unquantized_tower(inputs.checkpoint, plans, spec, advance)
    return photo_samples(photos, tiling, tower, tokenizer, spec.decoder)


def _calibrated_detector(job: Job, inputs: BuildInputs, spec: ModelSpec) -> tuple[list[TensorPlan], int]:
    assert spec.vision
    photos = choose_photos(job.recipe.calibration_photos or BUILT_IN_PHOTOS)
    square = Square.read(Path(job.source), spec.vision)
    tiles = (apply_to(photo, square.cut) for photo in photos)
    plans = {plan.name: plan for plan in inputs.plans}
    advance = _tower_progress("Calibrating", inputs, spec.vision, len(photos))
    observed = observe_tower(inputs.checkpoint, plans, spec, tiles, advance)
    return calibrate_tower(inputs.checkpoint, inputs.plans, spec.vision, observed), len(photos)


def _calibrated(job: Job, inputs: BuildInputs) -> tuple[list[TensorPlan], int]:
    """Returns the tensors with their scales, and how many photos they were fitted to."""
    spec = read_any_spec(inputs.config)
    scheme = SCHEMES.get(inputs.quantization)
    if spec.has_whole_input_encoder or not (scheme and scheme.calibration and (spec.find(Decoder) or spec.is_detector)):
        return inputs.plans, 0
    if spec.is_detector:
        return _calibrated_detector(job, inputs, spec)
    tokenizer = read_tokenizer(Path(job.source))
    texts = text_samples(job.recipe.calibration_text or BUILT_IN_TEXT, tokenizer, spec.decoder)
    photos = _photo_samples(job, inputs, spec, tokenizer)
    plans = calibrate(inputs.checkpoint, inputs.plans, spec, texts + photos, partial(_stage, "Calibrating"))
    return plans, len(photos)


def _quantize(job: Job) -> tuple[Manifest, dict[str, Any]]:
    """Writes the weights from a checkpoint, and returns the bundle's manifest and config."""
    output = Path(job.output)
    inputs = open_inputs(Path(job.source), job.recipe)
    quantization = inputs.quantization
    size = sum(plan.nbytes for plan in inputs.plans)
    free = shutil.disk_usage(output).free
    if free < size + _ROOM_FOR_KERNELS:
        raise _disk_full(output, f"{megabytes(size + _ROOM_FOR_KERNELS)} needed, {megabytes(free)} free")
    doing = "Quantizing to" if quantization in SCHEMES else "Importing"
    calibrated, photos = _calibrated(job, inputs)
    write_weights(inputs.checkpoint, calibrated, output / WEIGHTS, _stage(f"{doing} {quantization}", size))
    origin = Origin(job.name, job.source, job.fingerprint)
    return Manifest(origin, quantization, lay_out(inputs.plans), {}, photos), inputs.config


def _carry_over(job: Job) -> Manifest:
    """Takes the weights of another bundle as they are, since every target reads the same ones."""
    bundle = Bundle(Path(job.source))
    output = Path(job.output)
    if job.keep_kernels:  # the source is the bundle that this one replaces
        with suppress(OSError):  # a file system without links
            os.link(bundle.folder / WEIGHTS, output / WEIGHTS)
    if not (output / WEIGHTS).exists():
        shutil.copyfile(bundle.folder / WEIGHTS, output / WEIGHTS)
    rebuilt = {target.kernels for target in job.targets}
    kept = {
        target: kernels
        for target, kernels in bundle.manifest.kernels.items()
        if job.keep_kernels and kernels.compiler == compiler_digest() and target not in rebuilt
    }
    for kernels in kept.values():
        for name in kernels.files:
            shutil.copyfile(bundle.folder / name, output / name)
    return replace(bundle.manifest, origin=replace(bundle.manifest.origin, fingerprint=job.fingerprint), kernels=kept)


def _write_bundle(job: Job) -> None:
    source = Path(job.source)
    output = Path(job.output)
    read_tokenizer(source)  # A damaged one is refused before the costly work.
    if is_bundle(source):
        manifest = _carry_over(job)
        config = read_config(source)
    else:
        manifest, config = _quantize(job)
    spec = read_any_spec(config)
    if not fits(manifest, spec):
        raise ModelError(f"The weights in {source} are not those of its config.json.")
    write_metadata(source, config, output, job.name)
    if job.recipe.tower:
        copy_processor(Path(job.recipe.tower), output)
    bundle = Bundle(output, manifest)
    for target in job.targets:
        manifest.kernels[target.kernels] = compile_kernels(bundle, spec, target, _stage)
    if job.self_test or any(kernels.cuda for kernels in manifest.kernels.values()):
        write_known_results(bundle, spec, _stage)
    seal(output, manifest)


def build(job: Job) -> None:
    """Writes the bundle. Its inputs then leave the page cache, where they would crowd out a Jetson's GPU."""
    try:
        _write_bundle(job)
    finally:
        for path in (job.source, *job.recipe.inputs.values()):
            drop_from_page_cache(Path(path))


def main() -> None:
    fields = json.load(sys.stdin)
    targets = [Target(**target) for target in fields["targets"]]
    job = Job(**fields | {"recipe": Recipe(**fields["recipe"]), "targets": targets})
    try:
        build(job)
    except NanoError as error:
        _report(error=str(error))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _report(error=str(_disk_full(Path(job.output), str(error.strerror))))
        else:
            _report(error=f"The build failed: {error}")
