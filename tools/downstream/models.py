"""Published models, laid out as each project takes them from a user."""

import json
import shutil
from pathlib import Path

from tools.archives import model_folder, v4_dictionary

_IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def lay_out(folder: Path) -> None:
    """Fill the sub-folders det, cls and rec. PaddleOCR 3 reads how to prepare and decode from inference.yml."""
    keys = v4_dictionary()
    decode = {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}}
    channels_first = {"ToCHWImage": None}
    stages = {
        "det": (
            "ppocrv4_det",
            "PP-OCRv4_mobile_det",
            [
                decode,
                {"DetResizeForTest": {"resize_long": 960}},
                _normalize(*_IMAGENET),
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
        _write_yaml(folder / stage / "inference.yml", settings)
    shutil.copy(keys, folder / "keys.txt")


def _table(folder: Path) -> None:
    shutil.copytree(model_folder("slanet_plus"), folder / "table")
    tags = [f"<{end}{tag}>" for tag in ("thead", "tbody", "tr") for end in ("", "/")]
    spans = [f' {axis}span="{count}"' for axis in ("col", "row") for count in range(2, 21)]
    before = [
        {"DecodeImage": {"channel_first": False, "img_mode": "BGR"}},
        {"TableLabelEncode": {"merge_no_span_structure": True}},
        {"ResizeTableImage": {"max_len": 488}},
        _normalize(*_IMAGENET),
        {"PaddingTableImage": {"size": [488, 488]}},
        {"ToCHWImage": None},
    ]
    after = {"name": "TableLabelDecode", "character_dict": [*tags, "<td>", "<td", ">", "</td>", *spans]}
    settings = {"Global": {"model_name": "SLANet_plus"}, "PreProcess": {"transform_ops": before}, "PostProcess": after}
    _write_yaml(folder / "table/inference.yml", settings)


def _picodet(folder: Path) -> None:
    """PaddleX wants other names for PaddleDetection's files, and the model's name among its settings."""
    source, target = model_folder("picodet_416"), folder / "picodet"
    target.mkdir()
    for suffix in ("pdmodel", "pdiparams"):
        shutil.copy(source / f"model.{suffix}", target / f"inference.{suffix}")
    settings = (source / "infer_cfg.yml").read_text("utf-8")
    (target / "inference.yml").write_text(f"Global:\n  model_name: PicoDet-S\n{settings}", "utf-8")


def _classifier(folder: Path) -> None:
    shutil.copytree(model_folder("picodet_416").parents[1] / "PPLCNetV2/ckpt", folder / "classifier")


def _segmenter(folder: Path) -> None:
    """The text detector gives a score for each pixel, so it serves as a model of PaddleSeg's."""
    steps = [{"type": "Resize", "target_size": [480, 640]}, {"type": "Normalize"}]
    files = {"model": "inference.pdmodel", "params": "inference.pdiparams"}
    _write_yaml(folder / "det/deploy.yaml", {"Deploy": {**files, "transforms": steps}})


OTHER_MODELS = {
    "ppstructure": [_table],
    "paddlex": [_table, _picodet],
    "paddleclas": [_classifier],
    "paddleseg": [_segmenter],
}
"""What adds, to the folder of `lay_out`, the models that only some programs need."""


def _write_yaml(path: Path, settings: dict) -> None:
    # JSON is YAML, but for the way in which it escapes rare characters.
    path.write_text(json.dumps(settings, ensure_ascii=False), "utf-8")


def _normalize(mean: list[float], std: list[float]) -> dict:
    return {"NormalizeImage": {"mean": mean, "std": std, "scale": 1 / 255, "order": ""}}
