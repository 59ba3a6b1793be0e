"""A real TensorRT network, computed in NumPy by what TensorRT's manual says of each layer.

It shares no code with upcreek's operators. Where the manual leaves a result open it refuses, or picks the least
convenient one. Each result must have the type and the sizes that TensorRT inferred for it.
"""

import itertools
import math
from types import SimpleNamespace

import numpy as np

# The class of each type of layer, and the settings to copy from it.
WINDOW = "stride_nd pre_padding post_padding"
FILTER = f"kernel kernel_size_nd num_output_maps num_groups dilation_nd {WINDOW}"
LAYERS = {
    "ACTIVATION": ("Activation", "type"),
    "ASSERTION": ("Assertion", "message"),
    "CAST": ("Cast", ""),
    "CONCATENATION": ("Concatenation", "axis"),
    "CONDITION": ("Condition", "conditional"),
    "CONDITIONAL_INPUT": ("IfConditionalInput", "conditional"),
    "CONDITIONAL_OUTPUT": ("IfConditionalOutput", "conditional"),
    "CONSTANT": ("Constant", "shape weights"),
    "CONVOLUTION": ("Convolution", FILTER),
    "CUMULATIVE": ("Cumulative", "exclusive reverse"),
    "DECONVOLUTION": ("Deconvolution", FILTER),
    "DEQUANTIZE": ("Dequantize", "axis"),
    "ELEMENTWISE": ("ElementWise", "op"),
    "FILL": ("Fill", "operation"),
    "GATHER": ("Gather", "axis mode"),
    "IDENTITY": ("Identity", ""),
    "ITERATOR": ("Iterator", "loop axis reverse"),
    "LOOP_OUTPUT": ("LoopOutput", "loop axis kind"),
    "MATRIX_MULTIPLY": ("MatrixMultiply", "op0 op1"),
    "NON_ZERO": ("NonZero", ""),
    "POOLING": ("Pooling", f"type window_size_nd average_count_excludes_padding {WINDOW}"),
    "QUANTIZE": ("Quantize", ""),
    "RECURRENCE": ("Recurrence", "loop"),
    "REDUCE": ("Reduce", "op axes keep_dims"),
    "RESIZE": ("Resize", "resize_mode coordinate_transformation nearest_rounding selector_for_single_pixel"),
    "SCATTER": ("Scatter", "mode"),
    "SELECT": ("Select", ""),
    "SHAPE": ("Shape", ""),
    "SHUFFLE": ("Shuffle", "first_transpose reshape_dims zero_is_placeholder"),
    "SLICE": ("Slice", "start shape stride mode"),
    "SOFTMAX": ("SoftMax", "axes"),
    "TOPK": ("TopK", "op k axes"),
    "TRIP_LIMIT": ("TripLimit", "loop kind"),
    "UNARY": ("Unary", "op"),
}


class Invalid(Exception):
    """What TensorRT would refuse in a run."""


def require(condition, complaint):
    if not condition:
        raise Invalid(complaint)


