"""What users give in place of a model is named for what it is."""

import json

import pytest

import upcreek
from tests.support.scaler import write_scaler


def test_the_configuration_beside_a_model(tmp_path):
    (tmp_path / "inference.yml").write_text("Global:\n  model_name: det\n")
    with pytest.raises(upcreek.ModelError, match=r"YAML configuration.*it needs a graph file"):
        upcreek.load(tmp_path / "inference.yml")
    with pytest.raises(upcreek.ModelError, match=r"YAML configuration.*or inference\.pdmodel beside it"):
        upcreek.load(write_scaler(tmp_path, 2) / "inference.yml")


@pytest.mark.parametrize("tensors", [1, 2000])
@pytest.mark.parametrize("given", ["", "model.safetensors"])
def test_safetensors(tmp_path, given, tensors):
    header = json.dumps({f"w{i}": {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]} for i in range(tensors)})
    (tmp_path / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header.encode())
    (tmp_path / "config.json").write_text('{"architectures": ["Net"]}')
    with pytest.raises(upcreek.ModelError, match=r"is a safetensors .* without a graph.*paddle\.jit\.save"):
        upcreek.load(tmp_path / given)


def test_a_folder_far_above_its_models(tmp_path):
    write_scaler(tmp_path / "whl/det/ch/infer", 2)
    (tmp_path / "whl/rec").mkdir()
    with pytest.raises(upcreek.ModelError, match=r"one of its subfolders: whl/det/ch/infer$"):
        upcreek.load(tmp_path)
