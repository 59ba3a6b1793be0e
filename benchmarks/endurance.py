"""What a long-running service sees of upcreek. Each trial has a fresh process, and compares it with itself."""

import gc
import multiprocessing
import os
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import upcreek
from benchmarks.models import ROOT, find_model
from benchmarks.processes import Settings, megabytes
from benchmarks.report import Table, figure

SPAWN = multiprocessing.get_context("spawn")
COLUMNS = ["Trial", "Before", "After", "Ratio"]
CALLS, LOADS, CROWD, BUSY_SECONDS = 5000, 1000, 8, 5

Change = tuple[str, float, float]


def soak(settings: Settings) -> Table:
    return _changes("Ever new shapes on ppocrv4_rec", _soak, find_model("ppocrv4_rec", settings.models), settings)


def churn(settings: Settings) -> Table:
    return _changes(f"{LOADS} loads and drops of the digit reader", _churn, ROOT / "examples/digits/model", settings)


def spike(settings: Settings) -> Table:
    return _changes("One huge input to ppocrv4_det", _spike, find_model("ppocrv4_det", settings.models), settings)


def crowd(settings: Settings) -> Table:
    table, folder = Table("Busy processes on ppocr_cls", COLUMNS), find_model("ppocr_cls", settings.models)
    rates = []
    for count in (1, CROWD):
        with SPAWN.Manager() as manager, ProcessPoolExecutor(count, SPAWN) as pool:
            start = manager.Barrier(count)
            rates.append(sum(pool.map(_rate, *([item] * count for item in (folder, settings.threads, start)))))
    _add(table, (f"Calls a second in all, by one process and by {CROWD}", *rates))
    return table


def _changes(title: str, trial: Callable[[Path, int], list[Change]], folder: Path, settings: Settings) -> Table:
    table = Table(title, COLUMNS)
    with ProcessPoolExecutor(1, SPAWN) as pool:
        for change in pool.submit(trial, folder, settings.threads).result():
            _add(table, change)
    return table


def _add(table: Table, change: Change) -> None:
    label, *amounts = change
    cells = [str(amount) if isinstance(amount, int) else figure(amount) for amount in amounts]
    table.add(label, *cells, f"{amounts[1] / amounts[0]:.2f}")


def _soak(folder: Path, threads: int) -> list[Change]:
    model = upcreek.load(folder, threads=threads)
    *shapes, largest = [(batch, 3, 48, width) for batch in range(1, 6) for width in range(16, 17 + CALLS // 5)]
    model.run(_picture(*largest))
    before = _resident()
    for shape in np.random.default_rng(0).permutation(shapes)[:CALLS]:
        model.run(_picture(*shape))
    return [(f"Resident MiB after the largest, and after {CALLS} others", before, _resident())]


def _churn(folder: Path, threads: int) -> list[Change]:
    readings = []
    for count in (20, LOADS):
        for _ in range(count):
            upcreek.load(folder, threads=threads).run(_picture(64, 1, 28, 28))
        gc.collect()
        readings.append([_resident(), _executable(), *(len(os.listdir(f"/proc/self/{n}")) for n in ("task", "fd"))])
    return list(zip(["Resident MiB", "Executable MiB", "Threads", "Open files"], *readings))


def _spike(folder: Path, threads: int) -> list[Change]:
    model, usual, huge = upcreek.load(folder, threads=threads), _picture(1, 3, 640, 640), _picture(1, 3, 4000, 4000)
    model.run(usual)
    before = _resident()
    model.run(huge)
    at_once = _resident()
    for _ in range(40):
        model.run(usual)
    later = _resident()
    model.run(huge)
    start = time.process_time()
    model.run(usual)
    busy = time.process_time()
    time.sleep(12)
    return [
        ("Resident MiB before 4000x4000, and just after", before, at_once),
        ("The same, 40 usual calls later", before, later),
        ("The same, 12 idle seconds later", before, _resident()),
        ("CPU milliseconds of a usual call, and of those seconds", 1e3 * (busy - start), 1e3 * _since(busy)),
    ]


def _rate(folder: Path, threads: int, start: Any) -> float:
    model, lines, calls = upcreek.load(folder, threads=threads), _picture(6, 3, 48, 192), 0
    model.run(lines)
    start.wait()
    began = time.perf_counter()
    while (elapsed := time.perf_counter() - began) < BUSY_SECONDS:
        model.run(lines)
        calls += 1
    return calls / elapsed


def _picture(*shape: int) -> np.ndarray:
    return np.full(shape, 0.5, np.float32)


def _since(processor_time: float) -> float:
    return time.process_time() - processor_time


def _resident() -> float:
    return megabytes("VmRSS")


def _executable() -> float:
    spans = re.findall(r"^(\w+)-(\w+) ..x", Path("/proc/self/maps").read_text(), re.MULTILINE)
    return sum(int(end, 16) - int(start, 16) for start, end in spans) / (1 << 20)


ENDURANCE = {"soak": soak, "churn": churn, "spike": spike, "crowd": crowd}
