"""Compiles operations into CUDA C."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tvm

from nano.kernels import operations as op
from nano.kernels.cuda import attention, convolution, elementwise, experts, linear, pages, recurrent, rows
from nano.kernels.cuda.threads import CudaKernel
from nano.kernels.emit import Kernel

_WRITERS: dict[type, Callable[[Any], Iterator[CudaKernel]]] = {
    op.Lookup: rows.lookup,
    op.Inject: rows.inject,
    op.Add: elementwise.add,
    op.Scale: elementwise.scale,
    op.Gather: elementwise.gather,
    op.Clamp: elementwise.clamp,
    op.Pool: elementwise.pool,
    op.Gate: elementwise.gate,
    op.MergeClassToken: rows.merge_class_token,
    op.Normalize: rows.normalize,
    op.NormalizeHeads: rows.normalize_heads,
    op.Prepare: rows.prepare,
    op.Unfold: convolution.unfold,
    op.Linear: linear.linear,
    op.UpProjection: linear.up_projection,
    op.Angles: rows.angles,
    op.StoreKV: pages.store_kv,
    op.LoadKV: pages.load_kv,
    op.Attend: attention.attend,
    op.AttentionScores: attention.attention_scores,
    op.Convolve: recurrent.convolve,
    op.DeltaRule: recurrent.delta_rule,
    op.Route: experts.route,
    op.ExpertMlp: experts.expert_mlp,
    op.Argmax: rows.argmax,
}
_DEVICE_KERNEL = 2  # TVM's calling convention for a function that is launched on a device
_KERNEL_START = 'extern "C" __global__'


def lower(operation: op.Operation) -> list[Kernel]:
    return list(_WRITERS[type(operation)](operation))


def generate_source(kernels: dict[str, Kernel]) -> str:
    """Returns CUDA C for any GPU. Our prelude replaces TVM's, which would need the CUDA toolkit's headers."""
    target = tvm.target.Target({"kind": "cuda", "arch": "sm_80"})
    functions = {
        name: kernel.function([], {"global_symbol": name, "target": target, "calling_conv": _DEVICE_KERNEL})
        for name, kernel in kernels.items()
    }
    source: str = tvm.get_global_func("target.build.cuda")(tvm.IRModule(functions), target).inspect_source()
    assert "make_longlong" not in source, "TVM could not prove a vector aligned, and split its load into scalars"
    return Path(__file__).with_name("prelude.cuh").read_text() + "\n" + source[source.index(_KERNEL_START) :]
