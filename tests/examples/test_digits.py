import subprocess
import sys
from pathlib import Path

from PIL import Image

DIGITS = Path(__file__).parents[2] / "examples" / "digits"


def read(*arguments):
    return subprocess.run([sys.executable, DIGITS / "read.py", *arguments], capture_output=True, text=True)


def test_the_bundled_picture_is_read():
    opened, text, speed, _, advice = read().stdout.splitlines()
    assert text == "number.png reads 31415926"
    assert "examples/digits/model" in opened and "8 digits take" in speed and "upcreek ocr" in advice


def test_a_blank_picture_is_refused(tmp_path):
    Image.new("RGB", (40, 40), "white").save(tmp_path / "blank.png")
    result = read(tmp_path / "blank.png")
    assert result.returncode == 2 and "has no dark digits" in result.stderr
