"""The main table: every workload on every engine, with outputs checked first and engines taking turns."""

import statistics
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.engines import JUDGE, ONNX_JUDGE, OURS, Engine, Feed
from benchmarks.models import Unavailable, find_model
from benchmarks.processes import Process, Settings
from benchmarks.report import Table, figure
from benchmarks.workloads import EXTRA, LEFT_OUT_OF_MEAN, ONNX_ONLY, STANDARD, WITH_ONNX_COPY, WORKLOADS, Workload
from tests.support.compare import assert_matches, typical_or_one

Check = Callable[[Engine, list[np.ndarray], list[np.ndarray], Workload], None]
"""Takes an engine's outputs and the expected ones, and raises Unavailable to leave the engine out."""


def compare(names: list[str], settings: Settings) -> Table:
    table = Table(
        "Milliseconds for each workload",
        ["Workload", *(engine.title for engine in settings.engines), "Fastest peer / upcreek"],
    )
    for group in (STANDARD, ONNX_ONLY, EXTRA):
        ratios = []
        chosen = [name for name in names if name in group]
        for name in chosen:
            seconds = {}
            with table.noting(name):
                seconds = time_workload(name, settings, table, _check)
            peers = [value for engine, value in seconds.items() if engine != OURS]
            ratio = min(peers) / seconds[OURS] if peers and OURS in seconds else None
            ratios += [ratio] if ratio and name not in LEFT_OUT_OF_MEAN else []
            cells = [figure(1000 * seconds[engine]) if engine in seconds else "-" for engine in settings.engines]
            table.add(name, *cells, f"{ratio:.2f}" if ratio else "-")
            table.complete &= OURS in seconds or OURS not in settings.engines
        if len(chosen) > 1 and ratios:
            left_out = "".join(f", without {name}" for name in chosen if name in LEFT_OUT_OF_MEAN)
            label = f"**Geometric mean of {len(ratios)}{left_out}**"
            table.add(label, *[""] * len(settings.engines), f"**{statistics.geometric_mean(ratios):.2f}**")
    return table


def onnx_copies(settings: Settings) -> Table:
    copy = OURS._replace(title="paddle2onnx's copy", formats=("onnx",))
    table = Table("Milliseconds in upcreek for each form of a model", ["Workload", "Paddle's", copy.title, "Ratio"])
    for name in WITH_ONNX_COPY:
        with table.noting(name, needed=True):
            seconds = time_workload(name, replace(settings, engines=[OURS, copy]), table, _check)
            table.complete &= len(seconds) == 2
            if len(seconds) == 2:
                table.add(name, *(figure(1000 * x) for x in seconds.values()), f"{seconds[copy] / seconds[OURS]:.2f}")
    return table


def time_workload(name: str, settings: Settings, table: Table, check: Check) -> dict[Engine, float]:
    """The median seconds of each engine whose outputs pass the check."""
    workload = WORKLOADS[name]
    folder = find_model(workload.model, settings.models)
    warm_up = workload.calls(folder, 0)
    expected = _expected(folder, warm_up[0], settings)
    with ExitStack() as stack:
        processes = {}
        for engine in settings.engines:
            with table.noting(f"{engine.title} on {name}"):
                if warm_up[0].offsets and not engine.ragged:
                    raise Unavailable("it takes no ragged inputs")
                process = stack.enter_context(Process(engine, folder, settings))
                check(engine, process.outputs(warm_up[0]), expected, workload)
                process.once(warm_up)
                processes[engine] = process
        times: dict[Engine, list[float]] = {engine: [] for engine in processes}
        for round_ in range(1, settings.rounds + 1):
            feeds = workload.calls(folder, round_)
            for engine, process in processes.items():
                with table.noting(f"{engine.title} on {name}"):
                    times[engine].append(process.warm(feeds) if workload.repeats else process.once(feeds))
    return {engine: statistics.median(values) for engine, values in times.items() if len(values) == settings.rounds}


def _expected(folder: Path, feed: Feed, settings: Settings) -> list[np.ndarray]:
    with Process(JUDGE if folder.is_dir() else ONNX_JUDGE, folder, settings) as judge:
        return judge.outputs(feed)


def _check(engine: Engine, outputs: list[np.ndarray], expected: list[np.ndarray], workload: Workload) -> None:
    if len(outputs) != len(expected):
        raise Unavailable(f"it gives {len(outputs)} outputs instead of {len(expected)}")
    for index, (actual, wanted) in enumerate(zip(outputs, expected)):
        try:
            # Some engines compute a sigmoid as 1/2 plus a polynomial, so its small values have no correct digit.
            assert_matches(
                actual,
                wanted,
                workload.tolerance,
                scale=typical_or_one,
                label=f"output {index}",
                unordered=index in workload.unordered,
            )
        except AssertionError as error:
            raise Unavailable(f"its answer is wrong: {error}") from error
