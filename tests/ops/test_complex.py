"""What has no meaning for complex numbers is refused. tests/test_cases.py compares the rest with Paddle."""

import numpy as np
import pytest

from tests.support.graphs import TensorType, build
from upcreek import UnsupportedError
from upcreek.passes.gradient import differentiate


@pytest.mark.parametrize("network", [lambda g, z: g.cast(z, np.float64), lambda g, z: g.maximum(z, 0)])
def test_no_lowering_drops_an_imaginary_part(network):
    with pytest.raises(UnsupportedError, match="complex numbers"):
        build(network, TensorType(np.dtype(np.complex64), (3,)))


def test_no_gradient_flows_through_them():
    graph = build(lambda g, x: g.apply("exp", g.cast(x, np.complex64) * 1j), (3,))
    with pytest.raises(UnsupportedError, match="no gradient for complex numbers"):
        differentiate(graph, [0])
