"""Comparing an array with what Paddle gave."""

import numpy as np

TOLERANCE = 1e-4
# Outputs that are all close to zero are judged against this magnitude, not against their own rounding noise.
SMALLEST_SCALE = 1e-2


def assert_matches(actual, expected, tolerance=TOLERANCE, *, label="the result", unordered=False):
    """Require the same shape, type, integers, NaNs and infinities, and other floats within `tolerance`.

    The tolerance is a share of the largest expected magnitude. With `unordered`, rows of floats may come in any
    order, and each column has its own magnitude, so that box corners cannot hide an error in a score.
    """
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        raise AssertionError(f"{label} is {_describe(actual)}, expected {_describe(expected)}")
    if expected.dtype.kind != "f" or expected.size == 0:
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        return
    finite = np.isfinite(expected)
    magnitudes = np.where(finite, np.abs(expected), 0).astype("float64")
    scale = np.maximum(magnitudes.max(axis=0 if unordered else None), SMALLEST_SCALE)
    if unordered:
        actual = _in_order_of(expected, actual, scale)
    np.testing.assert_array_equal(actual[~finite], expected[~finite], err_msg=f"{label}, at NaN or infinity")
    errors = np.abs(np.where(finite, actual, 0).astype("float64") - np.where(finite, expected, 0)) / scale
    if not errors.max() <= tolerance:
        worst = tuple(int(index) for index in np.unravel_index(errors.argmax(), errors.shape))
        raise AssertionError(
            f"{label} is {actual[worst]} at {list(worst)}, expected {expected[worst]}: "
            f"off by {errors.max():.2g} of its range, allowed {tolerance:.2g}"
        )


def _describe(array):
    return f"{array.dtype}{list(array.shape)}"


def _in_order_of(expected, actual, scale):
    """Give each expected row the nearest actual row that no earlier one has taken."""
    distances = (np.abs(expected[:, None] - actual[None]) / scale).reshape(len(expected), len(actual), -1).max(axis=2)
    order = []
    for row in distances:
        order.append(next(index for index in np.argsort(row, kind="stable") if index not in order))
    return actual[order]
