"""Squeeze-and-excitation: the small layers after a global mean, each of which takes longer to launch than to run."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from upcreek.backends.cuda.kernel import Kernel, KernelCode, TileRange, tile_for
from upcreek.backends.cuda.kernels.expression import Epilogue
from upcreek.ir import Size
from upcreek.runtime.views import View

MOST_CHANNELS = 512
MOST_WEIGHTS = 1 << 16
"""Of a layer, once it is padded to powers of two. One thread block holds them all."""


def padded(channels: Size) -> int:
    return tile_for(channels, 8, MOST_CHANNELS)


@dataclass(frozen=True, eq=False)
class SqueezeExcite(Kernel):
    """One thread block for each image, which finishes its mean and applies every layer."""

    allows_fma = True

    sums: View
    """[parts, images, channels]"""
    most_parts: int
    pixels: Size
    layers: tuple[tuple[View, Epilogue], ...]
    """Weights are [outputs, channels], with zeros up to `padded` channels. Operands are [images, outputs]."""
    output: View

    def generate(self, k: KernelCode) -> None:
        parts, images, count = self.sums.shape
        (image,) = k.grid(image=TileRange(images))
        sizes = [padded(weights.shape[0]) * padded(weights.shape[1]) for weights, _ in self.layers]
        k.warps = min(max(max(sizes) // 1024, 4), 16)
        rows = k.tile("0", TileRange(parts, self.most_parts), "[:, None]")
        channels = k.tile("0", TileRange(count, padded(self.layers[0][0].shape[1])), "[None, :]")
        sums = k.load(self.sums, rows, image, channels, other=0)
        # The kernel is bound by memory latency, so it starts as many loads at once as the registers hold.
        columns = [k.tile("0", TileRange(weights.shape[0], padded(weights.shape[0]))) for weights, _ in self.layers]
        operands = [epilogue.load(k, image, outputs) for (_, epilogue), outputs in zip(self.layers, columns)]
        matrices: Iterable[str] = (_load_matrix(k, weights) for weights, _ in self.layers)
        if sum(sizes) <= 2048 * k.warps:
            matrices = list(matrices)
        x = k.value(f"tl.sum({sums}, 0) / ({k.size(self.pixels)} * 1.0)")
        for matrix, (_, epilogue), outputs, loaded in zip(matrices, self.layers, columns, operands):
            x = epilogue.apply(k, k.value(f"tl.sum({matrix} * {x}[None, :], 1)"), image, outputs, loaded=loaded)
            if outputs.mask:
                x = k.value(f"tl.where({outputs.mask}, {x}, 0.0)")
        k.store(self.output, x, image, columns[-1])


def _load_matrix(k: KernelCode, weights: View) -> str:
    count, depth = weights.shape
    rows = k.tile("0", TileRange(count, padded(count)), "[:, None]")
    return k.load(weights, rows, k.tile("0", TileRange(depth, padded(depth)), "[None, :]"), other=0)
