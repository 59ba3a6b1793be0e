"""What the bytecode's own work counts say: how near a workload runs to the peak, and how it would use more threads."""

import statistics
from collections.abc import Callable

import upcreek
from benchmarks.models import find_model
from benchmarks.processes import Settings
from benchmarks.report import Table, figure
from benchmarks.worker import time_runs
from benchmarks.workloads import LEFT_OUT_OF_MEAN, ONNX_ONLY, STANDARD, WORKLOADS
from upcreek.backends.cpu.profile import peaks, profile

THREADS = 16
_SECONDS_A_ROUND = 0.3


def peak(settings: Settings) -> Table:
    """The peak is measured again in each round, since the machine's speed drifts."""
    table = Table("Arithmetic in whole runs", ["Workload", "GFLOP", "Share of the processor's peak"])
    for name in (name for name in STANDARD | ONNX_ONLY if name not in LEFT_OUT_OF_MEAN):
        with table.noting(name, needed=True):
            run = _loaded(name, settings, settings.threads)
            flops = sum(entry.flops for entry in profile(run, 1))
            shares = [flops / peaks(settings.threads)[0] / _seconds(run) for _ in range(settings.rounds)]
            table.add(name, figure(flops / 1e9), f"{statistics.median(shares):.0%}")
    return table


def spread(settings: Settings) -> Table:
    """Nothing is timed, so memory bandwidth and the cost of each barrier are left out."""
    columns = ["Workload", "Work in kernels that keep 12 or more busy", "Speed-up over one thread, at best"]
    table = Table(f"An estimate for {THREADS} threads", columns)
    for name in STANDARD:
        with table.noting(name, needed=True):
            entries = profile(_loaded(name, settings, THREADS), 1)
            total = sum(entry.cycles for entry in entries)
            shared = sum(entry.cycles for entry in entries if entry.cycles >= 12 * entry.busiest_cycles)
            table.add(name, f"{shared / total:.0%}", f"{total / sum(entry.busiest_cycles for entry in entries):.1f}")
    return table


def _loaded(name: str, settings: Settings, threads: int) -> Callable[[], object]:
    """A function that makes all the calls of a workload."""
    workload = WORKLOADS[name]
    folder = find_model(workload.model, settings.models)
    model, calls = upcreek.load(folder, threads=threads), [feed.for_upcreek() for feed in workload.calls(folder, 0)]
    return lambda: [model.run(inputs) for inputs in calls]


def _seconds(run: Callable[[], object]) -> float:
    return statistics.median(time_runs(run, 1, _SECONDS_A_ROUND))
