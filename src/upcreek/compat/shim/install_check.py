"""`paddle.utils.run_check`."""

from __future__ import annotations

import json

import numpy as np

import upcreek
from upcreek.compat.devices import as_place
from upcreek.compat.shim.loading import open_saved
from upcreek.errors import DeviceError


def run_check() -> None:
    """Compile and run a small model on the current device. Scripts look for the words of Paddle's last line."""
    print("Running verify PaddlePaddle program ... ")
    place, x = as_place(None), np.array([[1, 2], [3, 4]], np.float32)
    (y,) = open_saved(None, _squaring_program(), b"", place).run({"x": x})
    if not np.array_equal(y, x @ x):
        raise DeviceError(f"{place.name} computed a wrong matrix product: {y.tolist()}")
    print(f"PaddlePaddle works well on 1 {place.name.partition(':')[0].upper()}.")
    print(
        f"PaddlePaddle is installed successfully! It is the shim of upcreek {upcreek.__version__}, for inference only."
    )


def _squaring_program() -> bytes:
    """`y = x @ x`, in PIR."""

    def result(number: int) -> dict[str, object]:
        return {"%": number, "TT": {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [2, 2], "NCHW", [], 0]}}

    def attribute(name: str, kind: str, value: object) -> dict[str, object]:
        return {"N": name, "AT": {"#": f"0.a_{kind}", "D": value}}

    plain = [attribute(f"transpose_{name}", "bool", False) for name in "xy"]
    operations = [
        {"#": "1.data", "A": [attribute("name", "str", "x")], "I": [], "O": [result(1)]},
        {"#": "1.matmul", "A": plain, "I": [{"%": 1}, {"%": 1}], "O": [result(2)]},
        {"#": "1.fetch", "A": [attribute("name", "str", "y"), attribute("col", "i32", 0)], "I": [{"%": 2}], "O": []},
    ]
    program = {"regions": [{"blocks": [{"args": [], "ops": operations}]}]}
    return json.dumps({"base_code": {"magic": "pir", "version": 1}, "program": program}).encode()
