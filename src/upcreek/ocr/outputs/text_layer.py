"""Puts invisible text on a page of a PDF, where a viewer finds and selects it.

Every character is drawn with the same empty glyph, and a ToUnicode table says which character each code stands for. So
any script works without a font for it, and recognised text reaches the file only as hexadecimal numbers.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np
import pikepdf
from numpy.typing import NDArray
from pikepdf import Dictionary, Name

from upcreek.ocr.page import Line

_WIDTH, _ASCENT, _DESCENT = 500, 800, -200
"""Of the glyph, in thousandths of the font's size. `tools/blank_font.py` makes it."""
_INK_SHARE = 0.75
"""Of a line's box, which has a margin. At the box's full height, close lines would overlap, and be read as one."""
_LEVEL_WORDS_WITHIN, _LEVEL_LINE_WITHIN = 0.35, 1
"""How much a line may rise from end to end: as a share of its length, and of its height."""
_CODES_PER_SECTION = 100
_TO_UNICODE = """\
/CIDInit /ProcSet findresource begin 12 dict begin begincmap
/CIDSystemInfo << /Registry (Adobe) /Ordering (UCS) /Supplement 0 >> def
/CMapName /Adobe-Identity-UCS def /CMapType 2 def
1 begincodespacerange <0000> <FFFF> endcodespacerange
{}endcmap CMapName currentdict /CMap defineresource pop end end
"""


class TextLayer:
    """Serves one PDF. Call `finish` before that is saved."""

    def __init__(self, pdf: pikepdf.Pdf) -> None:
        self._pdf, self._codes = pdf, dict[str, int]()
        descriptor = Dictionary(
            Type=Name.FontDescriptor,
            FontName=Name.Blank,
            Flags=5,
            FontBBox=[0, _DESCENT, _WIDTH, _ASCENT],
            ItalicAngle=0,
            Ascent=_ASCENT,
            Descent=_DESCENT,
            CapHeight=_ASCENT,
            StemV=80,
            FontFile2=pdf.make_stream(files(__package__).joinpath("blank.ttf").read_bytes()),
        )
        self._glyphs = Dictionary(
            Type=Name.Font,
            Subtype=Name.CIDFontType2,
            BaseFont=Name.Blank,
            CIDSystemInfo=Dictionary(Registry="Adobe", Ordering="Identity", Supplement=0),
            FontDescriptor=pdf.make_indirect(descriptor),
            DW=_WIDTH,
        )
        font = Dictionary(Type=Name.Font, Subtype=Name.Type0, BaseFont=Name.Blank, Encoding=Name("/Identity-H"))
        self._font = pdf.make_indirect(font)

    def add(self, page: pikepdf.Page, lines: Sequence[Line], to_points: NDArray[Any]) -> None:
        """`to_points` takes a pixel's (x, y, 1) to the page's coordinates."""
        if lines:
            font = page.add_resource(self._font, Name.Font, prefix="Ocr")
            shown = "".join(self._show(line, to_points) for line in lines)
            # First, since the page's own content may leave any transformation or clipping behind.
            page.contents_add(f"q BT 3 Tr {font} 1 Tf\n{shown}ET Q\n".encode(), prepend=True)

    def finish(self) -> None:
        entries = [f"<{code:04X}> <{letter.encode('utf-16-be').hex()}>\n" for letter, code in self._codes.items()]
        sections = (entries[start : start + _CODES_PER_SECTION] for start in range(0, len(entries), _CODES_PER_SECTION))
        table = "".join(f"{len(section)} beginbfchar\n{''.join(section)}endbfchar\n" for section in sections)
        self._glyphs.CIDToGIDMap = self._pdf.make_stream(b"\0\1" * (1 + len(entries)))
        self._font.DescendantFonts = [self._pdf.make_indirect(self._glyphs)]
        self._font.ToUnicode = self._pdf.make_stream(_TO_UNICODE.format(table).encode())

    def _show(self, line: Line, to_points: NDArray[Any]) -> str:
        """Each word is stretched to its own place along the line."""
        corners = np.array(line.box) @ to_points[:2] + to_points[2]
        middle, along, up = corners.mean(0), corners[1] - corners[0], _INK_SHARE * (corners[0] - corners[3])
        # Programs split text wherever its baseline moves. So words are level, and so is a line that is nearly level.
        level, rise = along.copy(), np.abs(along).min()
        if rise < _LEVEL_WORDS_WITHIN * np.abs(along).max():
            level[np.abs(along).argmin()] = up[np.abs(up).argmin()] = 0
            along = level if rise < _LEVEL_LINE_WITHIN * np.abs(up).max() else along
        commands = []
        for text, start, end in line._words:
            word, extent = text.rstrip(), level * max(end - start, 1e-4)
            origin = middle + along * (start + end - 1) / 2 - extent / 2 - up * (_ASCENT + _DESCENT) / 2000
            commands.append(self._at(origin, extent, up, word))
            if text != word:
                commands.append(self._at(origin + extent, extent / len(word) / 4, up, " "))
        return "".join(commands)

    def _at(self, origin: NDArray[Any], extent: NDArray[Any], up: NDArray[Any], text: str) -> str:
        matrix = " ".join(f"{number:.3f}" for number in (*extent * 1000 / (len(text) * _WIDTH), *up, *origin))
        codes = "".join(f"{self._codes.setdefault(letter, len(self._codes) + 1):04X}" for letter in text)
        return f"{matrix} Tm <{codes}> Tj\n"
