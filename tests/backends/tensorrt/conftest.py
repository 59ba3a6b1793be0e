import pytest

from tests.support.tensorrt_mock import MockTensorRT


@pytest.fixture
def mock(monkeypatch, tmp_path):
    """Real builds and a cache of the test's own, with the evaluator in the place of the GPU."""
    monkeypatch.setenv("UPCREEK_CACHE", str(tmp_path / "cache"))
    return MockTensorRT(monkeypatch)
