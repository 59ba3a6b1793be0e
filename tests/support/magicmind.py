"""A mock of Cambricon's MagicMind SDK, with ONNX Runtime in the card's place.

It has only the names that Cambricon's public samples use, and follows the settings that move channels.
"""

import json
import pickle
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx

from tests.support.exports import in_onnxruntime


def status(ok=True):
    return SimpleNamespace(ok=lambda: ok)


class Network:
    def __init__(self):
        self.usual_shapes = []

    def get_input(self, index):
        return self._tensor(self.model.graph.input[index])

    def get_output(self, index):
        return self._tensor(self.model.graph.output[index])

    def _tensor(self, declared):
        type_ = declared.type.tensor_type

        def set_dimension(sizes):
            self.usual_shapes.append(sizes)
            pairs = zip(type_.shape.dim, sizes, strict=True)
            return status(all(own.dim_param or own.dim_value == size for own, size in pairs))

        return SimpleNamespace(
            set_data_type=lambda dtype: status(type_.elem_type == dtype), set_dimension=set_dimension
        )


class Parser:
    def __init__(self, kind):
        assert kind == "onnx"

    def parse(self, network, path):
        network.model = onnx.load(path)
        return status([item.version for item in network.model.opset_import] == [11])


class BuilderConfig(dict):
    def parse_from_string(self, text):
        self.update(json.loads(text))
        return status()


class Tensor:
    def __init__(self, array=None):
        self.array, self.device = array, None

    def from_numpy(self, array):
        assert array.flags.c_contiguous and array.size and array.dtype != np.int64
        self.array, self.device = array.copy(), None

    def to(self, device):
        self.device = device

    def asnumpy(self):
        return self.array


class Model:
    EngineConfig = SimpleNamespace

    def __init__(self, *parts):
        self.parts = parts

    def serialize_to_file(self, path):
        Path(path).write_bytes(pickle.dumps(self.parts))
        return status()

    def deserialize_from_file(self, path):
        self.parts = pickle.loads(Path(path).read_bytes())

    def create_i_engine(self, config):
        assert config.device_type == "MLU"
        return SimpleNamespace(create_i_context=lambda: Context(*self.parts))


def with_exact_sigmoids(original):
    """ONNX Runtime's own gives one result for all inputs below -18, which a sort on the host would see."""
    model, make = onnx.ModelProto.FromString(original.SerializeToString()), onnx.helper.make_node
    del model.graph.node[:]
    for node in original.graph.node:
        if node.op_type != "Sigmoid":
            model.graph.node.append(node)
            continue
        (x,), (y,) = node.input, node.output
        steps = [("Neg", [x]), ("Softplus", [f"{y}.0"]), ("Neg", [f"{y}.1"]), ("Exp", [f"{y}.2"])]
        model.graph.node.extend(make(*step, [y if i == 3 else f"{y}.{i}"]) for i, step in enumerate(steps))
    return model


class Context:
    def __init__(self, model, settings):
        self.count, self.settings = len(model.graph.input), settings
        self.run = in_onnxruntime(with_exact_sigmoids(model).SerializeToString())

    def create_inputs(self):
        return [Tensor() for _ in range(self.count)]

    def enqueue(self, inputs, outputs, queue):
        assert all(tensor.device for tensor in inputs)
        arrays = self._moved([tensor.array for tensor in inputs], "input", (0, 3, 1, 2))
        for index, bounds in self.settings.get("dim_range", {}).items():
            sizes = zip(bounds["min"], arrays[int(index)].shape, bounds["max"], strict=True)
            assert all(low <= size <= high for low, size, high in sizes)
        results = self.run(*arrays)
        narrowed = [array.astype(np.int32) if array.dtype == np.int64 else array for array in results]
        outputs += map(Tensor, self._moved(narrowed, "output", (0, 2, 3, 1)))
        return status()

    def _moved(self, arrays, side, order):
        for index, change in self.settings.get(f"convert_{side}_layout", {}).items():
            assert change == {"src": "NCHW", "dst": "NHWC"}
            arrays[int(index)] = np.ascontiguousarray(arrays[int(index)].transpose(order))
        return arrays


class Device:
    def active(self):
        return status(self.id == 0)

    def create_queue(self):
        return SimpleNamespace(sync=status)


def install(monkeypatch, folder, version="1.7.0"):
    """Make it importable, with one card and an empty cache. Its `builds` lists each model built, with its settings."""

    def build_model(name, network, config):
        runtime.builds.append((network.model, dict(config, usual_shapes=network.usual_shapes)))
        return Model(*runtime.builds[-1])

    runtime = SimpleNamespace(
        builds=[],
        Dims=list,
        System=lambda: nullcontext(SimpleNamespace(device_count=lambda: 1)),
        Builder=lambda: SimpleNamespace(build_model=build_model),
        ModelKind=SimpleNamespace(kOnnx="onnx"),
        DataType=SimpleNamespace(FLOAT32=onnx.TensorProto.FLOAT),
        **{kind.__name__: kind for kind in (Network, BuilderConfig, Model, Device)},
    )
    monkeypatch.setitem(sys.modules, "magicmind.python.runtime", runtime)
    monkeypatch.setitem(sys.modules, "magicmind.python.runtime.parser", SimpleNamespace(Parser=Parser))
    record = folder / version / f"magicmind-{version}.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Name: magicmind\nVersion: {version}\n")
    monkeypatch.syspath_prepend(record.parent)
    monkeypatch.setenv("UPCREEK_CACHE", str(folder / "cache"))
    return runtime
