"""Importing the common operators and converters first must change nothing but the time."""

import subprocess
import sys
from pathlib import Path

from upcreek.frontends.paddle import registry


def test_a_common_network_imports_no_rare_family(tmp_path, monkeypatch):
    monkeypatch.setenv("UPCREEK_CACHE", str(tmp_path))
    script = "import sys, upcreek; upcreek.load(sys.argv[1]); print(*sys.modules)"
    digits = Path(__file__).parents[1] / "examples/digits/model"
    modules = subprocess.run([sys.executable, "-c", script, digits], capture_output=True, text=True).stdout.split()
    assert "upcreek.backends.cpu.converters.convolution" in modules
    assert not {"upcreek.frontends.paddle.operators.losses", "upcreek.backends.cpu.converters.detection"} & {*modules}


def test_an_in_place_form_is_defined_beside_its_plain_one():
    """Or the plain one could be found first, while the other's family is not imported."""
    modules = {key: spelling.definition.function.__module__ for key, spelling in registry.spellings().items()}
    pairs = [(module, modules.get((name[:-1], True))) for (name, _), module in modules.items() if name.endswith("_")]
    assert pairs
    assert all(plain in (None, own) for own, plain in pairs)
