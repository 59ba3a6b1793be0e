"""Write the font of the invisible text in searchable PDFs. Its one glyph is empty, and half an em wide.

pip install fonttools && python -m tools.blank_font
"""

from pathlib import Path

from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen

FONT = Path(__file__).parents[1] / "src/upcreek/ocr/outputs/blank.ttf"
GLYPHS = [".notdef", "blank"]

if __name__ == "__main__":
    builder = FontBuilder(1000)
    builder.font.recalcTimestamp = False
    builder.setupGlyphOrder(GLYPHS)
    builder.setupCharacterMap({ord(" "): "blank"})
    # PDFium leaves out a character whose outline has no extent, so the glyph has a stroke, which encloses nothing.
    pen = TTGlyphPen(None)
    pen.moveTo((0, -200))
    pen.lineTo((500, 800))
    pen.closePath()
    builder.setupGlyf(dict.fromkeys(GLYPHS, pen.glyph()))
    builder.setupHorizontalMetrics(dict.fromkeys(GLYPHS, (500, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Blank", "styleName": "Regular", "psName": "Blank"})
    builder.setupOS2()
    builder.setupPost()
    builder.updateHead(created=0, modified=0)
    builder.save(FONT)
