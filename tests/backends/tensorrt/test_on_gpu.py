"""Real engines on a real GPU: `make test-slow ARGS=tests/backends/tensorrt/test_on_gpu.py`."""

import pytest

from tests.support.cases import list_cases, one_in, replay
from tests.support.models import PPOCR
from upcreek.compat.devices import usable

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:TensorRT builds another engine")]

CASES = list_cases("conformance-core", "conformance-operators")


@pytest.fixture(autouse=True, scope="module")
def gpu():
    if not usable("tensorrt"):
        pytest.skip("it needs an NVIDIA GPU")


@pytest.mark.parametrize("case", PPOCR.values())
def test_ppocr(case):
    replay(case, device="tensorrt", fallback=False)


@pytest.mark.parametrize("case", [case for case in CASES if one_in(8, case)])
def test_cases(case):
    replay(case, device="tensorrt", smallest_segment=1)
