"""The published PP-OCR models against Paddle's outputs. Their pinned archive is fetched on first use."""

import pytest

from tests.support.cases import replay
from tests.support.models import PPOCR, model_folder
from upcreek.backends.cpu.native.targets import SETTING, host_targets

BEST, *LOWER = (target.name for target in host_targets())


@pytest.fixture(scope="module", params=PPOCR)
def case(request):
    model_folder(request.param)
    return PPOCR[request.param]


@pytest.mark.parametrize("isa", [BEST, *(pytest.param(name, marks=pytest.mark.slow) for name in LOWER)])
def test_cpu_runs_all_of_it(case, isa, monkeypatch):
    monkeypatch.setenv(SETTING, isa)
    replay(case, fallback=False)


def test_reference(case):
    replay(case, device="reference")
