"""A size that an inner operator refuses is answered with sizes that would work."""

import numpy as np
import pytest

import upcreek
from tests.support.programs import declare, op, write_model


def pyramid(folder, strides, shape=(-1, 1, -1, -1)):
    """Adds a picture to a smaller copy, enlarged again, as a detector's neck does."""
    operations = [
        op("pool2d", {"X": "x"}, {"Out": "small"}, pooling_type="max", ksize=[1, 1], strides=strides, paddings=[0, 0]),
        op("nearest_interp_v2", {"X": "small"}, {"Out": "large"}, scale=[*map(float, strides)], align_corners=False),
        op("elementwise_add", {"X": "x", "Y": "large"}, {"Out": "y"}),
    ]
    return upcreek.load(write_model(folder, operations, {"x": declare(shape)}, ["y"]), device="reference")


def complaint(model, *shape):
    with pytest.raises(upcreek.InputError) as caught:
        model.run(np.zeros(shape, np.float32))
    return str(caught.value)


@pytest.mark.parametrize("declared", [(-1, 1, -1, -1), (1, 1, 12, 14)])
def test_each_axis_gets_the_multiples_that_this_model_needs(tmp_path, declared):
    model = pyramid(tmp_path, [6, 7], declared)
    both = (
        "axis 2 of 'x' were a multiple of 6, such as 18 or 24, and axis 3 of 'x' were a multiple of 7, such as 7 or 14."
    )
    assert both in complaint(model, 1, 1, 20, 10)
    assert "fit if axis 3 of 'x' were a multiple of 7, such as 7." in complaint(model, 1, 1, 18, 5)
    assert model.run(np.zeros((1, 1, 24, 7)))[0].shape == (1, 1, 24, 7)


def test_a_picture_that_is_too_small(tmp_path):
    convolution = op("conv2d", {"Input": "x", "Filter": "w"}, {"Output": "y"})
    weights = {"w": np.ones((1, 1, 5, 5), np.float32)}
    model = upcreek.load(write_model(tmp_path, [convolution], {"x": declare([-1, 1, -1, -1])}, ["y"], weights))
    assert "fit if axis 2 of 'x' were 5." in complaint(model, 1, 1, 2, 9)
    assert "would fit" not in complaint(model, 1, 2, 9, 9)


def test_no_size_is_advised_for_another_fault(tmp_path):
    assert "would fit" not in complaint(pyramid(tmp_path, [2, 2]), 5, 5)
