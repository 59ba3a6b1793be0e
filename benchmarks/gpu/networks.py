"""ResNet-50 and BERT-base with seeded weights, written without Paddle, since a rented GPU may have no network."""

from pathlib import Path

import numpy as np

from tests.support.programs import declare, op, write_model


class _Writer:
    def __init__(self) -> None:
        self.operations, self.weights, self._random = [], {}, np.random.default_rng(0)

    def weight(self, *shape: int, scale: float = 0.1, mean: float = 0) -> str:
        name = f"weight{len(self.weights)}"
        self.weights[name] = mean + np.float32(scale) * self._random.standard_normal(shape, np.float32)
        return name

    def apply(self, kind: str, inputs: str | dict, slot: str = "Out", **attributes) -> str:
        name = f"value{len(self.operations)}"
        self.operations.append(
            op(kind, {"X": inputs} if isinstance(inputs, str) else inputs, {slot: name}, **attributes)
        )
        return name

    def add(self, x: str, y: str, axis: int = -1) -> str:
        return self.apply("elementwise_add", {"X": x, "Y": y}, axis=axis)

    def product(self, x: str, y: str, **attributes) -> str:
        return self.apply("matmul_v2", {"X": x, "Y": y}, **attributes)

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        return self.add(self.product(x, self.weight(inputs, outputs, scale=inputs**-0.5)), self.weight(outputs))

    def convolution(self, x: str, inputs: int, outputs: int, side: int, stride: int = 1) -> str:
        """With its batch norm folded in."""
        operands = {"Input": x, "Filter": self.weight(outputs, inputs, side, side, scale=inputs**-0.5 / side)}
        y = self.apply("conv2d", operands, "Output", strides=[stride] * 2, paddings=[side // 2] * 2)
        return self.add(y, self.weight(outputs), axis=1)

    def norm(self, x: str) -> str:
        operands = {"X": x, "Scale": self.weight(768, mean=1), "Bias": self.weight(768)}
        return self.apply("layer_norm", operands, "Y", begin_norm_axis=2)


def resnet50(folder: Path) -> Path:
    w, channels = _Writer(), 64
    x = w.apply("relu", w.convolution("x", 3, channels, 7, 2))
    x = w.apply("pool2d", x, pooling_type="max", ksize=[3, 3], strides=[2, 2], paddings=[1, 1])
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            shortcut = x if block else w.convolution(x, channels, 4 * width, 1, stride)
            x = w.apply("relu", w.convolution(x, channels, width, 1))
            x = w.apply("relu", w.convolution(x, width, width, 3, stride))
            x, channels = w.apply("relu", w.add(w.convolution(x, width, 4 * width, 1), shortcut)), 4 * width
    y = w.linear(w.apply("reduce_mean", x, dim=[2, 3]), channels, 1000)
    return write_model(folder, w.operations, {"x": declare([-1, 3, 224, 224])}, [y], w.weights)


def bert_base(folder: Path) -> Path:
    """For 128 tokens."""

    def heads(x: str) -> str:
        split = w.apply("reshape2", w.linear(x, 768, 768), shape=[0, 0, 12, 64])
        return w.apply("transpose2", split, axis=[0, 2, 1, 3])

    w = _Writer()
    x = w.norm(w.add(w.apply("lookup_table_v2", {"Ids": "ids", "W": w.weight(30522, 768)}), w.weight(1, 128, 768)))
    for _ in range(12):
        scores = w.apply("scale", w.product(heads(x), heads(x), trans_y=True), scale=0.125)
        mixed = w.apply("transpose2", w.product(w.apply("softmax", scores, axis=-1), heads(x)), axis=[0, 2, 1, 3])
        x = w.norm(w.add(x, w.linear(w.apply("reshape2", mixed, shape=[0, 0, 768]), 768, 768)))
        x = w.norm(w.add(x, w.linear(w.apply("gelu", w.linear(x, 768, 3072)), 3072, 768)))
    return write_model(folder, w.operations, {"ids": declare([-1, 128], "int64")}, [x], w.weights)


SEEDED = {"resnet50": resnet50, "bert_base": bert_base}
