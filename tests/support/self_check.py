"""Checks the compiler against itself: one random graph must give one result, however it is compiled."""

import os
from typing import NamedTuple
from unittest import mock

import numpy as np

from tests.support.compare import TOLERANCE, assert_matches, typical_or_one
from tests.support.fences import fenced
from tests.support.graphs import Runner
from tests.support.kernels import ISAS, guarded, spoiled
from tests.support.random_graphs import RandomGraph
from upcreek.backends import open_backends
from upcreek.backends.cpu.native.targets import SETTING
from upcreek.errors import InputError
from upcreek.passes import optimize
from upcreek.runtime import Options

THREADS = (1, 2, 5)


class Setting(NamedTuple):
    isa: str
    threads: int
    optimized: bool


def settings(seed):
    """Three that between them have each instruction set and thread count, and passes on and off. Seeds mix them."""
    return [Setting(ISAS[(seed + i) % len(ISAS)], THREADS[(seed // 3 + i) % 3], (seed + i) % 2 == 0) for i in range(3)]


def check(seed, count=3):
    """Compare `reference` with passes on and off, and `cpu` with `reference` under the first `count` settings."""
    made = RandomGraph(seed)
    graphs = {False: made.graph, True: optimize(made.graph.copy())}
    clean = [made.arrays(run) for run in range(len(made.runs))]
    # Rewrites may turn one kind of overflow into another, so these are compared only between devices.
    odd = [[spoiled(x, 0.004) if x.dtype.kind == "f" else x for x in arrays] for arrays in clean[:2]]
    feeds, expected = clean + odd, {}
    for optimized, graph in graphs.items():
        reference = Runner(graph)
        expected[optimized] = [_outcome(reference, arrays) for arrays in feeds]
    for run in range(len(clean)):
        if expected[False][run] is not None:  # a refusal may be optimised away
            _compare(expected[True][run], expected[False][run], f"run {run} on reference with passes")
    at_start = seed % 5 == 4
    for setting in settings(seed)[:count]:
        with fenced(at_start), mock.patch.dict(os.environ, {SETTING: setting.isa}):
            backends = open_backends("cpu", Options(threads=setting.threads))[:1]
            cpu = Runner(graphs[setting.optimized], backends, fallback=False)
            for run, (arrays, wanted) in enumerate(zip(feeds, expected[setting.optimized])):
                _compare(
                    _outcome(cpu, [guarded(x, at_start=at_start) for x in arrays]), wanted, f"run {run}, {setting}"
                )


def check_device(seed, device):
    """Compare a device, given every node that it takes, with `reference`."""
    made = RandomGraph(seed)
    graph = optimize(made.graph.copy()) if seed % 2 else made.graph
    first, *_, last = open_backends(device, Options(threads=1 + seed % 3, smallest_segment=1))
    reference, offloaded = Runner(graph, [last]), Runner(graph, [first, last])
    for run in range(len(made.runs)):
        arrays = made.arrays(run)
        _compare(_outcome(offloaded, arrays), _outcome(reference, arrays), f"run {run} on {device}")


def _outcome(runner, arrays):
    """The outputs, or None if the inputs are refused."""
    try:
        return runner(arrays)
    except InputError:
        return None


def _compare(outputs, expected, label):
    assert (outputs is None) == (expected is None), f"{label}: only one side refuses the inputs"
    for position, (actual, wanted) in enumerate(zip(outputs or (), expected or (), strict=True)):
        # The values inside a graph are about 1, and so their rounding errors stay where a result cancels.
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0.01)
        tolerance = TOLERANCE / min(largest, 1)
        assert_matches(actual, wanted, tolerance, scale=typical_or_one, label=f"{label}: output {position}")
