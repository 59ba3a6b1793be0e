"""Every recorded case, with its gradients, against what Paddle gave."""

from pathlib import Path

import pytest

from tests.support.cases import list_cases, replay, slow_but_one_in

CASES = list_cases()
# The cases in which `cpu` leaves an operator to NumPy. The list should only shrink.
FALLBACK_LIST = Path(__file__).with_name("cpu_fallbacks.txt")
FALLBACKS = FALLBACK_LIST.read_text().split()


@pytest.mark.parametrize("case", CASES)
def test_reference(case):
    replay(case, device="reference")


@pytest.mark.parametrize("case", slow_but_one_in(4, CASES))  # compiling takes most of the time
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
