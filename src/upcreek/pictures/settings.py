"""Reads `inference.yml` and `infer_cfg.yml`, in which PaddleOCR, PaddleClas and PaddleDetection describe an export.

PaddleDetection lists its steps under `Preprocess`, each with a `type`. The others list them under
`PreProcess: transform_ops`, each as a mapping of one name, and say under `PostProcess` what the outputs mean.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from upcreek.errors import ModelError
from upcreek.pictures.steps import CentreCrop, Fit, Normalize, Pad, Resize, Step

IMAGENET = Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
CENTRED = Normalize((0.5,) * 3, (0.5,) * 3)

_INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "area", "lanczos")
"""In the order of OpenCV's codes."""
_IDLE_STEPS = ("Permute", "ToCHWImage", "KeepKeys")
_TASKS = {"DBPostProcess": "text detector", "CTCLabelDecode": "text recogniser", "ClsPostProcess": "classifier"}
_NULLS = ("", "null", "~")
_LONGEST_SIDE = 1 << 14


@dataclass
class Settings:
    path: Path
    name: str | None = None
    task: str | None = None
    """One of "classifier", "detector", "text detector" and "text recogniser", or the file's own word for another."""
    is_bgr: bool = False
    steps: list[Step] = field(default_factory=list)
    unknown_steps: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    """Of the classes, or the characters of a text recogniser."""
    numbers: dict[str, float] = field(default_factory=dict)
    """Thresholds and the like, under the file's names."""

    @property
    def normalize(self) -> Normalize | None:
        return next((step for step in self.steps if isinstance(step, Normalize)), None)


def read_settings(path: Path, content: bytes) -> Settings:
    import yaml

    class Loader(yaml.composer.Composer, yaml.CBaseLoader):
        """Every scalar stays text, as the character `1` or the label `no` must. C's composer has no limit on depth."""

        def __init__(self, stream: bytes) -> None:
            yaml.CBaseLoader.__init__(self, stream)
            yaml.composer.Composer.__init__(self)

    try:
        document = yaml.load(content, Loader) or {}
        return _of_detector(path, document) if "Preprocess" in document else _of_transforms(path, document)
    except (yaml.YAMLError, RecursionError) as error:
        raise ModelError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    except KeyError as error:
        raise ModelError(f"{path} lacks the setting {error}") from error
    except (ValueError, TypeError, AttributeError, IndexError, ArithmeticError) as error:
        raise ModelError(f"{path} has a setting of the wrong form: {error}") from error


def _of_detector(path: Path, document: dict[str, Any]) -> Settings:
    name = _mapping(document, "Global").get("model_name") or document.get("arch")
    settings = Settings(path, name and _text(name), "detector", labels=_texts(document.get("label_list", [])))
    settings.numbers = {"draw_threshold": _number(document.get("draw_threshold", "0.5"))}
    for step in document["Preprocess"]:
        _add(settings, step["type"], _detector_step(step["type"], step))
    return settings


def _detector_step(kind: str, given: dict[str, Any]) -> Step | None:
    match kind:
        case "Resize":
            sizes, method = _sides(given["target_size"]), _INTERPOLATIONS[int(given.get("interp", 1))]
            keeps_ratio = _flag(given.get("keep_ratio", "true"))
            return Fit(min(sizes), max(sizes), method) if keeps_ratio else Resize(*sizes, method)
        case "NormalizeImage":
            scale = 1 / 255 if _flag(given.get("is_scale", "true")) else 1
            is_plain = given.get("norm_type") == "none"
            return Normalize((0,) * 3, (1,) * 3, scale) if is_plain else _normalize(given, scale)
        case "PadStride":
            return Pad(1, 1, multiple=_side(max(int(given["stride"]), 1)))
        case "Pad":
            return Pad(*_sides(given["size"]), fill=_channels(given.get("fill_value", "114")))
    return None


