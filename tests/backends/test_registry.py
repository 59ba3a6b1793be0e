"""The converter registry that all back ends share."""

import subprocess
import sys

import pytest

from tests.support.graphs import build
from upcreek import ops
from upcreek.backends.registry import ConverterTable, dtype_outside
from upcreek.ops.regions import branch


@pytest.fixture
def package(tmp_path, monkeypatch):
    """An empty package of converters."""
    (tmp_path / "no_converters").mkdir()
    (tmp_path / "no_converters/__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    yield "no_converters"
    sys.modules.pop("no_converters", None)


def last_node(function):
    return build(function, (2, 3)).nodes[-1]


def softmax(axis):
    return last_node(lambda g, x: g.emit(ops.Softmax(axis), x))


def first_axis(node):
    return "the axis is 0" if node.op.axis == 0 else None


def test_it_declines_what_has_no_converter(package):
    assert ConverterTable(package).declines(softmax(1)) == "it has no converter for softmax"
    assert ConverterTable(package, missing={ops.Softmax: "no reason"}).declines(softmax(1)) == "no reason"
    assert ConverterTable(package, unconverted=[ops.Softmax]).declines(softmax(1)) is None


@pytest.mark.parametrize("stage", ["rewrites", "converts"])
def test_a_converter_of_either_stage_may_have_restrictions(package, stage):
    table = ConverterTable(package)
    getattr(table, stage)(ops.Softmax, unless=[first_axis])(lambda g, op, node: None)
    assert [table.declines(softmax(axis)) for axis in (0, 1)] == ["the axis is 0", None]


def test_a_restriction_on_every_node(package):
    table = ConverterTable(package, unless=[dtype_outside("int32")], unconverted=[ops.Softmax])
    assert table.declines(softmax(1)) == "it does not compute in float32"


def test_a_branch_is_declined_for_a_node_inside_it(package):
    def choose(g, x):
        return branch(g, g.reduce("max", x) > 0, lambda: {0: g.emit(ops.Softmax(0), x)}, lambda: {0: x})[0]

    def no_softmax(node):
        return "it has no softmax" if isinstance(node.op, ops.Softmax) else None

    table, node = ConverterTable(package, unconverted=[ops.If, ops.Softmax]), last_node(choose)
    assert table.declines(node) is None
    assert table.declines(node, unless=[no_softmax]) == "in softmax, it has no softmax"


def test_converters_are_tried_in_order_until_one_gives_outputs(package):
    table = ConverterTable(package)
    table.converts(ops.Softmax)(lambda g, op, node: [] if op.axis == 0 else None)
    table.converts(ops.Softmax)(lambda g, op, node: ["second"])
    assert [table.convert(None, softmax(axis)) for axis in (0, 1)] == [[], ["second"]]


@pytest.mark.parametrize("name", ["cuda", "litert", "onnx"])
def test_converters_are_imported_on_first_use(name):
    script = f"""
import sys
from upcreek.backends.{name}.converters.table import TABLE
module = "upcreek.backends.{name}.converters.indexing"
assert module not in sys.modules
assert TABLE.operators and module in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
