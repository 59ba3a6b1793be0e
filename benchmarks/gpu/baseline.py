"""The same network in PyTorch, made from upcreek's portable graph. So batch norm is already folded away for it too."""

import operator

import numpy as np
import torch
from torch.nn import functional

from upcreek import ops
from upcreek.ir import Graph
from upcreek.ir.builder import compute
from upcreek.ir.sizes import bind

_FUNCTIONS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "maximum": lambda a, b: torch.relu(a) if isinstance(b, float) and b == 0 else torch.clamp(a, min=b),
    "minimum": lambda a, b: torch.clamp(a, max=b),
}


def translate(graph: Graph, shape: tuple[int, ...], dtype: torch.dtype) -> torch.nn.Module:
    """For one input of this shape. It takes and gives what the model does, and computes in `dtype`, channels last."""
    return torch.fx.symbolic_trace(_Network(graph, shape, dtype)).eval()


class _Network(torch.nn.Module):
    def __init__(self, graph: Graph, shape: tuple[int, ...], dtype: torch.dtype) -> None:
        super().__init__()
        self.source, self.dtype, self.steps, self.constants = graph, dtype, [], {}
        bindings, known = {}, {}
        bind(graph.inputs[0].shape, shape, bindings)
        for node in graph.nodes:
            op, arrays = node.op.resolved(bindings), [known.get(x, x.constant) for x in node.inputs]
            if all(array is not None for array in arrays):
                known.update(zip(node.outputs, compute(op, arrays, [y.type for y in node.outputs])))
                continue
            self.steps.append((op, node))
            for value, array in zip(node.inputs, arrays):
                if array is not None and value not in self.constants:
                    self.constants[value] = self._keep(array)

    def _keep(self, array: np.ndarray) -> str | float:
        if array.ndim == 0:
            return array.item()
        self.register_buffer(name := f"constant{len(self.constants)}", self._arranged(torch.tensor(array), array))
        return name

    def _arranged(self, tensor: torch.Tensor, like) -> torch.Tensor:
        tensor = tensor.to(self.dtype) if like.dtype.kind == "f" else tensor
        return tensor.contiguous(memory_format=torch.channels_last) if len(like.shape) == 4 else tensor

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        values = {value: getattr(self, c) if isinstance(c, str) else c for value, c in self.constants.items()}
        values[self.source.inputs[0]] = self._arranged(x, self.source.inputs[0])
        for op, node in self.steps:
            values[node.output] = _apply(op, *(values[value] for value in node.inputs))
        return [values[value].float().contiguous() for value in self.source.outputs]


def _apply(op, x, *rest):
    match op:
        case ops.Elementwise(function=name):
            return (_FUNCTIONS.get(name) or getattr(torch, name))(x, *rest)
        case ops.Conv() if all(before == after for before, after in op.pads):
            return functional.conv2d(x, *rest, None, op.strides, [n for n, _ in op.pads], op.dilations, op.groups)
        case ops.ConvTranspose() if not np.any(op.pads):
            return functional.conv_transpose2d(x, *rest, None, op.strides, 0, 0, op.groups, op.dilations)
        case ops.MatMul():
            return torch.matmul(x, *rest)
        case ops.Pool(kind="max"):
            return functional.max_pool2d(x, op.window, op.strides, op.before)
        case ops.Pool() if not any(op.before):
            return functional.avg_pool2d(x, op.window, op.strides)
        case ops.Resize(method="nearest"):
            return functional.interpolate(x, op.extents)
        case ops.Reduce(kind="mean"):
            return x.mean(op.axes, keepdim=True)
        case ops.Normalize():
            return functional.layer_norm(x, x.shape[op.axes[0] :], eps=op.epsilon)
        case ops.Softmax(log=False):
            return x.softmax(op.axis)
        case ops.Reshape():
            return x.reshape(op.shape)
        case ops.Transpose():
            return x.permute(op.permutation)
        case ops.Concat():
            return torch.cat([x, *rest], op.axis)
        case ops.Slice():
            return x[tuple(slice(at, at + n * step, step) for at, step, n in zip(op.starts, op.steps, op.shape))]
        case ops.Gather(axis=0):
            return functional.embedding(*rest, x)
    raise NotImplementedError(f"the baseline has no {op}")
