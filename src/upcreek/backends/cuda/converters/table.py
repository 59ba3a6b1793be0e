"""The converter table of `cuda`, and the element types that it computes in."""

from upcreek.backends.codegen import movement
from upcreek.backends.codegen.table import KernelTable

TABLE = KernelTable(__package__, ["bool", "int8", "uint8", "int16", "int32", "int64", "float32"])
converts = TABLE.converts
movement.add_to(TABLE)
