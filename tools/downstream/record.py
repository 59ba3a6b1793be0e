"""Record, in paddle.json, the text that each program gives on real Paddle.

python -m tools.downstream.record
"""

import json

from tools.downstream.environments import PROJECTS
from tools.downstream.running import RECORDING, REQUIRED_BY_PADDLE, started


def main() -> None:
    texts = {}
    for project in PROJECTS:
        with started(project, "paddle", **REQUIRED_BY_PADDLE.get(project, {})) as ask:
            texts[project] = ask().text
    RECORDING.write_text(json.dumps(texts, ensure_ascii=False, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main()
