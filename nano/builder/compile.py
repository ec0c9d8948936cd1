"""Writes a bundle's kernels and its known results."""

import json
from collections.abc import Callable
from functools import partial

from nano.architectures.spec import Decoder, ModelSpec
from nano.arrays import Array
from nano.builder.job import c_compiler, compiler_digest
from nano.builder.nvrtc import find_nvrtc
from nano.device.targets import DEFAULT_KV_DTYPE, Target, has_int8_cache
from nano.engines import self_test
from nano.engines.compiled import CompiledEngine
from nano.engines.context import pages_for
from nano.engines.media_store import media_buffers
from nano.engines.pools import pools_for
from nano.engines.self_test_decoder import REFERENCE_PAGES
from nano.kernels.forward import trace_model
from nano.kernels.trace import Lowering
from nano.runtime.reference import ReferenceRuntime
from nano.weights.bounded import is_bounded
from nano.weights.bundle import SELF_TEST, Bundle, Kernels, checksum
from nano.weights.program import INTERFACE, PAGE, Buffer

Stage = Callable[[str, int], Callable[[int], None]]
"""Starts a progress bar with a name and a total, and returns the function that advances it."""


def _has_bounded_weights(bundle: Bundle) -> bool:
    """Whether all its 8-bit matrices are bounded. The levels are read, since a manifest does not say."""
    forms = {name: form for name, form in bundle.matrices.items() if form.bits == 8}
    return all(is_bounded(bundle.read_tensor(name), form) for name, form in forms.items())


def _cpu_lowering(bundle: Bundle, spec: ModelSpec, target: Target) -> Lowering:
    """Returns a CPU target's lowering, with the quickest 8-bit product that the model allows."""
    from nano.kernels.cpu import compile as cpu
    from nano.kernels.cpu.bounded import with_bounded_weights
    from nano.kernels.cpu.headroom import with_headroom
    from nano.kernels.cpu.isa import ISAS

    isa = ISAS[target.name]
    if spec.is_detector:  # Only a detector's tower is calibrated for activations that are rounded more coarsely.
        isa = with_headroom(isa)
    elif spec.audio and (quicker := with_bounded_weights(isa)) is not isa and _has_bounded_weights(bundle):
        isa = quicker
    return partial(cpu.lower, isa)


def compile_kernels(bundle: Bundle, spec: ModelSpec, target: Target, stage: Stage) -> Kernels:
    """Writes one target's program and code into the bundle's folder, and returns their entry for the manifest."""
    from nano.kernels.cpu import compile as cpu
    from nano.kernels.cpu.isa import ISAS
    from nano.kernels.cpu.limits import limit_kernels
    from nano.kernels.cuda import compile as cuda

    folder = bundle.folder
    lower = cuda.lower if target.is_gpu else _cpu_lowering(bundle, spec, target)
    trace = trace_model(spec, bundle.matrices, lower, target.kv_dtype)
    name = target.kernels
    program = f"{name}.json"
    (folder / program).write_text(json.dumps(trace.program.to_json()))
    advance = stage(f"Compiling for {name}", len(trace.kernels))
    if target.is_gpu:
        nvrtc = find_nvrtc(target.name, target.cuda)
        source = f"{name}.cu"
        cubin = f"{name}.cubin"
        (folder / source).write_text(cuda.generate_source(trace.kernels))
        (folder / cubin).write_bytes(nvrtc.compile((folder / source).read_text(), target.name))
        advance(len(trace.kernels))
        return Kernels(cubin, program, INTERFACE, compiler_digest(), nvrtc.version[0], source)
    library = folder / f"{name}.so"
    kernels = trace.kernels | limit_kernels(ISAS[target.name])
    cpu.compile_library(ISAS[target.name], kernels, c_compiler(target.machine), library, partial(advance, 1))
    # dlopen knows a library by its path, so other code must come under another name.
    library = library.rename(folder / f"{name}-{checksum(library)['crc32']:08x}.so")
    return Kernels(library.name, program, INTERFACE, compiler_digest())


def reference_engine(
    bundle: Bundle, spec: ModelSpec, read_tensor: Callable[[str], Array], kv_dtype: str = DEFAULT_KV_DTYPE
) -> CompiledEngine:
    """Returns an engine that runs in numpy, and has room for the self-test."""
    context = 2 * PAGE
    trace = trace_model(spec, bundle.matrices, kv_dtype=kv_dtype)
    buffers = trace.program.buffers
    for name, buffer in buffers.items():
        if buffer.per == "table_entry":  # The test's page tables are far longer than its cache.
            buffers[name] = Buffer(buffer.dtype, buffer.size * (REFERENCE_PAGES + pages_for(context)))
    buffers |= media_buffers(spec, context)
    pools = pools_for(trace.program, spec, context)
    return CompiledEngine(bundle, spec, context, ReferenceRuntime(trace, read_tensor, pools.pages, pools.states))


def write_known_results(bundle: Bundle, spec: ModelSpec, stage: Stage) -> None:
    """Runs the self-test in numpy, and stores its results in the bundle."""

    def reference(stage_name: str, kv_dtype: str) -> CompiledEngine:
        advance = stage(stage_name, bundle.weight_bytes)

        def read_tensor(name: str) -> Array:
            advance(bundle.manifest.tensors[name].nbytes)
            return bundle.read_tensor(name)

        return reference_engine(bundle, spec, read_tensor, kv_dtype)

    known = self_test.known_results(reference("Working out the self-test", DEFAULT_KV_DTYPE), spec)
    decoder = spec.find(Decoder)
    if decoder and any(map(has_int8_cache, bundle.manifest.kernels)):
        known |= self_test.known_int8_results(reference("Working it out with the int8 cache", "int8"), decoder)
    (bundle.folder / SELF_TEST).write_text(json.dumps(known))
