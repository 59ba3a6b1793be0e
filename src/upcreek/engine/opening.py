"""Opens a model's files, and keeps a copy of them in the cache.

A model must outlive its files, since it is lowered again for a new plan, a gradient or an export. A copy that is
mapped from the cache takes no memory until then. Beside it lies a summary, so that a later start parses nothing.
"""

from __future__ import annotations

import os
import pickle
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from upcreek.errors import ModelError
from upcreek.formats.byte_reader import blame, open_reader
from upcreek.formats.files import as_path, find_graph, is_onnx, usual_weights
from upcreek.formats.onnx.external import external_file
from upcreek.formats.onnx.model import OnnxModel
from upcreek.formats.original import Original, digest_of, stream
from upcreek.formats.places import SettingsFile, fetch, fetch_with_settings
from upcreek.formats.signatures import Content, recognise
from upcreek.frontends.onnx.source import OnnxSource, read_onnx
from upcreek.frontends.paddle import registry
from upcreek.frontends.paddle.source import PaddleSource
from upcreek.frontends.source import ModelSource, ParsedSource
from upcreek.limits import FILE_BYTES, GRAPH_BYTES, NESTING
from upcreek.runtime import cache
from upcreek.runtime.constants import dumps
from upcreek.runtime.forking import delaying_forks
from upcreek.runtime.release import cache_key
from upcreek.runtime.threads import parallel_map

if TYPE_CHECKING:
    from upcreek.formats.paddle.program import Program

_LENGTH_BYTES = 8


def open_model(place: str | os.PathLike[str], *, cached: bool) -> ModelSource:
    """Whatever `upcreek.load` takes. Unless it is `cached`, neither it nor its plans go in the cache."""
    return fetch(place, lambda path: open_files(path, cached=cached))


def open_with_settings(place: str | os.PathLike[str], *, cached: bool) -> tuple[ModelSource, SettingsFile | None]:
    return fetch_with_settings(place, lambda path: open_files(path, cached=cached))


@delaying_forks()
def open_files(
    path: str | os.PathLike[str], weights: str | os.PathLike[str] | None = None, *, cached: bool
) -> ModelSource:
    if cached and (source := _restore_unparsed(as_path(path), None if weights is None else as_path(weights))):
        if source.summary.warning:
            warnings.warn(f"{source.path}: {source.summary.warning}", stacklevel=1)
        return source
    model = read_files(as_path(path), weights)
    digest = digest_of(model.original.files, model.original.weight_names) if cached else None
    if digest and (source := _restore(digest, model.path)):
        return source
    source = OnnxSource.of(model) if isinstance(model, OnnxModel) else PaddleSource.of(model)
    if digest and not source.has_custom_operators:
        source.digest = digest
        if _store(source) and (stored := _restore(digest, source.path)):
            source.move_to(stored.original)
    return source


def read_files(path: Path, weights: str | os.PathLike[str] | None = None) -> Program | OnnxModel:
    with blame(path):
        graph = find_graph(path)
    if is_onnx(graph):
        return read_onnx(graph)
    from upcreek.formats.paddle.reading import read_program

    return read_program(graph, weights)


def open_bytes(graph: bytes, weights: bytes) -> ModelSource:
    from upcreek.formats.paddle.reading import read_program_from_bytes

    return PaddleSource.of(read_program_from_bytes(graph, weights))


def open_onnx_bytes(content: bytes) -> ModelSource:
    return OnnxSource.of(read_onnx(Path("<ONNX model in memory>"), content))


def _restore_unparsed(path: Path, weights: Path | None) -> ParsedSource[Any] | None:
    """Look for the model in the cache without parsing its graph, by guessing that its files are the usual ones.

    None if it is not there, and also on any fault, which the reader then reports.
    """
    with suppress(ModelError, OSError):
        graph = find_graph(path)
        weights, is_one_file = weights or usual_weights(graph), graph.suffix == ".nb" or is_onnx(graph)
        has_weights = not is_one_file and weights.is_file() and weights.stat().st_size > 0
        if _is_worth_hashing(graph) and (not has_weights or _is_worth_hashing(weights)):
            contents = stream(graph), stream(weights) if has_weights else ()
            # Hashing releases the GIL, so the hash of upcreek's own code is worked out meanwhile.
            hashes: list[Callable[[], str]] = [partial(digest_of, contents), cache_key]
            digest = parallel_map(lambda work: work(), hashes, 2)[0]
            return _restore(digest, graph) or _restore_with_external_data(digest, graph)
    return None


def _restore_with_external_data(graph_digest: str, graph: Path) -> ParsedSource[Any] | None:
    """The cache notes which files an ONNX graph names, since finding that out would take the onnx package."""
    if (listed := cache.read(_entry(graph_digest, "external"))) is None:
        return None
    locations = pickle.loads(listed)
    files = [graph, *(external_file(graph, location) for location in locations)]
    for file in files:
        with open_reader(file):  # refuses what is too large, or not a regular file
            pass
    return _restore(digest_of(map(stream, files), locations), graph)


def _is_worth_hashing(file: Path) -> bool:
    """False for a file that the reader would refuse by its first bytes or its size, since it may be huge."""
    with open_reader(file) as reader:
        content = recognise(reader.head)
        holds_weights = content in (Content.LITE, Content.ONNX, Content.WEIGHTS)
        return holds_weights or bool(content and reader.size <= GRAPH_BYTES.read().most)


def _entry(digest: str, kind: str = "model") -> str:
    """A model that was read under other limits may be over these."""
    return f"{kind}-{cache_key(digest, [limit.read().most for limit in (FILE_BYTES, GRAPH_BYTES, NESTING)])}"


def _store(source: ParsedSource[Any]) -> bool:
    assert source.digest
    files = source.original.files
    if isinstance(source, OnnxSource) and (locations := source.original.weight_names):
        cache.write(_entry(digest_of([files[0], []]), "external"), dumps(locations))
    header = dumps((source.summary, source.original.weight_names, [sum(map(len, file)) for file in files]))
    pieces = (piece for file in files for piece in file)
    return cache.write(_entry(source.digest), len(header).to_bytes(_LENGTH_BYTES, "little"), header, *pieces)


def _restore(digest: str, path: Path) -> ParsedSource[Any] | None:
    if (content := cache.map_read_only(_entry(digest))) is None:
        return None
    start = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    summary, weight_names, sizes = pickle.loads(content[_LENGTH_BYTES:start])
    original = Original.of([[content[a:b]] for a, b in pairwise(accumulate([start, *sizes]))], weight_names)
    source = (
        OnnxSource(path, summary, original)
        if summary.onnx_header
        else PaddleSource(path, summary, original, registry.custom)
    )
    source.digest = None if source.has_custom_operators else digest
    return source
