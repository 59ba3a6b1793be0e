"""Reading a whole model: choose the reader for its graph, then fetch the weights that the graph asks for."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats.byte_reader import ByteReader, Pieces, blame, open_reader
from upcreek.formats.files import as_path, content_by_name, find_graph, find_lite_weights, find_weights, weight_files
from upcreek.formats.original import Original
from upcreek.formats.paddle import lite, pir, program_desc
from upcreek.formats.paddle.program import Program, Variable
from upcreek.formats.paddle.weights import read_records
from upcreek.formats.signatures import WEIGHT_CONTENTS, Content, recognise, refuse_impostor
from upcreek.limits import GRAPH_BYTES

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
    given = as_path(path)
    with blame(given):
        graph = find_graph(given)
    with open_reader(graph) as reader:
        program, needed = _read_graph(reader, graph)
    if not needed:
        return program

    if weights is not None:
        location = as_path(weights)
    elif program.format == "Lite":
        location = find_lite_weights(graph, needed)
    else:
        with blame(graph):
            location = find_weights(graph, needed)

    if os.path.isdir(location):
        with blame(graph):
            files = weight_files(location, needed, ".nb" if program.format == "Lite" else "")
        _read_separate(program, files, needed)
    else:
        _read_combined(program, location, needed)
    return program


def read_program_from_bytes(
    graph: bytes, weights: bytes | Mapping[str, bytes] = b"", label: Path = Path("<graph in memory>")
) -> Program:
    """Read a model from the contents of its graph file, and of its combined weights file or of each weight's."""
    with open_reader(graph, label) as reader:
        program, needed = _read_graph(reader, label)
    if isinstance(weights, Mapping):
        _read_separate(program, {name: weights.get(name, b"") for name in needed}, needed)
    elif needed:
        _read_combined(program, weights, needed)
    return program


def _read_graph(reader: ByteReader, path: Path) -> tuple[Program, dict[str, Variable]]:
    """The program, and the weights that must still be read from other files."""
    refuse_impostor(reader.head)
    content = recognise(reader.head) or content_by_name(path)
    if content is None:
        raise ModelError(
            "not a Paddle model: it is neither ProgramDesc, PIR json, Paddle Lite nor ONNX, or it is encrypted"
        )
    if content is Content.ONNX:
        raise ModelError("this is an ONNX model, which upcreek.load opens")
    if content in WEIGHT_CONTENTS:
        raise ModelError("this is a weights file; give the graph file or the model's folder")

    needed: dict[str, Variable] = {}
    if content is Content.LITE:
        program = lite.read_model(reader, path)
    else:
        GRAPH_BYTES.check(reader.size)
        program, needed = _GRAPH_READERS[content](reader.take(reader.size), path)

    if not program.outputs:
        raise ModelError("the program has no outputs: it is truncated, or was not exported for inference")
    for name, variable in program.inputs.items():
        if variable.shape is not None and variable.dtype is None:
            raise UnsupportedError(f"the input {name!r} has an element type that NumPy lacks, such as bfloat16")
    program.original = Original(reader.pieces, [])
    return program, needed


def _read_combined(program: Program, file: Path | bytes, needed: dict[str, Variable]) -> None:
    read = lite.read_parameters if program.format == "Lite" else read_records
    with _open_weights(file) as reader:
        program.weights = read(reader, needed)
    program.original = Original(program.original.graph, reader.pieces)


def _read_separate(program: Program, files: Mapping[str, Path | bytes], needed: dict[str, Variable]) -> None:
    read = lite.read_parameter if program.format == "Lite" else read_records
    originals: dict[str, Pieces] = {}
    for name, file in files.items():
        with _open_weights(file) as reader:
            program.weights |= read(reader, {name: needed[name]})
            originals[name] = reader.pieces
    program.original = Original(program.original.graph, originals)


def _open_weights(file: Path | bytes) -> AbstractContextManager[ByteReader]:
    return open_reader(file, None if isinstance(file, Path) else "<weights in memory>")
