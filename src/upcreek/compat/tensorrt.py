"""TensorRT's settings, and `paddle.tensorrt.export`, through which Paddle 3 stores them with a copy of the model."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

from upcreek.compat.enums import PrecisionType
from upcreek.engine.options import Ranges, checked_range
from upcreek.errors import InputError, ModelError
from upcreek.formats.byte_reader import blame
from upcreek.formats.files import find_weights
from upcreek.frontends.paddle.source import stored_order

_SETTINGS_SUFFIX = ".upcreek-tensorrt"


@dataclass
class TensorRT:
    """What a program has asked of TensorRT. Operators go by Paddle's names, and PIR's begin with `pd_op.`."""

    enabled: bool = False
    precision: PrecisionType = PrecisionType.Float32
    shapes: Ranges = field(default_factory=dict)
    """May also name temporaries, which Paddle wants at the borders of its subgraphs."""
    min_subgraph_size: int = 3
    workspace_size: int = 1 << 30
    excluded_operators: list[str] = field(default_factory=list)
    fp32_operators: list[str] = field(default_factory=list)


class PrecisionMode(Enum):
    FP32 = "FP32"
    FP16 = "FP16"
    BF16 = "BF16"
    INT8 = "INT8"


_PRECISION_TYPES = {
    PrecisionMode.FP32: PrecisionType.Float32,
    PrecisionMode.FP16: PrecisionType.Half,
    PrecisionMode.BF16: PrecisionType.Bfloat16,
    PrecisionMode.INT8: PrecisionType.Int8,
}


@dataclass
class Input:
    """The range of one input, as three shapes or as sample arrays."""

    warmup_data: Sequence[Any] | None = None
    min_input_shape: Sequence[int] = ()
    max_input_shape: Sequence[int] = ()
    optim_input_shape: Sequence[int] = ()
    input_data_type: str = "float32"
    input_range: Sequence[float] | None = None
    name: str | None = None

    def _bounds(self) -> list[Sequence[int]]:
        if self.warmup_data is None:
            return [self.min_input_shape, self.optim_input_shape, self.max_input_shape]
        axes = [sorted(sizes) for sizes in zip(*map(np.shape, self.warmup_data))]
        return [[sizes[position] for sizes in axes] for position in (0, len(self.warmup_data) // 2, -1)]


@dataclass
class TensorRTConfig:
    inputs: Sequence[Input]
    min_subgraph_size: int = 3
    save_model_dir: str | None = None
    disable_ops: str | Iterable[str] | None = None
    precision_mode: PrecisionMode = PrecisionMode.FP32
    ops_run_float: str | Iterable[str] | None = None
    optimization_level: int = 3
    disable_passes: Sequence[str] = ()
    workspace_size: int = 1 << 30
    use_cuda_graph: bool = False
    refit_params_path: str | None = None
    disable_loggling: bool = True  # Paddle's spelling


def convert(model_path: str, config: TensorRTConfig) -> None:
    """Copy the model to the prefix `config.save_model_dir`, with a file that sends a GPU Config to TensorRT."""
    if not config.save_model_dir:
        raise InputError("set save_model_dir to the prefix of the files to write")
    from upcreek.formats.paddle.reading import read_program  # a predictor that starts from the cache needs no reader

    program = read_program(model_path)
    if len(config.inputs) != len(program.inputs):
        raise InputError(f"give an Input for each of {list(program.inputs)}, not {len(config.inputs)} of them")
    named = {given.name or name: given for name, given in zip(stored_order(program), config.inputs)}
    settings = TensorRT(
        enabled=True,
        precision=_PRECISION_TYPES[config.precision_mode],
        shapes={name: checked_range(name, *given._bounds()) for name, given in named.items()},
        min_subgraph_size=config.min_subgraph_size,
        workspace_size=config.workspace_size,
        excluded_operators=_names(config.disable_ops),
        fp32_operators=_names(config.ops_run_float),
    )
    prefix = config.save_model_dir
    Path(prefix).parent.mkdir(parents=True, exist_ok=True)
    Path(f"{prefix}{_SETTINGS_SUFFIX}").write_text(json.dumps(asdict(settings)))
    if program.weights:
        shutil.copyfile(find_weights(program.path, program.weights), f"{prefix}.pdiparams")
    else:
        Path(f"{prefix}.pdiparams").touch()
    shutil.copyfile(program.path, f"{prefix}.json")


def read_converted(graph_file: str) -> TensorRT | None:
    """The settings that `convert` left beside a graph."""
    path = Path(os.path.splitext(graph_file)[0] + _SETTINGS_SUFFIX)
    if not path.exists():
        return None
    with blame(path):
        try:
            stored = TensorRT(**json.loads(path.read_bytes()))
            shapes = {name: checked_range(name, *bounds) for name, bounds in stored.shapes.items()}
            return replace(stored, precision=PrecisionType(stored.precision), shapes=shapes)
        except (ValueError, TypeError, AttributeError) as error:
            raise ModelError(f"damaged ({error}): delete its folder and convert the model again") from None


def _names(given: str | Iterable[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else sorted(given or ())
