"""`POST /ocr`, in the form of PaddleX's server."""

from __future__ import annotations

import base64
import io
import uuid
from typing import Any

import numpy as np
import orjson

from upcreek.errors import InputError
from upcreek.ocr import Page, Reader
from upcreek.ocr.page import numbered_boxes
from upcreek.ocr.quads import bounds_of, part_of, quarter_turns
from upcreek.ocr.sheet import Sheet
from upcreek.pictures.drawing import draw_boxes
from upcreek.server.fields import field, parse_object

_THRESHOLDS = {"textDetThresh": "thresh", "textDetBoxThresh": "box_thresh", "textDetUnclipRatio": "unclip_ratio"}
_LARGEST_SETTING = 10
_LONGEST_JPEG_SIDE = 65_500


def answer(reader: Reader, body: bytes) -> bytes:
    request = parse_object(body)
    content, reader = _file(request), _adjusted(reader, request)
    with_words = bool(field(request, "returnWordBox", bool))
    with_pictures = field(request, "visualize", bool) is not False
    log_id, results, sizes, kind = field(request, "logId", str) or str(uuid.uuid4()), [], [], "image"
    for _, outcome in reader._read_files([("the file", content)]):
        if isinstance(outcome, InputError):
            raise outcome
        sheet, page = outcome
        results.append(
            {"prunedResult": _result(reader, page, with_words), **(_pictures(sheet, page) if with_pictures else {})}
        )
        sizes.append({"width": page.width, "height": page.height})
        kind = "pdf" if sheet.pdf else "tiff" if sheet.of > 1 else "image"
    about = sizes[0] if kind == "image" else {"numPages": len(sizes), "pages": sizes}
    result = {"ocrResults": results, "dataInfo": {**about, "type": kind}}
    return orjson.dumps({"logId": log_id, "result": result, "errorCode": 0, "errorMsg": "Success"})


def _file(request: dict[str, Any]) -> bytes:
    """Its kind is known from its content, so `fileType` is not needed."""
    try:
        return base64.b64decode("".join(field(request, "file", str, required=True).split()), validate=True)
    except ValueError:
        raise InputError("'file' must be a file's bytes in Base64: this server opens no address or path") from None


def _adjusted(reader: Reader, request: dict[str, Any]) -> Reader:
    for name in ("useDocOrientationClassify", "useDocUnwarping"):
        if field(request, name, bool):
            raise InputError(f"{name} is not supported: leave it out, or set it to false")
    turns_lines = field(request, "useTextlineOrientation", bool)
    if turns_lines and not reader._classifier:
        raise InputError("useTextlineOrientation needs a server that was started with --classifier")
    numbers = {name: field(request, name, float) for name in (*_THRESHOLDS, "textRecScoreThresh")}
    if wrong := [name for name, number in numbers.items() if not 0 <= (number or 0) <= _LARGEST_SETTING]:
        raise InputError(f"{wrong[0]} must be between 0 and {_LARGEST_SETTING}")
    detector = {own: numbers[name] for name, own in _THRESHOLDS.items() if numbers[name] is not None}
    return reader._adjusted(detector, numbers["textRecScoreThresh"], with_classifier=turns_lines is not False)


def _result(reader: Reader, page: Page, with_words: bool) -> dict[str, Any]:
    quads = [np.array(line.box) for line in page.lines]
    polygons = [quad.round().astype(int).tolist() for quad in quads]
    result = {
        "model_settings": {"use_doc_preprocessor": False, "use_textline_orientation": bool(reader._classifier)},
        "dt_polys": polygons,
        "text_det_params": {name: getattr(reader._detector, name) for name in _THRESHOLDS.values()},
        "text_type": "general",
        "textline_orientation_angles": [int(quarter_turns(quad) == 2) if reader._classifier else -1 for quad in quads],
        "text_rec_score_thresh": reader._least_score,
        "return_word_box": with_words,
        "rec_texts": [line.text for line in page.lines],
        "rec_scores": [line.score for line in page.lines],
        "rec_polys": polygons,
        "rec_boxes": list(map(bounds_of, quads)),
    }
    if with_words:
        result["text_word"] = [[text.rstrip() for text, _, _ in line._words] for line in page.lines]
        result["text_word_boxes"] = [
            [bounds_of(part_of(quad, start, end)) for _, start, end in line._words]
            for line, quad in zip(page.lines, quads)
        ]
    return result


def _pictures(sheet: Sheet, page: Page) -> dict[str, str]:
    format_ = "JPEG" if max(sheet.picture.size) <= _LONGEST_JPEG_SIDE else "PNG"
    sheet.picture.save(plain := io.BytesIO(), format_)
    drawn = draw_boxes(sheet.picture, numbered_boxes(page), format_)
    return {"ocrImage": base64.b64encode(drawn).decode(), "inputImage": base64.b64encode(plain.getvalue()).decode()}
