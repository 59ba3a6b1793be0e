"""Paddle's model files, read into one `Program`."""

from upcreek.formats.paddle.reading import read_program, read_program_from_bytes
from upcreek.formats.places import fetch_program

__all__ = ["fetch_program", "read_program", "read_program_from_bytes"]
