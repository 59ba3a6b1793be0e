"""Pages for the tests of OCR, and readers with the published models, which are fetched on first use."""

from functools import cache

from PIL import Image, ImageDraw, ImageFont

from tools.archives import model_folder
from tools.downstream.page import PAGE
from upcreek.ocr import Reader

LINES = ["Boats for hire at the bridge", "Tickets cost 4.50 each", "Open every day until dark"]
CHINESE = "中午以后，山谷渐渐变窄了。"


def written(placed, size=(480, 200), height=24, ink="black", paper="white", mode="RGB"):
    """`placed` holds (x, y, text), or only texts, which then stand under each other."""
    page, font = Image.new(mode, size, paper), ImageFont.load_default(height)
    for row, item in enumerate(placed):
        x, y, text = (30, 25 + 2 * height * row, item) if isinstance(item, str) else item
        ImageDraw.Draw(page).text((x, y), text, ink, font)
    return page


def chinese_line():
    """A line of the downstream programs' page. Each of its characters is 28 pixels wide, from x = 20."""
    return Image.open(PAGE).crop((40, 420, 460, 500))


def v6_files():
    return model_folder("ppocrv6_det"), model_folder("ppocrv6_rec")


@cache
def reader(**options):
    return Reader(*v6_files(), **options)


def texts(page):
    return [line.text for line in page.lines]
