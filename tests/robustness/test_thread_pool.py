"""The process's one thread pool. Each test has a process, and so a pool, of its own."""

import os
import sys
import textwrap

import pytest

PRELUDE = """
import ctypes, os, sys, threading, time
import numpy as np
import upcreek
from tests.support.waiting import wait_until
from upcreek.backends.cpu.runner import context_pool, thread_pool
from upcreek.backends.cpu.runner.layout import Pool, State
from upcreek.backends.cpu.runner.thread_pool import pool

thread_pool.usable_cores = lambda: 4
small = dict.fromkeys("xy", np.random.default_rng(0).random((600, 600), np.float32))

def load(threads):
    return upcreek.load(sys.argv[1], threads=threads)

def helpers(threads):
    return sum(state[State.HELPERS] for state in pool._states if state[State.THREADS] == threads)

class Caller(threading.Thread):
    def __init__(self, threads):
        super().__init__(daemon=True)
        self.model, self.stopping, self.wrong = load(threads), False, False
        self.expected = self.model.run(small)[0]
        self.start()

    def run(self):
        while not self.stopping:
            self.wrong |= not np.array_equal(self.model.run(small)[0], self.expected)

    def stop(self):
        assert self.is_alive()
        self.stopping = True
        self.join()
        assert not self.wrong
"""


@pytest.fixture
def check(succeeds, product):
    """Runs a script on what looks like four cores, with the model of one matrix product."""
    return lambda script: succeeds(PRELUDE + textwrap.dedent(script), product)


def test_concurrent_runs_share_one_set_of_workers(check):
    check("""
        callers = [Caller(threads) for threads in (2, 3, 4, 4, 4, 4)]
        time.sleep(0.3)
        for caller in callers:
            caller.stop()
        assert len(pool._workers) == 3
        wait_until(lambda: pool.block[Pool.BUSY] == 0)
        assert not any(state[State.HELPERS] for state in pool._states)
    """)


@pytest.mark.parametrize("threads", [2, 4, 6])
def test_a_run_alone_gets_its_own_number_of_threads(check, threads):
    check(f"""
        load(7).run(small)
        wait_until(lambda: pool.block[Pool.BUSY] == 0)
        caller = Caller({threads})
        wait_until(lambda: helpers({threads}) == {threads - 1})
        assert all(helpers({threads}) < {threads} for _ in range(2000))
        caller.stop()
    """)


def test_a_run_takes_only_the_cores_that_other_callers_leave(check):
    check("""
        caller = Caller(4)
        wait_until(lambda: helpers(4) == 3)
        caller.stop()

        # Callers that are held inside the interpreter, as far as the pool can tell.
        for others in (1, 3, 5, 2, 0):
            wait_until(lambda: pool.block[Pool.BUSY] == 0)
            pool.block[Pool.BUSY], free = others, max(3 - others, 0)
            caller = Caller(4)
            wait_until(lambda: helpers(4) == free)
            assert min(helpers(4) for _ in range(2000)) <= free
            caller.stop()
            wait_until(lambda: pool.block[Pool.BUSY] == others)
            pool.block[Pool.BUSY] = 0
    """)


def test_a_caller_that_leaves_another_running_keeps_its_core_for_a_while(succeeds, convolution):
    script = """
        from upcreek.backends.cpu.runner import context

        context._seconds_until_pause = lambda: 1000
        thread_pool._RESERVED_SECONDS = 1000
        wide, narrow, tiny = load(4), load(1), np.ones((1, 4, 175, 175), np.float32)
        for model in (wide, narrow, wide, narrow):
            model.run(tiny)
            assert not pool.block[Pool.VACATED_AT]

        threading.Thread(target=wide.run, args=[np.ones((1, 4, 2000, 2000), np.float32)], daemon=True).start()
        wait_until(lambda: helpers(4) == 3)
        wait_until(lambda: narrow.run(tiny) and helpers(4) == 2)
        time.sleep(0.2)
        assert helpers(4) == 2
        pool.block[Pool.RESERVED_TICKS] = 0
        wait_until(lambda: helpers(4) == 3)
    """
    succeeds(PRELUDE + textwrap.dedent(script), convolution)


