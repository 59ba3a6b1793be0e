"""The table of converters, which is also the answer to what the back end supports."""

from upcreek.backends.codegen import movement
from upcreek.backends.codegen.table import Table

TABLE = Table(__package__, ["bool", "int8", "uint8", "int16", "int32", "int64", "float32"])
converts = TABLE.converts
movement.add_to(TABLE)
