"""upcreek's stand-in for PaddlePaddle, which provides inference only."""

import sys

from upcreek.compat.shim import furnish

furnish(sys.modules[__name__])
