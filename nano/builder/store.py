"""Finds or builds the bundle for a model. NANO_HOME has one for each model and recipe, built when it is first used.

Finding is cheap, and tells what the bundle will hold. So a caller can refuse a model before any of its weights are
downloaded, verified or quantized.
"""

import hashlib
import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from nano.architectures.families import SpecReader, read_any_spec
from nano.builder.contents import BundleContents, contents_of_bundle, contents_of_checkpoint
from nano.builder.job import Job, check_compilers, compiler_digest
from nano.builder.process import build_bundle, build_into, build_lock
from nano.builder.recipe import Recipe
from nano.builder.samples import choose_photos
from nano.builder.tokenizer import is_original_llava
from nano.device.targets import DEFAULT_KV_DTYPE, Target
from nano.errors import InputError, MissingCompiler, ModelError, NanoError
from nano.files import nano_home
from nano.safe_text import error_with_lines
from nano.weights.bundle import Bundle, DamagedBundle, is_built_file, is_bundle
from nano.weights.program import INTERFACE
from nano.weights.source import METADATA_FILES, CheckpointSource, digest_of, fingerprint, read_config

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PendingBundle:
    """A bundle that is known by its contents, and has yet to be verified or built."""

    contents: BundleContents
    """What it holds, or what a build is expected to put in it."""
    target: Target
    """The target whose kernels it will have."""
    obtain: Callable[[], Bundle]
    """Does the costly work, and returns the verified bundle."""
    existing: Bundle | None = None
    """The bundle that `obtain` returns if it turns out that nothing has to be built."""
    fallback: "Callable[[NanoError], PendingBundle] | None" = None
    """Takes the reason for refusing this bundle, and returns the older one that it would have replaced."""


def _place(source: CheckpointSource, recipe: Recipe) -> Path:
    """Returns the bundle's folder in NANO_HOME."""
    # The digest keeps apart two checkpoints whose folders have the same name, and two adapters for one.
    digest = hashlib.sha256(repr((str(source.folder or source.name), recipe.inputs)).encode()).hexdigest()[:12]
    label = re.sub(r"[^\w.-]", "_", source.name.rpartition("/")[2], flags=re.ASCII)[:80]
    return nano_home() / "bundles" / f"{label}-{recipe.scheme}-{digest}"


def _fingerprint(source: CheckpointSource, recipe: Recipe) -> str:
    """Returns a digest of the build's local inputs. Those from the Hub are left out, so that it needs no network."""
    paths = map(Path, [source.folder or source.name, *recipe.inputs.values()])

    def of_input(path: Path) -> str:
        if path != recipe.calibration_photos:
            return fingerprint(path)
        return digest_of({str(photo): photo.stat() for photo in choose_photos(path)})

    return " ".join(of_input(path) for path in paths if path.is_absolute())


def is_stored(source: CheckpointSource, recipe: Recipe) -> bool:
    """Whether NANO_HOME has a bundle of this model and recipe."""
    return is_bundle(_place(source, recipe))


def _runnable(bundle: Bundle, targets: Sequence[Target], compiler: str | None = None) -> Target | None:
    """Returns the first of the targets for which the bundle has kernels that this nano, and the driver, can run."""
    for target in targets:
        kernels = bundle.manifest.kernels.get(target.kernels)
        if not kernels or kernels.interface != INTERFACE or compiler not in (None, kernels.compiler):
            continue
        is_too_new = kernels.cuda and target.cuda and kernels.cuda > target.cuda
        if not is_too_new:
            return target
    return None


def _open_given(folder: Path, recipe: Recipe) -> tuple[Bundle, BundleContents]:
    """Opens a bundle that the user names as the model."""
    if recipe.inputs:
        raise InputError(
            f"{folder} is a bundle, whose weights are final, so it cannot take {min(recipe.inputs.values())}. "
            "Name the original checkpoint."
        )
    bundle = Bundle(folder)
    return bundle, contents_of_bundle(bundle, recipe)


def _inspect(folder: Path, recipe: Recipe, read_spec: SpecReader) -> BundleContents:
    """Returns what a build from `folder` will hold, and refuses a model or a recipe that cannot be built."""
    if is_bundle(folder):
        _, contents = _open_given(folder, recipe)
    else:
        contents = contents_of_checkpoint(recipe.configure(read_config(folder)), recipe)
    read_spec(contents.config)
    return contents


def _fetch_metadata(source: CheckpointSource, recipe: Recipe, read_spec: SpecReader) -> tuple[Path, BundleContents]:
    """Returns a folder with all of the model but its weights, and what a build from it is expected to hold."""

    def inspect(folder: Path) -> BundleContents:
        if not is_original_llava(folder):  # which cannot be read without its tower's config
            _inspect(folder, recipe, read_spec)
        return _inspect(folder, recipe.for_checkpoint(folder).fetch_metadata(source.token), read_spec)

    folder = source.fetch_metadata(inspect, needs_weights=not recipe.weights)
    return folder, inspect(folder)


