"""upcreek's shim for Paddle Lite, which comes with the one for PaddlePaddle."""

import sys

from upcreek.compat import lite

sys.modules[f"{__name__}.lite"] = lite
