"""One small model, in every form that can be read."""

import numpy as np

from tests.support import lite, pir, programs
from tests.support.programs import declare, op
from upcreek.formats.paddle.program import Block

WEIGHTS = {
    "w": np.arange(6, dtype=np.float32).reshape(3, 2),
    "B": np.array([-3, 4, 127], np.int8),
    "w_10": np.array([1 << 40], np.int64),
}
INPUTS = {"x": declare([-1, 3])}
OPERATIONS = [
    op("mix", {"X": ["x", *WEIGHTS]}, {"Out": "y"}, axis=-1, scale=0.5, mode="max", exact=True, seed=1 << 40),
    op("lists", {"X": "y"}, {"Out": "y"}, axes=[0, -2], scales=[0.25], modes=["a", "b"], flags=[True, False], no=[]),
    op("while", {"X": "y"}, {"Out": "y"}, sub_block=Block([op("relu", {"X": "y"}, {"Out": "y"})])),
]
PIR_OPERATIONS = [
    pir.parameter(1, "w", pir.tensor([3, 2])),
    pir.parameter(2, "B", pir.tensor([3], "i8")),
    pir.parameter(3, "w_10", pir.tensor([1], "i64")),
    pir.data(4, "x"),
    pir.op("0.combine", [1, 2, 3], {5: pir.vector(pir.tensor(), pir.tensor(), pir.tensor())}),
    pir.op("1.mix", [4, 5], {6: pir.vector(pir.tensor(), pir.tensor())}, axes=[0, -2], scale=0.5, mode="max"),
    pir.op("0.split", [6], {7: pir.tensor(), 8: pir.tensor()}),
    pir.op("0.slice", [6], {9: pir.tensor()}, index=1),
    pir.op(
        "1.while", [7, 8], {10: pir.tensor()}, regions=[pir.region([pir.op("2.yield", [9, -1])], {-1: pir.tensor()})]
    ),
    pir.fetch(10),
]
FORMS = ("combined", "separate", "pir", *lite.FORMS)


def description():
    return programs.describe(OPERATIONS, INPUTS, ["y"], WEIGHTS)


def write(folder, form="combined"):
    if form == "pir":
        return pir.write_model(folder, PIR_OPERATIONS, WEIGHTS)
    if form in lite.FORMS:
        return lite.write_model(folder, description(), WEIGHTS, form)
    return programs.write_model(folder, OPERATIONS, INPUTS, ["y"], WEIGHTS, combined=form == "combined")


def assert_sample_weights(program):
    assert program.weights.keys() == WEIGHTS.keys()
    for name, array in WEIGHTS.items():
        np.testing.assert_array_equal(program.weights[name], array, strict=True)
