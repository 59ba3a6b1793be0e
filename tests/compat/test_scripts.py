"""Scripts for Paddle's other interfaces, against what they give on Paddle 1.8.5, 2.6.2 and 3.3.1, and on Lite 2.12.

`python -m tools.downstream.record SCRIPT` records one again.
"""

import json

import numpy as np
import pytest

from tests.support.compare import assert_matches, typical
from tools.downstream import scripts
from tools.downstream.environments import SCRIPTS
from tools.downstream.record import unpack_cases
from tools.downstream.running import RESULTS


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return unpack_cases(tmp_path_factory.mktemp("cases"))


def assert_same(actual, expected, label, scale):
    assert type(actual) is type(expected), label
    if isinstance(expected, dict):
        assert actual["is_tensor"] == expected["is_tensor"], label
        arrays = [np.array(item["values"], item["dtype"]).reshape(item["shape"]) for item in (actual, expected)]
        assert_matches(*arrays, scale=scale, label=label)
    elif isinstance(expected, list) and expected and all(isinstance(item, float) for item in expected):
        assert_matches(actual, expected, scale=scale, label=label)
    elif isinstance(expected, list):
        assert len(actual) == len(expected), label
        for position, pair in enumerate(zip(actual, expected)):
            assert_same(*pair, f"{label} [{position}]", scale)
    else:
        assert actual == expected, label


@pytest.mark.parametrize("script", SCRIPTS)
def test_it_gives_the_recorded_results(paddle, cases, script):
    actual, expected = scripts.results(script, cases), json.loads(RESULTS.read_bytes())[script]
    assert list(actual) == list(expected)
    for label in expected:
        assert_same(actual[label], expected[label], label, scale=0 if script == "tensors" else typical)
