import numpy as np
import pytest

from tests.support.kernels import Compiled, around, best_isa_quickly, every_isa, floats, sample, tensor
from upcreek.ops import NonMaxSuppression, Sort


def top(dtype, descending, **options):
    """Sorts rows, and keeps as many elements as a second input has."""

    def build(g, x, wanted):
        return g.emit_all(Sort(1, wanted.size, descending), x)

    compiled = Compiled(build, tensor(dtype, "rows", "length"), tensor("bool", "wanted"), **options)
    return lambda x, count: compiled.check(x, np.zeros(count, bool), tolerance=0)


@every_isa
@pytest.mark.parametrize("descending", [False, True])
def test_sort_keeps_any_number(isa, descending):
    check = top("float32", descending, isa=isa)
    for length in [0, *around(2, 16, 48), 300, 3000]:
        x = sample("float32", 6, length)
        x[1], x[2], x[3], x[4] = np.sort(x[1]), -np.sort(x[2]), x[3].round(), 1
        x[5] = np.resize([np.nan, 0.0, -np.inf, -0.0, -np.nan, np.inf, 1e-45, -1e-45], length)
        for count in {0, 1, 5, 19, 20, 21, length // 3, length}:
            check(x, min(count, length))
    check(sample("float32", 0, 5), 2)


@best_isa_quickly
@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int32", "int64", "float64"])
def test_sort_of_each_type(isa, descending, dtype):
    check, x = top(dtype, descending, isa=isa), sample(dtype, 3, 211)
    if x.dtype.kind in "iu":
        x[1, ::3], x[1, 1::3] = np.iinfo(dtype).min, np.iinfo(dtype).max
    for count in (1, 30, 211):
        check(x, count)


@pytest.mark.parametrize("axis", range(3))
def test_sort_along_any_axis(axis):
    Compiled(lambda g, x: g.emit_all(Sort(axis, 3, True), x), floats(5, "n", 7)).check(n=20)


def detections(images, classes, count, dtype="float32"):
    """Boxes on a coarse grid and scores in few steps, so that ties and overlaps just at a threshold are common."""
    random = np.random.default_rng(count)
    corners = random.integers(0, 24, (images, count, 2))
    boxes = np.concatenate([corners, corners + random.integers(-1, 9, corners.shape)], -1)
    return boxes.astype(dtype), (random.integers(0, 40, (images, classes, count)) / 40).astype(dtype)


def suppression(op, dtype="float32", **options):
    types = tensor(dtype, "images", "boxes", 4), tensor(dtype, "images", "classes", "boxes")
    return Compiled(lambda g, *inputs: g.emit(op, *inputs), *types, **options)


@every_isa
@pytest.mark.parametrize("limits", [(0.25, None, 0.5, 1.0, 0), (-1.0, 30, 0.75, 0.9, 1)])
def test_suppression(isa, limits):
    compiled = suppression(NonMaxSuppression(*limits), isa=isa)
    for shape in [(0, 2, 5), (2, 0, 5), *((2, 2, count) for count in [0, *around(2, 16)]), (2, 3, 200)]:
        compiled.check(*detections(*shape))


@best_isa_quickly
@pytest.mark.parametrize("classes", ["classes", 1, 3, 21])
def test_suppression_reads_scores_where_they_lie(isa, classes):
    def build(g, boxes, scores):
        return g.emit(NonMaxSuppression(-0.5, 40, 0.5), boxes, g.transpose(scores, [0, 2, 1]))

    compiled = Compiled(build, floats("images", "boxes", 4), floats("images", "boxes", classes), isa=isa)
    assert compiled.kernels[0].title == "threshold scores"
    for count in [0, *around(2, 16), 40] if classes == "classes" else [classes]:
        boxes, scores = detections(2, count, 70)
        compiled.check(boxes, scores.transpose(0, 2, 1) - 1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("top_k", [0, 1, 50])
def test_suppression_of_numbers_that_are_not_finite(dtype, top_k):
    boxes, scores = detections(1, 4, 150, dtype)
    boxes[0, ::7, 1], boxes[0, ::11, 2], scores[0, :, ::5], scores[0, :, ::9] = np.nan, np.inf, np.nan, np.inf
    suppression(NonMaxSuppression(0.1, top_k, 0.3), dtype).check(boxes, scores)
