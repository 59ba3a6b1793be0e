"""What Paddle did in releases, and in ways of saving, that the recorded cases do not come from."""

import numpy as np
import pytest

import upcreek
from tests.support import pir
from tests.support.programs import declare, op, write_model


def run(folder, operation, x, **options):
    inputs = {"x": declare(x.shape, x.dtype)}
    return upcreek.load(write_model(folder, [operation], inputs, ["y"], **options), device="reference").run({"x": x})[0]


@pytest.mark.parametrize(("known", "shape"), [(3, (1,)), (4, ())])
def test_a_development_build_has_scalars_if_its_release_has(tmp_path, known, shape):
    operation = op("slice", {"Input": "x"}, {"Out": "y"}, axes=[0], starts=[1], ends=[2], decrease_axis=[0])
    y = run(tmp_path, operation, np.float32([5, 7]), writer=(0, 0, 0), operator_versions={"set_value": known})
    assert (y.shape, y.item()) == (shape, 7)


@pytest.mark.parametrize(("writer", "total"), [((3, 0, 0), 1), ((3, 1, 0), 2)])
def test_trace_heeds_the_order_of_its_axes_from_3_1(tmp_path, writer, total):
    operation = op("trace", {"Input": "x"}, {"Out": "y"}, offset=1, axis1=1, axis2=0)
    assert run(tmp_path, operation, np.float32([[0, 1], [2, 3]]), writer=writer) == total


@pytest.mark.parametrize(("writer", "pixel"), [((3, 1, 0), 20), ((3, 2, 0), 10)])
def test_grid_sample_rounds_halves_to_even_from_3_2(tmp_path, writer, pixel):
    operation = op("grid_sampler", {"X": "x", "Grid": "centre"}, {"Output": "y"}, mode="nearest")
    weights = {"centre": np.zeros((1, 1, 1, 2), np.float32)}
    assert run(tmp_path, operation, np.float32([[[[10, 20]]]]), weights=weights, writer=writer).item() == pixel


def test_what_tracing_stores_and_paddle_never_reads_changes_nothing(tmp_path):
    x = np.float32([[[[1, 4, 9]]]])
    swish = op("swish", {"X": "x"}, {"Out": "y"}, slope=2.0)
    np.testing.assert_allclose(run(tmp_path / "swish", swish, x, writer=(1, 8, 5)), x / (1 + np.exp(-x)), 1e-6)
    stray = {"pooling_type": "max", "exclusive": True, "ceil_mode": True}
    pool = op("max_pool2d_with_index", {"X": "x"}, {"Out": "y"}, ksize=[1, 2], strides=[1, 2], **stray)
    assert run(tmp_path / "pool", pool, x, writer=(1, 8, 5)).ravel().tolist() == [4]


def test_the_fused_rms_norm_of_paddle_3_0(tmp_path):
    row = pir.tensor([1, 2])
    norm = pir.op("1.rms_norm", [1, 0, 0, 2, 0], {3: row}, epsilon=0.0, begin_norm_axis=1, quant_scale=-1.0)
    operations = [pir.data(1, "x", row), pir.data(2, "scale", pir.tensor([2])), norm, pir.fetch(3)]
    model = upcreek.load(pir.write_model(tmp_path, operations, version=1), device="reference")
    assert model.run({"x": [[2, -2]], "scale": [3, 5]})[0].tolist() == [[3, -5]]


def test_aminmax_of_releases_after_3_3(tmp_path):
    extremes = pir.op("1.aminmax", [1], {2: pir.tensor([-1]), 3: pir.tensor([-1])}, axis=[1], keepdim=False)
    folder = pir.write_model(tmp_path, [pir.data(1, "x"), extremes, pir.fetch(2), pir.fetch(3, 1)])
    assert [y.tolist() for y in upcreek.load(folder, device="reference").run({"x": [[2, 7, -1]]})] == [[-1], [7]]
