"""The published PP-OCR models, fetched on first use, and the cases recorded for them."""

from tools.archives import model_folder

__all__ = ["PPOCR", "model_folder"]

# Each model's name for `model_folder`, and its case for `tests.support.cases.replay`.
PPOCR = {
    "ppocrv4_det": "published/v2-ppocrv4-det",
    "ppocrv4_rec": "published/v2-ppocrv4-rec",
    "ppocr_cls": "published/v2-ppocr-cls",
}
