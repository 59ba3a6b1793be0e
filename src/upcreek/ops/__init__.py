"""The core operators. Each is one class, with its type rule, NumPy meaning, layout rule and gradient.

`builder`, `regions`, `captures` and `pull_back` write graphs of them. `linalg`, `special` and `sequence_losses` hold
the NumPy functions that `Opaque` nodes run.
"""

from upcreek.ir.builder import Sizes
from upcreek.ir.op import Check
from upcreek.ops.builder import Builder
from upcreek.ops.control import Control, If, While
from upcreek.ops.detection import MatrixSuppression, NonMaxSuppression, PolygonSuppression
from upcreek.ops.elementwise import Cast, Elementwise, Ensure
from upcreek.ops.image import AdaptivePool, Pool, Resize
from upcreek.ops.indexing import Gather, NonZero, ReadSizes, Scatter, SearchSorted
from upcreek.ops.linear import Conv, ConvTranspose, MatMul
from upcreek.ops.movement import Concat, Expand, Iota, Pad, Reshape, Slice, Transpose, UpdateSlice
from upcreek.ops.opaque import Opaque
from upcreek.ops.quantize import Quantize
from upcreek.ops.random import RandomUniform
from upcreek.ops.recurrent import Recurrent
from upcreek.ops.reduction import ArgReduce, Cumsum, Normalize, Reduce, Softmax, Sort
from upcreek.ops.roi_align import RoiAlign
from upcreek.ops.segments import SegmentReduce, Viterbi

__all__ = [
    "AdaptivePool",
    "ArgReduce",
    "Builder",
    "Cast",
    "Check",
    "Concat",
    "Control",
    "Conv",
    "ConvTranspose",
    "Cumsum",
    "Elementwise",
    "Ensure",
    "Expand",
    "Gather",
    "If",
    "Iota",
    "MatMul",
    "MatrixSuppression",
    "NonMaxSuppression",
    "NonZero",
    "Normalize",
    "Opaque",
    "Pad",
    "PolygonSuppression",
    "Pool",
    "Quantize",
    "RandomUniform",
    "ReadSizes",
    "Recurrent",
    "Reduce",
    "Reshape",
    "Resize",
    "RoiAlign",
    "Scatter",
    "SearchSorted",
    "SegmentReduce",
    "Sizes",
    "Slice",
    "Softmax",
    "Sort",
    "Transpose",
    "UpdateSlice",
    "Viterbi",
    "While",
]
