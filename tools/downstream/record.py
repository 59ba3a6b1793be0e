"""Record what each program and script gives on the engine that it was written for, in texts.json and results.json.

python -m tools.downstream.record [PROJECT or SCRIPT]...
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tools import packing
from tools.downstream import scripts
from tools.downstream.environments import PROJECTS, SCRIPTS
from tools.downstream.running import RECORDING, REQUIRED_BY_PADDLE, RESULTS, started
from tools.environments import environment_python


def unpack_cases(folder: Path) -> Path:
    """Lay out the models that the scripts open."""
    for family in ("basics", "lite", "to_static"):
        (folder / family).mkdir()
        packing.unpack(family, folder / family)
    return folder


def record_program(project: str) -> None:
    with started(project, "real", **REQUIRED_BY_PADDLE.get(project, {})) as ask:
        text = ask().text
    texts = json.loads(RECORDING.read_bytes()) | {project: text}
    RECORDING.write_text(json.dumps(texts, ensure_ascii=False, indent=1) + "\n", "utf-8")


def record_script(script: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        cases, output = unpack_cases(Path(scratch)), Path(scratch, "output.json")
        subprocess.run([environment_python(SCRIPTS[script]), scripts.__file__, script, cases, output], check=True)
        results = json.loads(RESULTS.read_bytes()) | {script: json.loads(output.read_bytes())}
    # A line for each result keeps the file short and its differences readable.
    blocks = [
        f'"{name}": {{\n' + ",\n".join(f" {json.dumps(key)}: {json.dumps(item)}" for key, item in items.items()) + "\n}"
        for name, items in results.items()
    ]
    RESULTS.write_text("{\n" + ",\n".join(blocks) + "\n}\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or [*PROJECTS, *SCRIPTS]:
        (record_script if name in SCRIPTS else record_program)(name)
