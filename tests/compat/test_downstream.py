"""Other projects, unmodified and with no Paddle installed, against the text that they give on real Paddle.

Their environments are built on first use. `python -m tools.downstream.record` records the text again.
"""

import json
import subprocess

import pytest

from tools.downstream.environments import PROJECTS, project_python
from tools.downstream.running import RECORDING, started


@pytest.mark.slow
@pytest.mark.parametrize("project", PROJECTS)
def test_it_gives_paddles_text(project):
    probe = [project_python(project, "upcreek"), "-I", "-c", "import paddle"]
    assert "No module named 'paddle'" in subprocess.run(probe, capture_output=True, text=True).stderr
    expected = json.loads(RECORDING.read_bytes())[project]
    with started(project, "upcreek") as ask:
        assert ask().text == expected
        assert ask().text == expected, "the second time"
