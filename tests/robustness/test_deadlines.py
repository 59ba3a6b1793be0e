"""A run stops at its `timeout`, on `cpu` even inside a kernel, and a run that pauses gives the same results."""

import time
from collections import defaultdict

import numpy as np
import pytest

import upcreek
from tests.support.programs import declare, op, write_model
from upcreek.backends.cpu.runner import context, context_pool, executable
from upcreek.backends.cpu.runner.layout import State
from upcreek.errors import DeadlineError
from upcreek.runtime import deadline

each_thread_count = pytest.mark.parametrize("threads", [1, 3])


def check_stops(model, endless, usual):
    """`endless` would take minutes, so the bound on time is far from what either outcome takes."""
    expected, start = model.run(usual), time.monotonic()
    with deadline.after(0.2), pytest.raises(DeadlineError, match=r"timeout of 0\.2 seconds"):
        model.run(endless)
    assert 0.2 <= time.monotonic() - start < 15
    np.testing.assert_equal(model.run(usual), expected)


def square(side):
    return np.random.default_rng(0).random((side, side), np.float32)


@pytest.fixture
def idle(monkeypatch):
    monkeypatch.setattr(context_pool, "_idle", defaultdict(list))
    return context_pool._idle


def images():
    return np.ones((1, 4, 2000, 2000), np.float32), np.ones((1, 4, 170, 170), np.float32)


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_a_loop_stops_at_its_timeout_and_the_model_still_works(counter, device, monkeypatch):
    monkeypatch.setenv("UPCREEK_MAX_LOOP_TRIPS", str(1 << 62))
    model = upcreek.load(counter, device=device)
    with pytest.raises(upcreek.DeadlineError, match=r"timeout of 0\.05 seconds") as caught:
        model.run({"x": [0], "end": [1 << 61]}, timeout=0.05)
    assert isinstance(caught.value, TimeoutError) and isinstance(caught.value, upcreek.UpcreekError)
    for timeout in (None, 120, float("inf")):
        assert model.run({"x": [0], "end": [7]}, timeout=timeout)[0] == 7


def test_no_time_is_not_enough(digits, pictures):
    with pytest.raises(upcreek.DeadlineError):
        upcreek.load(digits).run(pictures[0], timeout=0)


@pytest.mark.parametrize("timeout", [-1, float("nan"), "1", True])
def test_a_timeout_must_be_seconds(digits, pictures, timeout):
    with pytest.raises(upcreek.InputError, match="timeout must be a number of seconds"):
        upcreek.load(digits).run(pictures[0], timeout=timeout)


def test_a_loop(counter, monkeypatch):
    monkeypatch.setenv("UPCREEK_MAX_LOOP_TRIPS", str(1 << 62))
    check_stops(upcreek.load(counter), {"x": [0], "end": [1 << 61]}, {"x": [0], "end": [7]})


@each_thread_count
def test_a_straight_line_model(tmp_path, threads):
    operations = [op("matmul_v2", {"X": f"x{n}", "Y": "x0"}, {"Out": f"x{n + 1}"}) for n in range(200)]
    folder = write_model(tmp_path, operations, {"x0": declare([-1, -1])}, ["x200"])
    check_stops(upcreek.load(folder, threads=threads), np.eye(3000, dtype=np.float32), square(9) / 5)


@each_thread_count
def test_one_long_kernel_call(convolution, threads):
    check_stops(upcreek.load(convolution, threads=threads), *images())


def test_ctrl_c_stops_one_long_kernel_call(succeeds, convolution):
    script = """
        import signal, sys, threading, time, numpy as np, upcreek
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model, usual = upcreek.load(sys.argv[1], threads=2), np.ones((1, 4, 170, 170), np.float32)
        expected, start = model.run(usual), time.monotonic()
        try:
            threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
            model.run(np.ones((1, 4, 2000, 2000), np.float32))
        except KeyboardInterrupt:
            np.testing.assert_equal(model.run(usual), expected)
        assert time.monotonic() - start < 15
    """
    succeeds(script, convolution)


def test_no_worker_writes_after_the_deadline(product, monkeypatch):
    outputs, new_output = [], executable.new_output

    def recorded(*arguments):
        outputs.append(new_output(*arguments))
        deadline.current.set(deadline.Deadline(0.005, time.monotonic() + 0.005))  # from just before the kernel
        return outputs[-1]

    model, x = upcreek.load(product, threads=4), square(3000)
    model.run({"x": square(8), "y": square(8)})
    monkeypatch.setattr(executable, "new_output", recorded)
    for _ in range(3):
        with deadline.after(60), pytest.raises(DeadlineError):
            model.run({"x": x, "y": x})
        outputs[-1][:] = 0
        time.sleep(0.05)
        assert not outputs[-1].any()


def test_a_deadline_keeps_the_context_and_its_arena(digits, pictures, idle):
    model = upcreek.load(digits, threads=2)
    model.run(pictures[0])
    (before,), arena = idle[2], idle[2][0]._arena
    with deadline.after(0), pytest.raises(DeadlineError):
        context_pool.lend_context(2, lambda lent: next(lent.run(0, np.zeros(1, np.int64), 0, 0)))
    assert idle[2] == [before]
    assert before._arena is arena


@each_thread_count
def test_pausing_after_every_chunk_changes_no_result(digits, threads, monkeypatch):
    model = upcreek.load(digits, threads=threads)
    batch = np.random.default_rng(0).random((500, 1, 28, 28), np.float32)
    expected, postponed, run = model.run(batch), [], context.ExecutionContext.run

    def watched(self, *arguments):
        for status in run(self, *arguments):
            postponed.append(int(self.state[State.POSTPONED]))
            yield status

    monkeypatch.setattr(context, "_SECONDS_BETWEEN_PAUSES", 0)
    monkeypatch.setattr(context.ExecutionContext, "run", watched)
    model.run(1 - batch)  # so that a chunk that is left out finds other values in the arena
    np.testing.assert_equal(model.run(batch), expected)
    assert any(postponed)
