"""`load_inference_model` and the `Executor`, of both `paddle.static` and `paddle.fluid`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from upcreek.compat.devices import Place, as_place
from upcreek.compat.refusals import MissingAttributeError, refusal
from upcreek.compat.shim.loading import open_saved
from upcreek.compat.shim.lod import LoDTensor, as_input
from upcreek.compat.shim.program import Program, Variable
from upcreek.errors import InputError, UnsupportedError


class CompiledProgram:
    """Every program is compiled in any case."""

    def __init__(self, program_or_graph: Program, build_strategy: object = None) -> None:
        self._program = program_or_graph

    def with_data_parallel(self, *arguments: Any, **keywords: Any) -> CompiledProgram:
        return self


class Executor:
    """A program runs on the place of the executor that loaded it, and holds its own weights whatever the scope."""

    def __init__(self, place: Place | str | None = None) -> None:
        self.place = as_place(place)

    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Any = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: object = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        return_merged: bool = True,
        use_prune: bool = False,
    ) -> list[Any]:
        """The values of the variables or names in `fetch_list`, by default of the saved outputs."""
        program = program._program if isinstance(program, CompiledProgram) else program
        if not (isinstance(program, Program) and program._model):
            if isinstance(program, Program) and not feed and not fetch_list:
                return []  # the start-up program has nothing to initialise
            raise UnsupportedError(refusal("Executor.run, on a program that load_inference_model did not give,"))
        names = _fetched_names(fetch_list) or [variable.name for variable in program._outputs]
        results = program._run(_inputs(program, feed), names)
        arrays = [
            np.array(item) if name in names[:i] else np.asarray(item)
            for i, (name, item) in enumerate(zip(names, results))
        ]
        if return_numpy:
            return arrays
        return [LoDTensor(array, lod=getattr(item, "offsets", ()), copy=False) for array, item in zip(arrays, results)]

    def close(self) -> None:
        """It holds nothing."""

    def __getattr__(self, name: str) -> NoReturn:
        raise MissingAttributeError(refusal(f"Executor.{name}"))


def _fetched_names(fetch_list: Any) -> list[str]:
    if fetch_list is None:
        return []
    if isinstance(fetch_list, list | tuple):
        return [name for item in fetch_list for name in _fetched_names(item)]
    if not isinstance(fetch_list, Variable | str):
        raise InputError(f"fetch_list takes variables and their names, not {type(fetch_list).__name__}")
    return [fetch_list if isinstance(fetch_list, str) else fetch_list.name]


def _inputs(program: Program, feed: Any) -> dict[str, Any]:
    if isinstance(feed, list | tuple) and len(feed) == 1:  # a feed for each device
        (feed,) = feed
    if not isinstance(feed, Mapping | None):
        raise InputError(f"feed must be a dictionary with the keys {program._feed_names}, not {type(feed).__name__}")
    inputs = {}
    for name, value in (feed or {}).items():
        if name in program._feed_names:
            inputs[name] = as_input(value)
        elif program.global_block().has_var(name):
            raise InputError(f"{name!r} cannot be fed: the program's inputs are {program._feed_names}")
        else:
            warnings.warn(f"the program has no variable {name!r}, so its feed is ignored", stacklevel=3)
    return inputs


def load_inference_model(
    path_prefix: Any, executor: Executor, *, model_filename: Any = None, params_filename: Any = None
) -> list[Any]:
    """The program, the names of its inputs, and its output variables."""
    if not isinstance(executor, Executor):
        raise InputError(f"load_inference_model needs an Executor, not {type(executor).__name__}")
    program = Program(open_saved(path_prefix, model_filename, params_filename, executor.place))
    return [program, list(program._feed_names), list(program._outputs)]


def load_fluid_model(
    dirname: Any,
    executor: Executor,
    model_filename: Any = None,
    params_filename: Any = None,
    pserver_endpoints: object = None,
) -> list[Any]:
    """`fluid.io.load_inference_model`."""
    if pserver_endpoints:
        raise UnsupportedError(refusal("Loading from parameter servers"))
    return load_inference_model(dirname, executor, model_filename=model_filename, params_filename=params_filename)