class Evaluator:
    """Copies what it needs, so it outlives the network."""

    def __init__(self, trt, network):
        self.trt, self.types = trt, {}
        self.inputs = [self._name(network.get_input(index)) for index in range(network.num_inputs)]
        self.outputs = [self._name(network.get_output(index)) for index in range(network.num_outputs)]
        self.layers = [self._copy(network.get_layer(index)) for index in range(network.num_layers)]
        self.producers = {name: layer for layer in self.layers for name in layer.outputs}
        self.loops_of, self.data_dependent = {}, set()
        for layer in self.layers:
            sources = layer.inputs
            if layer.form in ("LOOP_OUTPUT", "CONDITIONAL_OUTPUT"):
                sources = [name for part in self._parts(layer.scope) for name in part.inputs]
            loops = set().union(*(self.loops_of.get(name, ()) for name in sources))
            loops |= {layer.scope} if layer.form in ("RECURRENCE", "ITERATOR") else set()
            loops -= {layer.scope} if layer.form == "LOOP_OUTPUT" else set()
            if layer.form == "NON_ZERO" or self.data_dependent.intersection(sources):
                self.data_dependent.update(layer.outputs)
            self.loops_of.update(dict.fromkeys(layer.outputs, loops))
        assert not any(self.loops_of[name] for name in self.outputs), "a value leaves a loop with no loop output"

    def __call__(self, inputs):
        known = {name: self._checked(name, inputs[name]) for name in self.inputs}
        with np.errstate(all="ignore"):
            for layer in self.layers:
                if layer.form == "ASSERTION":
                    require(self._value(layer.inputs[0], known).all(), layer.message)
            return {name: self._value(name, known) for name in self.outputs}

    def count(self, form):
        return sum(layer.form == form for layer in self.layers)

    def _name(self, tensor):
        if tensor is None:
            return None
        self.types[tensor.name] = np.dtype(self.trt.nptype(tensor.dtype)), tuple(tensor.shape)
        return tensor.name

    def _copy(self, layer):
        form = layer.type.name
        stem, settings = LAYERS[form]
        layer.__class__ = getattr(self.trt, f"I{stem}Layer")
        copy = SimpleNamespace(**{name: self._plain(getattr(layer, name)) for name in settings.split()})
        copy.form, copy.scope = form, getattr(copy, "loop", None) or getattr(copy, "conditional", None)
        copy.inputs = [self._name(layer.get_input(index)) for index in range(layer.num_inputs)]
        copy.outputs = [self._name(layer.get_output(index)) for index in range(layer.num_outputs)]
        return copy

    def _plain(self, setting):
        if isinstance(setting, self.trt.Dims | self.trt.Permutation):
            return tuple(setting) if setting.__len__() >= 0 else None
        if isinstance(setting, self.trt.Weights):
            return np.empty(0)
        return setting.copy() if isinstance(setting, np.ndarray) else getattr(setting, "name", setting)

    def _parts(self, scope, *forms):
        return [layer for layer in self.layers if layer.scope == scope and (not forms or layer.form in forms)]

    def _checked(self, name, array):
        dtype, shape = self.types[name]
        array = np.asarray(array)
        fits = len(shape) == array.ndim and all(size in (-1, found) for size, found in zip(shape, array.shape))
        assert fits, f"{name} is {array.shape}, where TensorRT has {shape}"
        return array.astype(dtype, copy=False)

    def _value(self, wanted, known):
        stack = [wanted]
        while stack:
            if stack[-1] in known:
                stack.pop()
                continue
            layer = self.producers[stack[-1]]
            if layer.form == "LOOP_OUTPUT":
                self._loop(layer.scope, known)
            elif layer.form == "CONDITIONAL_OUTPUT":
                (condition,) = self._parts(layer.scope, "CONDITION")
                taken = layer.inputs[0 if self._value(condition.inputs[0], known) else 1]
                known[layer.outputs[0]] = self._value(taken, known)
            elif missing := [name for name in layer.inputs if name and name not in known]:
                stack += missing
            else:
                results = globals()[layer.form.lower()](layer, *map(known.get, layer.inputs))
                for name, result in zip(layer.outputs, results if isinstance(results, list) else [results]):
                    known[name] = self._checked(name, result)
        return known[wanted]

    def _loop(self, scope, known):
        (limit,), recurrences = self._parts(scope, "TRIP_LIMIT"), self._parts(scope, "RECURRENCE")
        inner = [name for name, loops in self.loops_of.items() if scope in loops]
        kept = {layer.outputs[0]: [] for layer in self._parts(scope, "LOOP_OUTPUT")}
        carried = [self._value(layer.inputs[0], known) for layer in recurrences]
        for trip in itertools.count():
            for name in inner:
                known.pop(name, None)
            known.update((layer.outputs[0], array) for layer, array in zip(recurrences, carried))
            bound = self._value(limit.inputs[0], known)
            if not (trip < bound if limit.kind == "COUNT" else bound):
                break
            for layer in self._parts(scope, "ITERATOR"):
                index = bound - 1 - trip if layer.reverse else trip
                known[layer.outputs[0]] = np.take(self._value(layer.inputs[0], known), index, layer.axis)
            for name, history in kept.items():
                history.append(self._value(self.producers[name].inputs[0], known))
            following = [self._value(layer.inputs[1], known) for layer in recurrences]
            assert [a.shape for a in following] == [a.shape for a in carried], "a recurrence changes its shape"
            carried = following
        for name, history in kept.items():
            layer = self.producers[name]
            if layer.kind == "LAST_VALUE":
                known[name] = known[layer.inputs[0]]
                continue
            assert len(history) == self._value(layer.inputs[1], known)
            rows = history if layer.kind == "CONCATENATE" else history[::-1]
            known[name] = np.moveaxis(np.reshape(rows, (len(rows), *carried[0].shape)), 0, layer.axis).astype(
                carried[0].dtype
            )


# The layers, by their types


def constant(layer):
    return layer.weights.reshape(layer.shape)


def identity(layer, x):
    return x


cast = conditional_input = identity


def quantize(layer, x, scale):
    require(scale > 0, "a scale is not positive")
    return np.clip(np.rint(x / scale), -128, 127)


def dequantize(layer, levels, scale):
    require(levels.dtype == np.int8 and (scale > 0).all(), "only int8 is dequantised, at positive scales")
    return levels * scale.reshape([-1 if scale.ndim and axis == layer.axis else 1 for axis in range(levels.ndim)])


def shape(layer, x):
    return np.array(x.shape, np.int64)


