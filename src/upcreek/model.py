"""Loading a model and running it."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from upcreek.backends import open_backends
from upcreek.engine import pickling
from upcreek.engine.feed import (
    RUN_FAILURES,
    Input,
    blame_inputs,
    flatten,
    hand_over,
    hand_over_on,
    read_cotangents,
    read_feed,
)
from upcreek.engine.opening import open_model
from upcreek.engine.options import check_names, read_options, read_timeout
from upcreek.engine.plan_cache import stores_plans
from upcreek.engine.plans import Plans
from upcreek.engine.random_keys import RandomKeys
from upcreek.errors import UnsupportedError
from upcreek.frontends.source import ModelSource
from upcreek.ir import DType
from upcreek.ir.random_key import RANDOM_KEY
from upcreek.runtime import Backend, deadline
from upcreek.runtime.forking import delaying_forks
from upcreek.runtime.memory import HeapTrimmer

_OBJECTS_BETWEEN_COLLECTIONS = 500_000


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output of a model. None means unknown until run time."""

    name: str
    dtype: DType | None
    shape: tuple[int | None, ...] | None
    levels: int
    """Levels of offsets: 0 for a dense tensor."""


def load(
    path: str | os.PathLike[str],
    *,
    device: str = "cpu",
    threads: int | None = None,
    precision: str = "fp32",
    fallback: bool = True,
    shapes: Mapping[str, Sequence[Any]] | None = None,
    smallest_segment: int | None = None,
    exclude: Iterable[str] = (),
    keep_fp32: Iterable[str] = (),
    delegate: str | os.PathLike[str] | tuple[str | os.PathLike[str], Mapping[str, Any]] | None = None,
    seed: int | None = None,
) -> Model:
    """Open a Paddle or ONNX model from its folder, its graph file or the prefix of its files, and compile it.

    Args:
        path: May also be a .tar, .tar.gz or .zip archive, or "hf://owner/name" for a model on the Hugging Face Hub.
        device: "cpu", "reference" for plain NumPy, "cuda[:N]", "tensorrt[:N]", "litert" or "mlu[:N]".
        threads: How many threads one run may use; by default, one for each core that the process may use.
        precision: "fp32", "bf16", "fp16" or "int8". Layers use it where it is faster, and `explain` says which do.
        fallback: Whether what the device cannot run goes to the next back end, or raises UnsupportedError.
        shapes: The (min, opt, max) shapes of inputs, or the one shape, for a device that builds for a range.
        smallest_segment: A partition of fewer nodes goes to the next back end. Each device has its own default.
        exclude: Operators that go to the next back end, by type or by the name of their output.
        keep_fp32: Operators, named in the same way, that stay in fp32 whatever the precision.
        delegate: For "litert", the library of a delegate, alone or with a dict of its settings.
        seed: Makes the random operators draw the same in each sequence of runs. By default they never repeat.
    """
    keys = RandomKeys(seed)
    more = {"shapes": shapes, "smallest_segment": smallest_segment, "exclude": exclude, "keep_fp32": keep_fp32}
    with collecting_rarely():
        # First, as the model may be a long download.
        backends = open_device(device, threads, precision, fallback=fallback, delegate=delegate, **more)
        source = open_model(path, cached=stores_plans(backends))
        with delaying_forks():
            check_names(backends[0].options, source)
            return Model(source, backends, keys)


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """Loading makes many small objects that live on, and searching them for garbage would take a tenth of its time."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _OBJECTS_BETWEEN_COLLECTIONS:  # as it is while another thread loads
        yield
        return
    try:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *usual[1:])
        yield
    finally:
        gc.set_threshold(*usual)


@delaying_forks()
def open_device(device: str, threads: int | None, precision: str, **more: Any) -> list[Backend]:
    """The device's back end and those that it falls back to, for the options of `load`."""
    options = read_options(threads, precision, **more)
    first, *_ = backends = open_backends(device, options)
    if options.delegate and first.name != "litert":
        raise UnsupportedError(f"{first.name} takes no delegate: use the device 'litert'")
    return backends


