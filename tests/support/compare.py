"""Comparing arrays element by element: `|actual - expected| <= tolerance * (|expected| + scale)`.

assert_matches(probabilities, expected)                # every element keeps its own leading digits
assert_matches(convolved, expected, scale=typical)     # a sum near zero carries the rounding of its terms
"""

import numpy as np

TOLERANCE = 1e-4
# Differences this small are underflow. Kernels may flush subnormal numbers, and Paddle's softmax stops at exp(-64).
UNDERFLOW = 2e-28
# Outputs that are all closer to zero than this may be nothing but rounding noise.
SMALLEST_RANGE = 1e-2


def typical(expected):
    """The upper quartile of the finite magnitudes other than zero. A few huge elements do not move it."""
    magnitudes = np.abs(expected[np.isfinite(expected) & (expected != 0)])
    return float(np.quantile(magnitudes, 0.75, method="lower")) if magnitudes.size else SMALLEST_RANGE


def typical_or_one(expected):
    """For results that may have been computed from numbers near 1, however small they are themselves."""
    return max(typical(expected), 1)


def assert_matches(actual, expected, tolerance=TOLERANCE, *, scale=0, label="the result", unordered=False):
    """Require the same shape, type, integers, NaNs and infinities, and each other float within its own bound.

    `scale` is the magnitude of the terms that may cancel in an element, or a function such as `typical` that estimates
    it from `expected`. Whatever it is, no element may be off by more than `tolerance` times the largest magnitude.

    With `unordered`, rows of floats may come in any order, and each column has its own scale, so that box corners
    cannot hide an error in a score.
    """
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        raise AssertionError(f"{label} is {_describe(actual)}, expected {_describe(expected)}")
    if expected.dtype.kind != "f" or expected.size == 0:
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        return
    finite = np.isfinite(expected)
    wanted = np.where(finite, expected, 0).astype("float64")
    largest = np.maximum(np.abs(wanted).max(axis=0 if unordered else None), SMALLEST_RANGE)
    if callable(scale):
        scale = np.apply_along_axis(scale, 0, wanted) if unordered else scale(wanted)
    if unordered:
        actual = _in_order_of(expected, actual, largest)
    np.testing.assert_array_equal(actual[~finite], expected[~finite], err_msg=f"{label}, at NaN or infinity")
    errors = np.abs(np.where(finite, actual, 0) - wanted)
    allowed = np.minimum(tolerance * (np.abs(wanted) + scale) + UNDERFLOW, tolerance * largest)
    wrong = ~(errors <= allowed)
    if wrong.any():
        excess = np.where(wrong, errors / np.maximum(allowed, UNDERFLOW), -1)
        worst = tuple(int(index) for index in np.unravel_index(excess.argmax(), excess.shape))
        raise AssertionError(
            f"{label} is {actual[worst]} at {list(worst)}, expected {expected[worst]}: off by {errors[worst]:.2g}, "
            f"allowed {allowed[worst]:.2g}. {wrong.sum()} of {wrong.size} elements are wrong"
        )


def _describe(array):
    return f"{array.dtype}{list(array.shape)}"


def _in_order_of(expected, actual, ranges):
    """Give each expected row the nearest actual row that no earlier one has taken."""
    distances = (np.abs(expected[:, None] - actual[None]) / ranges).reshape(len(expected), len(actual), -1).max(axis=2)
    order = []
    for row in distances:
        order.append(next(index for index in np.argsort(row, kind="stable") if index not in order))
    return actual[order]
