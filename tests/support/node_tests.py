"""ONNX's own node tests, from the onnx package: those on ordinary tensors that ONNX Runtime passes."""

import copy
import warnings
from functools import cache
from itertools import chain

import numpy as np
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from tests.support.exports import in_onnxruntime


@cache
def node_tests():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        np.random.seed(0)
        cases = [case for case in collect_testcases(None) if all(map(_is_ordinary, chain(*case.data_sets[0])))]
    return [case for case in cases if _passes_in_onnxruntime(case)]


def inputs_of(case):
    return {item.name: np.asarray(array) for item, array in zip(case.model.graph.input, case.data_sets[0][0])}


def check(case, outputs):
    """By the tolerances of the case itself."""
    for actual, expected in zip(outputs, map(np.asarray, case.data_sets[0][1]), strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=case.rtol, atol=case.atol)
        else:
            np.testing.assert_array_equal(actual, expected)


def as_published(case):
    return case.model, inputs_of(case)


def as_exported(case):
    """In the form that real models have: the first input has free sizes, and the others are weights."""
    model, inputs = copy.deepcopy(case.model), inputs_of(case)
    for name in list(inputs)[1:]:
        model.graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
    for item in model.graph.input[:1]:
        for size in item.type.tensor_type.shape.dim:
            size.Clear()
    return model, inputs


def _is_ordinary(array):
    return isinstance(array, np.ndarray | np.generic) and array.dtype.kind in "biuf" and array.dtype.isbuiltin == 1


def _passes_in_onnxruntime(case):
    try:
        check(case, in_onnxruntime(case.model.SerializeToString())(*inputs_of(case).values()))
    except Exception:
        return False
    return True
