import pytest

from tests.support.graphs import build, convolve, normal
from upcreek.passes.fusion import fuse


def learned(g, x):
    return convolve(g, x, normal(4, 4, 1, 1))


@pytest.mark.parametrize(
    ("network", "contracted"),
    [
        pytest.param(lambda g, x: g.maximum(learned(g, x), 0) * 0.3 + 0.1, True, id="batch norm after a layer"),
        pytest.param(lambda g, x: x * 0.3 + 0.1, False, id="an input"),
        pytest.param(lambda g, x: convolve(g, x, normal(4, 4, 1, 1).round()) * 0.3 + 0.1, False, id="round weights"),
        pytest.param(lambda g, x: learned(g, x) * x + 0.1, False, id="two tensors"),
        pytest.param(lambda g, x: learned(g, x) * 0.3 + x, False, id="a residual"),
        pytest.param(lambda g, x: g.apply("floor", learned(g, x) * 0.3 + 0.1), False, id="before a step"),
        pytest.param(lambda g, x: g.apply("sqrt", learned(g, x) * 0.3 + 0.1), False, id="before a root"),
    ],
)
def test_what_may_form_an_fma(network, contracted):
    (node,) = fuse(build(network, (1, 4, 3, 3)), lambda node: True).nodes
    marked = [operation.function for operation in node.op.expression.operations if operation.contractible]
    assert marked == (["multiply", "add"] if contracted else [])
