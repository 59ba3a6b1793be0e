"""A plan as a Graphviz drawing: a box for each node, in the colour of its device. Constants are left out."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from pathlib import Path

from upcreek import InputError, UnsupportedError, UpcreekError
from upcreek.cli.text import without_controls
from upcreek.engine.feed import group
from upcreek.engine.writing import check_place, write_whole
from upcreek.ir import Graph, Node, Value
from upcreek.ir.signature import Lowered
from upcreek.runtime.partition import Partition

_SOURCE_SUFFIXES = (".dot", ".gv")
_RENDERED_SUFFIXES = (".svg", ".png", ".pdf")
_DEVICE_COLOURS = ("#a6dba0", "#fee08b", "#f4a6a0")
"""The device is green, and each step down the fallback order is warmer."""
_RUNTIME, _RUNTIME_COLOUR = "the runtime", "#d9d9d9"
_LONGEST_LINE = 100


def check_drawing(path: Path) -> None:
    """Refuse a drawing that cannot be made, before any work is spent on it."""
    suffix, suffixes = path.suffix.lower(), (*_SOURCE_SUFFIXES, *_RENDERED_SUFFIXES)
    if suffix not in suffixes:
        raise InputError(f"the drawing {path} must end in one of {', '.join(suffixes)}")
    if suffix in _RENDERED_SUFFIXES and not shutil.which("dot"):
        raise UnsupportedError(f"a {suffix} drawing needs the program dot: install Graphviz, or draw to a .dot file")
    check_place(path)


def draw(
    path: Path, lowered: Lowered, partitions: Sequence[Partition], outputs: Sequence[str], devices: Sequence[str]
) -> None:
    content = _source(lowered, partitions, outputs, devices).encode()
    if (suffix := path.suffix.lower()) in _RENDERED_SUFFIXES:
        result = subprocess.run(["dot", f"-T{suffix[1:]}"], input=content, capture_output=True)
        if result.returncode:
            raise UpcreekError(f"Graphviz could not draw the graph: {result.stderr.decode(errors='replace').strip()}")
        content = result.stdout
    write_whole(path, content)


def _source(lowered: Lowered, partitions: Sequence[Partition], outputs: Sequence[str], devices: Sequence[str]) -> str:
    drawing = _Drawing(dict(zip(devices, cycle(_DEVICE_COLOURS))) | {_RUNTIME: _RUNTIME_COLOUR})
    for value in lowered.graph.inputs:
        drawing.sources[value] = drawing.add([value.name, repr(value)], shape="ellipse")
    drawing.add_partitions(partitions)
    for name, values in zip(outputs, group(lowered.graph.outputs, lowered.output_levels)):
        drawing.connect(values, drawing.add([name, repr(values[0])], shape="ellipse"))
    drawing.add_legend()
    # Graphviz's default effort takes minutes on a thousand nodes.
    settings = ["nslimit=2; mclimit=0.5; ranksep=0.3;", 'node [style=filled, fontname="Helvetica", fontsize=10];']
    return "\n".join(["digraph plan {", *settings, *drawing.lines, *drawing.edges, "}", ""])


class _Drawing:
    def __init__(self, colours: Mapping[str, str]) -> None:
        self.lines: list[str] = []
        self.edges: list[str] = []
        """Apart from the lines, since an edge inside a cluster would pull both of its ends in."""
        self.sources: dict[Value, str] = {}
        self._colours = colours
        self._used: dict[str, None] = {}

    def add(self, label: Iterable[str], *, shape: str = "box", device: str | None = None) -> str:
        """Add a box, and return its identifier, in which no name from the model has a part."""
        identifier, colour = f"n{len(self.lines)}", self._colours[device] if device else "white"
        self.lines.append(f'{identifier} [label={_quote(label)}, shape={shape}, fillcolor="{colour}"];')
        return identifier

    def connect(self, values: Iterable[Value], target: str) -> None:
        sources = dict.fromkeys(self.sources[value] for value in values if value in self.sources)
        self.edges += [f"{source} -> {target};" for source in sources]

    def add_partitions(self, partitions: Sequence[Partition]) -> None:
        for partition in partitions:
            device = partition.backend.name if partition.backend else _RUNTIME
            for node in partition.graph.nodes:
                self._add_node(node, device, partition.reasons[node], partition.regions.get(node))

    def add_legend(self) -> None:
        self.lines.append('subgraph cluster_legend { label="Runs on";')
        for device in self._used:
            self.add([device], device=device)
        self.lines.append("}")

    def _add_node(
        self, node: Node, device: str, reasons: Sequence[str], regions: Sequence[Sequence[Partition]] | None
    ) -> None:
        """`regions` are there if the runtime drives the node. Otherwise its device runs them whole."""
        self._used[device] = None
        identifier = self.add([node.op.name, *node.origins[:1], *reasons], device=device)
        self.connect(node.inputs, identifier)
        for position, region in enumerate(node.op.regions):
            self.sources.update(dict.fromkeys(region.inputs, identifier))
            self.lines.append(f"subgraph cluster_{len(self.lines)} {{ style=dashed; label={_quote([node.origin])};")
            if regions:
                self.add_partitions(regions[position])
            else:
                self._add_whole(region, device)
            self.lines.append("}")
        self.sources.update(dict.fromkeys(node.outputs, identifier))

    def _add_whole(self, graph: Graph, device: str) -> None:
        for node in graph.nodes:
            self._add_node(node, device, (), None)


def _quote(lines: Iterable[str]) -> str:
    """A label that shows the lines as they are. Graphviz reads escapes and HTML entities even within quotes."""
    shown = (without_controls(line[:_LONGEST_LINE] + "..." * (len(line) > _LONGEST_LINE)) for line in lines)
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in shown) + '"'
