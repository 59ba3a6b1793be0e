"""Seeded graphs of every kind of core operator, with fixed and symbolic sizes, zero among them.

A graph is grown a step at a time. Each step takes a value, often the newest, and is dropped if it does not suit the
sizes that the graph will be run at. Rounding must not decide a result, so only `exact` values are compared or ranked.

A graph that has an image may then get whole blocks of real networks, which single steps would rarely put together.
Tests name seeds that once found a fault, and any change to the steps gives those seeds other graphs. So the blocks are
drawn last.
"""

import math
import random

import numpy as np

from upcreek import ops
from upcreek.errors import UpcreekError
from upcreek.ir import Graph, Symbol, Value, prod, same, same_shape
from upcreek.ir.graph import lone_symbols
from upcreek.ir.sizes import Condition, ceil_divide, evaluate, holds, symbols_of
from upcreek.ops.movement import with_size
from upcreek.ops.regions import branch, loop

FLOAT = np.dtype("float32")
_MOST_ELEMENTS = 150_000
_CHANNELS = [1, 2, 3, 4, 7, 8, 12, 16, 17, 24, 32, 40, 67]
_EXTENTS = [1, 2, 3, 4, 5, 6, 8, 9, 13, 17, 22]
_STEPS = []


class Unsuitable(Exception):
    """A step does not suit its operand."""


def suppose(condition):
    if not condition:
        raise Unsuitable


def step(weight):
    def register(function):
        _STEPS.extend([function] * weight)
        return function

    return register


