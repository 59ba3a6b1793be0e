"""Symbolic sizes: integer polynomials over symbols, floor divisions, minima, maxima and choices.

A `Size` is a plain int wherever it is known, so most code never meets an `Expression`. A comparison gives a plain
bool where it can be proved and a `Condition` where it cannot; `bool()` of that raises, so that "unknown" is never
mistaken for "false":

>>> height = symbol("height")
>>> ((height + 1) // 2 + 1) // 2
(height + 3) // 4
>>> height >= 0, height + 1 == height, height == 1
(True, False, height - 1 == 0)
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, cast
from weakref import WeakValueDictionary

from upcreek.errors import InputError, UnsupportedError

_MOST_TERMS, _MOST_FACTORS = 4096, 32
"""Far beyond any real size. A few operators that square one would otherwise keep lowering busy for ever."""
_MOST_BLOCK_TERMS = 16
_MAX_MAGNITUDE = 1 << 128

_serials = itertools.count()


class Atom:
    """A factor that a polynomial cannot look inside. Equal atoms are one object."""

    def __init__(self, low: float, high: float, symbols: frozenset[Symbol]) -> None:
        self.low, self.high, self.symbols = low, high, symbols
        self.serial = next(_serials)


class Symbol(Atom):
    """An integer that is unknown until run time."""

    def __init__(self, name: str = "", *, low: float = 0) -> None:
        super().__init__(low, math.inf, frozenset([self]))
        self.name, self.is_anonymous = name or f"s{self.serial}", not name

    @property
    def size(self) -> Expression:
        return Expression((((self,), 1),))

    def __reduce__(self) -> tuple[Any, ...]:
        return Symbol, (self.name,), {"low": self.low}

    def __repr__(self) -> str:
        return self.name


Function = Literal["floordiv", "min", "max", "choose"]


class Call(Atom):
    """A function of sizes. `choose(test, a, b)` is `a` where `test >= 0`; division by zero gives zero."""

    def __init__(self, function: Function, operands: tuple[Size, ...], low: float, high: float) -> None:
        super().__init__(low, high, symbols_of(operands))
        self.function, self.operands = function, operands

    def __reduce__(self) -> tuple[Any, ...]:
        return Call, (self.function, self.operands, self.low, self.high)

    def __repr__(self) -> str:
        if self.function == "floordiv":
            return " // ".join(f"({part})" if " " in str(part) else str(part) for part in self.operands)
        return f"{self.function}({', '.join(map(str, self.operands))})"


Monomial = tuple[Atom, ...]
Terms = tuple[tuple[Monomial, int], ...]


class Expression:
    """A polynomial with at least one atom, in a normal form: its terms are sorted, largest first."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: Terms) -> None:
        self.terms, self._hash = terms, 0

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has new atoms, perhaps in another order. It may be evaluated, but not compared or simplified."""
        return Expression, (self.terms,)

    def __hash__(self) -> int:
        if not self._hash:
            # Doubled, since Python hashes -1 and -2 alike and a collision would compare unequal expressions.
            self._hash = hash(tuple([(monomial, 2 * coefficient) for monomial, coefficient in self.terms]))
        return self._hash

    def __add__(self, other: Size) -> Size:
        if type(other) is int:  # the usual case, which keeps the order of the terms
            monomial, last = self.terms[-1]
            rest, total = (self.terms, other) if monomial else (self.terms[:-1], last + other)
            return Expression((*rest, ((), total)) if total else rest)
        if not _is_size(other):
            return NotImplemented
        return _polynomial([*self.terms, *terms_of(other)])

    def __mul__(self, other: Size) -> Size:
        if type(other) is int:
            return Expression(tuple([(monomial, other * own) for monomial, own in self.terms])) if other else 0
        if not _is_size(other):
            return NotImplemented
        if isinstance(other, Expression):
            factors = len(self.terms[0][0]) + len(other.terms[0][0])
            if len(self.terms) * len(other.terms) > _MOST_TERMS or factors > _MOST_FACTORS:
                raise UnsupportedError("the formula of a size grows too long")
        pairs = itertools.product(self.terms, terms_of(other))
        return _polynomial((tuple(sorted(a + b, key=_serial)), p * q) for (a, p), (b, q) in pairs)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other if _is_size(other) else NotImplemented

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return floor_divide(self, other) if _is_size(other) else NotImplemented

    def __rfloordiv__(self, other: Size) -> Size:
        return floor_divide(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other if _is_size(other) else NotImplemented

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self

    def __eq__(self, other: Any) -> Truth:  # type: ignore[override]
        return _is_size(other) and (same(self, other) or _compare(self - other, "=="))

    def __ne__(self, other: Any) -> Truth:  # type: ignore[override]
        return negate(self == other)

    def __ge__(self, other: Size) -> Truth:
        return _compare(self - other, ">=") if _is_size(other) else NotImplemented

    def __gt__(self, other: Size) -> Truth:
        return _compare(self - other - 1, ">=") if _is_size(other) else NotImplemented

    def __le__(self, other: Size) -> Truth:
        return _compare(other - self, ">=") if _is_size(other) else NotImplemented

    def __lt__(self, other: Size) -> Truth:
        return _compare(other - self - 1, ">=") if _is_size(other) else NotImplemented

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __repr__(self) -> str:
        def term(monomial: Monomial, coefficient: int) -> str:
            factors = [repr(atom) for atom in monomial]
            if coefficient != 1 or not factors:
                factors.insert(0, str(coefficient))
            return "*".join(f"({f})" if "//" in f and len(factors) > 1 else f for f in factors)

        return " + ".join(term(*item) for item in self.terms).replace("+ -", "- ")


@dataclass(frozen=True, eq=False)
class Condition:
    """A comparison of `expression` with zero that cannot be settled before a run."""

    expression: Expression
    relation: Literal["==", "!=", ">="]

    @property
    def key(self) -> tuple[Terms, str]:
        return self.expression.terms, self.relation

    def __bool__(self) -> bool:
        raise TypeError(f"{self} is not known before a run: use same(), Builder.decide() or Builder.require()")

    def __repr__(self) -> str:
        return f"{self.expression} {self.relation} 0"


Size: TypeAlias = int | Expression
Shape: TypeAlias = tuple[Size, ...]
Truth: TypeAlias = bool | Condition
Bindings: TypeAlias = dict[Atom, int]
"""The values of symbols in one run. `evaluate` also remembers the other atoms here."""


def symbol(name: str = "", *, low: float = 0) -> Expression:
    """A new size, which may be zero."""
    return Symbol(name, low=low).size


def as_symbol(size: Size) -> Symbol | None:
    """The symbol that `size` is, if it is nothing more."""
    atom = _as_atom(size)
    return atom if isinstance(atom, Symbol) else None


def symbols_of(sizes: Iterable[Size]) -> frozenset[Symbol]:
    expressions = [size for size in sizes if isinstance(size, Expression)]
    return frozenset().union(*[atom.symbols for size in expressions for factors, _ in size.terms for atom in factors])


def terms_of(size: Size) -> Terms:
    if isinstance(size, Expression):
        return size.terms
    return (((), int(size)),) if size else ()


def same(a: Size, b: Size) -> bool:
    """Whether two sizes are equal in every run."""
    if isinstance(a, Expression):
        return isinstance(b, Expression) and a.terms == b.terms
    return not isinstance(b, Expression) and bool(a == b)


def same_shape(a: Sequence[Size], b: Sequence[Size]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def prod(sizes: Iterable[Size]) -> Size:
    return math.prod(cast(Iterable[int], sizes))


def prefix_sums(sizes: Iterable[Size]) -> list[Size]:
    """0, then the sum of the first size, of the first two, and so on.

    Written out in full, the sums of n different symbols would have n² / 2 terms. So, as in a Fenwick tree, each is made
    of blocks whose lengths are powers of two, and the sum of a block with many terms becomes one atom, `sum // 1`.
    """
    sums: list[Size] = [0]
    blocks: list[Size] = []
    for count, block in enumerate(sizes, 1):
        length = count & -count
        for _ in range(length.bit_length() - 1):
            block = blocks.pop() + block
        if length > 1 and len(terms_of(block)) > _MOST_BLOCK_TERMS:
            block = _call("floordiv", (block, 1), *bounds(block))
        blocks.append(block)
        sums.append(sums[count - length] + block)
    return sums


def bounds(size: Size) -> tuple[float, float]:
    """An interval that holds `size` in every run."""
    low: float = 0
    high: float = 0
    for monomial, coefficient in terms_of(size):
        ends: list[float] = [coefficient]
        for atom in monomial:
            corners = [a * b if a and b else 0 for a in ends for b in (atom.low, atom.high)]
            ends = [min(corners), max(corners)]
        low, high = low + ends[0], high + ends[-1]
    return low, high


def ceil_divide(a: Size, b: Size) -> Size:
    """For a positive `b`."""
    return floor_divide(a + b - 1, b)


def floor_divide(a: Size, b: Size) -> Size:
    if isinstance(b, Expression):
        exact = _divide_exactly(a, b)
        if exact is not None:
            return exact
        low, high = bounds(a)
        positive = low >= 0 and bounds(b)[0] >= 0
        return _call("floordiv", (a, b), 0 if positive else -math.inf, high if positive else math.inf)
    if b == 0:
        return 0
    if not isinstance(a, Expression):
        return int(a) // int(b)
    if b < 0:
        return floor_divide(-a, -b)
    whole = _polynomial((m, c // b) for m, c in a.terms if not m or c % b == 0)
    return whole + _divide_remainder(a - whole * b, int(b))


def minimum(a: Size, b: Size) -> Size:
    if (a <= b) is True or (b <= a) is True:
        return a if (a <= b) is True else b
    low, high = map(min, bounds(a), bounds(b))
    return _call("min", (a, b), low, high)


def maximum(a: Size, b: Size) -> Size:
    if (a >= b) is True or (b >= a) is True:
        return a if (a >= b) is True else b
    low, high = map(max, bounds(a), bounds(b))
    return _call("max", (a, b), low, high)


def choose(condition: Truth, a: Size, b: Size) -> Size:
    """`a` where the condition holds and `b` elsewhere, with no guard."""
    if not isinstance(condition, Condition):
        return a if condition else b
    if same(a, b):
        return a
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    return _call("choose", (margin(condition), a, b), min(a_low, b_low), max(a_high, b_high))


def margin(condition: Truth) -> Size:
    """A size that is negative exactly where the condition fails."""
    if not isinstance(condition, Condition):
        return 0 if condition else -1
    value = condition.expression
    if condition.relation == ">=":
        return value
    return minimum(value, -value) if condition.relation == "==" else maximum(value, -value) - 1


def negate(condition: Truth) -> Truth:
    if not isinstance(condition, Condition):
        return not condition
    if condition.relation == ">=":
        return condition.expression < 0
    return Condition(condition.expression, "!=" if condition.relation == "==" else "==")


def both(a: Truth, b: Truth) -> Truth:
    if isinstance(a, Condition) and isinstance(b, Condition):
        return minimum(margin(a), margin(b)) >= 0
    known, other = (b, a) if isinstance(a, Condition) else (a, b)
    return other if known else False


def either(a: Truth, b: Truth) -> Truth:
    return negate(both(negate(a), negate(b)))


_FUNCTIONS: dict[Function, Any] = {
    "floordiv": lambda a, b: a // b if b else 0,
    "min": min,
    "max": max,
    "choose": lambda test, a, b: a if test >= 0 else b,
}
_RELATIONS = {"==": operator.eq, "!=": operator.ne, ">=": operator.ge}


def evaluate(size: Size, bindings: Bindings) -> int:
    if not isinstance(size, Expression):
        return size
    total = 0
    for monomial, term in size.terms:
        for atom in monomial:
            if atom not in bindings and isinstance(atom, Call):
                value = _FUNCTIONS[atom.function](*[evaluate(part, bindings) for part in atom.operands])
                if abs(value) > _MAX_MAGNITUDE:
                    raise InputError("these inputs make a size that is too large to count")
                bindings[atom] = value
            term *= bindings[atom]
        total += term
    return total


def holds(condition: Truth, bindings: Bindings) -> bool:
    if not isinstance(condition, Condition):
        return condition
    return _RELATIONS[condition.relation](evaluate(condition.expression, bindings), 0)


def bind(shape: Sequence[Size], actual: Sequence[int], bindings: Bindings) -> None:
    """Learn, from a real array's shape, the symbols that stand alone in `shape`."""
    for size, value in zip(shape, actual, strict=True):
        if found := as_symbol(size):
            bindings.setdefault(found, value)


