"""Threads and forks."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import upcreek
from tests.support.cases import case_folder, inputs_of, list_cases, recorded_runs
from upcreek.runtime import cores

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="the system has no fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")


@pytest.mark.parametrize("threads", [1, 3])
def test_eight_threads_get_what_serial_calls_do(digits, pictures, threads):
    model = upcreek.load(digits, threads=threads)
    serial = [model.run(batch)[0].copy() for batch in pictures]
    with ThreadPoolExecutor(8) as callers:
        # All are compared only at the end, so an output that a later call overwrote would show.
        results = list(callers.map(model.run, pictures * 20))
    for (actual,), expected in zip(results, serial * 20, strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("case", list_cases("control", "detectors", "sequences")[::9])
def test_threads_may_race_to_the_first_run(case):
    feeds, folder = [inputs_of(run) for run in recorded_runs(case)], case_folder(case)
    serial = list(map(upcreek.load(folder).run, feeds))
    with ThreadPoolExecutor(8) as callers:
        results = list(callers.map(upcreek.load(folder).run, feeds * 8))
    for actual, expected in zip(results, serial * 8, strict=True):
        np.testing.assert_equal(list(map(np.asarray, actual)), list(map(np.asarray, expected)))


def in_child(work):
    """Require a function to end without an exception in a forked child."""
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


@contextmanager
def meanwhile(work):
    done = threading.Event()

    def repeat():
        while not done.is_set():
            work()

    with ThreadPoolExecutor(1) as background:
        future = background.submit(repeat)
        try:
            yield
        finally:
            done.set()
        future.result()


@forks
def test_a_child_forked_before_after_or_during_a_run(digits, pictures):
    model, expected = upcreek.load(digits, threads=3), upcreek.load(digits, threads=3).run(pictures[0])

    def check():
        np.testing.assert_equal(model.run(pictures[0]), expected)

    in_child(check)
    check()
    in_child(check)
    with meanwhile(check):
        for _ in range(10):
            in_child(check)


@forks
def test_a_child_forked_while_another_thread_compiles(digits, pictures, monkeypatch):
    monkeypatch.setenv("UPCREEK_CACHE", os.devnull)

    def load_and_run():
        assert len(upcreek.load(digits).run(pictures[0])[0]) == len(pictures[0])

    with meanwhile(load_and_run):
        for _ in range(3):
            in_child(load_and_run)


QUOTAS = {
    "a container": ("0::/", {"cpu.max": "150000 100000"}, 2),
    "no quota": ("0::/", {"cpu.max": "max 100000"}, 6),
    "more than the affinity": ("0::/", {"cpu.max": "900000 100000"}, 6),
    "a service in a slice": ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
    "version 1": ("3:cpu,cpuacct:/docker/a", {"cpu/cpu.cfs_quota_us": "5000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    "version 1, no quota": ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 6),
}


@pytest.mark.parametrize(("membership", "files", "expected"), QUOTAS.values(), ids=QUOTAS)
def test_the_default_threads_follow_affinity_and_quota(tmp_path, monkeypatch, membership, files, expected):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cores, "_GROUPS", tmp_path)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(6)), raising=False)
    assert cores.usable_cores() == expected
