import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image, ImageOps

from tests.support.pages import v6_files, written

EXAMPLES = Path(__file__).parents[2] / "examples"


def read(*arguments):
    command = [sys.executable, "-X", "utf8", EXAMPLES / "ray_folder.py", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600)


@pytest.mark.slow
def test_a_folder_on_a_local_ray(tmp_path):
    (folder := tmp_path / "图片 #1 [50%]").mkdir()
    number = written(["31415926"], (200, 80))
    names = [*(f"{margin:02}.png" for margin in range(36)), "_a #b?%20.png", "数字.PNG"]  # more than one batch an actor
    for margin, name in enumerate(names):
        ImageOps.expand(number, margin, "white").save(folder / name)
    Image.new("L", (30, 30), "white").save(folder / "blank.bmp")
    (folder / "empty.jpg").touch()
    (folder / "folder.png").mkdir()
    for ignored in ("._00.png", "notes.txt", "folder.png/inner.png"):
        shutil.copy(folder / "00.png", folder / ignored)
    number.save(folder / "book.pdf")
    detector, recognizer = v6_files()
    result = read(folder, "--detector", detector, "--recognizer", recognizer)
    expected = dict.fromkeys([*names, "book.pdf"], "31415926")
    expected |= {"blank.bmp": "(no text)", "empty.jpg": "(not a readable document)"}
    assert result.stdout.splitlines() == [f"{name}\t{expected[name]}" for name in sorted(expected)], result.stderr


def test_a_folder_without_pictures(tmp_path):
    result = read(tmp_path)
    assert result.returncode == 2 and "is not a folder with pictures" in result.stderr
