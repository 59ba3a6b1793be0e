"""The published PP-OCR models against Paddle's outputs. Their pinned archive is fetched on first use."""

import pytest

import upcreek
from tests.support.cases import replay
from tests.support.compare import assert_matches
from tests.support.graphs import normal
from tests.support.models import PPOCR, model_folder
from upcreek.backends.cpu.native.loader import Library
from upcreek.backends.cpu.native.targets import SETTING, host_targets

BEST, *LOWER = (target.name for target in host_targets())
SHAPES = {
    "ppocrv4_det": [(1, 3, 64, 64), (2, 3, 32, 96), (1, 3, 160, 32)],
    "ppocrv4_rec": [(1, 3, 48, 100), (3, 3, 48, 17), (1, 3, 48, 333)],
}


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


@pytest.mark.parametrize("name", SHAPES)
def test_a_new_shape_compiles_nothing(name, monkeypatch):
    model, reference = (upcreek.load(model_folder(name), device=device) for device in ("cpu", "reference"))
    first, *others = SHAPES[name]
    model.run(normal(*first))
    monkeypatch.setattr(Library, "__init__", lambda *_: pytest.fail("code was compiled or loaded"))
    for shape in others:
        assert_matches(model.run(normal(*shape))[0], reference.run(normal(*shape))[0], 1e-3)
