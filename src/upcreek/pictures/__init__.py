"""What `upcreek run` and `upcreek.ocr` share: decoding pictures, a model's settings for them, and drawing boxes."""
