"""Writing a model in another runtime's format, which the file's suffix chooses."""

from __future__ import annotations

import os
import pkgutil
import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from upcreek.engine.feed import Input, flatten, read_feed
from upcreek.engine.options import check_names
from upcreek.engine.plan import declared_signature, signature_for
from upcreek.engine.writing import check_place, write_whole
from upcreek.errors import InputError, UnsupportedError
from upcreek.frontends.source import ModelSource
from upcreek.ir import Graph, Node
from upcreek.ir.assumptions import FeedNeeded
from upcreek.ir.op import Check
from upcreek.ir.signature import Declaration, Lowered
from upcreek.ir.sizes import Condition
from upcreek.passes import optimize
from upcreek.ragged import unique_names
from upcreek.runtime import Options
from upcreek.runtime.forking import delaying_forks


class _Format(NamedTuple):
    serializer: str
    """A function from a graph, the names of its inputs and outputs, and `Options`, to the file's bytes."""
    modules: tuple[str, ...]
    extra: str
    """The modules of which it needs one, and the extra that installs that."""
    precisions: tuple[str, ...] = ("fp32", "fp16")


_FORMATS = {
    ".onnx": _Format("upcreek.backends.onnx:serialize", ("onnx",), "onnx"),
    ".tflite": _Format("upcreek.backends.litert.standalone:serialize", ("ai_edge_litert",), "litert", ("fp32",)),
    ".engine": _Format("upcreek.backends.tensorrt:serialize", ("tensorrt", "tensorrt_rtx"), "tensorrt"),
}
_DEFAULTS = Options()


def export(
    source: ModelSource, path: str | os.PathLike[str], example: Any = None, options: Options = _DEFAULTS
) -> None:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"an export's path must be a string or a path, not {type(path).__name__}")
    destination = Path(path)
    check_destination(destination)
    content, limits = serialize(source, destination, example, options)
    if limits:
        warnings.warn(describe_limits(limits), stacklevel=3)
    write_whole(destination, content)


def describe_limits(limits: Sequence[str]) -> str:
    return f"the export is only for sizes where {' and '.join(limits)}"


def check_destination(path: Path) -> None:
    if not (chosen := _FORMATS.get(path.suffix.lower())):
        raise InputError(f"cannot tell what to export as {path}: the name must end in {' or '.join(_FORMATS)}")
    if not any(map(find_spec, chosen.modules)):
        raise UnsupportedError(f"exporting {path.suffix} files needs: pip install 'upcreek[{chosen.extra}]'")
    check_place(path)


@delaying_forks()
def serialize(
    source: ModelSource, path: Path, example: Any = None, options: Options = _DEFAULTS
) -> tuple[bytes, list[str]]:
    """What `export` would write to a path that `check_destination` accepts, and the limits on its inputs' sizes."""
    chosen = _FORMATS[path.suffix.lower()]
    if options.precision not in chosen.precisions:
        raise UnsupportedError(f"{path.suffix} files are exported in {' or '.join(chosen.precisions)} only")
    check_names(options, source)
    try:
        feed = None if example is None else read_feed(source.summary.inputs, example)
        lowered = _lower(source, feed, options)
        if lowered.output_choices:
            name, _ = source.summary.outputs[lowered.output_choices[0].position]
            raise UnsupportedError(f"the rank or type of the output {name!r} depends on the branch that a run takes")
        inputs = [value.name for value in lowered.graph.inputs]
        groups = unique_names(zip((name for name, _ in source.summary.outputs), lowered.output_levels), inputs)
        outputs = [name for group in groups for name in group]
        guards = lowered.assumptions.guards
        content = pkgutil.resolve_name(chosen.serializer)(_guarded(lowered, guards), inputs, outputs, options)
        return content, list(map(str, guards))
    except UnsupportedError as error:
        raise UnsupportedError(f"cannot export {source.path}: {error}") from error


def _declarations(source: ModelSource, options: Options) -> dict[str, Declaration]:
    """As if the file declared the sizes that have no range, and left the others free."""
    inputs = dict(source.summary.inputs)
    for name, (smallest, _, largest) in (options.shapes or {}).items():
        if name in inputs:
            inputs[name] = inputs[name]._replace(shape=tuple(a if a == b else None for a, b in zip(smallest, largest)))
    return inputs


def _lower(source: ModelSource, feed: Mapping[str, Input] | None, options: Options) -> Lowered:
    """Always anew, so that what a model has run before leaves no mark on its export."""
    advice, inputs = "give example inputs", _declarations(source, options)
    if feed is not None:
        return source.lower(signature_for(feed, inputs), flatten(feed), for_any_size=True)
    if (declared := declared_signature(inputs)) is None:
        raise UnsupportedError(f"the file does not declare the types of its inputs: {advice}")
    try:
        return source.lower(declared, for_any_size=True)
    except (FeedNeeded, InputError) as error:
        if options.shapes and isinstance(error, InputError):
            raise InputError(f"{error}: check shapes, or {advice}") from error
        raise UnsupportedError(f"{str(error) or 'the file leaves open what its operators need'}: {advice}") from error


def _guarded(lowered: Lowered, guards: Sequence[Condition]) -> Graph:
    """The optimised graph, which stops where a guard fails, as an export has no other plan to turn to."""
    graph, assumptions = lowered.graph, lowered.assumptions
    if assumptions.pinned:
        names = [graph.inputs[position].name for position in assumptions.pinned]
        raise UnsupportedError(f"the values of the inputs {names} serve as axes or settings, which an export must fix")
    checks = [Check(guard, "it is only for sizes where {}", (str(guard),), UnsupportedError) for guard in guards]
    graph.nodes[:0] = [Node(check, (), (), ("this export",)) for check in checks]
    return optimize(graph)
