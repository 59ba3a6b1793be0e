"""Runs a kernel's source in Triton's interpreter, on bare addresses. That needs no PyTorch."""

import ctypes
import linecache
import math
import os
import warnings
from functools import cache
from types import SimpleNamespace
from unittest import mock

import numpy as np

_LIBRARY = {
    **{name: getattr(np, name) for name in "floor rint fmod expm1 log log1p tanh sin cos tan sinh cosh".split()},  # noqa: SIM905
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "pow": np.power,
    "erf": np.vectorize(math.erf),
}
_TYPES = {"i32": ctypes.c_int32, "i64": ctypes.c_int64, "fp32": ctypes.c_float}


def read_argument(type_, address):
    return _TYPES.get(type_, ctypes.c_uint64).from_address(address).value


@cache
def _triton():
    with mock.patch.dict(os.environ, TRITON_INTERPRET="1"):
        import triton.language
        from triton.runtime import interpreter
    tl = triton.language
    # Once and for good, and not for each call as the interpreter would: this process never compiles.
    interpreter._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    interpreter._patch_lang = lambda _: None
    tl.tensor.__index__ = lambda x: x.handle.data.item()  # Triton 3.6's own fails on NumPy 2.4
    return tl, interpreter


def _tensor(data, dtype):
    tl, interpreter = _triton()
    return tl.tensor(interpreter.TensorHandle(data, dtype), dtype)


def _library_function(compute):
    """The interpreter has no libdevice, so NumPy stands in."""

    def call(*operands):
        tl, interpreter = _triton()
        assert all(x.dtype == tl.float32 for x in operands)
        data = np.asarray(compute(*(x.handle.data for x in operands)), np.float32)
        type_ = tl.block_type(tl.float32, list(data.shape)) if any(x.shape for x in operands) else tl.float32
        return tl.tensor(interpreter.TensorHandle(data, tl.float32), type_)

    return call


@cache
def _function(source):
    tl, interpreter = _triton()
    text = source.text[source.text.index("@triton.jit") :]
    linecache.cache[source.name] = len(text), None, text.splitlines(keepends=True), source.name
    libdevice = SimpleNamespace(**{name: _library_function(compute) for name, compute in _LIBRARY.items()})
    scope = {"triton": SimpleNamespace(jit=interpreter.InterpretedFunction), "tl": tl, "libdevice": libdevice}
    exec(compile(text, source.name, "exec"), scope)
    return scope[source.name].rewrite()


def run(source, blocks, arguments, touch):
    """`touch(addresses, width)` is told of every access before it is made."""
    tl, interpreter = _triton()
    function, builder = _function(source), interpreter.interpreter_builder
    tensors = [
        _tensor(np.array([value], _TYPES.get(type_, ctypes.c_uint64)), tl.str_to_ty(type_, None))
        for (_, type_, _), value in zip(source.parameters, arguments, strict=True)
    ]

    def watched(access, mask_at):
        def call(*given):
            # The interpreter spreads a comparison of scalars over a block as integers.
            given[mask_at].data = given[mask_at].data != 0
            pointers, mask = np.broadcast_arrays(given[0].data, given[mask_at].data)
            touch(pointers[mask], given[0].get_element_ty().primitive_bitwidth // 8)
            return access(*given)

        return call

    with (
        mock.patch.object(builder, "create_masked_load", watched(builder.create_masked_load, 1)),
        mock.patch.object(builder, "create_masked_store", watched(builder.create_masked_store, 2)),
        warnings.catch_warnings(),
        np.errstate(all="ignore"),
    ):
        warnings.simplefilter("ignore")
        builder.set_grid_dim(blocks, 1, 1)
        # Backwards, so that a tile which overhangs spoils its neighbour's results.
        for block in reversed(range(blocks)):
            builder.set_grid_idx(block, 0, 0)
            function(*tensors)
