"""Read a number from a picture with a small Paddle model, and without Paddle.

The picture holds one line of dark digits on light paper, with a gap between each digit and the next.
"""

import argparse
import statistics
import time
import timeit
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import upcreek

HERE = Path(__file__).parent
SIDE = 28  # of the model's input
DIGIT_SIDE = 20  # of the digit within it


def open_in_grey(path):
    """Return the picture upright, with white behind any transparent parts, stretched to full contrast."""
    picture = ImageOps.exif_transpose(Image.open(path))
    if picture.mode == "I;16":  # a 16-bit scan, which `convert` would clip to white
        picture = picture.point(lambda level: level / 257)
    paper = Image.new("RGBA", picture.size, "white")
    return ImageOps.autocontrast(Image.alpha_composite(paper, picture.convert("RGBA")).convert("L"))


def split_digits(picture):
    """Cut the picture at its blank columns, and return each digit as [1, 28, 28] in 0..1."""
    ink = np.asarray(picture) < 128
    edges = np.flatnonzero(np.diff(ink.any(axis=0), prepend=False, append=False))
    digits = []
    for left, right in edges.reshape(-1, 2):
        rows = np.flatnonzero(ink[:, left:right].any(axis=1))
        digit = ImageOps.pad(picture.crop((left, rows[0], right, rows[-1] + 1)), (DIGIT_SIDE, DIGIT_SIDE), color=255)
        digit = ImageOps.expand(digit, (SIDE - DIGIT_SIDE) // 2, fill=255)
        digits.append(np.asarray(digit, "float32")[None] / 255)
    return digits


def digits_from_command_line(description):
    """Return the path of the picture that the command line names, and its digits as one batch."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("picture", nargs="?", type=Path, default=HERE / "number.png")
    path = parser.parse_args().picture
    try:
        digits = split_digits(open_in_grey(path))
    except OSError as error:
        parser.error(str(error))
    if not digits:
        parser.error(f"{path} has no dark digits on light paper")
    return path, np.stack(digits)


def main():
    path, digits = digits_from_command_line(__doc__)
    start = time.perf_counter()
    model = upcreek.load(HERE / "model")
    seconds = time.perf_counter() - start
    print(f"Opened examples/digits/model, which Paddle 3 saved, in {seconds:.2f} s, without Paddle.")

    batch = {"image": digits}
    (probabilities,) = model.run(batch)
    print(f"{path.name} reads", "".join(str(digit) for digit in probabilities.argmax(axis=1)))
    seconds = statistics.median(timeit.repeat(lambda: model.run(batch), number=1, repeat=20))
    print(f"Its {len(digits)} digits take {1000 * seconds:.2f} ms, on kernels that were generated for this processor.")
    print("\nFor real pages:  pip install '.[ocr]' && upcreek ocr scan.jpg")


if __name__ == "__main__":
    main()
