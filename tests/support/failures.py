"""A device must refuse bad data with the same message as `reference`."""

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
