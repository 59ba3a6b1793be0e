import signal
import sys

import numpy as np
import pytest

import upcreek
from tests.support.programs import declare, op, write_model
from upcreek import InputError
from upcreek.formats.paddle.program import Block

each_device = pytest.mark.parametrize("device", ["cpu", "reference"])


def spread(folder, *, total):
    """Repeats `x` to the shape that the elements of `shape` give, and gives a running sum of that, or its total."""
    operations = [
        op("expand_v2", {"X": "x", "Shape": "shape"}, {"Out": "wide"}),
        op("cumsum", {"X": "wide"}, {"Out": "sums"}, axis=1),
        op("reduce_sum", {"X": "sums"}, {"Out": "total"}, reduce_all=True),
    ]
    inputs = {"x": declare([1, 1]), "shape": declare([2], "int64")}
    return write_model(folder, operations, inputs, ["total" if total else "sums"])


@each_device
def test_a_loop_may_make_just_so_many_trips(counter, device, monkeypatch):
    monkeypatch.setenv("UPCREEK_MAX_LOOP_TRIPS", "50")
    model = upcreek.load(counter, device=device)
    with pytest.raises(InputError, match=r"while.* trips is 51, over the limit of 50.*UPCREEK_MAX_LOOP_TRIPS"):
        model.run({"x": [0], "end": [51]})
    assert model.run({"x": [0], "end": [50]})[0] == 50


def test_an_endless_loop_is_stopped_by_default(counter):
    with pytest.raises(InputError, match="UPCREEK_MAX_LOOP_TRIPS"):
        upcreek.load(counter).run({"x": [0], "end": [1 << 62]})


@each_device
@pytest.mark.parametrize("side", [1 << 20, (1 << 31) - 1])
def test_a_huge_constant_is_refused(tmp_path, device, side):
    fill = op("fill_constant", {}, {"Out": "huge"}, shape=[side, side], value=1.0, dtype=5)
    add = op("elementwise_add", {"X": "huge", "Y": "x"}, {"Out": "y"}, axis=-1)
    with pytest.raises(InputError, match="UPCREEK_MAX_TENSOR_BYTES"):
        upcreek.load(write_model(tmp_path, [fill, add], {"x": declare([1])}, ["y"]), device=device).run([1.0])


@each_device
def test_the_shapes_of_inputs_are_held_to_the_limit(digits, device, monkeypatch):
    monkeypatch.setenv("UPCREEK_MAX_TENSOR_BYTES", "1000000")
    model = upcreek.load(digits, device=device)
    with pytest.raises(InputError, match="over the limit of 1000000"):
        model.run(np.zeros((300, 1, 28, 28), np.float32))
    assert len(model.run(np.zeros((2, 1, 28, 28), np.float32))[0]) == 2


@each_device
@pytest.mark.parametrize("total", [False, True])
def test_a_size_from_data_is_held_to_the_limit(tmp_path, device, total):
    model = upcreek.load(spread(tmp_path, total=total), device=device)
    with pytest.raises(InputError, match="UPCREEK_MAX_TENSOR_BYTES"):
        model.run({"x": [[1.0]], "shape": [1 << 20, 1 << 20]})
    assert model.run({"x": [[1.0]], "shape": [2, 2]})[0].sum() == 6


@each_device
def test_a_tensor_that_grows_in_a_loop_is_held_to_the_limit(tmp_path, device, monkeypatch):
    monkeypatch.setenv("UPCREEK_MAX_TENSOR_BYTES", "100000")
    body = Block([op("concat", {"X": ["x", "x"]}, {"Out": "x"}, axis=0)])
    loop = op("while", {"X": ["x"], "Condition": "go"}, {"Out": ["x", "go"]}, sub_block=body)
    folder = write_model(tmp_path, [loop], {"x": declare([-1]), "go": declare([1], "bool")}, ["x"])
    with pytest.raises(InputError, match="UPCREEK_MAX_TENSOR_BYTES"):
        upcreek.load(folder, device=device).run({"x": [1.0], "go": [True]})


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
@each_device
@pytest.mark.parametrize("total", [False, True])
def test_under_a_memory_cap(tmp_path, python, device, total):
    script = """
        import resource, sys, upcreek
        model = upcreek.load(sys.argv[1], device=sys.argv[2])
        model.run({"x": [[1.0]], "shape": [2, 2]})
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, [used + (1 << 30)] * 2)
        for side in (1 << 20, 1 << 15, 2):
            try:
                print(model.run({"x": [[1.0]], "shape": [side, side]})[0].sum())
            except upcreek.UpcreekError as error:
                print(type(error).__name__, error)
    """
    over_the_limit, over_the_cap, small = python(script, spread(tmp_path, total=total), device).stdout
    assert over_the_limit.startswith("InputError")
    assert over_the_cap.startswith("DeviceError there is not enough memory")
    assert float(small) == 6


@each_device
def test_ctrl_c_stops_a_loop_and_the_model_still_works(counter, python, device, monkeypatch):
    monkeypatch.setenv("UPCREEK_MAX_LOOP_TRIPS", str(1 << 62))
    script = f"""
        import signal, sys, threading, upcreek
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = upcreek.load(sys.argv[1], device=sys.argv[2])
        model.run(dict(x=[0], end=[1]))
        try:
            threading.Timer(0.2, signal.raise_signal, [{signal.SIGINT:d}]).start()
            model.run(dict(x=[0], end=[1 << 61]))
        except KeyboardInterrupt:
            print(model.run(dict(x=[0], end=[7]))[0])
    """
    assert python(script, counter, device).communicate(timeout=120)[0] == "[7]\n"
