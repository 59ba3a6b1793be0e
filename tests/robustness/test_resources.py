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
from tests.support.waiting import wait_until
from upcreek.backends.cpu.native.loader import Library
from upcreek.backends.cpu.runner import context_pool
from upcreek.backends.cpu.runner.layout import Pool, State
from upcreek.backends.cpu.runner.thread_pool import pool
from upcreek.runtime.threads import new_lock

HUGE = np.zeros((8000, 1, 28, 28), np.float32)


@pytest.fixture
def idle(monkeypatch):
    """The idle execution contexts of two threads, in a pool of the test's own."""
    contexts = defaultdict(list)
    monkeypatch.setattr(context_pool, "_idle", contexts)
    monkeypatch.setattr(context_pool, "_sweeping", new_lock())
    return contexts[2]


def census():
    gc.collect()
    objects = gc.get_objects()
    return sum(type(item) is Library for item in objects), len(objects)


def test_a_dropped_model_leaves_no_code_object_or_thread(digits, pictures):
    upcreek.load(digits, threads=2).run(pictures[0])
    (libraries, objects), threads = census(), set(threading.enumerate())
    workers, states = len(pool._workers), len(pool._states)
    for _ in range(30):
        upcreek.load(digits, threads=2).run(pictures[0])
    assert census()[0] == libraries
    assert census()[1] < objects + 30
    assert not set(threading.enumerate()) - threads
    assert (len(pool._workers), len(pool._states)) == (workers, states)


def test_new_shapes_leave_nothing_behind(digits, monkeypatch):
    monkeypatch.setattr("upcreek.engine.plan._MAX_SHAPES", 8)
    model, counts = upcreek.load(digits), []
    for batches in (range(1, 20), range(20, 150)):
        for batch in batches:
            model.run(HUGE[:batch])
        counts.append(census()[1])
    assert counts[1] < counts[0] + 30


def test_usual_runs_shrink_the_arena_of_a_huge_one(digits, pictures, idle, monkeypatch):
    monkeypatch.setattr(context_pool, "_sweep", lambda: None)
    model = upcreek.load(digits, threads=2)
    expected = model.run(pictures[0])
    model.run(HUGE)
    assert idle[0].has_grown
    for _ in range(40):
        np.testing.assert_equal(model.run(pictures[0]), expected)
    assert not idle[0].has_grown


def test_an_idle_process_gives_back_the_arena_of_a_huge_run(digits, pictures, idle, monkeypatch):
    monkeypatch.setattr(context_pool, "_IDLE_SECONDS", 0.01)
    model = upcreek.load(digits, threads=2)
    model.run(pictures[0])
    context, state = weakref.ref(idle[0]), idle[0].state
    model.run(HUGE)
    wait_until(lambda: context() is None)
    wait_until(lambda: any(spare is state for spare in pool._spare_states[2]))
    assert len(model.run(pictures[0])[0]) == len(pictures[0])


def test_one_context_is_kept_after_a_burst(idle, monkeypatch):
    monkeypatch.setattr(context_pool, "_IDLE_SECONDS", 0.01)

    def hold(count):
        if count:
            context_pool.lend_context(2, lambda _: hold(count - 1))

    hold(5)
    wait_until(lambda: len(idle) <= 1 and not context_pool._sweeping.locked())
    assert len(idle) == 1


def test_workers_sleep_when_a_run_ends(digits, pictures, idle):
    upcreek.load(digits, threads=2).run(pictures[-1])
    assert pool._workers
    assert not idle[0].state[State.RUNNING]
    wait_until(lambda: pool.block[Pool.BUSY] == idle[0].state[State.HELPERS] == 0)


def test_ctrl_c_at_any_line_of_a_run_leaves_no_busy_worker_and_no_broken_context(digits, idle):
    model, batch = upcreek.load(digits, threads=2), HUGE[:40]
    expected, tracer, interrupts = model.run(batch), sys.gettrace(), []
    files = ("context.py", "context_pool.py", "thread_pool.py")

    def interrupt(frame, event, _):
        place = (Path(frame.f_code.co_filename).name, frame.f_lineno)
        if event == "line" and place[0] in files and place not in interrupts:
            interrupts.append(place)
            raise KeyboardInterrupt
        return interrupt

    for _ in range(70):
        idle[0]._set_arena(4096)  # so that the run has to grow it
        pool._started = pool._states_served = 0  # and to start workers
        sys.settrace(interrupt)
        with suppress(KeyboardInterrupt):
            model.run(batch)
        sys.settrace(tracer)
        np.testing.assert_equal(model.run(batch), expected)
    assert 25 < len(interrupts) < 70
    assert {file for file, _ in interrupts} == set(files)
    wait_until(lambda: pool.block[Pool.BUSY] == 0)
