"""An engine's process. It reads pickled requests from standard input, and answers each with (error, result)."""

import os
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.engines import Feed, Run


class Worker:
    def load(self, load: Callable[..., Run], graph: Path, weights: Path | None, threads: int) -> None:
        self._run = load(graph, weights, threads)

    def outputs(self, feed: Feed) -> list[np.ndarray]:
        return self._run(feed)

    def times(self, feeds: list[Feed], least_runs: int, least_seconds: float) -> list[float]:
        """The seconds that each run through all of `feeds` took."""

        def run() -> None:
            for feed in feeds:
                self._run(feed)

        return time_runs(run, least_runs, least_seconds)


def time_runs(run: Callable[[], object], least_runs: int, least_seconds: float) -> list[float]:
    times: list[float] = []
    while len(times) < least_runs or sum(times) < least_seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return times


def main() -> None:
    # Engines print, so the answers get standard output to themselves.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    worker = Worker()
    while sys.stdin.buffer.peek(1):
        method, arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = None, getattr(worker, method)(*arguments)
        except Exception as error:
            answer = f"{type(error).__name__}: {error}", None
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    main()
