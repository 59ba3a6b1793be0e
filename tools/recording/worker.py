"""Runs inside one era's environment: `worker FOLDER FAMILY/CASE...` writes each case that Paddle can run."""

from __future__ import annotations

import multiprocessing
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import paddle

from tools.archives import model_folder
from tools.recording import cuda_build, eras
from tools.recording.case import Case
from tools.recording.recipes import LITE_REQUEST, PLAIN_FORM, Ragged, from_pixels, recipes_of


def record(folder: Path) -> None:
    case = Case(folder.name)
    eras.seed(1)
    outputs = recipes_of(folder.parent.name)[folder.name].build(case, paddle)
    runs = _run_published(case) if case.published else _save_and_run(case, outputs, folder)
    if case.lite:
        (folder / LITE_REQUEST).write_text(case.lite)
    for number, run in enumerate(runs):
        if case.tolerance:
            run["tolerance"] = case.tolerance
        if case.unordered:
            run["unordered"] = case.unordered
        # Left uncompressed, since the archive compresses all its cases together far better.
        np.savez(folder / f"case{number}.npz", **run)


def export_from_cuda_build(folder: Path) -> None:
    """Replace a recorded case's model with what a CUDA build saves, and feed that its own types of inputs."""
    plain = {path.name: np.fromfile(path, np.uint8) for path in sorted(folder.glob("inference.*"))}
    for name in plain:
        (folder / name).unlink()
    np.savez(folder / PLAIN_FORM, **plain)
    case = Case(folder.name, cuda=True)
    eras.seed(1)
    with cuda_build.pretend():
        outputs = recipes_of(folder.parent.name)[folder.name].build(case, paddle)
        _save(case, outputs, folder)
    for number, feed in enumerate(case.feeds()):
        run = {**np.load(folder / f"case{number}.npz"), **_entries(feed, "in", "lod")}
        np.savez(folder / f"case{number}.npz", **run)


def _run_published(case: Case) -> list[dict]:
    runs = []
    for pixels in case.pixels:
        result = eras.predict(model_folder(case.published), {"x": Ragged(from_pixels(pixels), [])})
        runs.append({"published": case.published, "pixels/x": pixels, **_output_entries(result)})
    return runs


def _save(case: Case, outputs, folder: Path):
    if callable(outputs):
        eras.export(folder, outputs, list(case.variables.values()))
    else:
        outputs = list(outputs) if isinstance(outputs, (list, tuple)) else [outputs]
        eras.initialise(case.weights)
        eras.save(folder, list(case.variables.values()), outputs)
    return outputs


def _save_and_run(case: Case, outputs, folder: Path) -> list[dict]:
    outputs = _save(case, outputs, folder)
    feeds = case.feeds()
    results = [eras.predict(folder, feed) for feed in feeds]
    runs = [{**_entries(feed, "in", "lod"), **_output_entries(result)} for feed, result in zip(feeds, results)]
    if case.differentiated:
        _add_gradients(case, outputs, results, runs)
    return runs


def _output_entries(result: list[Ragged]) -> dict[str, np.ndarray]:
    return _entries(dict(enumerate(result)), "out", "outlod")


def _entries(values: dict, data_key: str, offsets_key: str) -> dict[str, np.ndarray]:
    entries = {}
    for name, value in values.items():
        entries[f"{data_key}/{name}"] = value.data
        for level, offsets in enumerate(value.offsets):
            entries[f"{offsets_key}/{name}/{level}"] = np.array(offsets, "int64")
    return entries


def _add_gradients(case: Case, outputs: list, results: list[list[Ragged]], runs: list[dict]) -> None:
    floats = {index: output for index, output in enumerate(outputs) if results[0][index].data.dtype.kind == "f"}
    gradients = eras.append_gradients([case.variables[name] for name in case.differentiated], floats)
    for feed, result, run in zip(case.feeds(), results, runs):
        for index in floats:
            output = result[index].data
            run[f"cot/{index}"] = case.normal(*output.shape, dtype=output.dtype)
            feed[f"cotangent_{index}"] = Ragged(run[f"cot/{index}"], [])
        values = eras.execute(eras.static.default_main_program(), feed, gradients)
        run.update({f"grad/{name}": value.data for name, value in zip(case.differentiated, values)})


def _in_child(step: Callable[[Path], None], folder: Path) -> bool:
    """A child gives each recipe empty programs and fresh variable names, and survives Paddle's crashes."""
    child = multiprocessing.get_context("fork").Process(target=step, args=(folder,), name=folder.name)
    child.start()
    child.join()
    return child.exitcode == 0


def main(root: str, *cases: str) -> None:
    for case in cases:
        folder = Path(root, case)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        steps = [record, export_from_cuda_build] if recipes_of(folder.parent.name)[folder.name].cuda else [record]
        succeeded = all(_in_child(step, folder) for step in steps)
        print(f"{'ok' if succeeded else 'FAILED'} {case}", flush=True)
        if not succeeded:
            shutil.rmtree(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
