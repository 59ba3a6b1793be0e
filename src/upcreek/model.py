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
from upcreek.feed import Input, flatten, read_feed
from upcreek.formats import read_program
from upcreek.formats.program import Program, Variable
from upcreek.frontend import require_supported
from upcreek.ir import Array, DType
from upcreek.plans import Plans, Target
from upcreek.ragged import Ragged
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
        require_supported(program)
        self._program = program
        self._plans = Plans(program, target)
        self._inputs = [_declared(name, variable) for name, variable in program.inputs.items()]
        self._outputs = [_declared(name, variable) for name, variable in program.outputs]
        if plan := self._plans.declared():
            values = _group(plan.graph.outputs, plan.output_levels)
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
        return _hand_over(results, plan.output_levels, arrays)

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
            given = (_compare(name, item, self._program.inputs[name]) for name, item in feed.items())
            raise InputError(". ".join([str(error), *given])) from error.__cause__
        except MemoryError as error:
            raise DeviceError(f"there is not enough memory for these inputs: {error}") from error


def _declared(name: str, variable: Variable) -> TensorInfo:
    return TensorInfo(name, variable.dtype, variable.shape, variable.levels)


def _compare(name: str, item: Input, variable: Variable) -> str:
    text, declared, actual = f"Input {name!r} is {item}", variable.shape, item.data.shape

    def agrees(shape: Sequence[int]) -> bool:
        return declared is None or (
            len(shape) == len(declared) and all(d in (None, n) for d, n in zip(declared, shape))
        )

    if declared is not None and not agrees(actual):
        text += f", where the model declares [{', '.join('?' if size is None else str(size) for size in declared)}]"
        if len(actual) == 4 and agrees((actual[0], actual[3], *actual[1:3])):
            text += ": if its channels are last, pass x.transpose(0, 3, 1, 2)"
        elif agrees((1, *actual)):
            text += ": to add the batch axis, pass x[None]"
    if variable.levels != len(item.offsets) and variable.levels:
        text += f"; the model declares {variable.levels} level(s) of offsets, which upcreek.Ragged gives"
    return text


def _group(items: Sequence[Any], levels: Sequence[int]) -> list[list[Any]]:
    """Each tensor together with its offsets."""
    remaining = iter(items)
    return [[next(remaining) for _ in range(1 + count)] for count in levels]


def _hand_over(results: Sequence[Array], levels: Sequence[int], inputs: Sequence[Array]) -> list[Any]:
    """Outputs that share memory with no weight, input or other output."""
    taken = set(map(id, inputs))
    outputs: list[Any] = []
    for data, *offsets in _group(results, levels):
        flags = data.flags
        if id(data) in taken or not (flags.owndata and flags.writeable and flags.c_contiguous):
            data = data.copy()
        taken.add(id(data))
        outputs.append(Ragged(data, offsets) if offsets else data)
    return outputs