def _of_transforms(path: Path, document: dict[str, Any]) -> Settings:
    name, after = _mapping(document, "Global").get("model_name"), _mapping(document, "PostProcess")
    settings = Settings(path, name and _text(name))
    if "Topk" in after:
        top = _mapping(after, "Topk")
        settings.task, settings.labels = "classifier", _texts(top.get("label_list", []))
        settings.numbers = {"topk": _number(top.get("topk", "5"))}
    elif "name" in after:
        settings.task = _TASKS.get(after["name"], _text(after["name"]))
        settings.labels = _texts(after.get("character_dict") or after.get("label_list", []))
        settings.numbers = {
            key: _number(after[key]) for key in ("thresh", "box_thresh", "unclip_ratio") if key in after
        }
        if _flag(after.get("use_dilation", "false")):
            settings.numbers["use_dilation"] = 1
    settings.is_bgr = after.get("name") in _TASKS
    for step in _mapping(document, "PreProcess").get("transform_ops", []):
        (kind,) = step
        given = _mapping(step, kind)
        if kind == "DecodeImage":
            is_rgb = _flag(given.get("to_rgb", "true")) if "to_rgb" in given else not settings.is_bgr
            settings.is_bgr = given.get("img_mode", "RGB" if is_rgb else "BGR") == "BGR"
        elif kind in ("RecResizeImg", "ClsResizeImg"):
            settings.steps += [Resize(_side(given["image_shape"][1]), None), CENTRED]
        elif not kind.endswith("LabelEncode"):
            _add(settings, kind, _transform(kind, given))
    return settings


def _transform(kind: str, given: dict[str, Any]) -> Step | None:
    match kind:
        case "ResizeImage":
            method = given.get("interpolation", "bilinear").lower().removesuffix("4")
            method = {"linear": "bilinear", "cubic": "bicubic"}.get(method, method)
            antialias = given.get("backend", "").lower() == "pil"
            if method not in _INTERPOLATIONS:
                return None
            if "resize_short" in given:
                return Fit(_side(given["resize_short"]), None, method, antialias)
            width, height = _sides(given["size"])
            return Resize(height, width, method, antialias)
        case "CropImage":
            width, height = _sides(given["size"])
            return CentreCrop(height, width)
        case "NormalizeImage":
            return _normalize(given, _number(given.get("scale", "1/255")))
        case "DetResizeForTest":
            return Fit(None, _side(given.get("resize_long", 960)), multiple=32)
    return None


def _add(settings: Settings, kind: str, step: Step | None) -> None:
    if step:
        settings.steps.append(step)
    elif kind not in _IDLE_STEPS:
        settings.unknown_steps.append(_text(kind))


def _normalize(given: dict[str, Any], scale: float) -> Normalize:
    mean = _channels(given["mean"]) if "mean" in given else IMAGENET.mean
    if 0 in (std := _channels(given["std"]) if "std" in given else IMAGENET.std):
        raise ValueError("std is 0")
    return Normalize(mean, std, scale)


def _mapping(parent: dict[str, Any], key: str) -> dict[str, Any]:
    """A step without settings is written as `null`, and so is a setting that keeps its default."""
    given = {} if parent.get(key, "") in _NULLS else parent[key]
    return {name: value for name, value in given.items() if value not in _NULLS}


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"a {type(value).__name__} stands where text should")
    return value


def _texts(values: Any) -> list[str]:
    return [] if values in _NULLS else list(map(_text, values))


def _flag(value: str) -> bool:
    return value.lower() in ("true", "yes", "on", "1")


def _number(value: str) -> float:
    """The toolkits also write a quotient, such as `1./255.`."""
    numerator, _, denominator = value.partition("/")
    if not math.isfinite(number := float(numerator) / float(denominator or 1)):
        raise ValueError(f"{value} is not finite")
    return number


def _channels(value: Any) -> tuple[float, ...]:
    red, green, blue = map(_number, [value] * 3 if isinstance(value, str) else value)
    return red, green, blue


def _side(value: Any) -> int:
    if not 0 < (side := int(value)) <= _LONGEST_SIDE:
        raise ValueError(f"the size {side} is not between 1 and {_LONGEST_SIDE}")
    return side


def _sides(value: Any) -> tuple[int, int]:
    first, second = map(_side, [value] * 2 if isinstance(value, str) else value)
    return first, second
