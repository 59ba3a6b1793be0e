"""The object through which a recipe describes its case."""

from __future__ import annotations

import zlib

import numpy as np

from tools.recording import eras
from tools.recording.recipes import Ragged


class Case:
    """A model under construction in Paddle's default program, and the values to feed it."""

    def __init__(self, name: str, cuda: bool = False) -> None:
        self.cuda = cuda
        self.era, _, recipe = name.partition("-")
        # Every era of a recipe draws the same numbers, so that their outputs can be compared.
        self.random = np.random.RandomState(zlib.crc32(recipe.encode()))
        self.tolerance: float | None = None
        self.unordered: list[int] = []
        self.variables = {}
        self.values: dict[str, list[Ragged]] = {}
        self.weights: dict[str, np.ndarray] = {}
        self.differentiated: list[str] = []
        self.published = ""
        self.pixels: list[np.ndarray] = []
        self.lite = ""

    def normal(self, *shape: int, dtype: str = "float32") -> np.ndarray:
        return np.asarray(self.random.standard_normal(shape), dtype)

    def uniform(self, low: float, high: float, *shape: int, dtype: str = "float32") -> np.ndarray:
        return np.asarray(self.random.uniform(low, high, shape), dtype)

    def integers(self, low: int, high: int, *shape: int, dtype: str = "int64") -> np.ndarray:
        return np.asarray(self.random.randint(low, high, shape), dtype)

    def input(self, name: str, *values: np.ndarray | Ragged, shape: list[int] | None = None, gradient: bool = False):
        """Declare an input with one value for each feed, or one for all of them.

        Unless `shape` is given, sizes that differ between the values are declared as -1, as are the rows of a
        ragged input. With `gradient`, the input's gradient for random cotangents is recorded too.
        """
        feeds = [value if isinstance(value, Ragged) else Ragged(np.asarray(value), []) for value in values]
        levels = len(feeds[0].offsets)
        if shape is None:
            shape = [sizes[0] if len(set(sizes)) == 1 else -1 for sizes in zip(*(feed.data.shape for feed in feeds))]
            if levels:
                shape[0] = -1
        variable = eras.static.data(name, shape, feeds[0].data.dtype.name, levels)
        variable.stop_gradient = not gradient
        self.variables[name], self.values[name] = variable, feeds
        if gradient:
            self.differentiated.append(name)
        return variable

    def weight(self, value: np.ndarray):
        """Declare a parameter that is saved with the model."""
        name = f"weight_{len(self.weights)}"
        self.weights[name] = value
        return eras.parameter(name, value)

    def operator(self, operator: str, inputs: dict, outputs: dict | None = None, **attributes: object):
        """Append a raw ProgramDesc operator, and return its outputs in the order of `outputs`, or its only one.

        `inputs` maps slots to a variable or a list of them. `outputs` maps slots to an element type or a list of
        them; by default there is one slot, Out, of the first input's type.
        """
        if self.era == "v3":
            raise ValueError("PIR has no slots: call paddle._C_ops.NAME(operands..., attributes...) instead")
        block = eras.static.default_main_program().current_block()
        if outputs is None:
            first = next(iter(inputs.values()))
            outputs = {"Out": (first[0] if isinstance(first, list) else first).dtype}

        def declare(dtype):
            return [declare(each) for each in dtype] if isinstance(dtype, list) else block.create_var(dtype=dtype)

        results = {slot: declare(dtype) for slot, dtype in outputs.items()}
        block.append_op(type=operator, inputs=inputs, outputs=results, attrs=attributes)
        variables = list(results.values())
        return variables if len(variables) > 1 else variables[0]

    def use_published(self, model: str, *batches: list[np.ndarray]) -> None:
        """Build nothing, and feed a model of tools/archives.py with batches of uint8 pictures as its input x."""
        self.published = model
        self.pixels = [np.stack(batch) for batch in batches]

    def feeds(self) -> list[dict[str, Ragged]]:
        counts = {len(values) for values in self.values.values()}
        if len(counts - {1}) > 1:
            raise ValueError("Each input needs one value, or as many as the others have")
        return [
            {name: values[number % len(values)] for name, values in self.values.items()}
            for number in range(max(counts))
        ]
