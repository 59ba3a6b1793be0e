"""Paddle's model files, read into one `Program`."""

from upcreek.formats.places import fetch_program
from upcreek.formats.reading import read_program, read_program_from_bytes

__all__ = ["fetch_program", "read_program", "read_program_from_bytes"]
