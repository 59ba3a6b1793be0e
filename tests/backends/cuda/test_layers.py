"""Products, convolutions, pools and attention, against `reference`."""

import numpy as np
import pytest

from tests.support.gpu.graphs import OnCuda, weights
from tests.support.kernels import floats, sample, spoiled
from upcreek.ops import AdaptivePool, Conv, ConvTranspose, Pool, Resize, Softmax

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("gpu")]
both_precisions = pytest.mark.parametrize("precision", ["fp32", "fp16"])


def layer(g, x, outputs, window, *, stride=1, gap=1, groups=1, pad=None, op=Conv):
    """With a bias and a relu."""
    rank, channels = len(window), x.shape[1]
    pads = tuple((n // 2, n // 2) if pad is None else pad for n in window)
    shape = (outputs, channels // groups) if op is Conv else (channels, outputs // groups)
    y = g.emit(op((stride,) * rank, (gap,) * rank, groups, pads), x, weights(g, *shape, *window))
    return g.maximum(y + weights(g, 1, outputs, *[1] * rank), 0)


@both_precisions
@pytest.mark.parametrize("multiprocessors", [1, 1000])
@pytest.mark.parametrize("depth, columns", [(1, 1), (15, 17), (96, 96), (130, 129), (520, 40)])
def test_a_product_with_weights(depth, columns, multiprocessors, precision):
    def network(g, x, residual):
        return g.matmul(x, weights(g, depth, columns)) * 0.5 + weights(g, 1, columns) + residual

    types = floats("rows", depth), floats("rows", columns)
    product = OnCuda(network, *types, precision=precision, multiprocessors=multiprocessors)
    assert set(product.kernels) == {"gemm"}
    for rows in (0, 1, 64, 129):
        product.check(rows=rows)


@both_precisions
@pytest.mark.parametrize("left, right", [((2, 3), (2, 3)), ((2, 1), (1, 3)), ((2, 3), ())])
def test_a_product_of_inputs(left, right, precision):
    def network(g, a, b):
        return g.matmul(a, g.move_axis(b, -1, -2))

    product = OnCuda(network, floats(*left, "m", "k"), floats(*right, "n", "k"), precision=precision)
    for m, k, n in [(1, 1, 1), (65, 70, 3), (2, 0, 66)]:
        product.check(m=m, k=k, n=n)


CONVOLUTIONS = {
    "stem": (3, 16, (3, 3), {"stride": 2}),
    "dense": (24, 40, (3, 3), {}),
    "strided pointwise": (16, 8, (1, 1), {"stride": 2}),
    "dilated": (8, 8, (3, 2), {"gap": 2, "pad": (2, 1)}),
    "unpadded": (8, 1, (2, 3), {"pad": (0, 0)}),
    "grouped": (12, 18, (3, 3), {"groups": 3}),
    "multiplied": (4, 8, (3, 3), {"groups": 4}),
    "signal": (5, 7, (4,), {}),
    "volume": (4, 6, (2, 3, 3), {}),
    "depthwise": (48, 48, (3, 3), {"groups": 48}),
    "depthwise 5x5": (40, 40, (5, 5), {"groups": 40, "stride": 2}),
    "depthwise 7x7": (6, 6, (7, 7), {"groups": 6}),
    "depthwise dilated": (8, 8, (3, 3), {"groups": 8, "gap": 2}),
    "depthwise signal": (8, 8, (15,), {"groups": 8}),
    "transposed tiles": (24, 8, (2, 2), {"op": ConvTranspose, "stride": 2, "pad": (0, 0)}),
    "transposed": (8, 6, (3, 4), {"op": ConvTranspose, "stride": 2, "groups": 2, "pad": (1, -1)}),
}


@both_precisions
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_convolution(name, precision):
    channels, outputs, window, options = CONVOLUTIONS[name]

    def network(g, x):
        # The layers around it make it read and write channels-last tensors of its own precision.
        x = x if channels == 3 else layer(g, x, channels, (1,) * len(window))
        return layer(g, layer(g, x, outputs, window, **options), 4, (1,) * len(window))

    convolution = OnCuda(network, floats("n", channels, *"hwd"[: len(window)]), precision=precision, multiprocessors=2)
    convolution.check(n=1, h=5, w=5, d=3)
    convolution.check(n=2, h=9, w=8, d=3)


@pytest.mark.parametrize("height", [1, 3, 6, 7])
def test_a_depthwise_layer_of_a_fixed_height(height):
    def network(g, x):
        return layer(g, x, 16, (5, 5), groups=16) + x

    OnCuda(network, floats("n", 16, height, "w")).check(n=2, w=5)


def test_an_upsampled_residual_is_read_where_it_lies():
    def network(g, x, small):
        large = g.emit(Resize((2, 3), tuple(2 * n for n in small.shape[2:]), "nearest", "origin", (0.5, 0.5)), small)
        return layer(g, x, 8, (2, 2), op=ConvTranspose, stride=2, pad=(0, 0)) + large

    upsampling = OnCuda(network, floats("n", 4, "h", "w"), floats("n", 8, "h", "w"))
    upsampling.check(n=2, h=3, w=5)
    assert "interpolate" not in upsampling.kernels


@both_precisions
@pytest.mark.parametrize("channels, hidden", [(24, 6), (200, 50)])
def test_squeeze_and_excitation(channels, hidden, precision):
    def network(g, x):
        x = layer(g, x, channels, (1, 1))
        mean = g.reduce("mean", x, [2, 3], keep=True)
        return layer(g, x * g.apply("sigmoid", layer(g, layer(g, mean, hidden, (1, 1)), channels, (1, 1))), 4, (1, 1))

    block = OnCuda(network, floats("n", 4, "h", "w"), precision=precision)
    assert block.kernels[:3] == ["gemm", "reduction", "squeezeexcite"]
    block.check(n=3, h=1, w=2)
    block.check(n=1, h=19, w=17)


@both_precisions
@pytest.mark.parametrize("depth, width", [(15, 15), (64, 64), (128, 80)])
def test_attention(depth, width, precision):
    def network(g, queries, keys, values, mask):
        scores = g.matmul(queries, g.move_axis(keys, 2, 3)) * depth**-0.5 + mask
        return g.matmul(g.emit(Softmax(3), scores), values) * 2

    types = floats(2, 2, "q", depth), floats(2, 1, "k", depth), floats(2, 2, "k", width), floats(2, 1, 1, "k")
    attention = OnCuda(network, *types, precision=precision)
    assert attention.kernels == ["attention"]
    attention.check(q=1, k=1)
    attention.check(q=3, k=0)
    *inputs, mask = attention.samples(q=65, k=70)
    mask[0, ..., :66] = mask[1] = -np.inf
    attention.check(*inputs, mask)


@pytest.mark.parametrize("kind", ["max", "mean"])
@pytest.mark.parametrize("window, stride, pad, counted", [(2, 2, 0, 0), (3, 2, 1, 1), (3, 1, 1, 0), (11, 3, 5, 0)])
def test_a_pool(kind, window, stride, pad, counted):
    def network(g, x):
        extents = tuple((size + 2 * pad - window) // stride + 1 for size in x.shape[2:])
        return g.emit(Pool((2, 3), extents, kind, (window,) * 2, (stride,) * 2, (pad,) * 2, ((counted,) * 2,) * 2), x)

    OnCuda(network, floats("n", 5, "h", "w")).check(spoiled(sample("float32", 2, 5, 7, 6), 0.005))


@pytest.mark.parametrize("kind", ["max", "mean"])
def test_an_adaptive_pool(kind):
    pool = OnCuda(lambda g, x: g.emit(AdaptivePool((2, 3), (3, 4), kind), x), floats("n", 5, "h", "w"))
    pool.check(n=2, h=7, w=10)
    pool.check(n=1, h=2, w=1)


@pytest.mark.parametrize("alignment", ["origin", "centres", "corners"])
@pytest.mark.parametrize("method", ["nearest", "linear", "cubic"])
def test_a_resize(method, alignment):
    def network(g, x):
        return g.emit(Resize((2, 3), (x.shape[2] + 4, 5), method, alignment, (None, 1.25)), x)

    resize = OnCuda(network, floats("n", 3, "h", "w"))
    resize.check(n=2, h=6, w=7)
    resize.check(n=1, h=1, w=1)


def test_weights_too_large_for_fp16_stay_fp32():
    product = OnCuda(lambda g, x: g.matmul(x, weights(g, 16, 16) * 1e6), floats(3, 16), precision="fp16")
    assert np.isfinite(product.check()[0]).all()


def test_a_layer_that_is_kept_reads_and_multiplies_fp32():
    def network(g, x):
        g.origins = ("dense (y)",)
        return g.matmul(x * 3, weights(g, 16, 16))

    kept, plain = OnCuda(network, floats(3, 16), precision="fp16", keep_fp32=("y",)), OnCuda(network, floats(3, 16))
    x = sample("float32", 3, 16)
    np.testing.assert_array_equal(kept(x)[0], plain(x)[0])


def test_what_sensitive_operators_read_stays_fp32():
    def network(g, x):
        logits = g.matmul(x, g.constant(np.eye(16, dtype="float32") * 1024)) + g.constant(np.arange(16.0), "float32")
        return g.matmul(g.emit(Softmax(1), logits), weights(g, 16, 4))

    # The logits are beyond fp16, and differ by less than its step.
    OnCuda(network, floats(2, 16), precision="fp16").check(np.full((2, 16), 100, "float32"))
