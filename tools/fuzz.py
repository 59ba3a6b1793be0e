"""Loads and runs damaged models. Each must give a typed error or a normal run: no crash, hang or other exception.

python -m tools.fuzz 100000                      # the seeds 0 to 99,999
python -m tools.fuzz 1 --first 417 --keep model  # one seed in this process, keeping its files
"""

import argparse
import faulthandler
import multiprocessing
import os
import resource
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tests.support.mutants import try_mutant, write_mutant
from tests.support.onnx_mutants import write_onnx_mutant
from upcreek.runtime.cores import usable_cores

PATIENCE_SECONDS = 30
MEMORY_BYTES = 4 << 30
FAILED = "FAILED"


def work(seeds, folder, write, pipe):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    faulthandler.enable()
    for seed in seeds:
        try:
            pipe.send(try_mutant(seed, folder, write))
        except Exception:
            print(f"seed {seed}: {traceback.format_exc(-2)}", flush=True)
            pipe.send(FAILED)


def supervise(seeds, folder, write):
    """The outcome of each seed. A worker that dies or hangs is replaced, and its seed has failed."""
    outcomes = []
    while len(outcomes) < len(seeds):
        receiver, sender = multiprocessing.Pipe(duplex=False)
        worker = multiprocessing.get_context("spawn").Process(
            target=work, args=[seeds[len(outcomes) :], folder, write, sender]
        )
        worker.start()
        sender.close()
        try:
            while receiver.poll(PATIENCE_SECONDS):
                outcomes.append(receiver.recv())
            fate = "hangs"
        except EOFError:
            fate = "kills its process"
        worker.terminate()
        worker.join()
        if len(outcomes) < len(seeds):
            print(f"seed {seeds[len(outcomes)]}: {fate}", flush=True)
            outcomes.append(FAILED)
    return dict(zip(seeds, outcomes))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=usable_cores())
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write the first mutant there, and run it")
    parser.add_argument("--onnx", action="store_true", help="damage ONNX models instead of Paddle's")
    options = parser.parse_args()
    write = write_onnx_mutant if options.onnx else write_mutant
    if options.keep:
        options.keep.mkdir()
        print(try_mutant(options.first, options.keep, write))
        return 0
    seeds, jobs, outcomes = range(options.first, options.first + options.count), range(options.jobs), {}
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        # Also what killed workers leave behind goes with this folder.
        os.environ["TMPDIR"] = scratch
        os.environ.setdefault("UPCREEK_CACHE", scratch)
        blocks = [seeds[len(seeds) * job // len(jobs) : len(seeds) * (job + 1) // len(jobs)] for job in jobs]
        for part in pool.map(partial(supervise, write=write), blocks, [Path(scratch, f"model{job}") for job in jobs]):
            outcomes |= part
    print(", ".join(f"{count} {outcome}" for outcome, count in Counter(outcomes.values()).most_common()))
    if failed := [seed for seed, outcome in outcomes.items() if outcome == FAILED]:
        print(f"These seeds fail: {failed}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
