import pytest

from tests.support.tensorrt_mock import StandIn


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    """Real builds and a cache of the test's own, with the evaluator in the place of the GPU."""
    monkeypatch.setenv("UPCREEK_CACHE", str(tmp_path / "cache"))
    return StandIn(monkeypatch)
