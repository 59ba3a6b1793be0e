"""What the runtime asks of a back end."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from upcreek.errors import UnsupportedError
from upcreek.ir import Array, Bindings, Graph, Node
from upcreek.runtime.constants import ConstantPool

PRECISIONS = ("fp32", "bf16", "fp16", "int8")

Executable: TypeAlias = Callable[[Sequence[Array], Bindings], list[Array]]
"""Runs a graph. The bindings hold its free symbols, and it adds those that its nodes define.

It must not change its inputs, nor an output that it has returned, and may be called by several threads at once.
"""


@dataclass(frozen=True)
class Options:
    """What `load` was asked for."""

    index: int = 0
    """The number after the colon in a device's name."""
    threads: int | None = None
    precision: str = "fp32"
    fallback: bool = True
    shapes: Mapping[str, Sequence[Sequence[int]]] | None = None
    """The smallest, usual and largest shape of inputs, by name, for a device that builds for a range."""
    smallest_segment: int | None = None
    """The fewest nodes of a partition on the device, in place of `Backend.smallest_segment`."""
    exclude: tuple[str, ...] = ()
    """Operators that the device must leave to the next back end, each by a name that `names_of` gives."""
    keep_fp32: tuple[str, ...] = ()
    delegate: tuple[str, Mapping[str, str]] | None = None
    """The library of a LiteRT delegate, and its settings."""
    in_memory: bool = False
    """Whether the model was given as bytes. It may have been decrypted there, so no weight may reach the disk."""

    @property
    def narrow_precision(self) -> str:
        """Where the user asks for no reduced precision, layers that were saved quantised still run in int8."""
        return "int8" if self.precision == "fp32" else self.precision

    def keeps_fp32(self, node: Node) -> bool:
        return is_named(node, self.keep_fp32)


def names_of(origin: str) -> tuple[str, str]:
    """What users may call an operator: its type, or its output's name."""
    kind, _, output = origin.partition(" (")
    return kind, output.removesuffix(")")


def is_named(node: Node, names: Sequence[str]) -> bool:
    return bool(names) and any(name in names for origin in node.origins for name in names_of(origin))


class Backend:
    """Making one raises UnsupportedError for an option that it lacks.

    Importing its module, making it and `declines` need neither the device nor its libraries, so that `upcreek explain`
    can plan for any device on any machine. Whatever does need them waits for `connect`.
    """

    name: str

    smallest_segment = 1
    """A partition of fewer nodes falls back, because transfers would cost more than it saves."""

    precisions: Sequence[str] = PRECISIONS
    """Those that it accepts."""

    keeps_arrays = False
    """Whether it has arrays of its own, from `adopt` and `upload`. Given one, its executables return them too."""

    def __init__(self, options: Options) -> None:
        if options.precision not in self.precisions:
            known = " or ".join(self.precisions)
            raise UnsupportedError(f"the {self.name} device computes in {known}, not {options.precision}")
        self.options = options
        self.smallest_segment = options.smallest_segment or self.smallest_segment

    def connect(self) -> str:
        """Reach the device, once and before any `compile`, and describe it in a line for `upcreek doctor`.

        Raises DeviceError, which says what to install, if the device cannot be used.
        """
        return ""

    def declines(self, node: Node) -> str | None:
        """Why it cannot run the node, or None if it can. To take a `while` or an `if` is to take its regions."""
        raise NotImplementedError

    def compile(self, graph: Graph, pool: ConstantPool) -> Any:
        """An artifact for a graph of nodes that it did not decline: plain data, whose large arrays are the pool's.

        It may change the graph. By default the artifact is the graph itself, and all the work is left to `load`.
        """
        return pool.share_constants(graph)

    def load(self, artifact: Any) -> Executable:
        raise NotImplementedError

    def artifact_key(self, *, is_quantized: bool = False) -> str | None:
        """All that its artifacts depend on beside the graph and the release, or None to keep them out of the cache.

        `is_quantized` says whether the model was saved quantised.
        """
        return None

    def explain_precisions(self, graph: Graph) -> Iterable[tuple[str, str, str]]:
        """The origin of each layer of a graph, its precision, and the reason. It may change the graph."""
        return ()

    def dump(self, graph: Graph) -> Iterator[tuple[str, str]]:
        """File names and texts that show each stage of compiling a graph, which it may change. It needs no device."""
        return iter(())

    def adopt(self, given: Any) -> Any | None:
        """A caller's input as an array of its own, if it lies on the device. `np.asarray` must bring it to the host."""
        return None

    def upload(self, array: Array) -> Any:
        raise NotImplementedError
