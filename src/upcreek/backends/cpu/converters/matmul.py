"""Matrix products, as calls of the GEMM kernel."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from upcreek.backends.codegen.table import PostOps, not_float32
from upcreek.backends.cpu.converters.elementwise import as_matrix, epilogue_and_output
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter, NarrowLayer
from upcreek.backends.cpu.kernel import Kernel
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.gemm import AProducer, BPanels, Gemm
from upcreek.backends.cpu.kernels.matrix import Matrix, without_outer_extent
from upcreek.backends.cpu.kernels.microkernel import Microkernel
from upcreek.ir import Array, Size, Value, prod, same
from upcreek.ops import MatMul
from upcreek.runtime.views import Axis, Dimension, View, is_contiguous


@converts(MatMul, unless=[not_float32], takes_epilogue=True)
def matmul(e: Emitter, op: MatMul, inputs: Sequence[Value], post_ops: PostOps) -> View:
    a, b = inputs
    *batch, dim_m, _ = post_ops.output.shape
    dim_k = a.shape[-1]
    a_view = e.view(a).broadcast([*batch, dim_m, dim_k])
    if b.constant is not None and b.rank == 2:
        epilogue, output = epilogue_and_output(e, post_ops, a_view)
        return gemm_with_constant_b(e, as_a(e, a_view), b.constant, epilogue, output)
    b_view = computed_b(e, b)
    epilogue, output = epilogue_and_output(e, post_ops, a_view, b_view)
    if all(same(size, 1) for size in b.shape[:-2]):
        batch, dim_m = [], prod(batch) * dim_m  # all batches share one B, so they are one GEMM
    e.call(batched_gemm(e, as_matrix(e, a_view), b_view, Matrix.of(output), epilogue, batch, dim_m, dim_k))
    return output


def computed_b(e: Emitter, b: Value) -> View:
    view = e.view(b)
    return view if len(view.axes[-2]) <= 1 and is_contiguous(view.axes[-1]) else e.dense(b)


def batched_gemm(
    e: Emitter,
    a: Matrix | AProducer,
    b: View,
    c: Matrix,
    epilogue: Epilogue,
    batch: Sequence[Size],
    dim_m: Size,
    dim_k: Size,
) -> Gemm:
    """For a B that `computed_b` gave, which is read in place."""
    batches, dim_n = prod(batch), b.shape[-1]
    is_shared = all(same(size, 1) for size in b.shape[:-2])
    b_batches = () if is_shared else without_outer_extent(b.broadcast([*batch, *b.shape[-2:]]).dimensions(0, -2))
    microkernel = _fitted_to_rows(Microkernel.choose(e.target, dim_n), a)
    threads_per_batch = e.threads if same(batches, 1) else 1
    return Gemm(
        a=a,
        k_axis=(Dimension(dim_k, a.step if isinstance(a, Matrix) else 1),),
        b=BPanels(b.address, b_batches, row_stride=b.stride(-2), panel_stride=microkernel.nr, packed=False),
        c=c,
        epilogue=epilogue,
        batches=batches,
        dim_m=dim_m,
        dim_n=dim_n,
        microkernel=microkernel,
        blocking=Gemm.choose_blocking(a, dim_m, dim_n, dim_k, microkernel, threads_per_batch),
    )


def as_a(e: Emitter, view: View) -> Matrix:
    """A GEMM in reduced precision reads its rows of A as vectors, so for one they are made contiguous."""
    return as_matrix(e, e.dense(view) if e.narrow and not is_contiguous(view.axes[-1]) else view)


def gemm_with_constant_b(
    e: Emitter, a: Matrix | AProducer, b: Array, epilogue: Epilogue, output: View, k_axis: Axis = ()
) -> View:
    """Pack a constant [K, N] and multiply by it. The output's last axis is N.

    `k_axis` says where the elements of a row of A lie, if they are not simply its columns.
    """
    dim_k, dim_n = b.shape
    dim_m = prod(output.shape[:-1])
    k_axis = k_axis or (Dimension(dim_k, a.step if isinstance(a, Matrix) else 1),)
    if e.narrow:
        e.call(_narrow_gemm(e, e.narrow, a, k_axis, b, epilogue, output))
        return output
    contiguous_k = k_axis[-1].extent if same(k_axis[-1].stride, 1) else 1
    microkernel = _fitted_to_rows(Microkernel.choose(e.target, dim_n, contiguous_k), a)
    packed_b = e.weights(microkernel.pack_b(b))
    gemm = Gemm(
        a=a,
        k_axis=k_axis,
        b=BPanels(packed_b, (), row_stride=microkernel.nr, panel_stride=dim_k * microkernel.nr, packed=True),
        c=Matrix.of(output),
        epilogue=epilogue,
        batches=1,
        dim_m=dim_m,
        dim_n=dim_n,
        microkernel=microkernel,
        blocking=Gemm.choose_blocking(a, dim_m, dim_n, dim_k, microkernel, e.threads),
    )
    e.call(gemm)
    return output


def _narrow_gemm(
    e: Emitter, layer: NarrowLayer, a: Matrix | AProducer, k_axis: Axis, b: Array, epilogue: Epilogue, output: View
) -> Kernel:
    # Importing these would add to every start from an empty cache.
    from upcreek.backends.cpu.kernels.narrow_gemm import NarrowGemm, choose_microkernel
    from upcreek.backends.cpu.kernels.narrowing import narrow_b

    (dot, step), (dim_k, dim_n) = layer, b.shape
    dim_m, microkernel = prod(output.shape[:-1]), choose_microkernel(dot, dim_n)
    narrow, columns = narrow_b(dot, b, step)
    scales, sums = (e.constant(np.pad(row, (0, e.target.lanes))).address for row in columns)
    return NarrowGemm(
        a=a,
        k_axis=k_axis,
        packed_b=e.constant(microkernel.pack_b(narrow)).address,
        column_scales=scales,
        column_sums=sums,
        inverse_step=None if step is None else e.constant(np.array([1 / step], np.float32)).address,
        c=Matrix.of(output),
        epilogue=epilogue,
        dim_m=dim_m,
        dim_n=dim_n,
        dim_k=dim_k,
        dot=dot,
        microkernel=microkernel,
        blocking=Gemm.choose_blocking(a, dim_m, dim_n, dim_k, microkernel, e.threads, narrow.itemsize),
    )


def _fitted_to_rows(microkernel: Microkernel, a: Matrix | AProducer) -> Microkernel:
    if isinstance(a, AProducer) or (a.has_uniform_rows and all(isinstance(dim.stride, int) for dim in a.rows)):
        return microkernel
    return microkernel.for_row_pointers()