def activation(layer, x):
    return {"RELU": lambda: np.maximum(x, 0), "SIGMOID": lambda: 1 / (1 + np.exp(-x)), "TANH": lambda: np.tanh(x)}[
        layer.type
    ]()


def unary(layer, x):
    if layer.op == "ERF":
        return np.vectorize(math.erf, otypes=[float])(x)
    renamed = {"NEG": "negative", "NOT": "logical_not", "ROUND": "rint", "ABS": "abs"}
    return getattr(np, renamed.get(layer.op) or layer.op.lower().replace("a", "arc", layer.op[0] == "A"))(x)


def _broadcast(*arrays):
    require(len({array.ndim for array in arrays}) == 1, "operands differ in rank")
    require(all(len(set(sizes) - {1}) <= 1 for sizes in zip(*map(np.shape, arrays))), "operands do not broadcast")
    return arrays


def elementwise(layer, a, b):
    names = {"SUM": "add", "SUB": "subtract", "PROD": "multiply", "DIV": "divide", "FLOOR_DIV": "floor_divide"}
    names |= {
        "POW": "power",
        "MAX": "maximum",
        "MIN": "minimum",
        **{op: f"logical_{op.lower()}" for op in ("AND", "OR", "XOR")},
    }
    assert a.dtype == b.dtype
    assert layer.op != "FLOOR_DIV" or b.all(), "an integer is divided by zero"
    return getattr(np, names.get(layer.op) or layer.op.lower())(*_broadcast(a, b))


def select(layer, *operands):
    return np.where(*_broadcast(*operands))


def shuffle(layer, x, sizes=None):
    x, sizes = x.transpose(layer.first_transpose[: x.ndim]), layer.reshape_dims if sizes is None else sizes
    if sizes is None:
        return x
    assert not layer.zero_is_placeholder
    require(min(sizes, default=0) >= 0 and math.prod(sizes) == x.size, f"cannot reshape {x.shape} to {sizes}")
    return x.reshape(sizes)


def slice(layer, x, start=None, sizes=None, stride=None, fill=None):
    given = zip((start, sizes, stride), (layer.start, layer.shape, layer.stride))
    for axis, (first, count, step) in enumerate(zip(*(fixed if tensor is None else tensor for tensor, fixed in given))):
        require(count >= 0, "a slice has a negative size")
        places = first + step * np.arange(count)
        outside = (places < 0) | (places >= x.shape[axis])
        if outside.any():
            require(layer.mode == "FILL", "a slice is out of bounds")
            x = np.insert(x, x.shape[axis], fill, axis)
        x = np.take(x, np.where(outside, -1, places), axis)
    return x


def concatenation(layer, *parts):
    return np.concatenate(parts, layer.axis)


def fill(layer, sizes, start, steps):
    assert layer.operation == "LINSPACE"
    return start + np.arange(sizes.item()) * steps.item()


def gather(layer, x, indices):
    if layer.mode == "ELEMENT":
        return np.take_along_axis(x, indices, layer.axis)
    size = x.shape[layer.axis]
    if ((indices < 0) | (indices >= size)).any():
        x, indices = np.insert(x, size, 0, layer.axis), np.where((indices < 0) | (indices >= size), size, indices)
    return np.take(x, indices, layer.axis)


def scatter(layer, x, indices, updates):
    assert layer.mode == "ND"
    if not len(x):
        return x
    assert ((indices >= 0) & (indices < len(x))).all(), "a scatter writes out of bounds"
    result = x.copy()
    result[indices[::-1, 0]] = updates[::-1]  # any update of a repeated index may win
    return result


def non_zero(layer, x):
    return np.array(np.nonzero(x))


def _axes(mask):
    return tuple(axis for axis in range(8) if mask >> axis & 1)


def reduce(layer, x):
    settings = {"axis": _axes(layer.axes), "keepdims": layer.keep_dims}
    if layer.op in ("MAX", "MIN"):
        ends = (-np.inf, np.inf) if x.dtype.kind == "f" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        return getattr(np, layer.op.lower())(x, initial=ends[layer.op == "MIN"], **settings)
    total = (np.prod if layer.op == "PROD" else np.sum)(x, dtype=float if x.dtype.kind == "f" else x.dtype, **settings)
    return total / math.prod(x.shape[axis] for axis in settings["axis"]) if layer.op == "AVG" else total


def softmax(layer, x):
    powers = np.exp(x - x.max(_axes(layer.axes), keepdims=True, initial=-np.inf))
    return powers / powers.sum(_axes(layer.axes), keepdims=True)


