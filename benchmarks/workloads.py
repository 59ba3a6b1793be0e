"""What is timed: each workload's model and inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks.engines import Feed


@dataclass(frozen=True)
class Workload:
    model: str
    feeds: Callable[[int], list[Feed]]
    """The calls that make up one run of the workload, given the number of the round."""
    tolerance: float = 5e-4
    """The relative error allowed in each element, as `assert_matches` takes it."""
    unordered: tuple[int, ...] = ()
    """The outputs whose rows may come in any order."""
    repeats: bool = True
    """Whether a round may repeat its calls, which it may not where their being new is the point."""
    case: str | None = None
    """A recording whose inputs are used instead, if the model's folder has it."""

    def calls(self, folder: Path, round_: int) -> list[Feed]:
        if self.case and (folder / self.case).exists():
            with np.load(folder / self.case) as case:
                return [Feed({key.removeprefix("in/"): case[key] for key in case if key.startswith("in/")})]
        return self.feeds(round_)


def printed(batch: int, height: int, width: int) -> np.ndarray:
    """Pictures of lines of text, in -1..1."""
    random, font = np.random.default_rng(width), ImageFont.load_default(30)
    pictures = []
    for _ in range(batch):
        picture = Image.new("RGB", (width, height), (250, 240, 225))
        for top in range(4, height, 64):
            text = "".join(random.choice(list("abcdefghiklmnoprstuw0123456789     "), width // 12))
            ImageDraw.Draw(picture).text((4, top), text, (20, 30, 90), font)
        pictures.append(np.asarray(picture).transpose(2, 0, 1))
    return np.ascontiguousarray(pictures, "float32") / 127.5 - 1


def noise(height: int, width: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(-1, 1, (1, 3, height, width)).astype("float32")


def text(batch: int, height: int, width: int) -> Callable[[int], list[Feed]]:
    return lambda _: [Feed({"x": printed(batch, height, width)})]


def picture(side: int) -> Callable[[int], list[Feed]]:
    return lambda _: [Feed({"x": noise(side, side)})]


def tokens(count: int) -> Callable[[int], list[Feed]]:
    return lambda _: [Feed({"ids": np.random.default_rng(0).integers(30522, size=(1, count), dtype="int64")})]


def sentences(copies: int = 1) -> Callable[[int], list[Feed]]:
    """32 sentences of 5 to 60 tokens, `copies` times over."""
    random = np.random.default_rng(0)
    offsets = [0, *np.tile(random.integers(5, 61, 32), copies).cumsum().tolist()]
    words = random.integers(1, 8000, (offsets[-1], 1), dtype="int64")
    return lambda _: [Feed({"words": words}, {"words": [offsets]})]


def scene(_: int) -> list[Feed]:
    return [Feed({"image": 2 * noise(416, 416), "scale_factor": np.ones((1, 2), "float32")})]


def ruled_table(_: int) -> list[Feed]:
    """An empty table with so many cells that SLANet's loop makes all its 501 trips."""
    image = np.full((1, 3, 320, 320), 2.2, "float32")
    image[..., ::10, :] = image[..., ::16] = -2
    return [Feed({"x": image})]


def new_lines(round_: int) -> list[Feed]:
    """24 lines of text. No width comes twice until all those from 64 to 640 are used up, after 24 rounds."""
    widths = np.random.default_rng(0).permutation(np.arange(64, 641))
    return [Feed({"x": printed(1, 48, int(width))}) for width in np.roll(widths, -24 * round_)[:24]]


# A detector's last sigmoid is steep at the edges of what it finds, where it magnifies the rounding of all layers.
DETECTOR = 2e-3

STANDARD = {
    "det": Workload("ppocrv4_det", text(1, 640, 640), DETECTOR),
    "rec": Workload("ppocrv4_rec", text(6, 48, 320)),
    "rec-widths": Workload("ppocrv4_rec", new_lines, repeats=False),
    "cls": Workload("ppocr_cls", text(6, 48, 192)),
    "picodet": Workload("picodet_416", scene, DETECTOR, unordered=(0,), case="case0.npz"),
    "slanet": Workload("slanet_plus", ruled_table, case="case2.npz"),
    "lac": Workload("lac_lac", sentences()),
    "textcnn": Workload("textcnn_lod", sentences()),
    "resnet50": Workload("resnet50", picture(224)),
    "mobilenetv3": Workload("mobilenetv3_small", picture(224)),
    "bert": Workload("bert_base", tokens(128)),
}

# Its first layer becomes a table lookup at load, so its ratio would say little about other networks.
LEFT_OUT_OF_MEAN = ("textcnn",)

# ONNX has no ragged tensors.
WITH_ONNX_COPY = [name for name in STANDARD if name not in ("lac", "textcnn")]

ONNX_ONLY = {
    "det6": Workload("ppocrv6_det", text(1, 640, 640), DETECTOR),
    "rec6": Workload("ppocrv6_rec", text(6, 48, 320)),
}

# These show whether a gain on the standard workloads carries over to other networks.
EXTRA = {
    "mobilenetv2": Workload("mobilenetv2", picture(224)),
    "shufflenetv2": Workload("shufflenetv2", picture(224)),
    "densenet121": Workload("densenet121", picture(224)),
    "inceptionv3": Workload("inceptionv3", picture(299)),
    "vit": Workload("vit_small", picture(224)),
    "unet": Workload("unet", picture(256)),
    "gelu-rec": Workload("gelu_rec", text(6, 48, 320)),
}

WORKLOADS = STANDARD | ONNX_ONLY | EXTRA
