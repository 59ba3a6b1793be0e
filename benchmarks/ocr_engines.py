"""How each OCR program reads a page, at its defaults. As in `engines`, imports wait until they are needed."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.engines import OURS, Engine, Run


def rapidocr(runtime: str) -> Callable[[str], str]:
    from rapidocr import EngineType, RapidOCR

    engine = RapidOCR(params={f"{stage}.engine_type": EngineType(runtime) for stage in ("Det", "Cls", "Rec")})
    return lambda page: "\n".join(engine(page).txts or ())


def _load_rapidocr(runtime: str, *_: object) -> Run:
    read = rapidocr(runtime)
    return lambda feed: [read(feed.arrays["page"])]


def _load_upcreek(precision: str, recognizer: Path, *_: object) -> Run:
    from upcreek.ocr import Reader

    reader = Reader(recognizer.with_name(recognizer.name.replace("_rec", "_det")), recognizer, precision=precision)
    return lambda feed: [reader.read(feed.arrays["page"]).text]


RAPIDOCR = {
    runtime: Engine(f"RapidOCR on {title}", runtime, environment, partial(_load_rapidocr, runtime))
    for runtime, title, environment in [
        ("onnxruntime", "ONNX Runtime", "rapidocr3-real"),
        ("openvino", "OpenVINO", "rapidocr3-openvino"),
    ]
}
ENGINES = [
    *(OURS._replace(title=f"upcreek {name}", load=partial(_load_upcreek, name)) for name in ("fp32", "int8")),
    *RAPIDOCR.values(),
]
