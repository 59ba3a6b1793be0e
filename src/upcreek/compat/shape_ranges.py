"""The ranges of shapes that TensorRT builds for, and the file of protobuf text in which Paddle collects them."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from upcreek.engine.options import Ranges, Shape
from upcreek.engine.writing import write_whole
from upcreek.errors import ModelError
from upcreek.formats.byte_reader import blame
from upcreek.formats.paddle.protos import build_messages

_BOUNDS = ("min_shape", "opt_shape", "max_shape")


@cache
def _message_class() -> Any:
    bounds = {name: (number, "*int64") for number, name in enumerate(_BOUNDS, 2)}
    messages = {"Ranges": {"shape_range_info": (1, "*Range")}, "Range": {"name": (1, "string"), **bounds}}
    return build_messages(messages)["Ranges"]


def read_ranges(path: str) -> Ranges:
    """A file that Paddle wrote holds the temporaries too."""
    with blame(path):
        try:
            ranges = text_format.Parse(Path(path).read_text("utf-8-sig"), _message_class()(), allow_unknown_field=True)
        except (text_format.ParseError, UnicodeError) as error:
            raise ModelError(f"not a file of shape ranges ({error}): delete it and collect them again") from None
    return {
        item.name: (tuple(item.min_shape), tuple(item.opt_shape), tuple(item.max_shape))
        for item in ranges.shape_range_info
    }


class RangeCollector:
    """Keeps a file up to date with the shapes of the inputs. A predictor and its clones share one."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._sizes: dict[str, list[Counter[int]]] = {}
        self._written: Ranges = {}
        self._lock = threading.Lock()

    def note(self, shapes: Mapping[str, Shape]) -> None:
        with self._lock:
            for name, shape in shapes.items():
                for counts, size in zip(self._sizes.setdefault(name, [Counter() for _ in shape]), shape):
                    counts[size] += 1
            ranges = {
                name: (tuple(map(min, axes)), tuple(axis.most_common(1)[0][0] for axis in axes), tuple(map(max, axes)))
                for name, axes in self._sizes.items()
            }
            if ranges != self._written:
                self._write(ranges)
                self._written = ranges

    def _write(self, ranges: Ranges) -> None:
        items = [{"name": name, **dict(zip(_BOUNDS, bounds))} for name, bounds in ranges.items()]
        text = text_format.MessageToString(_message_class()(shape_range_info=items))
        write_whole(Path(self._path).absolute(), text.encode())  # programs take a file that exists to be complete
