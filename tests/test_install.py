"""upcreek as a user gets it: in a new environment, away from the checkout, with no Paddle and no C compiler."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.cases import inputs_of, recorded_runs
from tests.support.compare import assert_matches
from tests.support.installing import call, new_environment
from tests.support.models import PPOCR, model_folder

ROOT = Path(__file__).parents[1]


def built_wheel(folder):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (wheel,) = folder.glob("upcreek-*-py3-none-any.whl")
    return wheel


def git_url(_):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_an_installed_copy_runs_ppocr(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scripts = new_environment(tmp_path / "env", source(tmp_path))
    installed = [package["name"] for package in json.loads(call(scripts / "pip", "list", "--format", "json"))]
    assert not [name for name in installed if "paddle" in name.lower()]

    alone = os.environ | {"PATH": str(scripts), "UPCREEK_CACHE": str(tmp_path / "cache")}
    for name, case in PPOCR.items():
        recorded = recorded_runs(case)[0]
        np.savez("in.npz", **inputs_of(recorded))
        call(
            scripts / "upcreek", "run", model_folder(name), "in.npz", "--no-fallback", "--output", "out.npz", env=alone
        )
        with np.load("out.npz") as outputs:
            (output,) = outputs.values()
        assert_matches(output, recorded["out/0"], float(recorded["tolerance"]), label=name)
