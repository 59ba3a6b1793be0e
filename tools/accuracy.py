"""Measure what each precision costs PP-OCR in accuracy, on labelled scans, and print a table in Markdown.

    UPCREEK_EMULATE=1 python -m tools.accuracy FOLDER [--version 6] [--precisions int8 bf16]

FOLDER holds pairs of NAME.jpg and NAME.csv as in the ICDAR 2019 SROIE competition: each row is the four corners of a
line, then its text. Without UPCREEK_EMULATE, the figures are those of the layers that this processor narrows. The exit
status is 1 if a precision loses more than docs/precision.md promises.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import upcreek
from tools.archives import model_folder, v4_dictionary
from tools.ppocr import is_upside_down, predict, text_mask

ALLOWED_RISE = {"bf16": 0.001, "fp16": 0.001, "int8": 0.003}
LEAST_OVERLAP = 0.97
LINE_HEIGHT, LONGEST_SIDE = 48, 960

Line = tuple[Image.Image, str]


def labelled_lines(page: Image.Image, labels: Path) -> list[Line]:
    lines = []
    for row in filter(None, labels.read_text("utf-8-sig").splitlines()):
        *corners, text = row.split(",", 8)
        points = np.array(corners, int).reshape(4, 2)
        lines.append((page.crop((*points.min(0), *points.max(0))), text))
    return lines


def edit_distance(a: str, b: str) -> int:
    row = list(range(len(b) + 1))
    for i, letter in enumerate(a, 1):
        above, row = row, [i]
        for j, other in enumerate(b, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (letter != other)))
    return row[-1]


def character_errors(model: upcreek.Model, lines: list[Line]) -> np.ndarray:
    """The share of wrong characters, ignoring case: without spaces, and with them."""
    # Not at the top: these need the `ocr` extra, and the tests that import this module also run without it.
    from upcreek.ocr.dictionary import class_names, split_lines
    from upcreek.ocr.recognition import emitting

    entries = split_lines(model.metadata.get("character") or v4_dictionary().read_text("utf-8"))
    characters = class_names(entries, model.outputs[0].shape[-1])
    errors, lengths = np.zeros((2, 2))
    for line, label in lines:
        width = max(round(line.width * LINE_HEIGHT / line.height), 16)
        best = predict(model, line.resize((width, LINE_HEIGHT), Image.Resampling.BILINEAR), 0.5, 0.5).argmax(1)
        text = "".join(characters[index] for index in best[emitting(best)])
        for position, space in enumerate(("", " ")):
            found, wanted = (words.upper().replace(" ", space) for words in (text, label))
            errors[position] += edit_distance(found, wanted)
            lengths[position] += len(wanted)
    return errors / lengths


def for_detector(page: Image.Image) -> Image.Image:
    factor = min(LONGEST_SIDE / max(page.size), 1)
    return page.resize([max(round(side * factor / 32), 1) * 32 for side in page.size], Image.Resampling.BILINEAR)


def measure(
    version: int, precision: str, pages: list[Image.Image], lines: list[Line]
) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
    """The share of wrong characters, each page's mask, and whether each direction was right, upright and turned."""
    names = f"ppocrv{version}_rec", f"ppocrv{version}_det", "ppocr_cls"
    recogniser, detector, classifier = (upcreek.load(model_folder(name), precision=precision) for name in names)
    directions = [
        is_upside_down(classifier, line.rotate(180 * turned)) == turned for line, _ in lines for turned in (0, 1)
    ]
    masks = [text_mask(detector, for_detector(page)) for page in pages]
    return character_errors(recogniser, lines), masks, np.array(directions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--precisions", nargs="+", choices=ALLOWED_RISE, default=list(ALLOWED_RISE))
    parser.add_argument("--version", type=int, choices=(4, 6), default=4, help="of PP-OCR (default: 4)")
    options = parser.parse_args()
    if not (files := sorted(options.folder.glob("*.jpg"))):
        parser.error(f"{options.folder} holds no .jpg file")
    pages = [Image.open(file).convert("RGB") for file in files]
    lines = [line for page, file in zip(pages, files) for line in labelled_lines(page, file.with_suffix(".csv"))]
    print(f"{len(pages)} pages, {len(lines)} lines\n")
    print(
        "| Precision | Character errors | Counting spaces "
        "| Worst overlap with fp32's mask | Directions right | Directions as in fp32 |"
    )
    print("|---|---:|---:|---:|---:|---:|")
    exact_errors, exact_masks, exact_directions = exact = measure(options.version, "fp32", pages, lines)
    is_kept = True
    for precision in ("fp32", *options.precisions):
        errors, masks, directions = exact if precision == "fp32" else measure(options.version, precision, pages, lines)
        overlap = min((a & b).sum() / (a | b).sum() for a, b in zip(masks, exact_masks))
        same = np.mean(directions == exact_directions)
        rates = " | ".join(f"{rate:.2%}" for rate in errors)
        print(f"| {precision} | {rates} | {overlap:.3f} | {directions.mean():.1%} | {same:.1%} |", flush=True)
        is_kept &= max(errors - exact_errors) <= ALLOWED_RISE.get(precision, 0) and overlap >= LEAST_OVERLAP
    sys.exit(0 if is_kept else 1)


if __name__ == "__main__":
    main()
