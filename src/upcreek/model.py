"""Loading a model and running it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from upcreek.backends import open_chain
from upcreek.errors import DeviceError, InputError
from upcreek.feed import Input, compare, flatten, group, hand_over, read_cotangents, read_feed
from upcreek.formats import read_program
from upcreek.formats.program import Program, Variable
from upcreek.frontend import prepare, require_supported
from upcreek.ir import DType
from upcreek.plans import Plans, Target
from upcreek.runtime import Options


@dataclass(frozen=True)
class TensorInfo:
    """An input or an output of a model. None stands for what only a run settles."""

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
) -> Model:
    """Open a model from its folder, its graph file or the prefix of its files, and compile it.

    Args:
        device: "cpu", or "reference" for plain NumPy.
        threads: How many threads one run may use; by default, one for each core that the process may use.
        precision: "fp32", or "fp16" on devices that have it.
        fallback: Whether what the device cannot run goes to the next back end, or raises UnsupportedError.
    """
    return Model(read_program(path), open_target(device, threads, precision, fallback))


def open_target(device: str, threads: int | None, precision: str, fallback: bool) -> Target:
    if threads is not None and not (isinstance(threads, int | np.integer) and threads > 0):
        raise InputError(f"threads must be a positive integer or None, not {threads!r}")
    if precision not in ("fp32", "fp16"):
        raise InputError(f"precision must be 'fp32' or 'fp16', not {precision!r}")
    return Target(open_chain(device, Options(threads=threads and int(threads), precision=precision)), fallback)


class Model:
    """A loaded model, which `load` makes. Any number of threads may run it at once."""

    def __init__(self, program: Program, target: Target) -> None:
        program = prepare(program)
        require_supported(program)
        self._program = program
        self._plans = Plans(program, target)
        self._inputs = [_declared(name, variable) for name, variable in program.inputs.items()]
        self._outputs = [_declared(name, variable) for name, variable in program.outputs]
        if plan := self._plans.declared():
            values = group(plan.graph.outputs, plan.output_levels)
            self._outputs = [
                TensorInfo(name, data.dtype, tuple(n if isinstance(n, int) else None for n in data.shape), len(offsets))
                for (name, _), (data, *offsets) in zip(program.outputs, values)
            ]

    @property
    def inputs(self) -> list[TensorInfo]:
        """The inputs, as the file declares them."""
        return list(self._inputs)

    @property
    def outputs(self) -> list[TensorInfo]:
        """The outputs, in the order in which `run` returns them."""
        return list(self._outputs)

    def run(self, inputs: Mapping[str, Any] | Any) -> list[Any]:
        """Compute the outputs: arrays, or `Ragged` where they have offsets, which the caller owns.

        `inputs` maps names to arrays or `Ragged`. A model with one input also takes it bare.
        """
        feed = read_feed(self._program.inputs, inputs)
        arrays = flatten(feed)
        with self._blaming(feed):
            plan, bindings = self._plans.select(feed, arrays)
            results = plan.executor(arrays, bindings)
        return hand_over(group(results, plan.output_levels), arrays)

    def grad(self, inputs: Mapping[str, Any] | Any, cotangents: Sequence[Any]) -> dict[str, Any]:
        """The gradient of the sum of `output * cotangent` over all outputs, for each float input by name.

        `cotangents` lists an array like each output, or None for zeros. A ragged input's gradient is `Ragged`.
        """
        feed = read_feed(self._program.inputs, inputs)
        arrays = flatten(feed)
        with self._blaming(feed):
            plan, bindings = self._plans.select(feed, arrays)
        given = read_cotangents([info.name for info in self._outputs], plan.outputs, cotangents)
        arrays += given.values()
        with self._blaming(feed):
            results = plan.backward(given)(arrays, bindings)
        floats = {name: item for name, item in feed.items() if item.data.dtype.kind == "f"}
        gradients = [(result, *item.offsets) for result, item in zip(results, floats.values(), strict=True)]
        return dict(zip(floats, hand_over(gradients, arrays)))

    def explain(self) -> str:
        """Say what runs where, and why the rest fell back."""
        lines = [f"{self._program.path} on {self._plans.target.chain[0].name}"]
        for plan in reversed(self._plans.plans):
            types = (
                f"{name}: {type_.dtype}[{', '.join('?' if size is None else str(size) for size in type_.shape)}]"
                + f" with {type_.levels} level{'s' * (type_.levels > 1)} of offsets" * bool(type_.levels)
                for name, type_ in plan.signature.items()
            )
            lines += [f"for {', '.join(types) or 'no inputs'}", *("  " + line for line in plan.executor.explain())]
        if not self._plans.plans:
            lines.append("The file does not say enough of its inputs to plan by: run the model first.")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<upcreek.Model {str(self._program.path)!r} on {self._plans.target.chain[0].name}>"

    @contextmanager
    def _blaming(self, feed: Mapping[str, Input]) -> Iterator[None]:
        """Add, to an operator's complaint, the inputs that led to it."""
        try:
            yield
        except InputError as error:
            given = (compare(name, item, self._program.inputs[name]) for name, item in feed.items())
            raise InputError(". ".join([str(error), *given])) from error.__cause__
        except MemoryError as error:
            raise DeviceError(f"there is not enough memory for these inputs: {error}") from error


def _declared(name: str, variable: Variable) -> TensorInfo:
    return TensorInfo(name, variable.dtype, variable.shape, variable.levels)