_serial = operator.attrgetter("serial")
_calls: WeakValueDictionary[tuple[Any, ...], Call] = WeakValueDictionary()


def _is_size(thing: object) -> bool:
    return isinstance(thing, Expression) or (hasattr(thing, "__index__") and not getattr(thing, "ndim", 0))


def _as_atom(size: Size) -> Atom | None:
    match terms_of(size):
        case [[[atom], 1]]:
            return atom
    return None


def _polynomial(terms: Iterable[tuple[Monomial, int]]) -> Size:
    sums: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        sums[monomial] = sums.get(monomial, 0) + coefficient
    kept = [term for term in sums.items() if term[1]]
    if not kept or (len(kept) == 1 and not kept[0][0]):
        return sums.get((), 0)
    if len(kept) == 1:
        return Expression((kept[0],))
    return Expression(tuple(sorted(kept, key=lambda term: (-len(term[0]), [atom.serial for atom in term[0]]))))


def _call(function: Function, operands: tuple[Size, ...], low: float, high: float) -> Size:
    if low == high:
        return int(low)
    # Looser bounds are still true, and ones that grew without end would be slow.
    low = -math.inf if low < -_MAX_MAGNITUDE else min(low, _MAX_MAGNITUDE)
    high = math.inf if high > _MAX_MAGNITUDE else max(high, -_MAX_MAGNITUDE)
    parts = map(terms_of, operands)
    key = (function, frozenset(parts) if function in ("min", "max") else tuple(parts))
    atom = _calls.get(key) or _calls.setdefault(key, Call(function, operands, low, high))
    return Expression((((atom,), 1),))


