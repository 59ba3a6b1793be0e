"""Operators that no CPU build of Paddle, and no Lite on PyPI, can run or write. Each is compared with its formula."""

from itertools import product

import numpy as np
import pytest

import upcreek
from tests.support import lite
from tests.support.cases import case_folder
from tests.support.compare import assert_matches
from tests.support.kernels import sample
from tests.support.programs import declare, describe, op, write_model


def correlate(x, y, firsts, radius, shifts):
    """`firsts` has the centres of the patches along each axis."""
    x, y = (np.pad(image, [(0, 0), (0, 0), (20, 20), (20, 20)]) for image in (x, y))

    def patch(image, row, column):
        return image[:, :, 20 + row - radius : 21 + row + radius, 20 + column - radius : 21 + column + radius]

    costs = [
        [[(patch(x, i, j) * patch(y, i + down, j + across)).mean((1, 2, 3)) for j in firsts[1]] for i in firsts[0]]
        for down, across in product(shifts, shifts)
    ]
    return np.moveaxis(np.array(costs), -1, 0)


@pytest.mark.parametrize(
    ("is_lite", "kernel_size", "stride1", "firsts"),
    [
        (False, 1, 1, (range(6), range(7))),
        (False, 3, 2, (range(0, 4, 2), range(0, 5, 2))),
        (True, 3, 2, (range(-2, 2, 2), range(-2, 3, 2))),
    ],
)
def test_correlation(tmp_path, is_lite, kernel_size, stride1, firsts):
    settings = {"pad_size": 3, "max_displacement": 3, "stride1": stride1, "stride2": 2, "kernel_size": kernel_size}
    operations = [op("correlation", {"Input1": "x", "Input2": "y"}, {"Output": "z"}, corr_type_multiply=1, **settings)]
    inputs = dict.fromkeys("xy", declare([2, 3, -1, -1]))
    if is_lite:
        lite.write_model(tmp_path, describe(operations, inputs, ["z"]), {})
    else:
        write_model(tmp_path, operations, inputs, ["z"])
    x, y = sample("float32", 2, 2, 3, 6, 7)
    (z,) = upcreek.load(tmp_path, device="reference").run({"x": x, "y": y})
    assert_matches(z, correlate(x, y, firsts, kernel_size // 2, [-2, 0, 2]))


def test_int8_attention_is_near_the_float_layer(tmp_path):
    step, x, mask = 1 / 32, sample("float32", 2, 5, 8), sample("float32", 2, 1, 1, 5)
    levels, bias = sample("int8", 8, 24), sample("float32", 24) / 4
    weights = {"w": levels, "b": bias / step}
    scales = {"calib0": [step], "calib1": [1 / 127], "fc0": [1 / 256] * 24, "fc1": [step**2], "fc2": [step / 127]}
    attention = op(
        "fused_attention",
        {"Input": "x", "W": "w", "Bias": "b", "Residual": "mask"},
        {"Out": "y"},
        enable_int8=True,
        reshape_shape=[0, 0, 2, 4],
        softmax_axis=-1,
        in_num_col_dims=2,
        op_type="matmul_v2",
        **{f"{name}_scale": numbers for name, numbers in scales.items()},
    )
    inputs = {"x": declare(x.shape), "mask": declare(mask.shape)}
    lite.write_model(tmp_path, describe([attention], inputs, ["y"], weights), weights)
    (y,) = upcreek.load(tmp_path).run({"x": x, "mask": mask})
    queries, keys, values = (x @ levels / 256 + bias).reshape(2, 5, 3, 2, 4).transpose(2, 0, 3, 1, 4)
    shares = np.exp(queries @ keys.swapaxes(2, 3) + mask)
    # Each of the four roundings to int8 is off by up to half a step.
    np.testing.assert_allclose(y, shares / shares.sum(-1, keepdims=True) @ values, atol=2 * step)


def test_a_sparse_convolution_refuses_another_image_size():
    model = upcreek.load(case_folder("deployment/v1-sparse-convolutions"), device="reference")
    with pytest.raises(upcreek.InputError, match="only the image size"):
        model.run({"x": sample("float32", 1, 16, 7, 7)})


def test_margin_cross_entropy(tmp_path):
    """Paddle has this operator only on GPUs, so the expected value is ArcFace's formula."""
    loss = op("margin_cross_entropy", {"Logits": "x", "Label": "label"}, {"Loss": "y"}, margin3=0.1, scale=4.0)
    write_model(tmp_path, [loss], {"x": declare([1, 2]), "label": declare([1], "int64")}, ["y"])
    (y,) = upcreek.load(tmp_path, device="reference").run({"x": [[0.2, np.cos(1)]], "label": [1]})
    np.testing.assert_allclose(y, [[np.log1p(np.exp(4 * (0.2 - np.cos(1.5) + 0.1)))]], rtol=1e-5)
