"""What happens around the kernels: graphs, streams, memory and failures."""

import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import upcreek
from tests.support.compare import assert_matches
from tests.support.gpu import has_driver
from tests.support.gpu.driver import ILLEGAL_ADDRESS, OUT_OF_MEMORY
from tests.support.gpu.graphs import OnCuda, weights
from tests.support.kernels import floats, sample
from tests.support.programs import declare, op, write_model
from upcreek import DeviceError, UnsupportedError
from upcreek.backends.cuda import compiler
from upcreek.backends.cuda.runner.launcher import MOST_GRAPHS, Function
from upcreek.backends.nvidia import Stream, open_gpu

pytestmark = pytest.mark.slow


@pytest.fixture
def relu(tmp_path):
    write_model(tmp_path, [op("relu", {"X": "x"}, {"Out": "y"})], {"x": declare([-1])}, ["y"])
    return tmp_path


def branches(g, x):
    def tower(x, depth):
        for _ in range(depth):
            x = g.apply("tanh", g.matmul(x, weights(g, 16, 16)))
        return x

    trunk = tower(x, 3)
    return tower(g.concat([tower(trunk, 3), tower(-trunk, 3)], 0), 3)


def test_a_shape_that_repeats_is_one_graph(driver):
    network = OnCuda(branches, floats("rows", 16))
    driver.calls.clear()
    network.check(rows=3)
    assert driver.calls.count("cuLaunchKernel") == driver.calls.count("cuGraphAddKernelNode") == len(network.kernels)
    driver.calls.clear()
    network(sample("float32", 3, 16))
    assert driver.calls[1:-1] == ["cuMemcpyHtoDAsync", "cuGraphLaunch", "cuMemcpyDtoHAsync", "cuStreamSynchronize"]


def test_branches_do_not_wait_for_each_other_and_slots_are_reused(gpu):
    network = OnCuda(branches, floats("rows", 16))
    network.check(rows=70)
    assert any(number and not launch.after >> number - 1 for number, launch in enumerate(network.launches))
    assert len(network.runner.executables[0].program.slots) <= 6 < len(network.launches) / 2


def test_a_graph_outlives_the_growth_of_the_arena(gpu):
    network = OnCuda(branches, floats("rows", 16))
    for rows in (2, 200, 2):
        network.check(rows=rows)


def test_graphs_are_bounded_and_everything_is_given_back(driver, relu):
    def held():
        gc.collect()
        return len(driver.allocations), len(driver.objects)

    before, graphs = held(), driver.live("executable graph")
    model = upcreek.load(relu, device="cuda")
    for length in range(1, 2 * MOST_GRAPHS):
        model.run(np.ones(length)), model.run(np.ones(length))
    assert driver.live("executable graph") == graphs + MOST_GRAPHS
    del model
    assert held() == before


def test_concurrent_runs_have_their_own_streams(gpu, relu):
    model, meeting, streams = upcreek.load(relu, device="cuda"), threading.Barrier(3, timeout=60), set()
    synchronize = Stream.synchronize

    def meet(stream):
        streams.add(int(stream.handle))
        meeting.wait()
        synchronize(stream)

    inputs = list(sample("float32", 9, 5))
    with mock.patch.object(Stream, "synchronize", meet), ThreadPoolExecutor(3) as pool:
        for x, (y,) in zip(inputs, pool.map(model.run, inputs)):
            assert_matches(y, np.maximum(x, 0), 0)
    assert len(streams) == 3


def test_a_model_is_usable_after_memory_runs_out(gpu):
    def network(g, x):
        squares = [g.apply("exp", x + g.transpose(x, [1, 0]) * scale) for scale in range(2, 42)]
        return g.reduce("max", g.concat([g.reduce("max", square, [0]) for square in squares], 0))

    # At the larger size, the branches want 320 GB.
    large = OnCuda(network, floats("n", 1))
    large.check(n=2)
    with pytest.raises(DeviceError, match="no memory left"):
        large(np.zeros((45000, 1), "float32"))
    large.check(n=2)


