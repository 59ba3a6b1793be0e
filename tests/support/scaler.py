"""A model whose weights show in its result, for tests of where models come from."""

import numpy as np

from tests.support.programs import declare, op, write_model


def write_scaler(folder, factor=2, **options):
    """Write a model that gives `factor * x + 1`, and return its folder."""
    operations = [
        op("elementwise_mul", {"X": "x", "Y": "factor"}, {"Out": "scaled"}, axis=-1),
        op("elementwise_add", {"X": "scaled", "Y": "one"}, {"Out": "y"}, axis=-1),
    ]
    weights = {"factor": np.float32([factor]), "one": np.float32([1])}
    return write_model(folder, operations, {"x": declare([-1])}, ["y"], weights, **options)


def factor_of(model):
    return model.run([1])[0].item() - 1
