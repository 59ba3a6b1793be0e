"""Bad data must be refused by `cpu` just as by `reference`."""

import numpy as np
import pytest

from upcreek import InputError


def assert_refused_alike(compiled, *arrays):
    arrays = [np.asarray(array) for array in arrays]
    with pytest.raises(InputError) as expected:
        compiled.reference(arrays)
    with pytest.raises(InputError) as actual:
        compiled(*arrays)
    assert str(actual.value) == str(expected.value)
