import runpy
import sys

from tests.support.gpu import simulated

del sys.argv[0]
with simulated():
    runpy.run_path(sys.argv[0], run_name="__main__")
