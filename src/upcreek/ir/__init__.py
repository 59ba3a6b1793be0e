"""The intermediate representation: graphs of typed values with symbolic sizes. The core operators are in `ops`."""

from upcreek.ir.graph import Array, DType, Graph, Node, Type, Value
from upcreek.ir.op import Op, Permutation, Require
from upcreek.ir.sizes import Bindings, Shape, Size, Symbol, Truth, prod, same, same_shape

__all__ = [
    "Array",
    "Bindings",
    "DType",
    "Graph",
    "Node",
    "Op",
    "Permutation",
    "Require",
    "Shape",
    "Size",
    "Symbol",
    "Truth",
    "Type",
    "Value",
    "prod",
    "same",
    "same_shape",
]