def test_workers_leave_and_rejoin_in_the_middle_of_a_kernel_call(succeeds, convolution):
    script = """
        from upcreek.backends.cpu.runner import context

        stopping = threading.Event()

        def seconds_until_pause():
            if threading.current_thread().name == "wide":
                return 1000
            if stopping.is_set():
                raise SystemExit
            return 0.05

        def start(name, threads):
            image = np.ones((1, 4, 2000, 2000), np.float32)
            threading.Thread(target=load(threads).run, args=[image], name=name, daemon=True).start()

        context._seconds_until_pause = seconds_until_pause
        start("wide", 4)
        wait_until(lambda: helpers(4) == 3)
        for others in (1, 2, 3):
            start("narrow", 1)
            wait_until(lambda: helpers(4) == 3 - others and pool.block[Pool.BUSY] == 4)
        stopping.set()
        wait_until(lambda: helpers(4) == 3)
    """
    succeeds(PRELUDE + textwrap.dedent(script), convolution)


def test_workers_wake_and_work_while_python_holds_the_gil(check):
    check("""
        from upcreek.backends.cpu.runner.native import native

        model = load(4)
        expected = model.run(small)[0]
        wait_until(lambda: pool.block[Pool.BUSY] == 0)
        word, address = ctypes.c_int64, ctypes.cast(native().interpret, ctypes.c_void_p).value
        native().interpret = ctypes.PYFUNCTYPE(word, word, word, word)(address)  # keeps the GIL
        sys.setswitchinterval(1000)
        context = context_pool._idle[4][0]
        context._scratch[:] = 0

        def a_worker_wrote_its_scratch():
            assert np.array_equal(model.run(small)[0], expected)
            return context._scratch[context.state[State.SCRATCH_SIZE] :].any()

        wait_until(a_worker_wrote_its_scratch)
        assert threading.active_count() == 1
    """)


def test_an_idle_process_uses_no_cpu(check):
    check("""
        def is_idle():
            start = time.process_time()
            time.sleep(0.2)
            return time.process_time() - start < 0.005

        load(4).run(small)
        wait_until(is_idle, 20)
    """)


def test_a_run_needs_no_new_thread(check):
    check("""
        def refuse(work):
            raise RuntimeError("can't start new thread")

        start_thread, thread_pool._start_thread = thread_pool._start_thread, lambda *_: thread_pool._NO_THREAD
        context_pool.start_thread = refuse
        model, results = load(11), []
        context_pool.lend_context(11, lambda _: results.extend(model.run(small)))  # leaves a context to be swept
        assert not pool.block[Pool.FIRST_WORKER]

        thread_pool._start_thread = start_thread
        caller = Caller(11)
        wait_until(lambda: helpers(11) == 10)
        caller.stop()
        assert np.array_equal(results[0], caller.expected)
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_a_worker_that_is_started_twice_exists_once(check):
    check("""
        model = load(4)
        model.run(small)
        threads = len(os.listdir("/proc/self/task"))
        pool._started = pool._states_served = 0
        model.run(small)
        assert pool._started == 3
        wait_until(lambda: len(os.listdir("/proc/self/task")) <= threads)
    """)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the system has no fork")
def test_a_child_forked_during_a_run_gets_workers_of_its_own(check):
    check("""
        caller = Caller(4)
        for _ in range(3):
            wait_until(lambda: helpers(4))
            if not (child := os.fork()):
                own = Caller(4)
                wait_until(lambda: helpers(4) == 3)
                own.stop()
                wait_until(lambda: pool.block[Pool.BUSY] == 0)
                os._exit(not np.array_equal(own.expected, caller.expected))
            assert os.waitpid(child, 0)[1] == 0
        caller.stop()
    """)


def test_the_process_exits_while_a_daemon_thread_runs(check):
    check("""
        Caller(4)
        wait_until(lambda: helpers(4))
    """)
