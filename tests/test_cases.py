"""Every recorded case, with its gradients, against what Paddle gave."""

import zlib
from pathlib import Path

import pytest

from tests.support.cases import list_cases, replay

CASES = list_cases()
# The cases in which `cpu` leaves an operator to NumPy. The list should only shrink.
FALLBACK_LIST = Path(__file__).with_name("cpu_fallbacks.txt")
FALLBACKS = FALLBACK_LIST.read_text().split()


def mostly_slow(case):
    """Compiling kernels takes most of a case's time on cpu, so the quick tests take a fixed quarter of the cases."""
    return pytest.param(case, marks=[pytest.mark.slow] if zlib.crc32(case.encode()) % 4 else [])


@pytest.mark.parametrize("case", CASES)
def test_reference(case):
    replay(case, device="reference")


@pytest.mark.parametrize("case", [mostly_slow(case) for case in CASES])
def test_cpu(case):
    listed = case in FALLBACKS
    # `explain` shows no gradient, but `fallback=False` refuses one that would fall back.
    explanation = replay(case, device="cpu", fallback=listed).explain()
    if listed:
        assert " on reference" in explanation, f"it no longer falls back: remove it from {FALLBACK_LIST.name}"
    else:
        assert " on reference" not in explanation, explanation


def test_every_listed_fallback_is_a_case():
    assert set(FALLBACKS) <= set(CASES)