class RandomGraph(ops.Builder):
    """`graph` is valid for each of `runs`, which give its symbols. Sizes that depend on data may still be refused."""

    for_any_size = True

    def __init__(self, seed, steps=10):
        self.draw, self.runs = random.Random(seed), [{} for _ in range(4)]
        self.weights, self.limits = {}, {}
        batch, channels = self._size([0, 1, 1, 2, 3], 0.4), self._size(_CHANNELS, 0.12)
        extents = [self._size(_EXTENTS, 0.5) for _ in range(self.pick(0, 1, 2, 2, 2, 2, 3))]
        if len(extents) == 3:
            extents[0] = self.pick(1, 2, 3)
        if len(extents) == 2 and self.chance(0.1):
            channels, extents = self.pick(96, 130, 272), [self._size([1, 5, 7, 14], 0.5) for _ in extents]
        if not extents:
            batch, channels = self._size([0, 1, 5, 13, 100], 0.7), self._size([0, 32, 33, 96, 800, 1100], 0.3)
        first = Value(FLOAT, (batch, channels, *extents))
        super().__init__([first])
        self.values, self.exact, self.fed, self.definers = [first], {first}, [first], [first]
        with self:
            for _ in range(steps):
                self.values.append(self.grow(self.pick(*self.values[-1:] * 2 * len(self.values), *self.values)))
            used = self._used()
            outputs = [value for value in self.values[1:] if value not in used or self.chance(0.1)]
            outputs += self._blocks()
        used = self._used()
        fed = dict.fromkeys([*self.definers, *(value for value in self.fed if value in used or value in outputs)])
        self.graph = Graph(tuple(fed), self.nodes, tuple(outputs), lone_symbols(*self.definers))

    def _used(self):
        return {value for node in self.nodes for value in node.inputs}

    def _blocks(self):
        images = [x for x in self.values if x.rank == 4 and isinstance(x.shape[1], int) and self.largest(x.size)]
        results = []
        for block in self.draw.choices([concat_block, inverted_residual], k=self.pick(1, 2) if images else 0):
            x = self.pick(images[0], *images, *results * len(images))
            if (y := self.attempt(block, x)) is not None:
                results.append(y)
        # One block may feed the next, and is then not always an output too.
        used = self._used()
        return [y for y in results if y not in used or self.chance(0.3)]

    def _size(self, choices, symbolic):
        if not self.chance(symbolic):
            return self.pick(*choices) or self.pick(*choices)
        symbol = Symbol()
        for sizes in self.runs:
            sizes[symbol] = self.pick(*choices)
        return symbol.size

    def arrays(self, run):
        """Seeded inputs for one of the runs."""
        numbers, arrays = np.random.default_rng(run), []
        for value in self.graph.inputs:
            shape = [evaluate(size, self.runs[run]) for size in value.shape]
            if value in self.limits:
                arrays.append(np.asarray(numbers.integers(0, evaluate(self.limits[value], self.runs[run]), shape)))
            else:
                arrays.append(np.asarray(numbers.normal(size=shape), FLOAT))
        return arrays

    def grow(self, x):
        """The result of some step that suits `x`."""
        while (y := self.attempt(self.pick(*_STEPS), x)) is None:
            pass
        return y

    def attempt(self, function, x):
        """The result of a step or a block. If that does not suit `x`, it leaves no node and gives None."""
        count = len(self.nodes)
        try:
            y = function(self, x)
            suppose(self.largest(y.size) > 0 or self.chance(0.3))
            suppose(y.constant is None and y is not x and y.rank <= 5 and self.largest(y.size) <= _MOST_ELEMENTS)
        except (Unsuitable, UpcreekError):
            del self.nodes[count:]
            self._facts.clear()
            return None
        return y

    def require(self, condition, message, *details):
        if isinstance(condition, Condition) and self.can_guard(condition):
            suppose(all(holds(condition, sizes) for sizes in self.runs))
        super().require(condition, message, *details)

    def emit_all(self, op, *inputs):
        outputs = super().emit_all(op, *inputs)
        if op.moves_elements and self.exact.issuperset(inputs):
            self.exact.update(outputs)
        return outputs

    def largest(self, size):
        unknown = dict.fromkeys(symbols_of([size]), 30)
        return max(evaluate(size, unknown | sizes) for sizes in self.runs)

    def pick(self, *choices):
        return self.draw.choice(choices)

    def chance(self, share):
        return self.draw.random() < share

    def any_axis(self, x):
        suppose(x.rank)
        return self.draw.randrange(x.rank)

    def some_axes(self, x):
        return tuple(sorted({self.any_axis(x) for _ in range(self.pick(1, 1, 2, 3))}))

    def input(self, shape, limit=None):
        """One more input: floats, or integers below `limit`."""
        suppose(self.can_guard(*shape) and (limit is None or self.can_guard(limit)))
        suppose(self.largest(prod(shape)) <= _MOST_ELEMENTS)
        self.fed.append(value := Value(FLOAT if limit is None else np.dtype("int64"), tuple(shape)))
        self.exact.add(value)
        if limit is not None:
            self.require(limit > 0, "there is nothing to pick")
            self.limits[value] = limit
        return value

    def weight(self, shape, fan=1):
        """A constant, which another layer may share, or at times a computed one."""
        if symbols_of(shape) or self.chance(0.08):
            return self.input(shape) * max(self.largest(fan), 1) ** -0.5
        suppose(math.prod(shape) <= 5 * _MOST_ELEMENTS)
        numbers = np.random.default_rng(self.draw.getrandbits(32))
        fresh = self.constant(numbers.normal(size=shape) / max(self.largest(fan), 1) ** 0.5, FLOAT)
        return self.weights.setdefault(tuple(shape), fresh) if self.chance(0.7) else fresh

    def respelled(self, shape):
        """An input of this shape in every run, though some of its sizes have symbols of their own."""
        suppose(self.can_guard(*shape))
        symbols = {axis: Symbol() for axis, size in enumerate(shape) if not same(size, 1) and self.chance(0.6)}
        for sizes in self.runs:
            sizes.update({symbol: evaluate(shape[axis], sizes) for axis, symbol in symbols.items()})
        self.assumptions.symbols |= set(symbols.values())
        value = self.input([symbols[axis].size if axis in symbols else size for axis, size in enumerate(shape)])
        self.definers.append(value)
        return value

    def partner(self, x):
        """A value that broadcasts to `x`."""
        alike = [value for value in self.values if value is not x and same_shape(value.shape, x.shape)]
        kind = self.pick("alike", "alike", "channels", "channels", "scalar", "input", "own", "mirror")
        if kind == "alike" and alike:
            return self.pick(*alike)
        if kind == "channels" and x.rank > 1:
            axis = self.pick(1, 1, x.rank - 1)
            return self.weight(with_size((1,) * x.rank, axis, x.shape[axis]))
        if kind == "own":
            return self.reduce("mean", x, self.some_axes(x), keep=True)
        if kind == "mirror":
            return self.flip(x, self.any_axis(x))
        if kind == "scalar":
            return self.constant(self.pick(0, 1, 0.5, -1.5), FLOAT)
        return self.input([self.pick(size, size, 1) for size in x.shape])

    def inside(self, x, seed):
        """A few steps in a region. The same seed gives the same steps, as a loop's body must."""
        outer = self.draw, self.values
        self.draw, self.values = random.Random(seed), list(self.values)
        try:
            for _ in range(self.pick(1, 2, 3)):
                self.values.append(x := self.grow(x))
            return x
        finally:
            self.draw, self.values = outer

    def fitted(self, x, shape):
        """The first elements of `x`, and then zeros, in a shape."""
        if same_shape(x.shape, shape):
            return x
        return self.reshape(self.part(self.pad(self.flatten(x), [(0, prod(shape))]), 0, 0, prod(shape)), shape)


