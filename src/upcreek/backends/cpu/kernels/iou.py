"""Intersection over union (IoU) of boxes and of polygons, as the NMS kernels use it.

Either shape is summarised by `FIELDS` numbers, of which a kernel keeps one array each, so that one shape is compared
with a vector of others at a time. No coordinate decides an address or a trip count.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, NamedTuple

from upcreek.backends.cpu.kernels import functions
from upcreek.backends.cpu.kernels.functions import FLOAT64
from upcreek.backends.cpu.kernels.lanes import any_lane, true_lanes
from upcreek.backends.cpu.native.values import Index, Pointer, SimdValue
from upcreek.ops.polygons import NEGLIGIBLE_OVERLAP

_EDGE_LANES = 4
"""Polygons have a multiple of this many corners."""


class Group(NamedTuple):
    """A vector of shapes: their fields, which lanes hold one, and each lane's number among `shapes`."""

    fields: Sequence[SimdValue]
    present: SimdValue
    shapes: Pointer
    numbers: Pointer


@dataclass(frozen=True, eq=False)
class Boxes:
    """A box's fields are its left, top, right, bottom and area."""

    pixel_offset: int

    FIELDS: ClassVar[int] = 5
    coordinates: ClassVar[int] = 4

    def fields(self, box: Pointer) -> list[SimdValue]:
        sides = [box[side] for side in range(4)]
        width, height = sides[2] - sides[0], sides[3] - sides[1]
        area = (width + self.pixel_offset) * (height + self.pixel_offset)
        return [*sides, area.code.select((width < 0) | (height < 0), 0, area)]

    def iou(self, box: Sequence[SimdValue], others: Sequence[SimdValue]) -> SimdValue:
        a, b = [value.splat(others[0].lanes) for value in box], others
        disjoint = (a[0] > b[2]) | (a[1] > b[3]) | (b[0] > a[2]) | (b[1] > a[3])
        width, height = (
            functions.minimum(a[axis + 2], b[axis + 2]) - functions.maximum(a[axis], b[axis]) + self.pixel_offset
            for axis in (0, 1)
        )
        intersection = width * height
        return disjoint.code.select(disjoint, 0, intersection / (a[4] + b[4] - intersection))

    def any_above(self, shape: Pointer, fields: Sequence[SimdValue], others: Group, threshold: SimdValue) -> SimdValue:
        """Whether the IoU with any of the others is above the threshold, or NaN."""
        return any_lane(~(self.iou(fields, others.fields) <= threshold) & others.present)


class _Edges(NamedTuple):
    """From (x0, y0) to (x1, y1), in float64."""

    x0: SimdValue
    y0: SimdValue
    x1: SimdValue
    y1: SimdValue

    def height_at(self, x: SimdValue) -> SimdValue:
        return self.y0 + (x - self.x0) * ((self.y1 - self.y0) / (self.x1 - self.x0))


@dataclass(frozen=True, eq=False)
class Polygons:
    """A polygon's fields are its bounding box. Only those whose bounding boxes meet are compared exactly.

    Between two edges lies an area, over the stretch of x that both span. The intersection is half the sum of those
    areas for all pairs of edges, negated where they run in opposite directions. Unlike clipping, that needs no lists
    of vertices and no branches, and it holds for polygons that are not convex.
    """

    coordinates: int

    FIELDS: ClassVar[int] = 4

    def fields(self, polygon: Pointer) -> list[SimdValue]:
        xs, ys = ([polygon[index] for index in range(axis, self.coordinates, 2)] for axis in (0, 1))
        return [reduce(extreme, axis) for extreme in (functions.minimum, functions.maximum) for axis in (xs, ys)]

    def any_above(self, shape: Pointer, fields: Sequence[SimdValue], others: Group, threshold: SimdValue) -> SimdValue:
        """Whether the IoU with any of the others, of which there is at least one, is above the threshold."""
        k, a, b = shape.code, fields, others.fields
        above = k.variable(~(threshold >= 0))
        for lane in true_lanes((b[0] < a[2]) & (b[1] < a[3]) & (b[2] > a[0]) & (b[3] > a[1]) & others.present):
            with k.when(~above.value):
                other = others.shapes + others.numbers[lane] * self.coordinates
                above.value = self._iou(shape, other).to(threshold.dtype) > threshold
        return above.value

    def _iou(self, a: Pointer, b: Pointer) -> SimdValue:
        k, corners = a.code, self.coordinates // 2
        sums = [k.variable(k.constant(0, FLOAT64, _EDGE_LANES)) for _ in range(3)]
        between, under_a, under_b = sums
        for first in k.range(0, corners, _EDGE_LANES):
            edges_a, edges_b = (self._edges(polygon, first, _EDGE_LANES) for polygon in (a, b))
            for total, edges in ((under_a, edges_a), (under_b, edges_b)):
                total.value += (edges.x1 - edges.x0) * (edges.y0 + edges.y1)
            for corner in k.range(corners):
                between.value += _signed_area_between(self._edges(a, corner, 1), edges_b)
        intersection, area_a, area_b = (functions.absolute(s.value.reduce_lanes(operator.add)) * 0.5 for s in sums)
        union = area_a + area_b - intersection
        iou = intersection / union
        return k.select((union > 0) & (iou > NEGLIGIBLE_OVERLAP), iou, 0)

    def _edges(self, polygon: Pointer, first: Index, lanes: int) -> _Edges:
        points = [polygon + (2 * (first + lane)) % self.coordinates for lane in range(lanes + 1)]
        ends = (points[:-1], points[1:])
        return _Edges(*(polygon.code.vector([p[axis] for p in end]).to(FLOAT64) for end in ends for axis in (0, 1)))


def _signed_area_between(a: _Edges, b: _Edges) -> SimdValue:
    k = a.x0.code
    left = k.index(k.maximum(k.minimum(a.x0, a.x1), k.minimum(b.x0, b.x1)))
    right = k.index(k.minimum(k.maximum(a.x0, a.x1), k.maximum(b.x0, b.x1)))
    first, last = (a.height_at(x) - b.height_at(x) for x in (left, right))
    gaps = functions.absolute(first) + functions.absolute(last)
    # Edges that cross enclose two triangles, and others a trapezoid.
    area = k.select(first * last < 0, (first * first + last * last) / gaps, gaps) * (right - left) * 0.5
    return k.select(left < right, k.select((a.x0 < a.x1) ^ (b.x0 < b.x1), -area, area), 0)
