import ml_dtypes
import numpy as np
import pytest

from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats.paddle.dtypes import HELD_IN_FLOAT32, decode, dtype_of


@pytest.mark.parametrize(
    ("number", "name"), [(0, "bool"), (2, "int32"), (3, "int64"), (4, "float16"), (5, "float32"), (21, "int8")]
)
def test_numbers_and_names_agree(number, name):
    assert dtype_of(number) == dtype_of(name) == np.dtype(name)


@pytest.mark.parametrize("stored", [22, "bfloat16", 32, "float8_e5m2"])
def test_a_float_that_numpy_lacks_is_held_in_float32(stored):
    assert dtype_of(stored) == np.float32


@pytest.mark.parametrize("stored", [29, "pstring"])
def test_strings_are_unsupported(stored):
    with pytest.raises(UnsupportedError, match="strings"):
        dtype_of(stored)


@pytest.mark.parametrize("name", sorted(HELD_IN_FLOAT32))
def test_every_bit_pattern_is_decoded(name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    bits = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}")
    np.testing.assert_array_equal(decode(bits.view(np.uint8), name), bits.view(dtype).astype(np.float32))


@pytest.mark.parametrize("stored", [-1, 7, "object", [5], None])
def test_anything_else_is_damage(stored):
    with pytest.raises(ModelError, match="not an element type"):
        dtype_of(stored)
