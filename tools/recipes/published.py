"""The three PP-OCR models on rendered text. Only pictures and outputs are stored; the tests fetch the weights."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tools.recording import recipe


def picture(text, height, width, size=34, angle=0, ink=(20, 30, 90)):
    """Render `text` in the middle of tinted paper, as uint8 [3, height, width]."""
    image = Image.new("RGB", (width, height), (250, 240, 225))
    font = ImageFont.load_default(size)
    ImageDraw.Draw(image).text((width / 2, height / 2), text, ink, font, anchor="mm", spacing=size // 2)
    return np.asarray(image.rotate(angle, fillcolor=(235, 235, 240))).transpose(2, 0, 1)


@recipe("v2")
def ppocrv4_det(case, paddle):
    # The final sigmoid is steep at the edges of text, where it magnifies the rounding of all earlier layers.
    case.tolerance = 2e-3
    case.use_published(
        "ppocrv4_det",
        [picture("Up the creek\nwith no paddle", 96, 192, size=22)],
        [picture("Row 42", 64, 128, size=24), picture("upstream", 64, 128, size=20, angle=12)],
        [picture("Oars\nand\nboats", 160, 96, size=26)],
    )


@recipe("v2")
def ppocrv4_rec(case, paddle):
    case.tolerance = 5e-4
    case.use_published(
        "ppocrv4_rec",
        [picture("creek", 48, 100)],
        [picture("up", 48, 48), picture("42", 48, 48, angle=8)],
        [picture("Oar", 48, 67, ink=(150, 40, 40))],
    )


@recipe("v2")
def ppocr_cls(case, paddle):
    case.tolerance = 5e-4
    # Text that looks alike both ways up keeps the probabilities away from 0 and 1, where they would hide errors.
    case.use_published(
        "ppocr_cls",
        [picture("SOS 808", 48, 192)],
        [picture("the creek", 48, 192), picture("the creek", 48, 192, angle=180), picture("NOON", 48, 192)],
        [picture("pod 69", 48, 131), picture("H", 48, 131, angle=90)],
    )
