"""The overlap of simple polygons, convex or not, each given as x0, y0, x1, y1, ..."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from upcreek.ir import Array

Outline = list[complex]

NEGLIGIBLE_OVERLAP = 1e-9
"""Less is rounding error, and counts as none: polygons that are apart must pass a threshold of 0."""


def polygon_overlaps(polygon: Array, others: Array) -> Array:
    """The intersection over union of one polygon with each of the others. It is 0 if either is not finite."""
    outline, overlaps = _outline(polygon), np.zeros(len(others), others.dtype)
    corners, other_corners = polygon.reshape(-1, 2), others.reshape(len(others), len(polygon) // 2, 2)
    near = ((other_corners.min(1) < corners.max(0)) & (other_corners.max(1) > corners.min(0))).all(1)
    for position in np.flatnonzero(near & np.isfinite(others).all(1) & np.isfinite(polygon).all()):
        other = _outline(others[position])
        # A fan of triangles covers a polygon exactly, once those that turn the other way are subtracted.
        shared = abs(sum(_signed_intersection(other, triangle) for triangle in _fan(outline)))
        union = abs(_signed_area(outline)) + abs(_signed_area(other)) - shared
        overlaps[position] = shared / union if 0 < NEGLIGIBLE_OVERLAP * union < shared else 0
    return overlaps


def _outline(polygon: Array) -> Outline:
    return [complex(x, y) for x, y in polygon.reshape(-1, 2).tolist()]


def _edges(outline: Outline) -> Iterator[tuple[complex, complex]]:
    return zip(outline, outline[1:] + outline[:1])


def _fan(outline: Outline) -> Iterator[Outline]:
    return ([outline[0], a, b] for a, b in pairwise(outline[1:]))


def _cross(a: complex, b: complex) -> float:
    return (a.conjugate() * b).imag


def _signed_area(outline: Outline) -> float:
    return sum(_cross(a, b) for a, b in _edges(outline)) / 2


def _signed_intersection(outline: Outline, triangle: Outline) -> float:
    """Cuts away what lies beyond each side of the triangle, and gives the area that is left the triangle's sign."""
    turn = float(np.sign(_signed_area(triangle)))
    for start, end in _edges(triangle):
        inside = []
        for a, b in _edges(outline):
            depth_a, depth_b = (turn * _cross(end - start, point - start) for point in (a, b))
            if depth_a >= 0:
                inside.append(a)
            if depth_a * depth_b < 0:
                inside.append(a + (b - a) * depth_a / (depth_a - depth_b))
        outline = inside
    return turn * _signed_area(outline)
