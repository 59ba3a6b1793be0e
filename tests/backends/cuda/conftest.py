"""These tests run on the first GPU if NVIDIA's driver is installed, and else on a simulated one.

With UPCREEK_COMPILE_FOR=90, or another capability, the simulated GPU has every kernel compiled for it as well.
"""

import os
from contextlib import nullcontext

import pytest

from tests.support.gpu import has_driver, simulated


@pytest.fixture
def gpu():
    wanted = os.environ.get("UPCREEK_COMPILE_FOR")
    with nullcontext() if has_driver() else simulated(compiles=bool(wanted), capability=int(wanted or 90)):
        yield


@pytest.fixture
def simulate():
    """`simulated`, for tests of what a real GPU does not show or cannot be made to do."""
    if has_driver():
        pytest.skip("NVIDIA's driver cannot be replaced where it is installed")
    return simulated


@pytest.fixture
def driver(simulate):
    with simulate() as driver:
        yield driver
