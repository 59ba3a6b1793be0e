"""Checks the compiler against itself on any number of random graphs.

python -m tools.random_graphs 1000                  # the seeds 0 to 999
python -m tools.random_graphs 1 --first 417 --show  # one seed, and its graph
"""

import argparse
import faulthandler
import os
import sys
import tempfile
import traceback

from tests.support.random_graphs import RandomGraph
from tests.support.self_check import check, check_device


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--settings", type=int, default=3, choices=range(4), help="ways to compile each graph for cpu")
    parser.add_argument("--device", help="check this device instead of cpu")
    parser.add_argument("--show", action="store_true", help="print each graph")
    options, failed = parser.parse_args(), []
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("UPCREEK_CACHE", cache)
        for seed in range(options.first, options.first + options.count):
            # Before the run, since a kernel that touches a guard page ends the process.
            print(f"seed {seed}", end="\r", flush=True)
            if options.show:
                print(f"\n{RandomGraph(seed).graph}")
            try:
                check_device(seed, options.device) if options.device else check(seed, options.settings)
            except Exception:
                failed.append(seed)
                print(f"\n{traceback.format_exc(-3)}")
    print(f"{options.count - len(failed)} of {options.count} graphs pass" + (f"; these fail: {failed}" * bool(failed)))
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
