"""Record small models and their outputs from real Paddle, as test cases. See docs/recording.md.

python -m tools.record FAMILY... [--only REGEX] [--folder FOLDER]
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools import packing
from tools.environments import environment_python
from tools.recording.recipes import ERAS, LITE_REQUEST, recipe_families, recipes_of

ROOT = Path(__file__).parent.parent


def record(cases: list[str], era: str, folder: Path) -> None:
    """Write each FAMILY/CASE of one era under `folder`, importing Paddle once for them all."""
    command = [environment_python(ERAS[era]), "-m", "tools.recording.worker", folder, *cases]
    # One thread keeps the order of sums, and so the recorded bytes, the same from run to run.
    settings = {"OMP_NUM_THREADS": "1", "GLOG_minloglevel": "2", "PYTHONWARNINGS": "ignore", "PYTHONHASHSEED": "0"}
    subprocess.run(command, cwd=ROOT, env=os.environ | settings, check=True)
    for case in cases:
        if (folder / case / LITE_REQUEST).exists():
            convert_to_lite(folder / case)


def convert_to_lite(folder: Path) -> None:
    """Replace a recorded case's model with what Lite's optimiser makes of it. Paddle's outputs stay."""
    settings = (folder / LITE_REQUEST).read_text().split()
    (folder / LITE_REQUEST).unlink()
    release = settings.pop() if settings[-1][0].isdigit() else ""
    command = [environment_python(f"paddlelite{release}"), "-m", "tools.recording.lite", folder, *settings]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace")
    if result.returncode:
        print(f"Lite cannot convert {folder.name}:", result.stderr[-1000:], sep="\n")
        shutil.rmtree(folder)


def update_archive(family: str, recorded: Path) -> None:
    """Pack the new recordings with the earlier ones that still have a recipe."""
    with tempfile.TemporaryDirectory() as scratch:
        earlier = Path(scratch)
        if packing.archive_path(family).exists():
            packing.unpack(family, earlier)
        for name in recipes_of(family):
            if (earlier / name).exists() and not (recorded / name).exists():
                shutil.copytree(earlier / name, recorded / name)
    packing.pack(recorded, family)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("families", nargs="+", choices=recipe_families(), metavar="FAMILY", help="%(choices)s")
    parser.add_argument("--only", default="", metavar="REGEX", help="record only the cases whose names match")
    parser.add_argument("--folder", type=Path, help="write plain FOLDER/FAMILY/CASE folders instead of the archives")
    options = parser.parse_args()
    eras = {
        f"{family}/{name}": recipe.era
        for family in options.families
        for name, recipe in recipes_of(family).items()
        if re.search(options.only, name)
    }
    if not eras:
        parser.error(f"no case matches {options.only!r}")

    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)).resolve()
        for era in sorted(set(eras.values())):
            record([case for case in eras if eras[case] == era], era, folder)
        failed = [case for case in eras if not (folder / case).exists()]
        if not options.folder:
            for family in options.families:
                if (folder / family).exists():
                    update_archive(family, folder / family)
    print(f"Recorded {len(eras) - len(failed)} of {len(eras)} cases.")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
