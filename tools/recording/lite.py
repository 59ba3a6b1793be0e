"""Runs inside Lite's environment: `lite FOLDER TARGET [FORM]` replaces a saved model with its `model.nb`."""

import sys
from pathlib import Path

from paddlelite.lite import Opt


def convert(folder: Path, target: str, form: str = "") -> None:
    (graph,) = (*folder.glob("__model__"), *folder.glob("*.pdmodel"))
    weights = [*folder.glob("__params__"), *folder.glob("*.pdiparams")]
    optimiser = Opt()
    optimiser.set_model_file(str(graph))
    optimiser.set_param_file(str(weights[0]) if weights else "/dev/null")
    if form == "fp16":
        optimiser.enable_fp16()
    elif form == "sparse":
        optimiser.set_sparse_model(True)
        optimiser.set_sparse_threshold(0.5)
    elif form:
        optimiser.set_quant_model(True)
        optimiser.set_quant_type(f"QUANT_{form.upper()}")
    optimiser.set_model_type("naive_buffer")
    optimiser.set_valid_places(target)
    optimiser.set_optimize_out(str(folder / "model"))
    optimiser.run()
    for path in (graph, *weights):
        path.unlink()
    # Uninitialised memory follows the optimiser's version, and would make every recording differ.
    data = (folder / "model.nb").read_bytes()
    (folder / "model.nb").write_bytes(data[:2] + data[2:18].partition(b"\0")[0].ljust(16, b"\0") + data[18:])


if __name__ == "__main__":
    convert(Path(sys.argv[1]), *sys.argv[2:])
