"""What is no longer needed is let go. `python -m benchmarks endurance` measures the memory itself."""

import gc
import sys
import threading
import weakref
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import upcreek
from upcreek.backends.cpu.native.compiler import Library
from upcreek.backends.cpu.runner import context_pool
from upcreek.backends.cpu.runner.layout import State

HUGE = np.zeros((8000, 1, 28, 28), np.float32)


@pytest.fixture
def idle(monkeypatch):
    """The idle machines of two threads, in a pool of the test's own."""
    machines = defaultdict(list)
    monkeypatch.setattr(context_pool, "_idle", machines)
    monkeypatch.setattr(context_pool, "_sweeper", None)
    return machines[2]


def wait_for_sweeps():
    while sweepers := [t for t in threading.enumerate() if t.name == "upcreek-sweeper"]:
        sweepers[0].join()


def census():
    gc.collect()
    objects = gc.get_objects()
    return sum(type(item) is Library for item in objects), len(objects)


def test_a_dropped_model_leaves_no_code_object_or_thread(digits, pictures):
    upcreek.load(digits, threads=2).run(pictures[0])
    (libraries, objects), threads = census(), set(threading.enumerate())
    for _ in range(30):
        upcreek.load(digits, threads=2).run(pictures[0])
    assert census()[0] == libraries
    assert census()[1] < objects + 30
    assert all(thread.name == "upcreek-sweeper" for thread in set(threading.enumerate()) - threads)


def test_new_shapes_leave_nothing_behind(digits, monkeypatch):
    monkeypatch.setattr("upcreek.engine.plans._MOST_SHAPES", 8)
    model, counts = upcreek.load(digits), []
    for batches in (range(1, 20), range(20, 150)):
        for batch in batches:
            model.run(HUGE[:batch])
        counts.append(census()[1])
    assert counts[1] < counts[0] + 30


def test_usual_runs_shrink_the_arena_of_a_huge_one(digits, pictures, idle, monkeypatch):
    monkeypatch.setattr(context_pool, "_sweep_later", lambda: None)
    model = upcreek.load(digits, threads=2)
    expected = model.run(pictures[0])
    model.run(HUGE)
    assert idle[0].has_grown
    for _ in range(40):
        np.testing.assert_equal(model.run(pictures[0]), expected)
    assert not idle[0].has_grown


def test_an_idle_process_gives_back_the_arena_of_a_huge_run(digits, pictures, idle, monkeypatch):
    monkeypatch.setattr(context_pool, "_PATIENCE_SECONDS", 0.01)
    model, threads = upcreek.load(digits, threads=2), set(threading.enumerate())
    model.run(pictures[0])
    machine = weakref.ref(idle[0])
    model.run(HUGE)
    wait_for_sweeps()
    for worker in set(threading.enumerate()) - threads:
        worker.join()
    assert machine() is None
    assert len(model.run(pictures[0])[0]) == len(pictures[0])


def test_one_machine_is_kept_after_a_burst(idle, monkeypatch):
    monkeypatch.setattr(context_pool, "_PATIENCE_SECONDS", 0.01)

    def hold(count):
        if count:
            context_pool.lend_context(2, lambda _: hold(count - 1))

    hold(5)
    wait_for_sweeps()
    assert len(idle) == 1


def test_workers_are_told_to_sleep_when_a_run_ends(digits, pictures, idle):
    threads = set(threading.enumerate())
    upcreek.load(digits, threads=2).run(pictures[-1])
    assert "upcreek-1" in [thread.name for thread in set(threading.enumerate()) - threads]
    assert not idle[0].state[State.RUNNING]


def test_ctrl_c_at_any_line_of_a_run_leaves_no_worker_and_no_broken_machine(digits, idle):
    model, batch, threads = upcreek.load(digits, threads=2), HUGE[:40], set(threading.enumerate())
    expected, tracer, interrupts = model.run(batch), sys.gettrace(), []

    def interrupt(frame, event, _):
        place = (Path(frame.f_code.co_filename).name, frame.f_lineno)
        if event == "line" and place[0] in ("context.py", "context_pool.py") and place not in interrupts:
            interrupts.append(place)
            raise KeyboardInterrupt
        return interrupt

    for _ in range(70):
        idle[0]._set_arena(4096)  # so that the run has to grow it
        sys.settrace(interrupt)
        with suppress(KeyboardInterrupt):
            model.run(batch)
        sys.settrace(tracer)
        np.testing.assert_equal(model.run(batch), expected)
    assert 25 < len(interrupts) < 70
    idle.clear()
    gc.collect()
    for worker in set(threading.enumerate()) - threads:
        worker.join(60)
        assert not worker.is_alive()
