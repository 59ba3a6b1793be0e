"""Cutting a signal into overlapping frames, and adding frames back together."""

from __future__ import annotations

from typing import Literal

from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.fourier import Normalization, fft_of_real
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size
from upcreek.ops import Scatter


def _samples(g: Lowering, frames: Size, length: Size, hop: int, axis: int) -> Tensor:
    """The sample that each element of the frames holds: (frames, length) for axis 0, else (length, frames)."""
    return g.iota(frames, axis=axis, rank=2) * hop + g.iota(length, axis=axis + 1, rank=2)


@operator("frame", pir="frame")
def frame(g: Lowering, x: Tensor, *, frame_length: int, hop_length: int, axis: Literal[0, -1] = -1) -> Tensor:
    """Windows of `frame_length` samples, `hop_length` apart.

    The last axis becomes (frame_length, frames) or, with `axis` 0, the first becomes (frames, frame_length).
    """
    size = x.shape[g.axis(axis, x.rank)]
    g.require(hop_length > 0, "hop_length is {}, which is not positive", hop_length)
    g.require(size >= frame_length, "a signal of {} samples is shorter than a frame of {}", size, frame_length)
    return g.gather(x, _samples(g, (size - frame_length) // hop_length + 1, frame_length, hop_length, axis), axis)


@operator("stft", inputs=["X", "Window"], pir="stft")
def stft(
    g: Lowering, x: Tensor, window: Tensor, *, n_fft: int, hop_length: int, normalized: bool, onesided: bool
) -> Tensor:
    """The short-time Fourier transform of each row: [rows, frequencies, frames]. Nothing is padded."""
    frames = frame(g, x, frame_length=n_fft, hop_length=hop_length) * g.reshape(window, (n_fft, 1))
    normalization: Normalization = "ortho" if normalized else "backward"
    return fft_of_real(g, frames, axes=[frames.rank - 2], normalization=normalization, onesided=onesided)


@operator("overlap_add", pir="overlap_add")
def overlap_add(g: Lowering, x: Tensor, *, hop_length: int, axis: Literal[0, -1] = -1) -> Tensor:
    """Add up frames, laid out as `frame` gives them, into one signal in which they start `hop_length` apart."""
    g.require(x.rank >= 2, "frames need two axes, unlike {}", x.shape)
    g.require(hop_length > 0, "hop_length is {}, which is not positive", hop_length)
    if axis == -1:
        x = g.transpose(x, [-1, -2, *range(x.rank - 2)])
    frames, length, *rest = x.shape
    silence = g.full([(frames - 1) * hop_length + length, *rest], 0, x.dtype)
    samples = g.flatten(_samples(g, frames, length, hop_length, 0))
    return g.move_axis(g.emit(Scatter("add"), silence, samples, g.reshape(x, [samples.size, *rest])), 0, axis)