def topk(layer, x, k=None):
    """Of equal elements the first comes first, which NVIDIA's ONNX parser relies on too."""
    (axis,) = _axes(layer.axes)
    assert x.dtype.kind != "f" or not np.isnan(x).any()
    keys = x if layer.op == "MIN" else -x if x.dtype.kind == "f" else ~x
    order = np.take(np.argsort(keys, axis, kind="stable"), np.arange(layer.k if k is None else k), axis)
    return [np.take_along_axis(x, order, axis), order]


def cumulative(layer, x, axis):
    lines = np.moveaxis(x, axis, 0)[:: -1 if layer.reverse else 1]
    if layer.exclusive:
        lines = np.insert(lines, 0, 0, 0)[:-1]
    return np.moveaxis(np.cumsum(lines, 0, x.dtype)[:: -1 if layer.reverse else 1], 0, axis)


def matrix_multiply(layer, a, b):
    assert (layer.op0, layer.op1, a.ndim, a.dtype) == ("NONE", "NONE", b.ndim, b.dtype)
    return a.astype("f4") @ b.astype("f4")


def _taps(layer, window, gaps, counts):
    """Each place in a window, and the pixels that it meets."""
    for tap in np.ndindex(*window):
        axes = zip(tap, gaps, layer.stride_nd, counts)
        yield tap, (..., *(np.s_[at * gap : at * gap + count * step : step] for at, gap, step, count in axes))


def _windows(layer, x, window, gaps, outside=0):
    padded = np.pad(x, [(0, 0), (0, 0), *zip(layer.pre_padding, layer.post_padding)], constant_values=outside)
    axes = zip(padded.shape[2:], window, gaps, layer.stride_nd)
    counts = [(size - (taps - 1) * gap - 1) // step + 1 for size, taps, gap, step in axes]
    require(min(counts) > 0, "the image is smaller than the window")
    return ((tap, padded[pixels]) for tap, pixels in _taps(layer, window, gaps, counts))


def _mix(weights, x):
    """Weights are [groups, outputs, inputs]."""
    groups, outputs, inputs = weights.shape
    columns, weights = x.reshape(len(x), groups, inputs, math.prod(x.shape[2:])), weights.astype("f4", order="C")
    return (weights * columns if inputs == 1 else weights @ columns).reshape(len(x), groups * outputs, *x.shape[2:])


def convolution(layer, x, kernel=None):
    groups, window = layer.num_groups, layer.kernel_size_nd
    kernel = (layer.kernel if kernel is None else kernel).reshape(groups, layer.num_output_maps // groups, -1, *window)
    return sum(_mix(kernel[(..., *tap)], part) for tap, part in _windows(layer, x, window, layer.dilation_nd))


def deconvolution(layer, x, kernel=None):
    groups, window, gaps = layer.num_groups, layer.kernel_size_nd, layer.dilation_nd
    kernel = (layer.kernel if kernel is None else kernel).reshape(groups, x.shape[1] // groups, -1, *window)
    axes = zip(x.shape[2:], layer.stride_nd, window, gaps)
    sizes = [(size - 1) * step + (taps - 1) * gap + 1 for size, step, taps, gap in axes]
    full = np.zeros((len(x), layer.num_output_maps, *sizes), "f4")
    for tap, pixels in _taps(layer, window, gaps, x.shape[2:]):
        full[pixels] += _mix(kernel[(..., *tap)].swapaxes(1, 2), x)
    return full[(..., *(np.s_[a : size - b] for a, b, size in zip(layer.pre_padding, layer.post_padding, sizes)))]


def pooling(layer, x):
    def windows(image, outside):
        return [part for _, part in _windows(layer, image, layer.window_size_nd, [1] * (x.ndim - 2), outside)]

    if layer.type == "MAX":
        return np.max(windows(x, -np.inf), 0)
    return np.sum(windows(x, 0), 0, "f4") / np.sum(
        windows(np.ones_like(x), not layer.average_count_excludes_padding), 0
    )


def resize(layer, x, sizes):
    for axis, (size, extent) in enumerate(zip(x.shape, sizes.tolist())):
        if size == extent:
            continue
        steps = np.arange(extent)
        if extent == 1 and layer.selector_for_single_pixel == "UPPER":
            places = steps * 0.0
        elif layer.coordinate_transformation == "ALIGN_CORNERS":
            places = steps * (size - 1) / (extent - 1)
        else:
            shift = {"ASYMMETRIC": 0, "HALF_PIXEL": 0.5}[layer.coordinate_transformation]
            places = (steps + shift) * size / extent - shift
        below, above = (np.take(x, np.floor(places).astype(int) + step, axis, mode="clip") for step in (0, 1))
        share = (places % 1).astype("f4").reshape(-1, *[1] * (x.ndim - 1 - axis))
        assert (layer.resize_mode, layer.nearest_rounding) in (("NEAREST", "FLOOR"), ("LINEAR", "FLOOR"))
        x = below if layer.resize_mode == "NEAREST" else below * (1 - share) + above * share
    return x
