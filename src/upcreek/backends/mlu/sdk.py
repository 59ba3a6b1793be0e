"""Every call into MagicMind. Each is one that the samples in Cambricon's magicmind_cloud (version 1.7) make."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from upcreek.errors import DeviceError, UnsupportedError
from upcreek.ir import Array
from upcreek.runtime import cache

SETTING = "UPCREEK_MLU_ARCH"
"""The environment variable that names the card's architecture. The samples show no way to ask the card in Python."""
_CLUSTERS = {"mtp_372": [2, 6, 8], "mtp_592": [1]}
"""For the MLU370 and the MLU590, the numbers of clusters that the samples build for."""


class Interface(NamedTuple):
    """What the builder is told about a network's inputs and outputs."""

    float_inputs: Sequence[int]
    float_outputs: Sequence[int]
    usual_shapes: Sequence[Sequence[int]] = ()
    """One for each input, or none."""


class Card:
    def __init__(self, index: int) -> None:
        self._architecture = os.environ.get(SETTING) or "mtp_372"
        if self._architecture not in _CLUSTERS:
            raise DeviceError(f"{SETTING} must be {' or '.join(_CLUSTERS)}, not {self._architecture!r}")
        try:
            self._mm = mm = import_module("magicmind.python.runtime")
            self._parsers = import_module("magicmind.python.runtime.parser")
            self.version = metadata.version("magicmind")
        except (ImportError, OSError) as error:
            advice = "install it, and the MLU driver, from Cambricon's developer site"
            raise DeviceError(f"the mlu device needs the MagicMind SDK ({error}): {advice}") from error
        if not find_spec("onnx"):
            raise DeviceError("the mlu device needs the onnx package: pip install 'upcreek[mlu]'")
        with mm.System() as system:
            if index >= (count := system.device_count()):
                raise DeviceError(f"there is no device 'mlu:{index}': MagicMind finds {count}")
            self._device = mm.Device()
            self._device.id = index
            _require(self._device.active(), "open the card")

    def load(self, onnx: bytes, settings: Mapping[str, Any], interface: Interface, *, in_memory: bool) -> Runner:
        """A function that runs an ONNX model, built with these settings unless the cache has it.

        With `in_memory`, neither the ONNX model nor the built one is written to disk, since both hold the weights.
        """
        config = json.dumps({"archs": [{self._architecture: _CLUSTERS[self._architecture]}], **settings})
        if in_memory:
            with _file_in_memory(onnx) as source:
                return Runner(self._mm, self._device, self._build(source, config, interface))
        name = "mlu-" + hashlib.sha256(f"{self.version} {config} {interface}".encode() + onnx).hexdigest()
        with tempfile.TemporaryDirectory(prefix="upcreek-") as folder:
            source, built = Path(folder, "partition.onnx"), Path(folder, "partition.mm")
            if content := cache.read(name):
                built.write_bytes(content)
            else:
                source.write_bytes(onnx)
                model = self._build(source, config, interface)
                _require(model.serialize_to_file(str(built)), "store a built model")
                cache.write(name, built.read_bytes())
            model = self._mm.Model()
            model.deserialize_from_file(str(built))
            return Runner(self._mm, self._device, model)

    def _build(self, source: Path, settings: str, interface: Interface) -> Any:
        mm = self._mm
        network, config = mm.Network(), mm.BuilderConfig()
        _require(self._parsers.Parser(mm.ModelKind.kOnnx).parse(network, str(source)), "parse a partition")
        for index, shape in enumerate(interface.usual_shapes):
            _require(network.get_input(index).set_dimension(mm.Dims(list(shape))), f"take the input shape {shape}")
        floats = *map(network.get_input, interface.float_inputs), *map(network.get_output, interface.float_outputs)
        for tensor in floats:
            _require(tensor.set_data_type(mm.DataType.FLOAT32), "keep an input or output in float32")
        _require(config.parse_from_string(settings), f"take the settings {settings}")
        return _made(mm.Builder().build_model("upcreek", network, config), "build a partition")


class Runner:
    def __init__(self, mm: Any, device: Any, model: Any) -> None:
        self._lock, self._device, self._model = threading.Lock(), device, model
        _require(device.active(), "open the card")
        config = mm.Model.EngineConfig()
        config.device_type = "MLU"
        self._engine = _made(model.create_i_engine(config), f"create an engine (is {SETTING} right for this card?)")
        self._context = _made(self._engine.create_i_context(), "create a context")
        self._queue = _made(device.create_queue(), "create a queue")
        self._inputs = self._context.create_inputs()

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        outputs: list[Any] = []
        with self._lock:
            _require(self._device.active(), "open the card")  # which each thread must do for itself
            for tensor, array in zip(self._inputs, arrays, strict=True):
                tensor.from_numpy(array)
                tensor.to(self._device)
            _require(self._context.enqueue(self._inputs, outputs, self._queue), "start a partition")
            _require(self._queue.sync(), "run a partition")
            return [tensor.asnumpy() for tensor in outputs]

    def __del__(self) -> None:
        """Free the SDK's objects in the order of Cambricon's samples: each before the one that created it."""
        for name in ("_inputs", "_context", "_engine", "_model", "_queue"):
            vars(self).pop(name, None)


@contextmanager
def _file_in_memory(content: bytes) -> Iterator[Path]:
    """A path to bytes that lie on no file system. MagicMind's parser takes only paths."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(open(os.memfd_create("upcreek"), "wb"))
            path = Path(f"/proc/self/fd/{file.fileno()}")
            path.stat()
        except (AttributeError, OSError) as error:
            raise UnsupportedError(
                f"the mlu device needs memfd_create and /proc to keep a model given as bytes off the disk ({error}): "
                "load the model from its files instead"
            ) from error
        file.write(content)
        file.flush()
        yield path


def _require(status: Any, task: str) -> None:
    if not status.ok():
        raise DeviceError(f"MagicMind could not {task}: {status}")


def _made(thing: Any, task: str) -> Any:
    if thing is None:
        raise DeviceError(f"MagicMind could not {task}: its log says why")
    return thing
