"""From a scan or a PDF to its text, with PP-OCR's models. It needs the `ocr` extra.

from upcreek.ocr import Reader

print(Reader().read("scan.jpg").text)
"""

from upcreek.errors import UnsupportedError


class _MissingExtra(UnsupportedError, ImportError):
    """Also an ImportError, for programs that treat OCR as optional."""


try:
    from upcreek.ocr.page import Line, Page
    from upcreek.ocr.reader import Reader
except ModuleNotFoundError as error:
    raise _MissingExtra(f"OCR needs {error.name}: pip install 'upcreek[ocr]'") from None

__all__ = ["Line", "Page", "Reader"]
