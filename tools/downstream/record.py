"""Record, in texts.json, the text that each program gives on the engine that it was written for.

python -m tools.downstream.record [PROJECT]...
"""

import json
import sys

from tools.downstream.environments import PROJECTS
from tools.downstream.running import RECORDING, REQUIRED_BY_PADDLE, started


def main() -> None:
    texts = json.loads(RECORDING.read_bytes())
    for project in sys.argv[1:] or PROJECTS:
        with started(project, "real", **REQUIRED_BY_PADDLE.get(project, {})) as ask:
            texts[project] = ask().text
    RECORDING.write_text(json.dumps(texts, ensure_ascii=False, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main()