@pytest.mark.parametrize(
    "function", ["cuMemHostAlloc", "cuStreamCreate", "cuLaunchKernel", "cuGraphInstantiateWithFlags"]
)
def test_any_call_may_find_no_memory(driver, relu, function):
    model = upcreek.load(relu, device="cuda")
    driver.faults[function] = OUT_OF_MEMORY
    with pytest.raises(DeviceError, match="no memory left"):
        model.run([1.0]), model.run([1.0])
    assert [model.run([x])[0].item() for x in (-1.0, 2.0, 3.0)] == [0, 2, 3]


def test_a_fault_of_the_gpu_is_named(driver, relu):
    model = upcreek.load(relu, device="cuda")
    driver.faults["cuLaunchKernel"] = ILLEGAL_ADDRESS
    with pytest.raises(DeviceError, match="cuLaunchKernel gave CUDA_ERROR_ILLEGAL_ADDRESS"):
        model.run([1.0])


def test_a_tensor_beyond_32_bits_is_refused(gpu):
    outer = OnCuda(lambda g, x: g.reduce("sum", x * g.transpose(x, [1, 0])), floats("n", 1))
    with pytest.raises(UnsupportedError, match=r"2\*\*31 elements"):
        outer(np.zeros((50000, 1), "float32"))


@pytest.mark.parametrize(
    "device, properties, complaint",
    [
        ("cuda", {"capability": 75}, "sm_75.* is too old"),
        ("cuda", {"count": 0}, "sees no GPU"),
        ("cuda:1", {"count": 1}, "no GPU 1"),
    ],
)
def test_an_unusable_gpu(simulate, relu, device, properties, complaint):
    with simulate(**properties), pytest.raises(DeviceError, match=complaint):
        upcreek.load(relu, device=device)


def test_with_no_gpu_there_is_an_error_and_still_a_plan(relu, monkeypatch):
    def command(*arguments):
        return subprocess.run([sys.executable, "-m", "upcreek", *arguments], capture_output=True, text=True)

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert ("sees no GPU" if has_driver() else "no NVIDIA driver") in command("bench", relu, "--device", "cuda").stderr
    assert "cuda" in command("explain", relu, "--device", "cuda").stdout


def test_much_shared_memory_is_asked_for(driver):
    gpu, binary = open_gpu(0), compiler.Binary(128, 64 << 10, b"\x7fELF")
    with gpu:
        Function(gpu, "large", binary)
        assert "cuFuncSetAttribute" in driver.calls
        with pytest.raises(DeviceError, match="too little shared memory"):
            Function(gpu, "too_large", replace(binary, shared_memory=1 << 20))


def test_kernels_are_compiled_once_and_in_other_processes(simulate, relu, monkeypatch):
    monkeypatch.setenv("UPCREEK_CACHE", str(relu / "cache"))
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    with simulate(compiles=True) as driver:
        upcreek.load(relu, device="cuda")
        (entry,) = (relu / "cache/entries").iterdir()
        with mock.patch.object(compiler, "_compile", side_effect=AssertionError):
            assert upcreek.load(relu, device="cuda").run([-1.0, 2.0])[0].tolist() == [0, 2]
        entry.write_bytes(entry.read_bytes()[:-9])
        assert upcreek.load(relu, device="cuda").run([3.0])[0].tolist() == [3]
        source, _ = next(iter(driver.kernels.values()))
        with pytest.raises(DeviceError, match=r"(?s)cannot compile .*nonsense"):
            compiler.compile_kernels([replace(source, body="nonsense()")], compiler.Target(90, 13), 1)


def test_kernels_are_assembled_for_the_drivers_version_of_cuda(simulate, relu, monkeypatch):
    monkeypatch.setenv("UPCREEK_CACHE", str(relu / "cache"))
    for cuda in (13, 12):
        with simulate(compiles=True, capability=90, version=1000 * cuda + 40) as driver:
            driver.kernels.clear()
            upcreek.load(relu, device="cuda")
            ((_, binary),) = driver.kernels.values()
        assert (b"release 13." in binary.cubin) == (cuda == 13)
    with simulate(version=11080), pytest.raises(DeviceError, match=r"CUDA 11\.8, needs a newer driver"):
        upcreek.load(relu, device="cuda")
