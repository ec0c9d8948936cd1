"""Opens a bundle as an engine on the CPU or on a GPU."""

from collections.abc import Sequence

from nano.architectures.spec import Decoder, ModelSpec
from nano.device.cuda import Gpu, OutOfMemory
from nano.device.targets import has_int8_cache
from nano.engines import self_test
from nano.engines.compiled import CompiledEngine
from nano.engines.media_store import media_buffers
from nano.engines.pools import pools_for, without_window_pool
from nano.errors import DeviceError
from nano.files import read_json_object
from nano.runtime.cpu import CpuRuntime
from nano.runtime.cuda import CudaRuntime
from nano.runtime.expert_offload import ExpertOffloadRuntime
from nano.runtime.offload import LayerMatrices, OffloadRuntime, cut_program
from nano.runtime.protocol import NotFinite, Runtime
from nano.weights.bundle import SELF_TEST, Bundle, DamagedBundle
from nano.weights.program import MAX_OUTPUTS, MAX_ROWS, Program
from nano.weights.row_table import LAYER_EMBEDDINGS


def _program(
    bundle: Bundle, spec: ModelSpec, context: int, kernels: str, streamed: Sequence[LayerMatrices], whole_windows: bool
) -> Program:
    """Reads the bundle's program, and adds the media store and the buffers for streamed layers."""
    program = bundle.program(kernels)
    if whole_windows:
        program = without_window_pool(program)
    program.buffers |= media_buffers(spec, context)
    return cut_program(program, streamed) if streamed else program


def _streaming(runtime: Runtime, bundle: Bundle, spec: ModelSpec, streamed: Sequence[LayerMatrices]) -> Runtime:
    """Wraps the runtime in one that reads the streamed layers from disk, if there are any."""
    if not streamed:
        return runtime
    if experts := spec.decoder.stack.experts:
        return ExpertOffloadRuntime(runtime, bundle, streamed, experts)
    return OffloadRuntime(runtime, bundle, streamed)


def open_on_cpu(
    bundle: Bundle,
    spec: ModelSpec,
    context: int,
    kernels: str,
    threads: int,
    streamed: Sequence[LayerMatrices] = (),
    whole_windows: bool = False,
) -> CompiledEngine:
    """Opens the bundle's `kernels` over its mapped weights. Each step reads the layers in `streamed` from disk.

    With `whole_windows`, layers with a sliding window keep every row.
    """
    program = _program(bundle, spec, context, kernels, streamed, whole_windows)
    if streamed:
        bundle.leave_page_cache()  # verifying the bundle has just filled it
    library = bundle.folder / bundle.manifest.kernels[kernels].code
    weights = bundle.map_weights(resident=not streamed)
    runtime = CpuRuntime(library, program, weights, pools_for(program, spec, context).sizes(program), threads)
    return CompiledEngine(bundle, spec, context, _streaming(runtime, bundle, spec, streamed), kernels)


def _prepare_graphs(runtime: CudaRuntime) -> None:
    """Builds the CUDA graphs of every size of step and move, so that no request waits for one."""
    sizes = [1 << power for power in range(MAX_ROWS.bit_length())]
    for rows in sizes:
        runtime.prepare("move", {"decoder.rows": rows})
        for outputs in [0, *(size for size in sizes if size <= min(rows, MAX_OUTPUTS))]:
            runtime.prepare("step", {"decoder.rows": rows, "decoder.outputs": outputs})


def open_on_gpu(
    bundle: Bundle,
    spec: ModelSpec,
    context: int,
    gpu: Gpu,
    kernels: str = "",
    streamed: Sequence[LayerMatrices] = (),
    whole_windows: bool = False,
) -> CompiledEngine:
    """Uploads the weights and runs the self-test. That runs at every load, since drivers and boards change."""
    kernels = kernels or gpu.target
    program = _program(bundle, spec, context, kernels, streamed, whole_windows)
    bundle.leave_page_cache()  # verifying the bundle has just filled it
    cubin = (bundle.folder / bundle.manifest.kernels[kernels].code).read_bytes()
    on_disk = {name for layer in streamed for name in layer} | {LAYER_EMBEDDINGS}
    weights = {
        name: (entry.nbytes, bundle.stream_tensor(name))
        for name, entry in bundle.manifest.tensors.items()
        if name not in on_disk
    }
    on_gpu = CudaRuntime(gpu, cubin, program, weights, pools_for(program, spec, context).sizes(program))
    try:
        runtime = _streaming(on_gpu, bundle, spec, streamed)
    except BaseException:
        on_gpu.close()
        raise
    try:
        known = read_json_object(bundle.folder / SELF_TEST, DamagedBundle)
        engine = CompiledEngine(bundle, spec, context, runtime, kernels)
        self_test.check(engine, spec, known, self_test.GPU_TOLERANCE, has_int8_cache(kernels))
        if spec.find(Decoder):
            _prepare_graphs(on_gpu)
    except BaseException as error:
        runtime.close()
        if isinstance(error, OutOfMemory) or not isinstance(error, DeviceError | NotFinite):
            raise
        symptom = "it met NaN, or a number too large for float16" if isinstance(error, NotFinite) else str(error)
        raise DeviceError(
            f"{gpu} failed the self-test of {bundle.manifest.origin.name}: {symptom.rstrip('.')}. "
            "Use device='cpu' (--device cpu), and report this with the output of `nano-edge doctor`."
        ) from None
    return engine
