"""How much of each workload could spread over more threads than this machine has, by the bytecode's own work counts."""

from functools import partial

import upcreek
from benchmarks.models import find_model
from benchmarks.processes import Settings
from benchmarks.report import Table
from benchmarks.workloads import STANDARD
from upcreek.backends.cpu.profile import profile

THREADS = 16


def spread(settings: Settings) -> Table:
    """Nothing is timed, so memory bandwidth and the cost of each barrier are left out."""
    columns = ["Workload", "Work in kernels that keep 12 or more busy", "Speed-up over one thread, at best"]
    table = Table(f"An estimate for {THREADS} threads", columns)
    for name, workload in STANDARD.items():
        with table.noting(name, needed=True):
            folder = find_model(workload.model, settings.models)
            model, entries = upcreek.load(folder, threads=THREADS), []
            for feed in workload.calls(folder, 0):
                entries += profile(partial(model.run, feed.for_upcreek()), 1)
            total = sum(entry.cycles for entry in entries)
            shared = sum(entry.cycles for entry in entries if entry.cycles >= 12 * entry.busiest_cycles)
            table.add(name, f"{shared / total:.0%}", f"{total / sum(entry.busiest_cycles for entry in entries):.1f}")
    return table
