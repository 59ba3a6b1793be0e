"""Every recorded case, with its gradients, against what Paddle gave."""

import zlib

import pytest

from tests.support.cases import list_cases, replay

CASES = list_cases()


def mostly_slow(case):
    """Compiling kernels takes most of a case's time on cpu, so the quick tests take a fixed quarter of the cases."""
    return pytest.param(case, marks=[pytest.mark.slow] if zlib.crc32(case.encode()) % 4 else [])


@pytest.mark.parametrize("case", CASES)
def test_reference(case):
    replay(case, device="reference")


@pytest.mark.parametrize("case", [mostly_slow(case) for case in CASES])
def test_cpu(case):
    replay(case, device="cpu")
