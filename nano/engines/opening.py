"""Puts a bundle on a device."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from nano.architectures.spec import ClipSpec, ModelSpec
from nano.device.cuda import Gpu
from nano.engines import self_test
from nano.engines.clip import ClipEngine
from nano.engines.compiled import CompiledEngine
from nano.engines.context import pages_for
from nano.engines.media_store import media_buffers
from nano.errors import DeviceError
from nano.files import read_json_object
from nano.runtime.cpu import CpuRuntime
from nano.runtime.cuda import CudaRuntime
from nano.runtime.offload import Layer, OffloadRuntime, cut_program
from nano.runtime.protocol import Runtime
from nano.weights.bundle import SELF_TEST, Bundle, DamagedBundle
from nano.weights.program import Buffer


def _runtime(
    bundle: Bundle,
    kernels: str,
    pages: int,
    extra: dict[str, Buffer],
    device: Gpu | int,
    streamed: Sequence[Layer] = (),
) -> Runtime:
    """`device` is a GPU, or a number of threads."""
    program, code = bundle.program(kernels), bundle.folder / bundle.manifest.kernels[kernels].code
    program.buffers |= extra
    program = cut_program(program, streamed) if streamed else program
    if streamed or not isinstance(device, int):
        bundle.leave_page_cache()  # which checking the bundle has just filled
    runtime: Runtime
    if isinstance(device, int):
        runtime = CpuRuntime(code, program, bundle.map_weights(resident=not streamed), program.sizes(pages), device)
    else:
        tensors = (item for item in bundle.manifest.tensors.items() if not any(item[0] in each for each in streamed))
        weights = {name: (entry.nbytes, bundle.stream_tensor(name)) for name, entry in tensors}
        runtime = CudaRuntime(device, code.read_bytes(), program, weights, program.sizes(pages))
    return OffloadRuntime(runtime, bundle, streamed) if streamed else runtime


@contextmanager
def _gpu_on_trial(bundle: Bundle, gpu: Gpu, runtime: Runtime) -> Iterator[dict[str, list[float]]]:
    """Only a GPU that passes the self-test gets the model. It runs at every load, since drivers and boards change."""
    try:
        yield read_json_object(bundle.folder / SELF_TEST, DamagedBundle)
    except BaseException as error:
        runtime.close()
        if not isinstance(error, DeviceError):
            raise
        raise DeviceError(
            f"{gpu} failed the self-test of {bundle.manifest.origin.name}: {str(error).rstrip('.')}. "
            "Use device='cpu' (--device cpu), and report this with the output of `nano-edge doctor`."
        ) from None


def open_on_cpu(
    bundle: Bundle, spec: ModelSpec, context: int, kernels: str, threads: int, streamed: Sequence[Layer] = ()
) -> CompiledEngine:
    return CompiledEngine(
        bundle,
        spec,
        context,
        _runtime(bundle, kernels, pages_for(context), media_buffers(spec, context), threads, streamed),
        kernels,
    )


def open_on_gpu(
    bundle: Bundle, spec: ModelSpec, context: int, gpu: Gpu, kernels: str = "", streamed: Sequence[Layer] = ()
) -> CompiledEngine:
    kernels = kernels or gpu.target
    runtime = _runtime(bundle, kernels, pages_for(context), media_buffers(spec, context), gpu, streamed)
    with _gpu_on_trial(bundle, gpu, runtime) as known:
        engine = CompiledEngine(bundle, spec, context, runtime, kernels)
        self_test.check(engine, spec, known, self_test.GPU_TOLERANCE)
    return engine


def open_clip_engine(bundle: Bundle, spec: ClipSpec, device: Gpu | str, threads: int) -> ClipEngine:
    """`device` is a GPU, or the name of a CPU target."""
    if isinstance(device, str):
        return ClipEngine(spec, _runtime(bundle, device, 0, {}, threads))
    runtime = _runtime(bundle, device.target, 0, {}, device)
    with _gpu_on_trial(bundle, device, runtime) as known:
        engine = ClipEngine(spec, runtime)
        self_test.compare(self_test.clip_results(engine), known, self_test.GPU_TOLERANCE)
    return engine
