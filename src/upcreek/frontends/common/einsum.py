"""Einstein summation, as transposes and matrix products."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from upcreek.errors import ModelError
from upcreek.frontends.common.values import Tensor
from upcreek.ir import Shape, prod, same
from upcreek.ops import Builder

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"


_EQUATION = re.compile(rf"({_TERM}(?:,{_TERM})*)(?:->({_TERM}))?")


class _Term(NamedTuple):
    """A tensor with a label for each axis: a letter, or for the axes of an ellipsis their distance from its end."""

    tensor: Tensor
    labels: list[str]

    def sizes(self, labels: Sequence[str]) -> Shape:
        return tuple(self.tensor.shape[self.labels.index(label)] for label in labels)


def summed_products(g: Builder, equation: str, operands: Sequence[Tensor]) -> Tensor:
    terms, output = _parse(g, equation, operands)
    result, *others = (_simplify(g, term) for term in terms)
    while others:
        term, *others = others
        result = _contract(g, result, term, {*output, *(label for other in others for label in other.labels)})
    result = _sum_out(g, result, output)
    present = [label for label in output if label in result.labels]
    shape = [result.sizes([label])[0] if label in present else 1 for label in output]
    return g.reshape(_arrange(g, result, present), shape)


def _parse(g: Builder, equation: str, operands: Sequence[Tensor]) -> tuple[list[_Term], list[str]]:
    parts = _EQUATION.fullmatch(equation.replace(" ", ""))
    if parts is None or parts[1].count(",") + 1 != len(operands):
        raise ModelError(f"{equation!r:.60} is not an equation for {len(operands)} operands")
    terms = []
    for text, operand in zip(parts[1].split(","), operands):
        labels = _labels(text, operand.rank - len(text.replace(".", "")))
        g.require(len(labels) == operand.rank, "{} does not label the axes of {}", text, operand.shape)
        terms.append(_Term(operand, labels))

    used = [label for term in terms for label in term.labels]
    implied = "..." + "".join(sorted(label for label in used if label.isalpha() and used.count(label) == 1))
    output = _labels(implied if parts[2] is None else parts[2], len(set(filter(str.isdigit, used))))
    if len(set(output) & set(used)) < len(output):
        raise ModelError(f"the result of {equation!r:.60} repeats a label, or has one that no operand has")
    return terms, output


def _labels(text: str, unnamed: int) -> list[str]:
    before, ellipsis, after = text.partition("...")
    return [*before, *map(str, range(unnamed if ellipsis else 0, 0, -1)), *after]


def _simplify(g: Builder, term: _Term) -> _Term:
    """The term without axes of size 1, which then broadcast by being absent, and without repeated labels."""
    tensor, labels = term
    for axis in reversed(range(tensor.rank)):
        first = labels.index(labels[axis])
        if first < axis:
            g.require(tensor.shape[first] == tensor.shape[axis], "{} has no diagonal", term.tensor.shape)
            tensor = g.reduce("sum", only_diagonal(g, tensor, first, axis), [axis])
        elif same(tensor.shape[axis], 1):
            tensor = g.squeeze(tensor, axis)
        else:
            continue
        labels = labels[:axis] + labels[axis + 1 :]
    return _Term(tensor, labels)


def _sum_out(g: Builder, term: _Term, needed: Collection[str]) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
    return _Term(g.reduce("sum", term.tensor, axes), [label for label in term.labels if label in needed])


def _arrange(g: Builder, term: _Term, labels: Sequence[str]) -> Tensor:
    return g.transpose(term.tensor, [term.labels.index(label) for label in labels])


def _contract(g: Builder, a: _Term, b: _Term, needed: set[str]) -> _Term:
    """The product of two terms, summed over the labels that nothing later needs."""
    a, b = _sum_out(g, a, {*needed, *b.labels}), _sum_out(g, b, {*needed, *a.labels})
    batch = [label for label in a.labels if label in b.labels and label in needed]
    depth = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    for ours, theirs in zip(a.sizes(depth), b.sizes(depth)):
        g.require(ours == theirs, "it cannot sum {} against {}", a.tensor.shape, b.tensor.shape)

    def matrices(term: _Term, down: list[str], across: list[str]) -> Tensor:
        shape = (*term.sizes(batch), prod(term.sizes(down)), prod(term.sizes(across)))
        return g.reshape(_arrange(g, term, batch + down + across), shape)

    left, right = matrices(a, rows, depth), matrices(b, depth, columns)
    product = g.matmul(left, right) if depth else left * right
    return _Term(g.reshape(product, (*product.shape[:-2], *a.sizes(rows), *b.sizes(columns))), batch + rows + columns)


def only_diagonal(g: Builder, x: Tensor, axis1: int, axis2: int, offset: int = 0) -> Tensor:
    """`x` with zeros off a diagonal."""
    rows, columns = (g.iota(x.shape[axis], axis=axis, rank=x.rank) for axis in (axis1, axis2))
    return g.where(g.equal(rows + offset, columns), x, 0)
