import numpy as np
import pytest

from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats.paddle.dtypes import dtype_of


@pytest.mark.parametrize(
    ("number", "name"), [(0, "bool"), (2, "int32"), (3, "int64"), (4, "float16"), (5, "float32"), (21, "int8")]
)
def test_numbers_and_names_agree(number, name):
    assert dtype_of(number) == dtype_of(name) == np.dtype(name)


@pytest.mark.parametrize("stored", [22, "bfloat16"])
def test_a_type_that_numpy_lacks_is_unsupported(stored):
    with pytest.raises(UnsupportedError, match="bfloat16"):
        dtype_of(stored)


@pytest.mark.parametrize("stored", [-1, 7, "object", [5], None])
def test_anything_else_is_damage(stored):
    with pytest.raises(ModelError, match="not an element type"):
        dtype_of(stored)
