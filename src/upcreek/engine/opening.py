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

from upcreek.errors import ModelError
from upcreek.formats.byte_reader import open_reader
from upcreek.formats.files import as_path, find_graph, usual_weights
from upcreek.formats.original import Original, digest_of, stream
from upcreek.formats.places import fetch
from upcreek.formats.signatures import Content, recognise
from upcreek.frontends.paddle import registry
from upcreek.frontends.paddle.source import PaddleSource
from upcreek.frontends.source import ModelSource
from upcreek.limits import FILE_BYTES, GRAPH_BYTES, NESTING
from upcreek.runtime import cache
from upcreek.runtime.constants import dumps
from upcreek.runtime.forking import delaying_forks
from upcreek.runtime.release import cache_key
from upcreek.runtime.threads import parallel_map

_LENGTH_BYTES = 8


def open_model(place: str | os.PathLike[str], *, cached: bool) -> ModelSource:
    """Whatever `upcreek.load` takes. Unless it is `cached`, neither it nor its plans go in the cache."""
    return fetch(place, lambda path: open_files(path, cached=cached))


@delaying_forks()
def open_files(
    path: str | os.PathLike[str], weights: str | os.PathLike[str] | None = None, *, cached: bool
) -> ModelSource:
    if cached and (source := _restore_unparsed(as_path(path), None if weights is None else as_path(weights))):
        if source.summary.warning:
            warnings.warn(f"{source.path}: {source.summary.warning}", stacklevel=1)
        return source
    from upcreek.formats.paddle.reading import read_program

    program = read_program(path, weights)
    if not cached:
        return PaddleSource.of(program)
    digest = digest_of(program.original.files, program.original.weight_names)
    if source := _restore(digest, program.path):
        return source
    source = PaddleSource.of(program)
    if not source.has_custom_operators:
        source.digest = digest
        if _store(source) and (stored := _restore(digest, source.path)):
            source.move_to(stored.original)
    return source


def open_bytes(graph: bytes, weights: bytes) -> ModelSource:
    from upcreek.formats.paddle.reading import read_program_from_bytes

    return PaddleSource.of(read_program_from_bytes(graph, weights))


def _restore_unparsed(path: Path, weights: Path | None) -> PaddleSource | None:
    """Only the graph says which files it needs, but most models have the usual ones. The reader reports any fault."""
    with suppress(ModelError, OSError):
        graph = find_graph(path)
        weights = weights or usual_weights(graph)
        files = [graph, weights] if graph.suffix != ".nb" and weights.is_file() and weights.stat().st_size else [graph]
        if all(map(_is_worth_hashing, files)):
            # Hashing releases the GIL, so the release's own hash is worked out meanwhile.
            hashes: list[Callable[[], str]] = [partial(digest_of, [*map(stream, files), []][:2]), cache_key]
            return _restore(parallel_map(lambda work: work(), hashes, 2)[0], graph)
    return None


def _is_worth_hashing(file: Path) -> bool:
    """What the reader would refuse at a glance may be huge."""
    with open_reader(file) as reader:
        content = recognise(reader.head)
        return content in (Content.LITE, Content.WEIGHTS) or bool(content and reader.size <= GRAPH_BYTES.read().most)


def _entry(digest: str) -> str:
    """A model that was read under other limits may be over these."""
    return f"model-{cache_key(digest, [limit.read().most for limit in (FILE_BYTES, GRAPH_BYTES, NESTING)])}"


def _store(source: PaddleSource) -> bool:
    assert source.digest
    files = source.original.files
    header = dumps((source.summary, source.original.weight_names, [sum(map(len, file)) for file in files]))
    pieces = (piece for file in files for piece in file)
    return cache.write(_entry(source.digest), len(header).to_bytes(_LENGTH_BYTES, "little"), header, *pieces)


def _restore(digest: str, path: Path) -> PaddleSource | None:
    if (content := cache.map_read_only(_entry(digest))) is None:
        return None
    start = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    summary, weight_names, sizes = pickle.loads(content[_LENGTH_BYTES:start])
    original = Original.of([[content[a:b]] for a, b in pairwise(accumulate([start, *sizes]))], weight_names)
    source = PaddleSource(path, summary, original, registry.custom)
    source.digest = None if source.has_custom_operators else digest
    return source
