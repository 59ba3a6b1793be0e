"""upcreek in each precision beside the peers at their defaults and in int8, with each one's distance from Paddle.

The leads are over the fastest peer at its default.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.engines import ENGINES, OURS, Engine, load_openvino, load_upcreek
from benchmarks.processes import Settings
from benchmarks.quantizers import QUANTIZED
from benchmarks.report import Table, figure
from benchmarks.speed import time_workload
from benchmarks.workloads import Workload

NAMES = ("det", "rec", "det6", "rec6", "picodet", "resnet50", "mobilenetv3", "bert")
REDUCED = [
    OURS._replace(title=f"upcreek {name}", load=partial(load_upcreek, precision=name)) for name in ("bf16", "int8")
]
DEFAULTS = {ENGINES["openvino"]: ENGINES["openvino"]._replace(load=partial(load_openvino, fp32=False))}


def precisions(settings: Settings) -> Table:
    peers = [DEFAULTS.get(engine, engine) for engine in settings.engines if engine != OURS]
    engines = [OURS, *REDUCED, *peers, *(QUANTIZED[peer.package] for peer in peers if peer.package in QUANTIZED)]
    title = "Milliseconds in reduced precision and at the peers' defaults, and the relative error of the first output"
    table = Table(title, ["Workload", *(engine.title for engine in engines), "Lead in bf16", "Lead in int8"])
    errors = {}

    def measure_error(
        engine: Engine, outputs: list[np.ndarray], expected: list[np.ndarray], workload: Workload
    ) -> None:
        actual, wanted = (
            np.sort(arrays[0], 0) if 0 in workload.unordered else arrays[0] for arrays in (outputs, expected)
        )
        is_alike = actual.shape == wanted.shape
        errors[engine] = (
            f"{np.linalg.norm(actual - wanted) / np.linalg.norm(wanted):.2%}" if is_alike else "another shape"
        )

    for name in NAMES:
        with table.noting(name, needed=True):
            seconds = time_workload(name, replace(settings, engines=engines), table, measure_error)
            cells = [f"{figure(1000 * seconds[e])} ({errors[e]})" if e in seconds else "-" for e in engines]
            fastest = min((seconds[peer] for peer in peers if peer in seconds), default=None)
            table.add(
                name, *cells, *(f"{fastest / seconds[e]:.2f}" if fastest and e in seconds else "-" for e in REDUCED)
            )
            table.complete &= seconds.keys() >= {OURS, *REDUCED}
    return table
