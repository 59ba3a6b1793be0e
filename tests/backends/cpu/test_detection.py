import numpy as np
import pytest

from tests.support.kernels import Compiled, around, best_isa_quickly, every_isa, sample, spoiled, tensor
from upcreek import InputError
from upcreek.ops import MatrixSuppression, PolygonSuppression, RoiAlign


def suppression(op, coordinates, dtype="float32", **options):
    types = tensor(dtype, "images", "boxes", coordinates), tensor(dtype, "images", "classes", "boxes")
    return Compiled(lambda g, boxes, scores: g.emit_all(op, boxes, scores), *types, **options)


def polygons(images, count, corners):
    """Star-shaped, mostly not convex, and turning either way."""
    random = np.random.default_rng([count, corners])
    angles = (np.arange(corners) + random.random((images, count, corners))) * 2 * np.pi / corners
    points = random.uniform(2, 9, angles.shape) * np.exp(1j * angles * random.choice([-1, 1], (images, count, 1)))
    points += random.uniform(0, 40, (images, count, 2)).view(complex)
    return points.view(float)


def rectangles(images, count):
    starts = np.random.default_rng(count).uniform(0, 30, (images, count, 2))
    return np.concatenate([starts, starts + 2 + 8 * np.abs(sample("float64", images, count, 2))], 2)


@every_isa
def test_polygon_suppression(isa):
    compiled = suppression(PolygonSuppression(-1.0, 60, 0.2), 8, isa=isa)
    for count in [0, *around(2, 16), 90]:
        compiled.check(polygons(2, count, 4), images=2, classes=2, boxes=count)


@pytest.mark.parametrize(("corners", "threshold", "dtype"), [(8, 0.0, "float32"), (12, 0.3, "float64"), (16, -1, "f")])
def test_polygons_of_more_corners(corners, threshold, dtype):
    compiled = suppression(PolygonSuppression(-1.0, None, threshold), 2 * corners, dtype)
    compiled.check(polygons(1, 30, corners), images=1, classes=2, boxes=30)


def test_polygons_that_are_degenerate_or_not_finite():
    compiled = suppression(PolygonSuppression(-1.0, None, 0.21), 8)
    on_a_small_grid = np.random.default_rng(0).integers(0, 4, (1, 60, 8))
    for shapes in (spoiled(polygons(1, 60, 4), 0.05), on_a_small_grid, polygons(1, 60, 4) * 1e36):
        compiled.check(shapes, spoiled(sample("float32", 1, 3, 60), 0.1))


@best_isa_quickly
@pytest.mark.parametrize("sigma", [None, 2.0])
def test_matrix_suppression(isa, sigma):
    compiled = suppression(MatrixSuppression(-0.5, 0.1, 40, 70, sigma, 1), 4, isa=isa)
    for count in [0, *around(2, 16), 150]:
        compiled.check(rectangles(2, count), images=2, classes=3, boxes=count)
    compiled.check(images=0, classes=3, boxes=5)
    compiled.check(images=2, classes=0, boxes=5)


@pytest.mark.parametrize(
    ("top_k", "keep_top_k", "sigma", "dtype"),
    [(None, None, None, "f"), (0, 5, None, "f"), (9, 0, 2, "f"), (50, 9, 2, "d")],
)
def test_matrix_suppression_of_equal_boxes_and_numbers_that_are_not_finite(top_k, keep_top_k, sigma, dtype):
    boxes = np.tile(spoiled(rectangles(2, 40), 0.05), (1, 2, 1))
    compiled = suppression(MatrixSuppression(0.0, -1.0, top_k, keep_top_k, sigma, 0), 4, dtype)
    compiled.check(boxes, spoiled(sample(dtype, 2, 3, 80), 0.1))


def aligning(op, dtype="float32", **options):
    """The feature map is channels-last, so that the kernel reads it where it lies, beside the guard page."""
    types = tensor(dtype, 2, "height", "width", "channels"), tensor(dtype, "regions", 4), tensor("int64", "regions")
    return Compiled(lambda g, x, *regions: g.emit(op, g.transpose(x, [0, 3, 1, 2]), *regions), *types, **options)


@every_isa
def test_roi_align(isa):
    compiled = aligning(RoiAlign((3, 2), 0.5, 0, True), isa=isa)
    assert compiled.kernels[0].title == "roi align"
    for channels in [0, *around(2, 16, 64), 150]:
        compiled.check(None, rectangles(1, 9)[0] - 6, np.arange(9) % 2, height=13, width=11, channels=channels)
    compiled.check(height=2, width=2, channels=3, regions=0)


@pytest.mark.parametrize(
    ("samples", "aligned", "dtype"), [(0, True, "f"), (0, False, "d"), (2, True, "f"), (1, False, "f")]
)
def test_roi_align_of_boxes_that_are_inverted_empty_or_outside(samples, aligned, dtype):
    compiled = aligning(RoiAlign((2, 3), 1.0, samples, aligned), dtype)
    boxes = np.random.default_rng(0).choice([-3000, -1.5, -1, 0, 0.5, 3, 5, 5.5, 7, 4000], (200, 4))
    boxes[:2] = [[1e30, 1e30, 1e30, 1e30], [0, 0, -1e30, -1e30]]
    for height, width in [(1, 1), (5, 7)]:
        compiled.check(None, boxes, np.arange(200) % 2, height=height, width=width, channels=5)


def test_roi_align_refuses_what_is_no_box():
    compiled = aligning(RoiAlign((2, 2), 1.0, 0, True))
    faults = [(side, number, 0) for side in range(4) for number in (np.nan, np.inf, -np.inf)]
    for side, number, image in [*faults, (2, 1e9, 0), (0, 0, 2), (0, 0, -1)]:
        boxes = np.ones((3, 4))
        boxes[1, side] = number
        arrays = compiled.samples(None, boxes, [0, image, 1], height=4, width=4, channels=3)
        for run in (compiled.runner, compiled.reference):
            with pytest.raises(InputError, match="region 1 is not a box"):
                run(arrays)