def _compare(difference: Size, relation: Literal["==", ">="]) -> Truth:
    if not isinstance(difference, Expression):
        return _RELATIONS[relation](difference, 0)
    low, high = bounds(difference)
    if high < 0 or (low > 0 and relation == "=="):
        return False
    if relation == ">=":
        return True if low >= 0 else Condition(difference, relation)
    # One spelling for a == b and b == a.
    return Condition(difference if difference.terms[0][1] > 0 else cast(Expression, -difference), relation)


def _divide_remainder(a: Size, b: int) -> Size:
    """Divide what is left of a polynomial once the multiples of `b` are out."""
    if not isinstance(a, Expression):
        return a // b
    common = math.gcd(b, *(coefficient for monomial, coefficient in a.terms if monomial))
    if common > 1:
        return floor_divide(_polynomial((m, c // common) for m, c in a.terms), b // common)
    for term in a.terms:
        inner = _as_atom(Expression((term,)))
        if isinstance(inner, Call) and inner.function == "floordiv" and isinstance(inner.operands[1], int):
            # (p // q + r) // b is (p + q r) // (q b), which keeps a chain of strides one division deep.
            numerator, divisor = inner.operands[0], inner.operands[1]
            return floor_divide(numerator + (a - Expression((term,))) * divisor, divisor * b)
    low, high = (end if math.isinf(end) else end // b for end in bounds(a))
    return _call("floordiv", (a, b), low, high)


def _divide_exactly(a: Size, b: Expression) -> Size | None:
    """Long division of polynomials; None if it leaves a remainder."""
    leading, scale = b.terms[0]
    quotient: Size = 0
    while terms := terms_of(a):
        factors, coefficient = list(terms[0][0]), terms[0][1]
        if coefficient % scale or any(factors.count(atom) < leading.count(atom) for atom in leading):
            return None
        for atom in leading:
            factors.remove(atom)
        step = _polynomial([(tuple(factors), coefficient // scale)])
        quotient, a = quotient + step, a - step * b
    return quotient
