"""ONNX's own node tests are an outside test of the core operators. Each must pass or be refused as unsupported."""

import warnings

import pytest

import upcreek
from tests.support.exports import from_onnx_bytes
from tests.support.node_tests import as_exported, as_published, check, node_tests

LEAST_SHARE = 0.9
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("device", "form"),
    [
        ("reference", as_published),
        pytest.param("reference", as_exported, marks=SLOW),
        pytest.param("cpu", as_published, marks=SLOW),
        pytest.param("cpu", as_exported, marks=SLOW),
    ],
)
def test_most_pass_and_none_is_wrong(device, form):
    passed, wrong = 0, {}
    for case in node_tests():
        model, inputs = form(case)
        try:
            with warnings.catch_warnings(record=True):
                check(case, from_onnx_bytes(model.SerializeToString(), device).run(inputs))
            passed += 1
        except upcreek.UnsupportedError:
            pass
        except (AssertionError, upcreek.UpcreekError) as error:
            wrong[case.name] = str(error)
    print(f"{passed} of {len(node_tests())} pass")
    assert not wrong
    assert passed >= LEAST_SHARE * len(node_tests()) > 1000
