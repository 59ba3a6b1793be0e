"""Draw page.png, the page that the OCR programs read. The one in the repository is set in WenQuanYi Micro Hei.

python -m tools.downstream.page wqy-microhei.ttc
"""

import sys
from pathlib import Path

PAGE = Path(__file__).with_name("page.png")

_UPSIDE_DOWN = "这一行印倒了"
_LINES = f"""\
A Day on the River
We left the landing at 6:45, before the mist had lifted.
The water was low, and twice we had to carry the boat.
By noon the valley had narrowed to a gorge.
Distance so far: 18.5 km
清晨六点四十五分，我们从码头出发。
河水很浅，有两次不得不把船抬过去。
中午以后，山谷渐渐变窄了。
Supplies
3 loaves of bread, 12 apples and 2 tins of tea
One map (scale 1:50000), torn along the fold
Total cost: $47.80
第二天的天气：多云转晴，气温18到26度
A heron followed us for most of the afternoon.
It kept its distance, and never made a sound.
{_UPSIDE_DOWN}
下游三公里处有一座石桥。
We made camp below the old mill, and slept well.
订单编号：20240517-083
Page 7 of 32""".splitlines()


def draw(font_file: str) -> None:
    from PIL import Image, ImageDraw, ImageFont

    page = Image.new("L", (900, 1200), 255)
    for row, text in enumerate(_LINES):
        font = ImageFont.truetype(font_file, 40 if row == 0 else 28)
        line = Image.new("L", (round(font.getlength(text)), 54), 255)
        ImageDraw.Draw(line).text((0, 27), text, 0, font, anchor="lm")
        # Only the direction classifier can put this one right.
        page.paste(line.rotate(180 * (text == _UPSIDE_DOWN)), (60, 40 + 56 * row))
    page.save(PAGE, optimize=True)


if __name__ == "__main__":
    draw(*sys.argv[1:])
