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


def rapidocr3_paddle(models, options):
    from rapidocr import EngineType, ModelType, OCRVersion

    settings = {"Rec.rec_keys_path": str(models / "keys.txt")}
    for stage in ("Det", "Cls", "Rec"):
        settings[f"{stage}.engine_type"], settings[f"{stage}.model_type"] = EngineType.PADDLE, ModelType.MOBILE
        settings[f"{stage}.ocr_version"], settings[f"{stage}.model_dir"] = (
            OCRVersion.PPOCRV4,
            str(models / stage.lower()),
        )
    return rapidocr3(models, dict(settings, **options))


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


def ppstructure(models, options):
    from paddleocr import PPStructure

    # It downloads a model into any folder that lacks one, even for a stage that is off.
    stages = {"det": "det", "rec": "rec", "table": "table", "layout": "table", "formula": "table"}
    folders = {f"{stage}_model_dir": str(models / folder) for stage, folder in stages.items()}
    engine = PPStructure(layout=False, show_log=False, **folders, **options)
    return lambda: [region["res"]["html"] for region in engine(draw_table())]


def paddlex(models, options):
    from paddlex import create_model

    tables = create_model("SLANet_plus", model_dir=str(models / "table"), **options)
    objects = create_model("PicoDet-S", model_dir=str(models / "picodet"), **options)

    def job():
        (table,), (found,) = tables.predict(draw_table()), objects.predict(draw_clock(), threshold=0.5)
        boxes = [f"{box['label']} {box['score']:.2f} {[round(x) for x in box['coordinate']]}" for box in found["boxes"]]
        return ["".join(table["structure"]), *boxes]

    return job


def paddleclas(models, options):
    """The package's own deploy/python/predict_cls.py, as a script."""
    import contextlib
    import io
    import runpy

    import cv2
    import paddleclas

    root, picture = Path(paddleclas.__file__).parent, str(models / "clock.png")
    cv2.imwrite(picture, draw_clock())
    settings = {
        "Global.infer_imgs": picture,
        "Global.inference_model_dir": models / "classifier",
        "Global.use_gpu": False,
        "PostProcess.Topk.class_id_map_file": root / "ppcls/utils/imagenet1k_label_list.txt",
    }
    sys.argv[1:] = ["-c", str(root / "deploy/configs/inference_cls.yaml")]
    sys.argv += [f"--override={name}={value}" for name, value in dict(settings, **options).items()]

    def job():
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            runpy.run_path(str(root / "deploy/python/predict_cls.py"), run_name="__main__")
        return [line for line in printed.getvalue().splitlines() if line.startswith("clock.png")]

    return job


def paddleseg(models, options):
    """The package has no deploy script, so this uses the parts of it that the script uses."""
    from paddle import inference
    from paddleseg.deploy.infer import DeployConfig
    from paddleseg.utils import get_image_list, logger
    from paddleseg.utils.visualize import get_pseudo_color_map

    settings = DeployConfig(str(models / "det/deploy.yaml"))
    predictor = inference.create_predictor(inference.Config(settings.model, settings.params))

    def job():
        (picture,), _ = get_image_list(PAGE)
        logger.info(picture)
        predictor.get_input_handle("x").copy_from_cpu(settings.transforms({"img": picture})["img"][None].copy())
        predictor.run()
        mask = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()[0, 0] > 0.5
        lines = (mask.any(1)[1:] > mask.any(1)[:-1]).sum()
        return [f"{lines} lines cover {mask.mean():.0%} of {get_pseudo_color_map(mask).size}"]

    return job


def lac(models, options):
    from LAC import LAC

    engines = {mode: LAC(mode=mode, **options) for mode in ("seg", "lac", "rank")}
    # A batch, from which LAC removes the empty sentence in place, and then a sentence by itself.
    return lambda: [
        f"{mode}: {result}"
        for mode, engine in engines.items()
        for result in (*engine.run(list(SENTENCES)), engine.run(SENTENCES[1]))
    ]


def draw_table():
    import cv2
    import numpy as np

    rows = [["Item", "Count", "Price"], ["Bread", "3", "7.50"], ["Apples", "12", "9.60"], ["Tea", "2", "30.70"]]
    picture = np.full((260, 580, 3), 255, np.uint8)
    for row, cells in enumerate(rows):
        for column, text in enumerate(cells):
            x, y = 20 + 180 * column, 20 + 55 * row
            cv2.rectangle(picture, (x, y), (x + 180, y + 55), (0, 0, 0), 2)
            cv2.putText(picture, text, (x + 20, y + 38), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (0, 0, 0), 2, cv2.LINE_AA)
    return picture


def draw_clock():
    import cv2
    import numpy as np

    def point(hour, radius):
        return round(208 + radius * np.sin(hour * np.pi / 6)), round(208 - radius * np.cos(hour * np.pi / 6))

    picture = np.full((416, 416, 3), (150, 180, 200), np.uint8)
    cv2.circle(picture, (208, 208), 130, (255, 255, 255), -1)
    cv2.circle(picture, (208, 208), 130, (30, 30, 30), 10)
    for hour, inner, outer in [(10.1, 0, 60), (2, 0, 90), *((hour, 98, 118) for hour in range(12))]:
        cv2.line(picture, point(hour, inner), point(hour, outer), (0, 0, 0), 6)
    return picture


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
