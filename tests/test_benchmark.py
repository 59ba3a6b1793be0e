"""The benchmark's own rules. Copies of upcreek play the peers, so none is installed."""

import os
import sys

import numpy as np
import pytest

from benchmarks import speed
from benchmarks.engines import OURS, Engine, Feed, load_upcreek
from benchmarks.models import ROOT
from benchmarks.processes import Settings
from benchmarks.workloads import WORKLOADS, Workload, new_lines

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark runs on Linux")


def load_wrong(*model):
    run = load_upcreek(*model)
    return lambda feed: [1.01 * output for output in run(feed)]


def load_crashing(*_):
    os._exit(7)


@pytest.mark.slow
def test_only_engines_with_the_right_answer_are_timed(monkeypatch):
    digits = Workload("model", lambda _: [Feed({"image": np.ones((2, 1, 28, 28), "float32")})])
    monkeypatch.setitem(WORKLOADS, "cls", digits)
    monkeypatch.setattr(speed, "JUDGE", OURS)
    loads = {"right": load_upcreek, "wrong": load_wrong, "crashing": load_crashing}
    engines = [OURS, *(Engine(title, "upcreek", None, load) for title, load in loads.items())]

    table = speed.compare(["cls"], Settings(engines, threads=1, rounds=1, models=ROOT / "examples/digits"))

    assert [[cell != "-" for cell in row[1:]] for row in table.rows] == [[True, True, False, False, True]]
    assert "its answer is wrong" in table.notes["wrong on cls"]
    assert "status 7" in table.notes["crashing on cls"]
    assert table.complete


def test_each_round_has_widths_that_no_earlier_one_had():
    widths = [feed.arrays["x"].shape[3] for round_ in range(6) for feed in new_lines(round_)]
    assert len(set(widths)) == 6 * 24
