"""The converter table of `cpu`, and the element types that it computes in."""

from upcreek.backends.codegen.table import KernelTable

TABLE = KernelTable(
    __package__,
    ["bool", "int8", "uint8", "int16", "int32", "int64", "float32", "float64"],
    storage_dtypes=["float16"],
    common=[
        "control",
        "convolution",
        "depthwise",
        "elementwise",
        "matmul",
        "movement",
        "producer_consumer",
        "reduction",
    ],
)
converts = TABLE.converts
