"""Running ONNX files in ONNX Runtime, OpenVINO and upcreek. A runtime takes bytes and gives a function of arrays."""

import atexit
import pickle
import re
import subprocess
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from tools.environments import environment_python
from upcreek import Model, Ragged
from upcreek.engine.opening import open_onnx_bytes
from upcreek.model import open_device


def in_onnxruntime(content):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    return lambda *arrays: session.run(None, dict(zip((x.name for x in session.get_inputs()), arrays, strict=True)))


def from_onnx_bytes(content, device="reference", **options):
    return Model(open_onnx_bytes(content), open_device(device, 1, "fp32", **options))


def in_upcreek(content, device="reference", **options):
    model = from_onnx_bytes(content, device, **options)
    return lambda *arrays: model.run(dict(zip((x.name for x in model.inputs), arrays, strict=True)))


class _OpenVino:
    def __init__(self):
        command = [environment_python("openvino"), Path(__file__).with_name("openvino_worker.py")]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.loaded = None
        atexit.register(self.process.communicate)

    def run(self, content, arrays):
        pickle.dump((None if content is self.loaded else content, list(arrays)), self.process.stdin)
        self.process.stdin.flush()
        answer, self.loaded = pickle.load(self.process.stdout), None
        if isinstance(answer, Exception):
            raise answer
        self.loaded = content
        return answer


_openvino = cache(_OpenVino)


def in_openvino(content):
    return lambda *arrays: _openvino().run(content, arrays)


every_runtime = pytest.mark.parametrize("runtime", [in_onnxruntime, pytest.param(in_openvino, marks=pytest.mark.slow)])


def operators(content):
    """The kinds of the main graph's nodes."""
    return [node.op_type for node in onnx.load_from_string(content).graph.node]


class ExportedModel:
    """A model exported into `folder`, which runs as the model does."""

    def __init__(self, model, folder, example=None, runtime=in_onnxruntime):
        model.export(folder / "model.onnx", example=example)
        content = (folder / "model.onnx").read_bytes()
        self.graph, self._run = onnx.load_from_string(content).graph, runtime(content)

    def run(self, inputs):
        feed = {name: np.asarray(item) for name, item in inputs.items()}
        for name, item in inputs.items():
            feed |= {f"{name}.offsets{i}": np.int64(level) for i, level in enumerate(getattr(item, "offsets", []))}
        groups = defaultdict(list)
        for output, array in zip(self.graph.output, self._run(*(feed[x.name] for x in self.graph.input))):
            groups[re.sub(r"\.offsets\d$", "", output.name)].append(array)
        return [Ragged(data, offsets) if offsets else data for data, *offsets in groups.values()]
