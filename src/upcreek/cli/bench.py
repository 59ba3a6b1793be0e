"""`upcreek bench`."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
import typer

import upcreek
from upcreek.cli.arrays import read_inputs
from upcreek.cli.comparing import compare_precisions, print_comparison
from upcreek.cli.parameters import AsJson, Device, Inputs, ModelPath, Precision, Seed, Threads
from upcreek.cli.pictures import Preparation
from upcreek.cli.text import print_json, print_table, progress

_WARM_UP_RUNS = 2
_KERNEL_KEYS = ("title", "origins", "calls", "seconds", "flops", "bytes")


def bench(
    model: ModelPath,
    inputs: Inputs = None,
    shape: Annotated[
        list[str] | None, typer.Option(metavar="[NAME=]1x3x48x320", help="Make up an input of this shape.")
    ] = None,
    runs: Annotated[int, typer.Option(min=1, help="How many runs to time.")] = 20,
    profile: Annotated[bool, typer.Option("--profile", help="Also show where the cpu device spends its time.")] = False,
    compare: Annotated[
        bool, typer.Option("--compare", help="Time each precision, and show how far it is from fp32.")
    ] = False,
    as_json: AsJson = False,
    device: Device = "cpu",
    threads: Threads = None,
    precision: Precision = "fp32",
    seed: Seed = None,
) -> None:
    """Time a model, on inputs from files or on made-up ones.

    Made-up floats are random and made-up integers are 1. They have the shape that the model declares, unless
    --shape gives one. A profile lists each kernel in the order that they run, beside this machine's measured peaks.

    \b
    Examples:
      upcreek bench ppocrv4_det --shape 1x3x640x640 --profile
      upcreek bench lac sentences.npz --threads 1
      upcreek bench ppocrv4_rec line.npy --compare
    """
    if inputs and shape:
        raise upcreek.InputError("give the inputs as files or by --shape, not both")
    if compare:
        if profile or precision != "fp32":
            raise upcreek.InputError("--compare tries every precision, so it takes neither --precision nor --profile")
        load = partial(upcreek.load, model, device=device, threads=threads, seed=seed or 0)
        rows = compare_precisions(load, device, partial(_feed, inputs, shape), runs)
        if as_json:
            print_json({"precisions": rows})
        else:
            print_comparison(rows)
        return
    with progress(f"Loading {model}"):
        start = time.perf_counter()
        loaded = upcreek.load(model, device=device, threads=threads, precision=precision, seed=seed)
        report: dict[str, Any] = {"load_seconds": time.perf_counter() - start}
    run = partial(loaded.run, _feed(inputs, shape, loaded))
    first, *times = [_seconds(run) for _ in range(_WARM_UP_RUNS + runs)]
    times = times[-runs:]
    report |= {"first_seconds": first, "median_seconds": statistics.median(times), "best_seconds": min(times)}
    if profile:
        report |= _profile(run, runs, threads)
    if as_json:
        print_json(report)
        return
    if profile:
        _print_profile(report)
    labels = {"load": "load", "first": "first run", "median": f"median of {runs} runs", "best": "best"}
    print(", ".join(f"{label} {1e3 * report[f'{key}_seconds']:.3f} ms" for key, label in labels.items()))


def _feed(files: Sequence[str] | None, shapes: Sequence[str] | None, model: upcreek.Model) -> dict[str, Any]:
    return read_inputs(files, model.inputs, Preparation()) if files else _made_up(model.inputs, shapes or [])


def _seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _made_up(declared: Sequence[upcreek.TensorInfo], options: Sequence[str]) -> dict[str, Any]:
    shapes: dict[str, Any] = {info.name: info.shape for info in declared}
    unnamed = iter(list(shapes))
    for option in options:
        name, _, sizes = option.rpartition("=")
        name, parts = name or next(unnamed, ""), sizes.lower().replace(",", "x").split("x")
        if name not in shapes or not all(part.strip().isdecimal() for part in parts):
            raise upcreek.InputError(f"--shape {option}: write NAME=1x3x48x320, for one of {', '.join(shapes)}")
        shapes[name] = tuple(map(int, parts))
    feed, random = {}, np.random.default_rng(0)
    for info in declared:
        if (shape := shapes[info.name]) is None or None in shape or info.levels:
            remedy = "a .npz file with its offsets" if info.levels else f"--shape {info.name}=AxB... or a file"
            raise upcreek.InputError(f"the model leaves the size of {info.name} open: give {remedy}")
        dtype = info.dtype or np.dtype(np.float32)
        feed[info.name] = (random.random(shape) if dtype.kind == "f" else np.ones(shape)).astype(dtype)
    return feed


def _profile(run: Callable[[], object], runs: int, threads: int | None) -> dict[str, Any]:
    from upcreek.backends.cpu.profile import peaks, profile
    from upcreek.runtime.cores import usable_cores

    kernels = [{key: getattr(entry, key) for key in _KERNEL_KEYS} for entry in profile(run, runs)]
    flops, bytes_ = peaks(threads or usable_cores())
    return {"kernels": kernels, "peak_flops_per_second": flops, "peak_bytes_per_second": bytes_}


def _print_profile(report: dict[str, Any]) -> None:
    kernels, peak = report["kernels"], report["peak_flops_per_second"]
    whole = {key: sum(kernel[key] for kernel in kernels) for key in ("calls", "seconds", "flops", "bytes")}

    def row(kernel: dict[str, Any]) -> list[str]:
        seconds = max(kernel["seconds"], 1e-9)
        rates = f"{kernel['flops'] / seconds / 1e9:.0f}", f"{kernel['flops'] / seconds / peak:.0%}"
        times = f"{kernel['calls']:.0f}", f"{1e3 * seconds:.3f}", f"{seconds / max(whole['seconds'], 1e-9):.1%}"
        sources = dict.fromkeys(origin.split()[0] for origin in kernel["origins"])
        return [kernel["title"], *times, *rates, f"{kernel['bytes'] / seconds / 1e9:.1f}", " ".join(sources)]

    headings = ["kernel", "calls", "ms", "share", "GFLOP/s", "of peak", "GB/s", "operators"]
    print_table(headings, map(row, [*kernels, {"title": "all kernels", "origins": (), **whole}]))
    memory = report["peak_bytes_per_second"]
    print(f"peaks: {peak / 1e9:.0f} GFLOP/s, and {memory / 1e9:.1f} GB/s from main memory (caches are faster)")