def _fetch_weights(source: CheckpointSource, recipe: Recipe, metadata: Path | None) -> tuple[Path, Recipe]:
    """Returns the folder to build from, which may itself be a bundle, and the recipe with its inputs on this machine.

    `metadata` is the folder that `_fetch_metadata` gave, if that has been called.
    """
    folder = metadata or _fetch_metadata(source, recipe, read_any_spec)[0]
    recipe = recipe.for_checkpoint(folder).fetch(source.token)
    if not recipe.weights:
        folder = source.fetch_weights(folder)
        _inspect(folder, recipe, read_any_spec)  # again, because llm-awq shows only in the name of its weights file
    if is_bundle(folder):
        Bundle(folder).verify(with_kernels=False)  # kernels are never carried over: they are code, perhaps from the Hub
    return folder, recipe


def _open_stored(source: CheckpointSource, recipe: Recipe) -> Bundle | None:
    """Reads the manifest of the bundle in NANO_HOME, if there is one that was made from its inputs as they are now."""
    if not is_stored(source, recipe):
        return None
    bundle = Bundle(_place(source, recipe))
    return bundle if bundle.manifest.origin.fingerprint == _fingerprint(source, recipe) else None


def _verified_stored(source: CheckpointSource, recipe: Recipe) -> Bundle | None:
    """Returns the bundle in NANO_HOME if it is current and whole. It warns of one that is damaged."""
    try:
        bundle = _open_stored(source, recipe)
        if bundle:
            bundle.verify()
    except DamagedBundle as damage:
        logger.warning("%s Building it again now.", str(damage).removesuffix(" Copy or build it again."))
        return None
    return bundle


def _build_stored(source: CheckpointSource, recipe: Recipe, target: Target, metadata: Path | None = None) -> Bundle:
    """Builds the bundle in NANO_HOME. If one is there whose weights are good, only kernels are compiled."""
    folder = _place(source, recipe)
    with build_lock(folder) as lock:
        bundle = _verified_stored(source, recipe)
        if bundle and _runnable(bundle, [target], compiler_digest()):
            return bundle  # another process built it while we waited
        weights, fetched = (folder, Recipe()) if bundle else _fetch_weights(source, recipe, metadata)
        logger.info("Building %s once; later starts reuse %s", source.name, folder)
        stamp = _fingerprint(source, recipe)
        job = Job(source.name, str(weights), str(folder), fetched, [target], stamp, keep_kernels=bool(bundle))
        build_bundle(job, lock)
        return Bundle(folder)


def _is_whole(bundle: Bundle) -> bool:
    try:
        bundle.verify()
    except DamagedBundle:
        return False
    return True


def _use_stored(bundle: Bundle, source: CheckpointSource, recipe: Recipe, target: Target) -> Bundle:
    """Verifies a bundle in NANO_HOME, and builds it again if it is damaged or lacks current kernels."""
    is_whole = _is_whole(bundle)
    if is_whole and _runnable(bundle, [target], compiler_digest()):
        return bundle
    try:
        check_compilers([target])
    except MissingCompiler:
        if is_whole and _runnable(bundle, [target]):
            return bundle  # an earlier nano's kernels, which still work
        raise
    try:
        return _build_stored(source, recipe, target)
    except ModelError as cause:  # A full disk must not stop a model that ran before the upgrade.
        if not (is_whole and _runnable(bundle, [target]) and _is_whole(bundle)):
            raise
        logger.warning("%s keeps its earlier kernels, because new ones could not be built: %s", bundle.folder, cause)
        return bundle


def _lacks_photos(bundle: Bundle, contents: BundleContents) -> bool:
    """Whether it is a vision model that an earlier release calibrated on text alone."""
    return contents.is_calibrated_vlm and not bundle.manifest.calibration_photos


def _warn_of_text_calibration(bundle: Bundle, advice: str) -> None:
    logger.warning(
        "%s was calibrated on text alone, which shifts its answers about pictures. %s", bundle.folder, advice
    )


