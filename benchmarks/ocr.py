"""Time and score `upcreek.ocr` beside RapidOCR 3.10 at its defaults, both with PP-OCRv6 small, and print Markdown.

FOLDER holds pairs of NAME.jpg and NAME.csv as in the ICDAR 2019 SROIE competition: each row is the four corners of a
line, then its text. Each engine has its own process, and they take turns page by page. A time is from a file's path to
its text. A whole command is a new process that prints the first page's text, with upcreek's cache warm or empty.
"""

import argparse
import os
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from benchmarks.engines import OURS, Feed
from benchmarks.models import ROOT
from benchmarks.ocr_engines import ENGINES, RAPIDOCR
from benchmarks.processes import Process, Settings, python_of, variables_for
from benchmarks.report import Table, describe, figure
from tools.archives import model_folder


def word_f1(texts: list[str], pages: list[Path]) -> float:
    """The competition's measure: words are matched as multisets, ignoring case, and summed over all pages."""
    matches = total = 0
    for text, page in zip(texts, pages, strict=True):
        rows = filter(None, page.with_suffix(".csv").read_text("utf-8-sig").splitlines())
        wanted = Counter(word for row in rows for word in row.split(",", 8)[8].upper().split())
        found = Counter(text.upper().split())
        matches, total = matches + (found & wanted).total(), total + found.total() + wanted.total()
    return 2 * matches / total


def pages_table(pages: list[Path], settings: Settings) -> Table:
    table = Table(
        f"{len(pages)} pages", ["Engine", "Word F1", "ms a page", "Lead over the faster RapidOCR", "Peak MiB"]
    )
    feeds, rows = [Feed({"page": page}) for page in pages], {}
    with ExitStack() as stack:
        running = {e: stack.enter_context(Process(e, model_folder("ppocrv6_rec"), settings)) for e in settings.engines}
        scores = {e: word_f1([process.outputs(feed)[0] for feed in feeds], pages) for e, process in running.items()}
        rounds = [
            [{e: process.once([feed]) for e, process in running.items()} for feed in feeds]
            for _ in range(settings.rounds)
        ]
        for engine, process in running.items():
            seconds = statistics.median(statistics.mean(turn[engine] for turn in round_) for round_ in rounds)
            rows[engine] = seconds, process.peak_megabytes()
    fastest = min(rows[engine][0] for engine in RAPIDOCR.values())
    for engine, (seconds, peak) in rows.items():
        table.add(
            engine.title, f"{scores[engine]:.3f}", figure(1000 * seconds), f"{fastest / seconds:.2f}", figure(peak)
        )
    return table


def commands_table(page: Path, settings: Settings) -> Table:
    models = ["--detector", model_folder("ppocrv6_det"), "--recognizer", model_folder("ppocrv6_rec")]
    script = "import sys; from benchmarks.ocr_engines import *; print(rapidocr(sys.argv[1])(sys.argv[2]))"
    commands = {
        f"`upcreek ocr`, cache {state}": (OURS, ["-m", "upcreek", "ocr", page, *models]) for state in ("warm", "empty")
    }
    commands |= {engine.title: (engine, ["-c", script, name, page]) for name, engine in RAPIDOCR.items()}
    seconds = {title: [] for title in commands}
    for _ in range(1 + settings.rounds):
        for title, (engine, arguments) in commands.items():
            with tempfile.TemporaryDirectory() as empty:
                variables = variables_for(engine, settings) | ({"UPCREEK_CACHE": empty} if "empty" in title else {})
                start = time.perf_counter()
                subprocess.run(
                    [python_of(engine), *arguments], cwd=ROOT, env=variables, check=True, capture_output=True
                )
                seconds[title].append(time.perf_counter() - start)
    table = Table(f"One whole command on {page.name}", ["Command", "Seconds"])
    for title, (_, *timed) in seconds.items():
        table.add(title, figure(statistics.median(timed)))
    return table


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.ocr", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--rounds", type=int, choices=range(1, 100), default=3, metavar="N", help="default: 3")
    options = parser.parse_args()
    if not (pages := sorted(options.folder.resolve().glob("*.jpg"))):
        parser.error(f"{options.folder} holds no .jpg file")
    settings = Settings(ENGINES, len(os.sched_getaffinity(0)), options.rounds)
    print(describe(settings), pages_table(pages, settings), commands_table(pages[0], settings), sep="\n\n")


if __name__ == "__main__":
    main()
