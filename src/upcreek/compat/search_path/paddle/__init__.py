"""upcreek's stand-in for PaddlePaddle, which provides inference only."""

import sys

from upcreek.compat.stand_in import furnish

furnish(sys.modules[__name__])
