"""Time upcreek beside Paddle with oneDNN, OpenVINO and ONNX Runtime, and print the results as Markdown.

Each engine has its own environment and process, and the others are stopped while it runs. All get the same
number of threads and the model as saved, and must first match the outputs of Paddle's plain kernels, or for
an ONNX file ONNX Runtime's. A time includes passing NumPy arrays in and out. Environments and models are
fetched or built on first use, into $UPCREEK_DEV_CACHE or ~/.cache/upcreek-dev. Runs on Linux. Exits with 1
if a figure for upcreek is missing.

A quick run:  python -m benchmarks det rec --rounds 3 --engines upcreek openvino
"""

import argparse
import os
import signal
import sys
from pathlib import Path

import upcreek
from benchmarks.costs import COSTS
from benchmarks.endurance import ENDURANCE
from benchmarks.engines import ENGINES
from benchmarks.models import Unavailable
from benchmarks.precisions import precisions
from benchmarks.processes import Settings
from benchmarks.profiles import peak, spread
from benchmarks.report import describe
from benchmarks.speed import compare, onnx_copies
from benchmarks.workloads import EXTRA, ONNX_ONLY, STANDARD, WORKLOADS
from upcreek.backends.cpu.native.targets import host_targets

GROUPS = {"standard": STANDARD, "v6": ONNX_ONLY, "extra": EXTRA, "costs": COSTS, "endurance": ENDURANCE}
TABLES = COSTS | ENDURANCE | {"precisions": precisions, "peak": peak, "spread": spread, "copies": onnx_copies}


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def parse() -> argparse.Namespace:
    groups = "\n".join(f"{name}: {' '.join(members)}" for name, members in GROUPS.items())
    groups += "\nprecisions: bf16 and int8, beside the peers at their defaults and in their own int8"
    groups += "\npeak: the share of the processor's peak arithmetic that each workload reaches"
    groups += "\nspread: an estimate of how each workload would use 16 threads"
    groups += "\ncopies: upcreek on each Paddle model and on its ONNX copy"
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, epilog=groups, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", default=["standard"], metavar="NAME", help="groups or their members (default: standard)")
    add("--threads", nargs="+", type=positive, default=[min(2, len(os.sched_getaffinity(0)))], help="a table for each")
    add("--rounds", type=positive, default=5, help="the turns that each engine takes (default: 5)")
    add("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    add("--isa", choices=[target.name for target in host_targets()], help="hold upcreek to an instruction set")
    add("--models", type=Path, metavar="FOLDER", help="prefer the models in this folder's sub-folders")
    options = parser.parse_args()
    options.names = list(dict.fromkeys(member for name in options.names for member in GROUPS.get(name, [name])))
    if unknown := [name for name in options.names if name not in WORKLOADS | TABLES]:
        parser.error(f"there is no {', '.join(unknown)}. Choose from\n{groups}")
    if options.models and not options.models.is_dir():
        parser.error(f"{options.models} is not a folder")
    return options


def main() -> int:
    options = parse()
    # Unwind on SIGTERM too, so that no stopped process is left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    engines = [engine for name, engine in ENGINES.items() if name in options.engines]
    workloads = [name for name in options.names if name in WORKLOADS]
    print(f"Timing upcreek from {Path(upcreek.__file__).parent}", file=sys.stderr)
    complete = True
    for threads in options.threads:
        settings = Settings(engines, threads, options.rounds, options.isa, options.models)
        heading = describe(settings)
        tables = [compare(workloads, settings)] if workloads else []
        for name in options.names:
            try:
                tables += [TABLES[name](settings)] if name in TABLES else []
            except Unavailable as error:
                print(f"No table for {name}: {error}\n")
                complete = False
        print(heading, *tables, sep="\n\n", end="\n\n", flush=True)
        complete &= all(table.complete for table in tables)
    return 0 if complete else 1


if __name__ == "__main__":
    sys.exit(main())
