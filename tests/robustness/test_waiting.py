"""Compiling or downloading one model holds up no other model, no run with a timeout and no fork."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import upcreek
from tests.support.scaler import factor_of, write_scaler
from upcreek.backends.cpu.kernel import Kernel
from upcreek.runtime import cache

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="the system has no fork")


@pytest.fixture
def stalled(empty_cache, monkeypatch):
    """Call it to make the next kernel that is generated wait. It gives the events (reached, released)."""
    reached, released, code = threading.Event(), threading.Event(), Kernel.code

    def wait(*arguments):
        if not reached.is_set():
            reached.set()
            assert released.wait(120)
        return code(*arguments)

    yield lambda: monkeypatch.setattr(Kernel, "code", wait) or (reached, released)
    released.set()


def test_a_model_loads_and_runs_while_another_is_compiled(digits, tmp_path, stalled):
    reached, released = stalled()
    with ThreadPoolExecutor(1) as background:
        slow = background.submit(upcreek.load, digits)
        assert reached.wait(120)
        assert factor_of(upcreek.load(write_scaler(tmp_path / "scaler", 3))) == 3
        assert not slow.done()
        released.set()
        assert slow.result().inputs


def test_a_run_gives_up_on_a_new_plan_which_is_then_finished(tmp_path, stalled):
    model = upcreek.load(write_scaler(tmp_path / "scaler", 3))
    reached, released = stalled()
    model._plans.plans, model._plans._cache._prefix = (), None
    for entry in cache.folder().glob("kernel*"):
        entry.unlink()
    with pytest.raises(upcreek.DeadlineError):
        model.run([1.0], timeout=0.05)
    assert reached.wait(120)
    threads = set(sys._current_frames())
    for _ in range(20):
        with pytest.raises(upcreek.DeadlineError):
            model.run([1.0], timeout=0.001)
    assert set(sys._current_frames()) <= threads
    released.set()
    assert model.run([1.0], timeout=120)[0] == 4
    assert len(model._plans.plans) == 1


@forks
def test_a_child_forked_just_after_a_timeout_exits(digits, python):
    script = """
        import contextlib, os, sys, numpy, upcreek
        model = upcreek.load(sys.argv[1])
        with contextlib.suppress(upcreek.DeadlineError):
            model.run(numpy.ones((1, 1, 29, 29)), timeout=0)
        if child := os.fork():
            print(os.waitpid(child, 0)[1])
    """
    assert python(script, digits).communicate(timeout=120)[0] == "0\n"


def test_a_cold_load_on_several_threads_after_gevent_has_patched(digits, python, empty_cache):
    script = """
        import gevent.monkey
        gevent.monkey.patch_all()
        import sys, upcreek
        from upcreek.backends.cpu.native import compiler
        compiler.usable_cores = lambda: 4
        print(upcreek.load(sys.argv[1]).inputs[0].name)
    """
    assert python(script, digits).communicate(timeout=120)[0] == "image\n"


@forks
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_a_fork_does_not_wait_for_a_download(digits, monkeypatch):
    reached, released = threading.Event(), threading.Event()
    monkeypatch.setattr("upcreek.formats.hub.download", lambda _: reached.set() or (released.wait(120) and digits))
    with ThreadPoolExecutor(1) as background:
        loading = background.submit(upcreek.load, "hf://owner/name")
        assert reached.wait(120)
        os.waitpid(os.fork() or os._exit(0), 0)
        assert not loading.done()
        released.set()
        assert loading.result().inputs


@forks
def test_a_child_forked_while_another_thread_is_inside_llvm(digits, python):
    script = """
        import os, signal, sys, threading, time, upcreek, llvmlite.binding as llvm
        upcreek.load(sys.argv[1])
        inside = threading.Event()
        def finalize():
            with llvm.ffi.lib._lock:
                inside.set()
                time.sleep(0.2)
        threading.Thread(target=finalize).start()
        inside.wait()
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(not upcreek.load(sys.argv[1]))
        print(os.waitpid(child, 0)[1])
    """
    assert python(script, digits).communicate(timeout=120)[0] == "0\n"


def test_a_refusal_while_compiling_reaches_a_run_with_a_timeout(digits):
    with pytest.raises(upcreek.InputError, match="Input 'image' is"):
        upcreek.load(digits).run(np.ones((1, 5, 28, 28)), timeout=120)