def _find_recalibrated(
    old: PendingBundle, source: CheckpointSource, recipe: Recipe, read_spec: SpecReader
) -> PendingBundle:
    """Offers to build `old` again with photos, if that needs no download. It stays unless the new one is complete."""
    bundle = old.existing
    assert bundle
    checkpoint = source.local_folder()
    if checkpoint and is_bundle(checkpoint):  # `old` is only its copy, with other kernels
        return old
    if not checkpoint:
        _warn_of_text_calibration(bundle, f"To have it built again, run: hf download {source.name}")
        return old

    def keep_old(cause: NanoError) -> PendingBundle:
        _warn_of_text_calibration(bundle, f"It stays in use, because it could not be built again: {cause}")
        return old

    def recalibrate() -> Bundle:
        try:
            with build_lock(bundle.folder) as lock:
                if _lacks_photos(Bundle(bundle.folder), old.contents):  # another process may have done it meanwhile
                    weights, fetched = _fetch_weights(source, recipe, metadata)
                    logger.info("Building %s again, with calibration on photos too.", source.name)
                    stamp = bundle.manifest.origin.fingerprint
                    build_bundle(Job(source.name, str(weights), str(bundle.folder), fetched, [old.target], stamp), lock)
        except NanoError as cause:
            return keep_old(cause).obtain()
        return _use_stored(Bundle(bundle.folder), source, recipe, old.target)

    try:
        check_compilers([old.target])
        metadata, contents = _fetch_metadata(source, recipe, read_spec)
    except NanoError as cause:
        return keep_old(cause)
    return PendingBundle(contents, old.target, recalibrate, fallback=keep_old)


def _find_in_store(source: CheckpointSource, recipe: Recipe, target: Target, read_spec: SpecReader) -> PendingBundle:
    try:
        bundle = _open_stored(source, recipe)
        contents = contents_of_bundle(bundle, recipe) if bundle else None
    except DamagedBundle:  # the build warns of it
        bundle = contents = None
    if not (bundle and contents):
        check_compilers([target])
        metadata, expected = _fetch_metadata(source, recipe, read_spec)
        return PendingBundle(expected, target, partial(_build_stored, source, recipe, target, metadata))
    if contents.config.get("model_type") == "gemma3" and "vision_config" not in contents.config:
        logger.info("This Gemma 3 was built without its tower. To show it pictures, delete %s", bundle.folder)
    stored = PendingBundle(contents, target, partial(_use_stored, bundle, source, recipe, target), existing=bundle)
    return _find_recalibrated(stored, source, recipe, read_spec) if _lacks_photos(bundle, contents) else stored


def _verified(bundle: Bundle) -> Bundle:
    bundle.verify()
    return bundle


def _find_copy(
    bundle: Bundle, contents: BundleContents, source: CheckpointSource, targets: Sequence[Target]
) -> PendingBundle:
    """Finds the copy in NANO_HOME of a user's bundle whose own kernels cannot run here."""
    target = targets[0]
    if any(each.kernels in bundle.manifest.kernels for each in targets):
        has = "kernels from another version of nano or CUDA"
    else:
        has = f"kernels for {' and '.join(bundle.manifest.kernels)}"
    problem = f"The bundle {bundle.folder} has {has}, and this machine needs new ones for {target.kernels}."

    def obtain() -> Bundle:
        logger.info("%s Using a copy in NANO_HOME.", problem)
        try:
            return _find_in_store(source, Recipe(usual=contents.quantization), target, read_any_spec).obtain()
        except MissingCompiler as missing:
            flags = f"--target {target.name}"
            if target.kv_dtype != DEFAULT_KV_DTYPE:
                flags += f" --kv-dtype {target.kv_dtype}"
            elsewhere = f"Or, on another machine: nano-edge build BUNDLE {flags} -o NEW"
            raise error_with_lines(MissingCompiler, [f"{problem} {missing}", elsewhere]) from None

    return PendingBundle(contents, target, obtain)


def find_bundle(
    source: CheckpointSource, recipe: Recipe, targets: Sequence[Target], read_spec: SpecReader
) -> PendingBundle:
    """Finds the bundle with kernels for one of `targets`, which come best first. It reads and downloads no weights.

    One that is already built needs no network, no compiler and no write access. The source is never changed.
    """
    if not (source.folder and is_bundle(source.folder)):
        return _find_in_store(source, recipe, targets[0], read_spec)
    bundle, contents = _open_given(source.folder, recipe)
    if _lacks_photos(bundle, contents):
        _warn_of_text_calibration(bundle, "Build it again from its checkpoint, with nano-edge build.")
    if target := _runnable(bundle, targets):
        return PendingBundle(contents, target, partial(_verified, bundle), existing=bundle)
    return _find_copy(bundle, contents, source, targets)


def export_bundle(
    source: CheckpointSource, recipe: Recipe, targets: list[Target], output: Path, self_test: bool = False
) -> Bundle:
    """Builds in `output`, which may be new, empty, or a bundle to replace."""
    if output.exists() and not output.is_dir():
        raise ModelError(f"{output} is a file. Choose a new or empty folder.")
    others = [path.name for path in output.glob("*") if not path.name.startswith(".")]
    if any(map(is_built_file, others)):
        others = [name for name in others if not is_built_file(name) and name not in METADATA_FILES]
    if others:
        raise ModelError(f"{output} holds {min(others)}, which is not part of a bundle. Choose a new or empty folder.")
    check_compilers(targets)
    weights, fetched = _fetch_weights(source, recipe, metadata=None)
    build_into(Job(source.name, str(weights), str(output), fetched, targets, "", self_test=self_test))
    return Bundle(output)
