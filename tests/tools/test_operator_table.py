import json

import pytest

from tests.support.cases import list_cases
from tools import operator_table
from upcreek.cli.catalogue import COVERAGE
from upcreek.ops import Cumsum, Softmax
from upcreek.runtime import Backend, Options

ADVICE = "run `python -m tools.operator_table`"


class Picky(Backend):
    name = "picky"

    def declines(self, node):
        return "no" if isinstance(node.op, Softmax) or (isinstance(node.op, Cumsum) and node.op.reverse) else None


def test_shares_come_from_the_back_ends_answers():
    cases = [case for case in list_cases("conformance-gradients") if "v2-cumsum" in case or "v2-conv" in case]
    coverage = operator_table.measure(cases, [Picky(Options())])
    assert [coverage[name]["picky"] for name in ("relu", "cumsum", "softmax")] == ["all", "some", "none"]


def test_the_page_follows_the_registry():
    assert operator_table.PAGE.read_text("utf-8") == operator_table.render(json.loads(COVERAGE.read_bytes())), ADVICE


@pytest.mark.slow
def test_the_coverage_follows_the_back_ends():
    assert json.loads(COVERAGE.read_bytes()) == operator_table.measure_all(), ADVICE
