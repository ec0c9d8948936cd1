"""Compiles operations into a shared library that needs nothing but libc."""

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tvm

from nano.errors import ModelError
from nano.kernels import operations as op
from nano.kernels.cpu import attention, elementwise, experts, linear, pages, recurrent, rounded_attention, rows
from nano.kernels.cpu.headroom import with_headroom
from nano.kernels.cpu.isa import Isa
from nano.kernels.cpu.vectors import CpuKernel
from nano.kernels.emit import Kernel

_WRITERS: dict[type, Callable[[CpuKernel, Isa, Any], None]] = {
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
    op.Unfold: rows.unfold,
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
    op.Argmax: rows.argmax,
}
_ROUNDED_WRITERS: dict[type, Callable[[CpuKernel, Isa, Any], None]] = {
    op.StoreKV: rounded_attention.store_kv,
    op.Attend: rounded_attention.attend,
}


def lower(isa: Isa, operation: op.Operation) -> list[Kernel]:
    if isinstance(operation, op.ExpertMlp):
        return list(experts.expert_mlp(isa, operation))
    kernel = CpuKernel()
    if isinstance(operation, op.StoreKV | op.Attend) and operation.heads.rounded:
        _ROUNDED_WRITERS[type(operation)](kernel, with_headroom(isa), operation)
    else:
        _WRITERS[type(operation)](kernel, isa, operation)
    return [kernel]


def machine_code(isa: Isa, name: str, kernel: Kernel) -> bytes:
    """Returns an object file, straight from TVM's LLVM back end: the kernel is scheduled, and needs no runtime."""
    assert isinstance(kernel, CpuKernel)
    target = tvm.target.Target(isa.llvm)
    function = kernel.function([kernel.task], {"global_symbol": name, "target": target})
    with tempfile.NamedTemporaryFile(suffix=".o") as file:
        tvm.get_global_func("target.build.llvm")(tvm.IRModule({name: function}), target).write_to_file(file.name)
        return Path(file.name).read_bytes()


def compile_library(
    isa: Isa, kernels: dict[str, Kernel], c_compiler: list[str], library: Path, advance: Callable[[], None]
) -> None:
    """Links the kernels with the thread pool that runs them. Calls `advance` after each kernel."""
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        objects = [f"{folder}/{name}.o" for name in kernels]
        for path, (name, kernel) in zip(objects, kernels.items(), strict=True):
            Path(path).write_bytes(machine_code(isa, name, kernel))
            advance()
        pool = Path(__file__).with_name("pool.c")
        command = [*c_compiler, "-O2", "-shared", "-fPIC", "-pthread", "-o", str(library), str(pool), *objects, "-lm"]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise ModelError(f"{c_compiler[0]} could not link the kernels: {result.stderr.strip()[-500:]}")