# Layers


def finished(g, y):
    """Followed by a few elementwise operators, which a kernel may take as its post-ops."""
    for _ in range(g.pick(0, 1, 1, 2, 3)):
        y = formula(g, y)
    return y


def windows(g, rank, *choices):
    first = g.pick(*choices)
    return tuple(first if g.chance(0.7) else g.pick(*choices) for _ in range(rank))


def groups_of(g, channels):
    fixed = isinstance(channels, int) and channels
    return g.pick(1, 1, 1, channels, channels, *(n for n in (2, 4) if channels % n == 0)) if fixed else 1


@step(8)
def convolution(g, x):
    suppose(x.rank > 2)
    rank, groups = x.rank - 2, groups_of(g, x.shape[1])
    suppose(groups <= 4 or rank == 2)
    window, depth = windows(g, rank, 1, 1, 2, 3, 3, 3, 5, 7), x.shape[1] // groups
    outputs = groups * (g.pick(1, 1, 1, 2) if groups > 4 else g.pick(*_CHANNELS, *[g.largest(depth) or 1] * 4))
    pads = tuple(g.pick(*[(taps // 2, taps // 2)] * 4, (0, 0), (g.pick(0, 1, 3), g.pick(0, 2))) for taps in window)
    op = ops.Conv(windows(g, rank, 1, 1, 1, 1, 2, 3), windows(g, rank, 1, 1, 1, 1, 2), groups, pads)
    return finished(g, g.emit(op, x, g.weight((outputs, depth, *window), depth * prod(window))))


@step(3)
def pointwise(g, x):
    suppose(x.rank > 2)
    ones = (1,) * (x.rank - 2)
    filter_ = g.weight((g.pick(*_CHANNELS), x.shape[1], *ones), x.shape[1])
    return finished(g, g.emit(ops.Conv(ones, ones, 1, ((0, 0),) * len(ones)), x, filter_))


@step(3)
def transposed_convolution(g, x):
    suppose(x.rank in (3, 4))
    rank, groups = x.rank - 2, groups_of(g, x.shape[1])
    suppose(groups <= 4 or rank == 2)
    window, outputs = windows(g, rank, 1, 2, 2, 3, 4, 6), 1 if groups > 4 else g.pick(1, 3, 8, 16)
    pads = tuple((g.pick(0, 0, 1, 2, -1), g.pick(0, 0, 1, -1)) for _ in window)
    op = ops.ConvTranspose(windows(g, rank, 1, 2, 2, 3), windows(g, rank, 1, 1, 1, 2), groups, pads)
    return finished(g, g.emit(op, x, g.weight((x.shape[1], outputs, *window), x.shape[1] // groups * prod(window))))


def image_axes(g, x):
    return tuple(range(2, x.rank)) if x.rank > 2 and g.chance(0.8) else g.some_axes(x)


@step(3)
def pool(g, x):
    axes = image_axes(g, x)
    window, strides = windows(g, len(axes), 1, 2, 3, 5, 13), windows(g, len(axes), 1, 2, 3)
    before = tuple(g.pick(0, taps // 2) for taps in window)
    extents = tuple(ceil_divide(x.shape[axis], stride) for axis, stride in zip(axes, strides))
    counted = tuple(g.pick((0, 0), (amount, amount)) for amount in before)
    return finished(g, g.emit(ops.Pool(axes, extents, g.pick("max", "mean"), window, strides, before, counted), x))


@step(4)
def resize(g, x):
    axes, factor = image_axes(g, x), g.pick(2, 2, 3, None, None)
    sizes = [x.shape[axis] for axis in axes]
    extents = tuple(size * factor if factor else g.pick(1, 3, 10, (size + 1) // 2, size + 1) for size in sizes)
    if g.chance(0.25):
        return g.emit(ops.AdaptivePool(axes, extents, g.pick("max", "mean")), x)
    method = g.pick(*[("nearest", "origin")] * 4, ("nearest", "corners"), ("linear", "centres"), ("linear", "corners"))
    method = ("cubic", "centres") if g.chance(0.1) else method
    return g.emit(ops.Resize(axes, extents, *method, (None,) * len(axes)), x)


@step(5)
def product(g, x):
    suppose(x.rank > 1)
    *batch, _, depth = x.shape
    kind, columns = g.pick("matrix", "matrix", "matrix", "batches", "own"), g.pick(0, 1, 1, 100, *_CHANNELS)
    if kind == "own":
        y = g.apply("tanh", x)
        return g.matmul(y, g.move_axis(y, -1, -2)) * (1 / max(g.largest(depth), 1))
    batch = [g.pick(size, size, 1) for size in batch] if kind == "batches" else []
    return finished(g, g.matmul(x, g.weight((*batch, depth, columns), depth)))


@step(1)
def embedding(g, x):
    entries, width, places = g.pick(1, 9), g.pick(5, 16, 20), g.pick(1, 3)
    rows = g.gather(g.weight((entries, width)), g.input((*x.shape[:2], places), entries))
    rows = g.reshape(rows, (*x.shape[:2], places * width))
    return finished(g, g.matmul(rows, g.weight((places * width, g.pick(*_CHANNELS)), places * width)))


@step(5)
def formula(g, x):
    kind = g.pick("add", "add", "multiply", "multiply", "subtract", "maximum", "relu", "curve", "gate", "where")
    if kind == "relu":
        return g.maximum(x, 0)
    if kind == "curve":
        return g.apply(g.pick("tanh", "sigmoid", "abs", "negative", "erf"), x)
    if kind == "gate":
        return x + x * g.apply("sigmoid", g.partner(x))
    if kind == "where":
        return g.where(g.input([g.pick(size, 1) for size in x.shape]) > 0, x, g.partner(x))
    other = g.partner(x)
    other = g.apply("tanh", other) if kind == "multiply" and other.producer else other
    return g.apply(kind, *g.pick((x, other), (other, x)))


@step(2)
def reduction(g, x):
    kind, axes = g.pick("sum", "mean", "mean", "max", "min"), g.some_axes(x)
    y = g.reduce(kind, x, axes, keep=g.chance(0.6))
    return y * (1 / max(g.largest(prod(x.shape[axis] for axis in axes)), 1)) if kind == "sum" else y


@step(4)
def normalisation(g, x):
    kind, axis = g.pick("softmax", "last", "axes", "cumsum"), g.any_axis(x)
    if kind == "softmax":
        return g.emit(ops.Softmax(axis, g.chance(0.3)), x)
    if kind == "cumsum":
        return g.emit(ops.Cumsum(axis, g.chance(0.5), g.chance(0.5)), x) * (1 / max(g.largest(x.shape[axis]), 1))
    return finished(g, g.emit(ops.Normalize((x.rank - 1,) if kind == "last" else g.some_axes(x), 0.1), x))


@step(1)
def ranking(g, x):
    axis = g.any_axis(x)
    if x in g.exact and g.chance(0.5):
        return g.cast(g.emit(ops.ArgReduce(axis, g.pick("max", "min")), x), FLOAT) * 0.1
    values, places = g.emit_all(ops.Sort(axis, g.pick(x.shape[axis], (x.shape[axis] + 1) // 2), g.chance(0.5)), x)
    return values + g.cast(places, FLOAT) * 0.1 if x in g.exact else values


# Blocks of real networks


def layer(g, x, outputs, side=1, stride=1, groups=1):
    """A convolution that is padded to keep its image's size at stride 1, mostly with a bias."""
    depth = x.shape[1] // groups
    filter_ = g.weight((outputs, depth, side, side), depth * side * side)
    y = g.emit(ops.Conv((stride, stride), (1, 1), groups, ((side // 2, side // 2),) * 2), x, filter_)
    suppose(g.largest(y.size) <= 2 * _MOST_ELEMENTS)
    return y + g.weight((1, outputs, 1, 1)) if g.chance(0.7) else y


def activation(g, x):
    kind = g.pick("relu", "relu6", "hard swish", "swish")
    if kind == "hard swish":
        return x * g.clip(x + 3, 0, 6) * (1 / 6)
    if kind == "swish":
        return x * g.apply("sigmoid", x)
    return g.maximum(x, 0) if kind == "relu" else g.clip(x, 0, 6)


def concat_block(g, x):
    """Branches joined on channels, before a padded 3x3 convolution. As in DenseNet, one branch may read another."""
    parts = []
    for _ in range(g.pick(2, 2, 3, 4)):
        source, side = g.pick(x, *parts * 3), g.pick(None, 1, 3, 3, 3)
        y = layer(g, source, g.pick(3, 7, 8, 12, 17), side) if side else g.apply("tanh", source)
        parts.append(activation(g, y) if g.chance(0.6) else y)
    parts += [x] * g.chance(0.2)
    g.draw.shuffle(parts)
    return finished(g, layer(g, g.concat(parts, 1), g.pick(*_CHANNELS), 3, g.pick(1, 1, 2)))


def inverted_residual(g, x):
    """MobileNet's block: a 1x1 expansion, a depthwise convolution and a 1x1 projection, perhaps added to `x`."""
    channels, stride = x.shape[1], g.pick(1, 1, 2)
    has_residual = stride == 1 and g.chance(0.6)
    wide = min(g.pick(2 * channels, 4 * channels, 6 * channels, 24, 67, 96), 288)
    y = activation(g, layer(g, x, wide))
    y = activation(g, layer(g, y, wide, g.pick(3, 5), stride, groups=wide))
    y = layer(g, y, channels if has_residual else g.pick(*_CHANNELS))
    return y + x if has_residual else y


# Movement


@step(4)
def concat(g, x):
    axis = g.any_axis(x) if x.rank < 2 or g.chance(0.5) else 1
    others = with_size(x.shape, axis)
    fitting = [v for v in g.values if v.rank == x.rank and same_shape(with_size(v.shape, axis), others)]
    parts = [x, *(g.pick(x, *fitting * 3) for _ in range(g.pick(1, 1, 2)))]
    parts = [g.maximum(part, -0.5) if g.chance(0.3) else part for part in parts]
    g.draw.shuffle(parts)
    return g.concat(parts, axis)


@step(3)
def meet(g, x):
    """Sizes that only a requirement makes equal, as where a feature pyramid joins two levels."""
    suppose(x.rank and not g._depth)
    other = g.respelled(x.shape)
    pair = g.draw.sample([x, g.pick(other, g.maximum(other, 0))], 2)
    kind = g.pick("concat", "formula", "broadcast", "reshape")
    if kind == "concat":
        return g.concat(pair, g.any_axis(x))
    if kind == "reshape":
        return g.reshape(pair[0], pair[1].shape)
    return g.emit(ops.Elementwise("add"), *pair) if kind == "formula" else pair[0] - pair[1]


@step(3)
def retype(g, x):
    """Elements of other widths, moved and combined."""
    dtype = g.pick("float64", "int64", "int32", "int16", "int8", "bool") if x in g.exact else "float64"
    y = (
        x > 0
        if dtype == "bool"
        else g.cast(x if dtype == "float64" else g.where(g.apply("abs", x) < 9, x * 8, 0), dtype)
    )
    for _ in range(g.pick(1, 2, 3)):
        y = g.pick(slice_, transpose, reshape, expand, gather, doubled)(g, y)
    suppose(g.largest(y.size) > 0)
    return g.cast(y, FLOAT) * (1 if dtype in ("float64", "bool") else 0.125)


def doubled(g, x):
    return g.maximum(x, g.flip(x, g.any_axis(x))) if g.chance(0.5) else g.concat([x, x], g.any_axis(x))


@step(3)
def slice_(g, x):
    start, stop = g.pick(None, None, 1, 2, -3), g.pick(None, None, None, -1, 4)
    stride = g.pick(1, 1, 1, 2, 3, -1, -2)
    return g.slice(x, g.any_axis(x), *((start, stop) if stride > 0 else (stop, start)), stride)


@step(3)
def transpose(g, x):
    return g.transpose(x, g.draw.sample(range(x.rank), x.rank))


@step(4)
def reshape(g, x):
    axis, kind = g.any_axis(x), g.pick("merge", "merge", "flatten", "split", "split", "unit", "swap")
    if kind in ("merge", "flatten"):
        stop = axis + 2 if kind == "merge" else x.rank
        return g.reshape(x, (*x.shape[:axis], prod(x.shape[axis:stop]), *x.shape[stop:]))
    if kind == "swap":
        return g.reshape(x, g.draw.sample(x.shape, x.rank))
    factor = 1 if kind == "unit" else g.pick(2, 2, 3, 4)
    return g.reshape(x, with_size(x.shape, axis, *g.draw.sample([factor, x.shape[axis] // factor], 2)))


@step(2)
def pad(g, x):
    axes = image_axes(g, x)
    pads = [(g.pick(0, 1, 2), g.pick(0, 1)) if axis in axes else (0, 0) for axis in range(x.rank)]
    return g.pad(x, pads, g.pick(0, 0, -1.5))


@step(1)
def expand(g, x):
    axis = g.draw.randint(0, x.rank)
    x = x if axis < x.rank and same(x.shape[axis], 1) else g.unsqueeze(x, axis)
    return g.expand(x, with_size(x.shape, axis, g.pick(0, 2, 2, 3, x.shape[0])))


@step(2)
def gather(g, x):
    axis = g.any_axis(x)
    return g.gather(x, g.input(g.pick((), (0,), (1,), (5,), (2, 3), x.shape[:1]), x.shape[axis]), axis)


@step(2)
def overwrite(g, x):
    axis, stride = g.any_axis(x), g.pick(1, 2)
    if g.chance(0.5):
        count = x.shape[axis] // 2
        update = g.part(g.pick(x, g.apply("tanh", x)), axis, x.shape[axis] - count, count)
        return g.update(x, update, axis, 0, stride)
    updates = g.gather(x, g.input((4,), x.shape[0]))
    return g.emit(ops.Scatter(g.pick("assign", "add", "maximum")), x, g.input((4,), x.shape[0]), updates)


# Sizes and steps that depend on data


@step(1)
def select(g, x):
    axis = g.any_axis(x)
    return g.gather(x, g.nonzero(g.input([x.shape[axis]]) > g.pick(-1, 0, 1)), axis)


@step(1)
def settle(g, x):
    """A size that depends on data is taken for a number, which it mostly is not. The run must then be refused."""
    suppose(g.can_guard(*x.shape) and g.chance(0.3))
    axis = g.any_axis(x)
    chosen = g.gather(x, g.nonzero(g.input([x.shape[axis]]) > -1.5), axis)
    return g.reshape(-chosen, with_size(x.shape, axis, g.pick(x.shape[axis], x.shape[axis], x.shape[axis] // 2)))


@step(2)
def if_(g, x):
    suppose(g.can_guard(*x.shape) and g.chance(0.5**g._depth))
    first, second, same_size = g.draw.random(), g.draw.random(), g.chance(0.6)

    def way(seed):
        y = x if seed < 0.15 else g.inside(x, seed)
        return {"y": g.fitted(y, x.shape) if same_size else g.flatten(y)}

    return branch(g, g.input(()) > 0, lambda: way(first), lambda: way(second))["y"]


@step(2)
def while_(g, x):
    suppose(g.can_guard(*x.shape) and x.rank and g.chance(0.5**g._depth))
    trips, seed, axis = g.input((), 4), g.draw.random(), g.pick(0, 0, g.any_axis(x))
    other = g.expand(g.partner(x), x.shape)
    sources, results = g.draw.sample(["new", "new", "a", "b", "outer"], 2), g.draw.sample(["a", "b", "log"], 2)

    def trip(state):
        new = g.apply("tanh", g.fitted(g.inside(state["a"], seed), x.shape) + state["b"])
        a, b = ({**state, "new": new, "outer": other}[source] for source in sources)
        count = state["count"] + 1
        return count < trips, {"count": count, "a": a, "b": b, "log": g.concat([state["log"], new], axis)}

    last = loop(g, trips > 0, {"count": g.constant(0), "a": x, "b": other, "log": x}, trip)
    return g.concat([last[key] for key in results], axis) if g.chance(0.5) else last[results[0]]
