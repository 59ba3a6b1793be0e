"""Telling what a file is from its first bytes. These formats have no magic numbers, but they start predictably."""

from __future__ import annotations

import re
from enum import Enum

from upcreek.errors import ModelError


class Content(Enum):
    PROGRAM_DESC = "a ProgramDesc graph"
    PIR = "a PIR graph"
    LITE = "a Paddle Lite model"
    LITE_GRAPH = "the graph of a Paddle Lite model"
    ONNX = "an ONNX model"
    WEIGHTS = "a weights file"
    LITE_WEIGHTS = "the weights of a Paddle Lite model"


WEIGHT_CONTENTS = (Content.WEIGHTS, Content.LITE_WEIGHTS)


_SIGNATURES = {
    # The first block, its length, its index 0, and the tag of its parent.
    Content.PROGRAM_DESC: rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x08\x00\x10",
    # The meta version, then the optimiser's version as text.
    Content.LITE: rb"[\x00-\x08]\x00[ -~]{4}",
    # The count of blocks, index 0, and a parent of -1, or of 0 and then a count of variables.
    Content.LITE_GRAPH: rb"[^\x00]\x00{11}(\xff{4}|\x00{4}[^\x00])",
    # Version 0, then either no offsets, version 0 and a short description, or a few levels of offsets.
    Content.WEIGHTS: rb"\x00{16}[^\x00]\x00{3}\x08|\x00{4}[\x01-\x08]\x00{7}",
    # The count of weights and the length of the first name, or that length and the name.
    Content.LITE_WEIGHTS: rb"[\x00-\xff]{2}\x00{6}[^\x00]",
    # The version of the format, and then the producer, the graph or another of the model's fields.
    Content.ONNX: rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]",
    Content.PIR: rb'[^\x00{]{0,64}\{\s*"(base_code|program"\s*:\s*\{\s*"regions)"',
}

ZIP = rb"PK\x03\x04"
TAR = rb"(?s:\x1f\x8b\x08|.{257}ustar[\x00 ])"
"""The start of a tar archive, plain or compressed with gzip."""
_SAFETENSORS = rb'(?s:.{4})\x00{4}\{\s*"'
"""The length of a JSON header, and its start."""

SAFETENSORS_ADVICE = "weights without a graph; load them into the Paddle network and export it with paddle.jit.save"

_IMPOSTORS = {
    rb"\Z": "the file is empty; download or export the model again",
    rb"version https://git-lfs": "this is a Git LFS pointer, not the file itself; run `git lfs pull`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--)": (
        "this is an HTML or XML page, probably from a failed download; download the file again"
    ),
    rb"\x80[\x02-\x05][\x95}\]c(]": (
        "this is a Python pickle, such as a training checkpoint (.pdparams), which upcreek never loads; "
        "export an inference model with paddle.jit.save"
    ),
    _SAFETENSORS: f"this is a safetensors file, which holds {SAFETENSORS_ADVICE}",
    ZIP + rb"|BZh[1-9]1AY|\xfd7zXZ|" + TAR: "this is an archive; unpack it and give the folder",
}


def recognise(head: bytes) -> Content | None:
    if re.match(_SAFETENSORS, head):  # a short header starts as Lite's weights do
        return None
    return next((content for content, pattern in _SIGNATURES.items() if re.match(pattern, head)), None)


def refuse_impostor(head: bytes) -> None:
    """Name the things that commonly turn up in place of a model's file."""
    if recognise(head) is None:
        for pattern, message in _IMPOSTORS.items():
            if re.match(pattern, head, re.DOTALL):
                raise ModelError(message)
