"""No back end writes the weights of a model given as bytes to disk."""

import os
import tempfile

import numpy as np
import pytest

from tests.support import magicmind
from tests.support.graphs import build, convolve, normal
from tests.support.kernels import Compiled, floats
from tests.support.tensorrt_mock import MockTensorRT
from upcreek import UnsupportedError
from upcreek.backends.cuda import emit
from upcreek.runtime import Options

IMAGE = floats(1, 3, 6, 6)


def network(g, x, factor=1.0):
    """It has a filter, a bias, and a scalar slope and clip, which all change with `factor`."""
    weights, bias, slope, ceiling = (
        g.constant(array * factor, np.float32) for array in (normal(4, 3, 3, 3), normal(1, 4, 1, 1), 0.137, 5.81)
    )
    y = convolve(g, x, weights) + bias
    return g.minimum(g.maximum(y, y * slope), ceiling)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UPCREEK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def check_in_memory(device, cache):
    """Temporary files are removed again, so they are made to fail instead."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(cache.with_name("missing")))
        Compiled(network, IMAGE, device=device, in_memory=True).check()
    assert not files_in(cache)


@pytest.mark.slow
def test_tensorrt_caches_no_engine(cache, monkeypatch):
    MockTensorRT(monkeypatch)
    check_in_memory("tensorrt", cache)
    Compiled(network, IMAGE, device="tensorrt").check()
    assert files_in(cache)


def test_mlu_caches_no_model_and_writes_no_temporary_file(cache, monkeypatch, tmp_path):
    magicmind.install(monkeypatch, tmp_path)
    if hasattr(os, "memfd_create"):
        check_in_memory("mlu", cache)
    monkeypatch.delattr(os, "memfd_create", raising=False)
    with pytest.raises(UnsupportedError, match="keep a model given as bytes off the disk"):
        check_in_memory("mlu", cache)
    assert not files_in(cache)
    Compiled(network, IMAGE, device="mlu").check()
    assert files_in(cache)


def test_litert_writes_no_file(cache):
    check_in_memory("litert", cache)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_kernel_sources_of_cuda_hold_no_weight(precision):
    """They are all that reaches Triton's temporary files and the cache."""

    def sources(factor):
        program = emit(
            build(lambda g, x: network(g, x, factor), IMAGE), Options(precision=precision), multiprocessors=100
        )
        return [launch.source for launch in program.launches]

    assert sources(1.0) == sources(1.3) != []
