"""The PP-OCR models, laid out as PaddleOCR takes them from a user."""

import json
import shutil
from pathlib import Path

from tools.archives import model_folder


def lay_out(folder: Path) -> None:
    """Fill the sub-folders det, cls and rec. PaddleOCR 3 reads how to prepare and decode from inference.yml."""
    keys = model_folder("ppocrv4_rec").parent.parent / "ch_ppocr_rec/ppocr_keys_v1.txt"
    decode = {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}}
    channels_first = {"ToCHWImage": None}
    stages = {
        "det": (
            "ppocrv4_det",
            "PP-OCRv4_mobile_det",
            [
                decode,
                {"DetResizeForTest": {"resize_long": 960}},
                _normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
                channels_first,
            ],
            {"name": "DBPostProcess", "thresh": 0.3, "box_thresh": 0.6, "unclip_ratio": 1.5},
        ),
        # PaddleOCR 3 knows only newer direction classifiers, so this one goes by the name of one of those.
        "cls": (
            "ppocr_cls",
            "PP-LCNet_x0_25_textline_ori",
            [{"ResizeImage": {"size": [192, 48]}}, _normalize([0.5] * 3, [0.5] * 3), channels_first],
            {"Topk": {"topk": 1, "label_list": ["0_degree", "180_degree"]}},
        ),
        "rec": (
            "ppocrv4_rec",
            "PP-OCRv4_mobile_rec",
            [decode, {"RecResizeImg": {"image_shape": [3, 48, 320]}}],
            {"name": "CTCLabelDecode", "character_dict": keys.read_text("utf-8").splitlines()},
        ),
    }
    for stage, (model, name, before, after) in stages.items():
        shutil.copytree(model_folder(model), folder / stage)
        settings = {"Global": {"model_name": name}, "PreProcess": {"transform_ops": before}, "PostProcess": after}
        # JSON is YAML, but for the way in which it escapes rare characters.
        (folder / stage / "inference.yml").write_text(json.dumps(settings, ensure_ascii=False), "utf-8")


def _normalize(mean: list[float], std: list[float]) -> dict:
    return {"NormalizeImage": {"mean": mean, "std": std, "scale": 1 / 255, "order": ""}}
