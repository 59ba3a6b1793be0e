"""Check that PP-OCR's int8 Lite models see in rendered text what its float models see.

    python -m tools.compare_int8 FOLDER [--device DEVICE]

FOLDER has a sub-folder for each model: nb_ocr_cls_int8 and nb_ocr_det_int8 with the Lite files that docs/formats.md
names, and ppocr_cls and ppocrv4_det as in tools/archives.py. The int8 models were trained separately from the float
ones, so their numbers differ. What has to agree is the direction of each line and where the lines of a page are. The
exit status is 1 if it does not.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import upcreek
from tools.ppocr import is_upside_down, text_mask
from upcreek.ops.detection import overlap

LINES = [
    "Up the creek with no paddle",
    "The river bends to the left",
    "Boats for hire at the bridge",
    "Tickets: 4.50 per person",
    "Keep away from the weir",
    "Open every day until dark",
    "Life jackets are required",
    "Next ferry leaves at 17:45",
]
INKS_AND_PAPERS = [("black", "white"), ("navy", "wheat"), ("white", "darkslategray")]
PAGE = (640, 640)
# PaddleOCR's own settings: how far a region grows to become the box that it reports, and which it drops.
UNCLIP_RATIO, SMALLEST_SIDE = 1.5, 3
# The overlap at which the ICDAR benchmarks take two boxes for the same text.
SAME_TEXT = 0.5


def render_line(text: str, ink: str, paper: str) -> Image.Image:
    font = ImageFont.load_default(32)
    picture = Image.new("RGB", (int(font.getlength(text)) + 12, 44), paper)
    ImageDraw.Draw(picture).text((6, 22), text, ink, font, anchor="lm")
    return picture


def render_page(random: np.random.Generator, ink: str, paper: str) -> tuple[Image.Image, int]:
    """A page with lines of several sizes at several places, and how many there are."""
    page, count = Image.new("RGB", PAGE, paper), int(random.integers(3, 8))
    for row, text in enumerate(random.permutation(LINES)[:count]):
        font = ImageFont.load_default(int(random.integers(22, 40)))
        left = random.uniform(10, PAGE[0] - 10 - font.getlength(text))
        ImageDraw.Draw(page).text((left, (row + 0.5) * PAGE[1] / count), text, ink, font, anchor="lm")
    return page, count


def runs_of(flags: np.ndarray) -> np.ndarray:
    """The start and the end of each run of true flags."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def text_boxes(model: upcreek.Model, page: Image.Image) -> list[np.ndarray]:
    """The regions from top to bottom. The pages' lines are level, so empty rows and columns separate them."""
    mask = text_mask(model, page)
    boxes = []
    for top, bottom in runs_of(mask.any(1)):
        for left, right in runs_of(mask[top:bottom].any(0)):
            width, height = right - left, bottom - top
            margin = UNCLIP_RATIO * width * height / (2 * (width + height))
            if min(width, height) >= SMALLEST_SIDE:
                boxes.append(np.array([left - margin, top - margin, right + margin, bottom + margin]))
    return boxes


def compare_directions(quantized: upcreek.Model, original: upcreek.Model) -> bool:
    lines = [render_line(text, *colours) for text in LINES for colours in INKS_AND_PAPERS]
    pictures = [(line.rotate(180 * turned), turned) for line in lines for turned in (False, True)]
    answers = np.array(
        [(is_upside_down(quantized, line), is_upside_down(original, line), turned) for line, turned in pictures]
    )
    agreed, right = (answers[:, 0] == answers[:, 1]).sum(), (answers[:, 0] == answers[:, 2]).sum()
    print(f"Direction: the models agree on {agreed} of {len(pictures)} lines; the int8 one is right on {right}.")
    return agreed == right == len(pictures)


def compare_regions(quantized: upcreek.Model, original: upcreek.Model) -> bool:
    random, overlaps, agreed = np.random.default_rng(0), [], []
    for colours in INKS_AND_PAPERS * 2:
        page, lines = render_page(random, *colours)
        ours, theirs = text_boxes(quantized, page), text_boxes(original, page)
        matches = [overlap(a, b, 0) for a, b in zip(ours, theirs)]
        agreed.append(len(ours) == len(theirs) == lines and min(matches) >= SAME_TEXT)
        overlaps += matches
        print(f"  a page of {lines} lines: {len(ours)} regions in int8, {len(theirs)} in float")
    print(f"Regions: the models agree on {sum(agreed)} of {len(agreed)} pages.")
    if overlaps:
        mean, least = np.mean(overlaps), min(overlaps)
        print(f"The {len(overlaps)} pairs of boxes overlap by {mean:.2f} on average, {least:.2f} at least.")
    return all(agreed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    def load(*names: str) -> list[upcreek.Model]:
        return [upcreek.load(options.folder / name, device=options.device) for name in names]

    try:
        directions = compare_directions(*load("nb_ocr_cls_int8", "ppocr_cls"))
        regions = compare_regions(*load("nb_ocr_det_int8", "ppocrv4_det"))
    except upcreek.UpcreekError as error:
        sys.exit(str(error))
    sys.exit(0 if directions and regions else 1)


if __name__ == "__main__":
    main()
