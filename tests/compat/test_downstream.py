"""Other projects, unmodified and without Paddle or ONNX Runtime, against the text that they give with it.

Their environments are built on first use. `python -m tools.downstream.record` records the text again.
"""

import json
import subprocess

import pytest

from tools.downstream.environments import PROJECTS, module_of, project_python
from tools.downstream.running import RECORDING, started


@pytest.mark.slow
@pytest.mark.parametrize("suite", dict.fromkeys(PROJECTS.values()))
def test_it_gives_the_recorded_text(suite):
    """The programs that share an environment share a test, so that two workers never build it at once."""
    for project in [name for name in PROJECTS if PROJECTS[name] == suite]:
        probe = [project_python(project, "upcreek"), "-I", "-c", f"import {module_of(project)}"]
        complaint = subprocess.run(probe, capture_output=True, text=True).stderr
        assert f"No module named '{module_of(project)}'" in complaint
        expected = json.loads(RECORDING.read_bytes())[project]
        with started(project, "upcreek") as ask:
            assert ask().text == expected, project
            assert ask().text == expected, f"{project}, the second time"
