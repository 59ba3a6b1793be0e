"""upcreek's shim for PaddlePaddle, which provides inference only."""

import sys

from upcreek.compat.shim import populate

populate(sys.modules[__name__])
