"""Costs that the main table does not show: new shapes, start-up, memory, and growth with the input."""

import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from benchmarks.engines import ENGINES, OURS, Engine, Feed
from benchmarks.models import Unavailable, find_model
from benchmarks.processes import Process, Settings
from benchmarks.report import Table, figure
from benchmarks.workloads import new_lines, picture, sentences, text, tokens

# Each model with a small input and a large one, and how much more arithmetic the large one takes.
GROWTH = {
    "det, 320x512 to 1600x1024 pixels": ("ppocrv4_det", text(1, 320, 512), text(1, 1600, 1024), 10),
    "rec, 6 to 60 lines": ("ppocrv4_rec", text(6, 48, 320), text(60, 48, 320), 10),
    # Its attention grows with the square of the width, from under 1% of the arithmetic to 6%.
    "rec, a line of 2,000 to 20,000 pixels": ("ppocrv4_rec", text(1, 48, 2000), text(1, 48, 20000), 10.6),
    "lac, 32 to 320 sentences": ("lac_lac", sentences(), sentences(10), 10),
    # A token costs 24 * 768 operations a channel in the dense layers, and 4 for each token that it attends to.
    "bert, 48 to 480 tokens": ("bert_base", tokens(48), tokens(480), 10 * (24 * 768 + 4 * 480) / (24 * 768 + 4 * 48)),
}
STARTS = {"ppocrv4_rec": text(1, 48, 320), "bert_base": tokens(128)}


def widths(settings: Settings) -> Table:
    table = Table("Milliseconds for 24 lines on ppocrv4_rec", ["Engine", "New widths", "The same again", "Ratio"])
    folder = find_model("ppocrv4_rec", settings.models)
    for engine in settings.engines:
        with table.noting(engine.title, needed=engine == OURS), Process(engine, folder, settings) as process:
            process.once(new_lines(0))
            rounds = map(new_lines, range(1, settings.rounds + 1))
            pairs = [(process.once(lines), process.once(lines)) for lines in rounds]
            medians = [figure(1000 * statistics.median(times)) for times in zip(*pairs)]
            table.add(engine.title, *medians, f"{statistics.median(new / again for new, again in pairs):.3f}")
    return table


def startup(settings: Settings) -> Table:
    columns = ["Model", "Engine", "Milliseconds", "Over ONNX Runtime's"]
    table = Table("From starting Python to the first result", columns)
    for model, feeds in STARTS.items():
        folder, (feed,), times = find_model(model, settings.models), feeds(0), defaultdict(list)
        with tempfile.TemporaryDirectory() as caches:
            for round_ in range(settings.rounds + 1):
                for label, engine, variables in _starts(settings, caches):
                    with (
                        table.noting(label, needed=engine == OURS),
                        Process(engine, folder, settings, **variables) as process,
                    ):
                        process.outputs(feed)
                        # The first round only writes bytecode and fills caches.
                        if round_:
                            times[label].append(time.perf_counter() - process.started)
        medians = {label: statistics.median(values) for label, values in times.items()}
        for label, seconds in medians.items():
            table.add(model, label, figure(1000 * seconds), _ratio(seconds, medians.get(ENGINES["onnxruntime"].title)))
    return table


def weights(settings: Settings) -> Table:
    title = "Resident MiB of ResNet-50, which has 97 MiB of weights, and then after a size that it does not declare"
    table = Table(title, ["Engine", "224x224", "And 256x256", "Ratio"])
    folder = find_model("resnet50", settings.models)
    (usual,), (other,) = (picture(side)(0) for side in (224, 256))
    with tempfile.TemporaryDirectory() as caches:
        if OURS in settings.engines:
            _fill_cache(folder, usual, settings, UPCREEK_CACHE=caches)
        for label, engine, variables in _starts(settings, caches):
            with table.noting(label, needed=engine == OURS), Process(engine, folder, settings, **variables) as process:
                process.outputs(usual)
                before, second_size = process.resident_megabytes(), ("-", "-")
                with suppress(Unavailable):  # an engine may hold to the declared size
                    process.outputs(other)
                    after = process.resident_megabytes()
                    second_size = figure(after), _ratio(after, before)
                table.add(label, figure(before), *second_size)
    return table


def memory(settings: Settings) -> Table:
    title = "Peak resident memory over three runs of ppocrv4_det on 1x3x1600x1600"
    table = Table(title, ["Engine", "MiB", "Over the leanest peer's"])
    folder = find_model("ppocrv4_det", settings.models)
    feeds = 3 * text(1, 1600, 1600)(0)
    peaks, peers = {}, []
    with tempfile.TemporaryDirectory() as caches:
        if OURS in settings.engines:
            _fill_cache(folder, feeds[0], settings, UPCREEK_CACHE=caches)
        for label, engine, variables in _starts(settings, caches):
            with table.noting(label, needed=engine == OURS), Process(engine, folder, settings, **variables) as process:
                process.once(feeds)
                peaks[label] = process.peak_megabytes()
                peers += [] if engine == OURS else [peaks[label]]
    for label, peak in peaks.items():
        table.add(label, figure(peak), _ratio(peak, min(peers, default=None)))
    return table


def growth(settings: Settings) -> Table:
    columns = ["Workload", "Arithmetic", "Milliseconds", "Time", "Peak MiB", "Memory"]
    table = Table("How upcreek's costs grow with ten times the input", columns)
    for title, (model, small, large, arithmetic) in GROWTH.items():
        with table.noting(title, needed=True), ExitStack() as stack:
            folder = find_model(model, settings.models)
            _fill_cache(folder, small(0)[0], settings)
            sizes = [(stack.enter_context(Process(OURS, folder, settings)), feeds(0)) for feeds in (small, large)]
            rounds = [[process.warm(feeds) for process, feeds in sizes] for _ in range(settings.rounds)]
            milliseconds = [1000 * statistics.median(times) for times in zip(*rounds)]
            peaks = [process.peak_megabytes() for process, _ in sizes]
            table.add(title, f"{arithmetic:.1f}x", *_change(*milliseconds), *_change(*peaks))
    return table


def _starts(settings: Settings, caches: str) -> Iterator[tuple[str, Engine, dict[str, str]]]:
    """Each engine with a label and its variables. upcreek comes twice: with `caches`, and with an empty cache."""
    for engine in settings.engines:
        if engine == OURS:
            yield "upcreek, cache warm", engine, {"UPCREEK_CACHE": caches}
            with tempfile.TemporaryDirectory() as empty:
                yield "upcreek, cache empty", engine, {"UPCREEK_CACHE": empty}
        else:
            yield engine.title, engine, {}


def _fill_cache(folder: Path, feed: Feed, settings: Settings, **variables: str) -> None:
    """Compile the model in a process of its own, so that LLVM's memory counts in no other."""
    with Process(OURS, folder, settings, **variables) as process:
        process.outputs(feed)


def _ratio(value: float, other: float | None) -> str:
    return f"{value / other:.2f}" if other else "-"


def _change(before: float, after: float) -> tuple[str, str]:
    return f"{figure(before)} to {figure(after)}", f"{after / before:.1f}x"


COSTS = {"widths": widths, "startup": startup, "memory": memory, "weights": weights, "growth": growth}
