"""Inputs and outputs that lie on the GPU."""

import ctypes
import gc
from types import SimpleNamespace

import numpy as np
import pytest

import upcreek
from tests.support.kernels import sample
from tests.support.programs import declare, op, write_model
from upcreek import InputError
from upcreek.backends.nvidia import DeviceArray, Stream, dlpack, open_gpu

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("gpu")]

X = sample("float32", 3, 4)


def on_gpu(array):
    return DeviceArray.of(open_gpu(0), array)


def by_dlpack(array):
    return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)


def by_interface(array, **changes):
    return SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__ | changes, owner=array)


def load(folder, operators, outputs, **options):
    write_model(folder, operators, {"x": declare([-1, 4])}, outputs)
    return upcreek.load(folder, device="cuda", **options)


@pytest.fixture
def relu(gpu, tmp_path):
    return load(tmp_path, [op("relu", {"X": "x"}, {"Out": "y"})], ["y"])


@pytest.mark.parametrize("protocol", [by_dlpack, by_interface, lambda array: array])
def test_each_run_reads_and_writes_its_own_arrays(relu, protocol):
    inputs = [protocol(on_gpu(X * scale)) for scale in range(1, 5)]
    outputs = [relu.run(x)[0] for x in inputs]
    assert [repr(y) for y in outputs] == ["<float32[3, 4] on cuda:0>"] * 4
    np.testing.assert_array_equal(outputs, [np.maximum(X * scale, 0) for scale in range(1, 5)])
    assert type(relu.run(X)[0]) is np.ndarray


def test_an_unaligned_input_and_an_empty_one(relu):
    whole = on_gpu(X)
    (y,) = relu.run(by_interface(whole, shape=(2, 4), data=(whole.address + 4, False)))
    np.testing.assert_array_equal(y, np.maximum(X.ravel()[1:9], 0).reshape(2, 4))
    for protocol in (by_dlpack, by_interface):
        assert np.asarray(relu.run(protocol(on_gpu(X[:0])))[0]).shape == (0, 4)


def test_a_run_waits_for_the_stream_that_writes_its_input(relu):
    x, source = on_gpu(np.zeros_like(X)), on_gpu(X)
    with (gpu := open_gpu(0)):
        producer = Stream(gpu)
        producer.copy(x.address, source.address, X.nbytes)
    np.testing.assert_array_equal(relu.run(by_interface(x, stream=int(producer.handle)))[0], np.maximum(X, 0))


def test_a_capsule_describes_the_array_and_keeps_it(relu):
    (y,) = relu.run(on_gpu(X))
    address, capsule = y.address, y.__dlpack__(stream=None, max_version=(1, 0))
    del y
    gc.collect()
    assert relu.run(on_gpu(-X))[0].address != address
    tensor = dlpack.tensor_in(capsule)
    assert (tensor.data, tensor.device_type, tensor.dtype, tensor.shape[:2]) == (address, 2, X.dtype, [3, 4])
    assert ctypes.sizeof(tensor) == 48


def test_fallbacks_and_inputs_that_are_outputs(tmp_path):
    operators = [
        op("relu", {"X": "x"}, {"Out": "y"}),
        op("argsort", {"X": "y"}, {"Out": "sorted", "Indices": "i"}, axis=1),
    ]
    model, x = load(tmp_path, operators, ["x", "y", "y", "sorted"], smallest_segment=1), on_gpu(X)
    assert "on cuda: 1 node" in model.explain() and "on cpu" in model.explain()
    outputs, y = model.run(x), np.maximum(X, 0)
    assert len({array.address for array in (x, *outputs)}) == 5
    np.testing.assert_array_equal(outputs, [X, y, y, np.sort(y, 1)])


@pytest.mark.parametrize(
    "changes, complaint",
    [
        ({"typestr": "<f2"}, "takes float32, not float16"),
        ({"strides": (4, 12)}, "pass a contiguous copy"),
        ({"mask": X}, "masked elements"),
        ({"data": (X.ctypes.data, False)}, "cannot be read as an array on the GPU"),
    ],
)
def test_an_array_that_cannot_be_used(relu, changes, complaint):
    with pytest.raises(InputError, match=f"input 'x' .*{complaint}"):
        relu.run(by_interface(on_gpu(X), **changes))


def test_an_array_on_another_gpu(relu):
    elsewhere = by_dlpack(on_gpu(X))
    elsewhere.__dlpack_device__ = lambda: (dlpack.CUDA, 1)
    with pytest.raises(InputError, match="is on GPU 1, but the model is on GPU 0"):
        relu.run(elsewhere)
