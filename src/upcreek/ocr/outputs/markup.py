"""Plain text, JSON and hOCR, each as a stream of pieces."""

from __future__ import annotations

import json
from collections.abc import Iterator
from html import escape

import numpy as np

from upcreek.ocr.outputs import Results
from upcreek.ocr.page import Line
from upcreek.ocr.quads import Quad, bounds_of, part_of, quarter_turns

_HOCR_HEAD = """\
<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE html>
<html xmlns="http://www.w3.org/1999/xhtml">
<head>
<title>Recognised text</title>
<meta http-equiv="Content-Type" content="text/html; charset=utf-8"/>
<meta name="ocr-system" content="upcreek"/>
<meta name="ocr-capabilities" content="ocr_page ocr_carea ocr_par ocr_line ocrx_word ocrp_wconf"/>
</head>
<body>
"""


def as_text(results: Results, *, with_names: bool) -> Iterator[str]:
    """A form feed stands between a file's pages, as in the output of pdftotext."""
    for position, (name, _, _, page) in enumerate(results):
        if page.number > 1:
            yield "\f"
        elif with_names:
            yield "\n" * bool(position) + f"==> {_printable(name)} <==\n"
        yield "".join(f"{line.text}\n" for line in page.lines)


def as_json(results: Results) -> Iterator[str]:
    yield '{"pages": ['
    for position, (name, _, _, page) in enumerate(results):
        lines = [{"text": line.text, "score": round(line.score, 4), "box": line.box} for line in page.lines]
        entry = {"file": name, "page": page.number, "width": page.width, "height": page.height, "text": page.text}
        yield "," * bool(position) + "\n" + json.dumps(entry | {"lines": lines}, ensure_ascii=False)
    yield "\n]}\n"


def as_hocr(results: Results) -> Iterator[str]:
    yield _HOCR_HEAD
    for position, (name, _, _, page) in enumerate(results, 1):
        # Within a property, a semicolon would start the next one for many readers.
        image = _printable(name).replace("\\", "\\\\").replace('"', '\\"').replace(";", "%3B")
        area = f"bbox 0 0 {page.width} {page.height}"
        title = escape(f'image "{image}"; {area}; ppageno {page.number - 1}')
        yield f'<div class="ocr_page" id="page_{position}" title="{title}">\n'
        yield f'<div class="ocr_carea" title="{area}"><p class="ocr_par" title="{area}">\n'
        yield "".join(_hocr_line(line, f"{position}_{number}") for number, line in enumerate(page.lines, 1))
        yield "</p></div>\n</div>\n"
    yield "</body>\n</html>\n"


def _hocr_line(line: Line, label: str) -> str:
    quad, words = np.array(line.box), []
    angle = -quarter_turns(quad) % 4 * 90  # hOCR counts anticlockwise
    for number, (text, start, end) in enumerate(line._words, 1):
        title = f"{_bbox(part_of(quad, start, end))}; x_wconf {round(100 * line.score)}"
        span = f'<span class="ocrx_word" id="word_{label}_{number}" title="{title}">{escape(text.rstrip())}</span>'
        words.append(span + " " * text.endswith(" "))
    title = _bbox(quad) + f"; textangle {angle}" * bool(angle)
    return f'<span class="ocr_line" id="line_{label}" title="{title}">{"".join(words)}</span>\n'


def _bbox(quad: Quad) -> str:
    return "bbox " + " ".join(map(str, bounds_of(quad)))


def _printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in name)
