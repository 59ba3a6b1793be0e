"""Time the `cuda` device in fp16 beside the same network under torch.compile in a CUDA graph, and print Markdown.

A time is the median wall time of a call that waits for its result. Both engines take and give float32 in Paddle's
layout, take turns in one process, and must first match the `cpu` device. Exits with 1 if a figure is missing.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch

import upcreek
from benchmarks.gpu.baseline import translate
from benchmarks.gpu.networks import SEEDED
from benchmarks.models import Unavailable, find_model
from benchmarks.report import Table
from benchmarks.workloads import new_lines, printed
from upcreek.backends import open_backends
from upcreek.passes import optimize
from upcreek.runtime import Options

WORKLOADS = {
    "det-1": ("ppocrv4_det", lambda: printed(1, 640, 640)),
    "det-8": ("ppocrv4_det", lambda: printed(8, 640, 640)),
    "rec-6": ("ppocrv4_rec", lambda: printed(6, 48, 320)),
    "rec-64": ("ppocrv4_rec", lambda: printed(64, 48, 320)),
    "resnet50": ("resnet50", lambda: printed(1, 224, 224)),
    "bert": ("bert_base", lambda: np.random.default_rng(0).integers(30522, size=(1, 128))),
}
WIDTHS = "rec-widths"
# The whole output's, relative. Single elements can be far off in fp16, where a detector's last sigmoid is steep.
ALLOWED_ERROR = 0.05
ROUNDS, CALLS = 5, 40

parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(WORKLOADS)} and {WIDTHS} (default: all)")
parser.add_argument("--models", type=Path, metavar="FOLDER", help="prefer the models in this folder's sub-folders")
parser.add_argument("--profile", action="store_true", help="list the time of each of upcreek's kernels instead")


@cache
def load(name: str, given: Path | None) -> tuple[upcreek.Model, upcreek.Model]:
    """On the GPU and on the processor."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = SEEDED[name](Path(scratch)) if name in SEEDED else find_model(name, given)
        start = time.perf_counter()
        model = upcreek.load(folder, device="cuda", precision="fp16", fallback=False)
        print(f"{name} loaded in {time.perf_counter() - start:.1f} s", file=sys.stderr)
        return model, upcreek.load(folder)


def in_graph(network: torch.nn.Module, x: torch.Tensor) -> Callable[[], list[torch.Tensor]]:
    torch.compiler.reset()
    torch.backends.cudnn.benchmark = True
    compiled, graph, stream = torch.compile(network.cuda(), dynamic=False), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.no_grad():
        with torch.cuda.stream(stream):
            for _ in range(3):
                compiled(x)
        with torch.cuda.graph(graph, stream=stream):
            outputs = compiled(x)

    def run(_kept: object = compiled) -> list[torch.Tensor]:
        graph.replay()
        torch.cuda.synchronize()
        return outputs

    return run


def milliseconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return 1000 * (time.perf_counter() - start)


def require_close(engine: str, outputs: Sequence, expected: Sequence[np.ndarray]) -> None:
    for output, wanted in zip(outputs, expected, strict=True):
        error = np.linalg.norm(torch.from_dlpack(output).cpu().numpy() - wanted) / np.linalg.norm(wanted)
        if not error <= ALLOWED_ERROR:
            raise Unavailable(f"{engine} is off by {error:.2g}")


def compare(name: str, given: Path | None) -> list[str]:
    (model, on_cpu), array = load(WORKLOADS[name][0], given), WORKLOADS[name][1]()
    x, expected = torch.from_numpy(array).cuda(), on_cpu.run(array)
    for _ in range(3):
        require_close("upcreek", model.run(x), expected)
    graph = optimize(on_cpu._source.lower(on_cpu._plans.plans[0].compiled.signature, [array]).graph)
    baseline = in_graph(translate(graph, array.shape, torch.float16), x)
    require_close("PyTorch", baseline(), expected)
    times = {call: [] for call in (lambda: model.run(x), baseline, lambda: model.run(array))}
    for _ in range(ROUNDS):
        for call, found in times.items():
            found += [milliseconds(call) for _ in range(CALLS)]
    ours, theirs, with_copies = map(statistics.median, times.values())
    return [f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.2f}", f"{with_copies:.3f}"]


def new_widths(given: Path | None) -> list[str]:
    """torch.compile has no figure here, as a CUDA graph holds one shape."""
    model, _ = load("ppocrv4_rec", given)
    lines = [feed.arrays["x"] for round_ in range(8) for feed in new_lines(round_)]
    feeds = [torch.from_numpy(line).cuda() for line in lines[::2]], lines[1::2]
    ours, with_copies = (statistics.median(milliseconds(model.run, x) for x in feed) for feed in feeds)
    return [f"{ours:.3f}", "", "", f"{with_copies:.3f}"]


def profile(name: str, given: Path | None) -> Table:
    model, x = load(WORKLOADS[name][0], given)[0], torch.from_numpy(WORKLOADS[name][1]()).cuda()
    model.run(x), model.run(x)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for _ in range(CALLS):
            model.run(x)
    launches = [launch for step in model._plans.plans[0].executor.steps for launch in step.run.program.launches]
    origins = {launch.source.name: launch.origins[0] for launch in launches}
    table = Table(name, ["Kernel", "Of", "Launches", "Microseconds a run"])
    for event in sorted(profiler.key_averages(), key=lambda event: -event.device_time_total):
        if event.key in origins:
            cells = event.key[:16], origins[event.key], f"{event.count / CALLS:g}"
            table.rows.append((*cells, f"{event.device_time_total / CALLS:.1f}"))
    return table


def main() -> int:
    options = parser.parse_args()
    names = options.names or [*WORKLOADS, WIDTHS]
    if unknown := set(names) - {*WORKLOADS, WIDTHS}:
        parser.error(f"there is no {', '.join(unknown)}")
    try:
        print(f"{open_backends('cuda', Options())[0].connect()}. PyTorch {torch.__version__}.\n", flush=True)
    except upcreek.DeviceError as error:
        parser.exit(1, f"{error}\n")
    if options.profile:
        print(*(profile(name, options.models) for name in names if name in WORKLOADS), sep="\n\n")
        return 0
    table = Table("Milliseconds a call", ["Workload", "upcreek", "torch.compile", "Ratio", "upcreek, with host copies"])
    for name in names:
        with table.noting(name, needed=True):
            table.add(name, *(new_widths(options.models) if name == WIDTHS else compare(name, options.models)))
    print(table)
    return 0 if table.complete else 1


if __name__ == "__main__":
    sys.exit(main())
