"""Damaged ONNX models, each made from a seed: from ONNX's node tests, and from exports of the recorded cases."""

import copy
import random
import shutil
from contextlib import suppress

import onnx

import upcreek
from tests.support import mutants
from tests.support.cases import case_folder, inputs_of, recorded_runs
from tests.support.node_tests import as_exported, as_published, node_tests

_LINKS = [("node", "input"), ("node", "output"), ("node", "op_type"), ("graph", "node"), ("g", "node")]


def mutate_model(content, rng):
    model = onnx.ModelProto.FromString(content)
    if fields := list(mutants.fields_of(model)):
        attributes = [item for item in fields if item[2][-2:-1] == ("attribute",) and item[1].name != "name"]
        links = [item for item in fields if item[2][-2:] in _LINKS]
        sizes = [item for item in fields if item[1].name in ("dims", "dim_value", "data_type", "elem_type", "version")]
        # Axes, pads and shapes are small tensors.
        settings = [
            item[0] for item in fields if item[1].name == "data_type" and item[0].data_type == onnx.TensorProto.INT64
        ]
        if settings and rng.random() < 0.3:
            _mutate_tensor(rng.choice(settings), rng)
        else:
            mutants.mutate_field(rng.choice([fields, links, sizes, attributes, attributes]) or fields, fields, rng)
    return model.SerializeToString()


def _mutate_tensor(tensor, rng):
    with suppress(ValueError):  # an earlier change has broken it, or it is empty
        array = onnx.numpy_helper.to_array(tensor).copy()
        array.flat[rng.randrange(array.size)] = rng.choice(mutants.LONG_INTEGERS)
        tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))


def _exported(case, file):
    inputs = inputs_of(recorded_runs(case)[0])
    upcreek.load(case_folder(case), device="reference").export(file, example=inputs)
    flat = {}
    for name, x in inputs.items():
        offsets = {f"{name}.offsets{level}": row for level, row in enumerate(getattr(x, "offsets", []))}
        flat |= {name: x.data, **offsets} if offsets else {name: x}
    return onnx.load(file), flat


def write_onnx_mutant(seed, folder):
    """Fill `folder` with a damaged model, and return the inputs of the sound one."""
    rng = random.Random(seed)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    file = folder / "model.onnx"
    model, inputs = rng.choice([as_published, as_exported])(rng.choice(node_tests()))
    if rng.random() < 0.25:
        with suppress(upcreek.UpcreekError):
            model, inputs = _exported(rng.choice(mutants.all_cases()), file)
    onnx.save(copy.deepcopy(model), file, save_as_external_data=rng.random() < 0.1, location="data", size_threshold=64)
    mutants.damage(file, mutate_model if seed % 4 else mutants.mutate_bytes, rng)
    return inputs