class Model:
    """A loaded model, which `load` makes. Any number of threads may run it at once, and it pickles whole."""

    __module__ = "upcreek"  # what pickles record, so it must outlast any move of this file

    def __init__(self, source: ModelSource, backends: Sequence[Backend], keys: RandomKeys | None = None) -> None:
        self._source, self._device, self._declared = source, backends[0], source.summary.inputs
        self._plans, self._keys = Plans(source, backends), keys or RandomKeys()
        self._inputs = [TensorInfo(name, *declared) for name, declared in self._declared.items()]
        self._outputs = [TensorInfo(name, *declared) for name, declared in source.summary.outputs]
        if plan := self._plans.declared():
            self._outputs = [
                TensorInfo(info.name, data.dtype, tuple(n if isinstance(n, int) else None for n in data.shape), levels)
                for info, data, levels in zip(self._outputs, plan.outputs, plan.output_levels)
            ]
            for position, _, alternatives in plan.output_choices:
                dtypes = {plan.outputs[place].dtype for place in alternatives.values()}
                dtype = dtypes.pop() if len(dtypes) == 1 else None
                self._outputs[position] = replace(self._outputs[position], dtype=dtype, shape=None)
        self._trimmer = HeapTrimmer()

    @property
    def inputs(self) -> list[TensorInfo]:
        """The inputs, as the file declares them."""
        return list(self._inputs)

    @property
    def outputs(self) -> list[TensorInfo]:
        """The outputs, in the order in which `run` returns them."""
        return list(self._outputs)

    @property
    def metadata(self) -> dict[str, str]:
        """What an ONNX file notes about itself, such as a recogniser's characters. Paddle's formats note nothing."""
        return dict(self._source.summary.metadata)

    def run(self, inputs: Mapping[str, Any] | Any, *, timeout: float | None = None) -> list[Any]:
        """Compute the outputs: arrays, or `Ragged` where they have offsets, which the caller owns.

        `inputs` maps names to arrays or `Ragged`. A model with one input also takes it bare.
        On "cuda" an input may lie on the GPU, and then the dense outputs stay there.
        A run that takes more than `timeout` seconds raises DeadlineError.
        """
        if timeout is not None:
            with deadline.after(read_timeout(timeout)):
                return self.run(inputs)
        device = self._device
        feed = read_feed(self._declared, inputs, device)
        arrays = flatten(feed)
        try:  # not `_blaming`, whose few microseconds matter to a small model
            plan, bindings = self._plans.select(feed, arrays)
            if plan.is_random:
                bindings[RANDOM_KEY] = self._keys.take()
            results = plan.executor(arrays, bindings)
        except RUN_FAILURES as error:
            blame_inputs(error, feed, self._declared)
        if device.keeps_arrays and not all(isinstance(array, np.ndarray) for array in arrays):
            return hand_over_on(device, plan.returned(results), arrays)
        return hand_over(plan.returned(results), arrays)

    def grad(self, inputs: Mapping[str, Any] | Any, cotangents: Sequence[Any]) -> dict[str, Any]:
        """The gradient of the sum of `output * cotangent` over all outputs, for each float input by name.

        `cotangents` lists an array like each output, or None for zeros. A ragged input's gradient is `Ragged`.
        Random operators draw as they would in the next run, and their draws count as constants.
        """
        feed = read_feed(self._declared, inputs)
        arrays = flatten(feed)
        with self._blaming(feed):
            forward, _ = self._plans.select(feed, arrays)
        if forward.output_choices:
            raise UnsupportedError("a model has no gradient if the rank or type of an output depends on data")
        given = read_cotangents([info.name for info in self._outputs], forward.outputs, cotangents)
        with self._blaming(feed):
            plan, bindings = self._plans.select_gradient(forward, tuple(given), feed, arrays)
            arrays += given.values()
            if forward.is_random:
                bindings[RANDOM_KEY] = self._keys.take()
            results = plan.executor(arrays, bindings)
        floats = {name: item for name, item in feed.items() if item.data.dtype.kind == "f"}
        gradients = [(result, *item.offsets) for result, item in zip(results, floats.values(), strict=True)]
        return dict(zip(floats, hand_over(gradients, arrays)))

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        example: Mapping[str, Any] | Any = None,
        shapes: Mapping[str, Sequence[Any]] | None = None,
        precision: str = "fp32",
    ) -> None:
        """Write the model in the format that the suffix names: .onnx, .tflite or .engine. A failure writes nothing.

        `example` is inputs as `run` takes them. It settles what the file leaves open or declares wrongly: types, ranks
        and levels of offsets. Free sizes stay free. If the export depends on the inputs' values, UnsupportedError.
        `shapes` is as for `load`. It fixes the sizes whose min is their max, and an engine needs it for the others.
        """
        with delaying_forks():
            from upcreek.engine.export import export  # it would add to the time of every import

        export(self._source, path, example, read_options(None, precision, shapes=shapes))

    def explain(self) -> str:
        """Say what runs where and in which precision, and why."""
        lines = [f"{self._source.path} on {self._device.name}"]
        lines += [line for plan in reversed(self._plans.plans) for line in plan.compiled.description]
        if not self._plans.plans:
            lines.append("The file does not say enough of its inputs to plan by: run the model first.")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<upcreek.Model {str(self._source.path)!r} on {self._device.name}>"

    def __getstate__(self) -> dict[str, Any]:
        return pickling.pack(self._source, self._device, self._keys.seed)

    def __setstate__(self, state: dict[str, Any]) -> None:
        with delaying_forks():
            source, options, seed = pickling.unpack(state)
            Model.__init__(self, source, open_device(**options, in_memory=True), RandomKeys(seed))

    @contextmanager
    def _blaming(self, feed: Mapping[str, Input]) -> Iterator[None]:
        try:
            yield
        except RUN_FAILURES as error:
            blame_inputs(error, feed, self._declared)
