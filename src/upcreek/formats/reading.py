"""Reading a whole model: choose the reader for its graph, then fetch the weights that the graph asks for."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from upcreek.errors import InputError, ModelError, UnsupportedError
from upcreek.formats import lite, pir, program_desc
from upcreek.formats.files import content_by_name, find_graph, find_lite_weights, find_weights, weight_files
from upcreek.formats.limits import GRAPH_BYTES
from upcreek.formats.program import Program, Variable
from upcreek.formats.signatures import WEIGHT_CONTENTS, Content, recognise, refuse_impostor
from upcreek.formats.source import Source, blame, open_source
from upcreek.formats.weights import Weights, read_records

_WeightReader = Callable[[Source, dict[str, Variable]], Weights]

_GRAPH_READERS = {
    Content.PROGRAM_DESC: program_desc.read_graph,
    Content.PIR: pir.read_graph,
    Content.LITE_GRAPH: lite.read_graph,
}


def read_program(path: str | os.PathLike[str], weights: str | os.PathLike[str] | None = None) -> Program:
    """Read the model at a folder, a graph file or a prefix.

    `weights` is its weights file, or the folder with one file for each weight. By default they are found beside the
    graph. A model that needs no separate weights ignores it.
    """
    given = _as_path(path)
    with blame(given):
        graph = find_graph(given)
    with open_source(graph) as source:
        program, needed = _read_graph(source, graph)
    if not needed:
        return program

    if weights is not None:
        location = _as_path(weights)
    elif program.format == "Lite":
        location = find_lite_weights(graph, needed)
    else:
        with blame(graph):
            location = find_weights(graph, needed)

    if os.path.isdir(location):
        program.weights = _read_weight_files(program, location, needed)
    else:
        with open_source(location) as source:
            program.weights = _combined_reader(program)(source, needed)
    return program


def read_program_from_bytes(graph: bytes, weights: bytes = b"") -> Program:
    """Read a model from the contents of its graph file and of its combined weights file."""
    label = Path("<graph in memory>")
    with open_source(graph, label) as source:
        program, needed = _read_graph(source, label)
    if needed:
        with open_source(weights, "<weights in memory>") as source:
            program.weights = _combined_reader(program)(source, needed)
    return program


def _as_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a model's path must be a string or a path, not {type(path).__name__}")
    if not os.fspath(path):
        raise ModelError("the model's path is empty")
    return Path(os.path.expanduser(os.fsdecode(path)))


def _read_graph(source: Source, path: Path) -> tuple[Program, dict[str, Variable]]:
    """The program, and the weights that must still be read from other files."""
    refuse_impostor(source.head)
    content = recognise(source.head) or content_by_name(path)
    if content is None:
        raise ModelError("not a Paddle model: it is neither ProgramDesc, PIR json nor Paddle Lite, or it is encrypted")
    if content in WEIGHT_CONTENTS:
        raise ModelError("this is a weights file; give the graph file or the model's folder")

    needed: dict[str, Variable] = {}
    if content is Content.LITE:
        program = lite.read_model(source, path)
    else:
        GRAPH_BYTES.check(source.size)
        program, needed = _GRAPH_READERS[content](source.take(source.size), path)

    if not program.outputs:
        raise ModelError("the program has no outputs: it is truncated, or was not exported for inference")
    for name, variable in program.inputs.items():
        if variable.shape is not None and variable.dtype is None:
            raise UnsupportedError(f"the input {name!r} has an element type that NumPy lacks, such as bfloat16")
    return program, needed


def _combined_reader(program: Program) -> _WeightReader:
    return lite.read_parameters if program.format == "Lite" else read_records


def _read_weight_files(program: Program, folder: Path, needed: dict[str, Variable]) -> Weights:
    suffix, read = (".nb", lite.read_parameter) if program.format == "Lite" else ("", read_records)
    with blame(program.path):
        files = weight_files(folder, needed, suffix)
    weights: Weights = {}
    for name, file in files.items():
        with open_source(file) as source:
            weights |= read(source, {name: needed[name]})
    return weights
