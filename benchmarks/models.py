"""Where the benchmark's models come from: a folder of the user's, a pinned archive, or Paddle with seeded weights."""

import hashlib
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from tools import archives
from tools.cache import cache_folder
from tools.environments import environment_python

ROOT = Path(__file__).parent.parent


class Unavailable(Exception):
    """A model cannot be had, or an engine cannot run it."""


def find_model(name: str, given: Path | None = None) -> Path:
    """Return the folder of the model `name`, preferring a sub-folder of `given`. An ONNX model is a file."""
    if given and (given / name).is_dir():
        return (given / name).resolve()
    if name in archives.MODELS:
        try:
            return archives.model_folder(name)
        except RuntimeError as error:
            raise Unavailable(last_line(str(error))) from error

    def build(folder: Path) -> None:
        _run(environment_python("paddle2"), "-m", "benchmarks.networks", name, folder)

    return _cached(name, (ROOT / "benchmarks/networks.py").read_bytes(), build)


def files_for(formats: tuple[str, ...], model: Path) -> tuple[Path, Path | None]:
    """Return the graph and the weights, for an engine that reads these formats."""
    if model.is_dir():
        return paddle_files(model) if "paddle" in formats else (converted_to_onnx(model) / "model.onnx", None)
    if "onnx" not in formats:
        raise Unavailable("it reads no ONNX files")
    return model, None


def paddle_files(folder: Path) -> tuple[Path, Path | None]:
    """Return a model's graph and its weights, or None where each weight has a file of its own."""
    for pattern in ("__model__", "*.pdmodel", "*.json"):
        for graph in sorted(folder.glob(pattern)):
            weights = folder / "__params__" if pattern == "__model__" else graph.with_suffix(".pdiparams")
            return graph, weights if weights.exists() else None
    raise Unavailable(f"{folder} holds no Paddle model")


def converted_to_onnx(folder: Path) -> Path:
    """Return the folder of model.onnx, as paddle2onnx writes it."""
    graph, weights = paddle_files(folder)
    if graph.suffix != ".pdmodel" or not weights:
        raise Unavailable("paddle2onnx 1.3.1 reads only .pdmodel files with combined weights")

    def convert(output: Path) -> None:
        command = [environment_python("paddle2onnx").with_name("paddle2onnx"), "--model_dir", folder]
        command += ["--model_filename", graph.name, "--params_filename", weights.name, "--opset_version", "16"]
        _run(*command, "--save_file", output / "model.onnx")

    return _cached("onnx", graph.read_bytes() + str(weights.stat().st_mtime_ns).encode(), convert)


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()


def _cached(name: str, source: bytes, build: Callable[[Path], None]) -> Path:
    folder = cache_folder("benchmark") / f"{name}-{hashlib.sha256(source).hexdigest()[:12]}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            partial = Path(scratch, "partial")
            partial.mkdir()
            build(partial)
            partial.rename(folder)
    return folder


def _run(*command: str | Path) -> None:
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        raise Unavailable(last_line(result.stdout))
