"""A user's program for each project. It knows nothing of upcreek, and must run on Python 3.7.

    python programs.py PROJECT MODELS OPTIONS

OPTIONS is a JSON object of keywords for the project's main class. For each line of standard input the program does its
job once, and prints a line of JSON with the text and the seconds that it took.
"""

import json
import os
import sys
import time
from pathlib import Path

PAGE = str(Path(__file__).with_name("page.png"))
SENTENCES = [
    "清晨六点四十五分，我们从码头出发。",
    "王小明在北京大学读了四年书，2019年去了上海的一家银行。",
    "",
    "河",
    "这台ThinkPad X1花了我¥8,999，真不便宜！",
    "南京市长江大桥",
    "河水很浅，有两次不得不把船抬过去；中午以后，山谷渐渐变窄了。" * 3,
    "Hello, world 🙂",
]


def rapidocr(models, options):
    from rapidocr_paddle import RapidOCR

    engine = RapidOCR(**options)
    return lambda: [text for _, text, _ in engine(PAGE)[0]]


def rapidocr3(models, options):
    from rapidocr import RapidOCR

    engine = RapidOCR(params=options)
    return lambda: list(engine(PAGE).txts)


def paddleocr2(models, options):
    from paddleocr import PaddleOCR

    folders = {f"{stage}_model_dir": str(models / stage) for stage in ("det", "cls", "rec")}
    engine = PaddleOCR(use_angle_cls=True, show_log=False, **folders, **options)
    return lambda: [text for _, (text, _) in engine.ocr(PAGE)[0]]


def paddleocr3(models, options):
    from paddleocr import PaddleOCR

    engine = PaddleOCR(
        text_detection_model_name="PP-OCRv4_mobile_det",
        text_detection_model_dir=str(models / "det"),
        textline_orientation_model_name="PP-LCNet_x0_25_textline_ori",
        textline_orientation_model_dir=str(models / "cls"),
        text_recognition_model_name="PP-OCRv4_mobile_rec",
        text_recognition_model_dir=str(models / "rec"),
        use_doc_orientation_classify=False,
        use_doc_unwarping=False,
        **options,
    )
    return lambda: engine.predict(PAGE)[0]["rec_texts"]


def lac(models, options):
    from LAC import LAC

    engines = {mode: LAC(mode=mode, **options) for mode in ("seg", "lac", "rank")}
    # A batch, from which LAC removes the empty sentence in place, and then a sentence by itself.
    return lambda: [
        f"{mode}: {result}"
        for mode, engine in engines.items()
        for result in (*engine.run(list(SENTENCES)), engine.run(SENTENCES[1]))
    ]


def main(project, models, options):
    # The projects print, so the answers get standard output to themselves.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    job = globals()[project](Path(models), json.loads(options))
    for _ in sys.stdin:
        start = time.perf_counter()
        text = job()
        print(json.dumps({"text": text, "seconds": time.perf_counter() - start}), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
