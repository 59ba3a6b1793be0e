"""Whole models as one engine each, built with no GPU."""

import numpy as np
import pytest
from typer.testing import CliRunner

import upcreek
from tests.support.cases import inputs_of, recorded_runs
from tests.support.compare import assert_matches, typical
from tests.support.graphs import normal
from tests.support.models import PPOCR, model_folder
from tests.support.programs import declare, op, write_model
from upcreek import InputError, UnsupportedError
from upcreek.cli import app

pytestmark = pytest.mark.slow

RANGES = {
    "ppocrv4_det": ((1, 3, 32, 32), (1, 3, 640, 640), (4, 3, 1600, 1600)),
    "ppocrv4_rec": ((1, 3, 48, 16), (6, 3, 48, 320), (32, 3, 48, 3200)),
    "ppocr_cls": ((1, 3, 48, 32), (6, 3, 48, 192), (32, 3, 48, 320)),
}


@pytest.mark.parametrize("name", PPOCR)
def test_ppocr_matches_paddle(mock, tmp_path, name):
    file = tmp_path / "model.engine"
    upcreek.load(model_folder(name), device="reference").export(file, shapes={"x": RANGES[name]})
    assert [built.profile for built in mock.builds] == [{"x": list(RANGES[name])}]
    for run in recorded_runs(PPOCR[name]):
        (output,) = mock.run_file(file, inputs_of(run)).values()
        assert_matches(output, run["out/0"], float(run.get("tolerance", 1e-4)))


@pytest.fixture
def text_cnn(tmp_path):
    operations = [
        op("lookup_table", {"Ids": "words", "W": "table"}, {"Out": "rows"}),
        op("sequence_conv", {"X": "rows", "Filter": "filter"}, {"Out": "mixed"}, contextLength=3, contextStart=-1),
        op("sequence_pool", {"X": "mixed"}, {"Out": "y"}, pooltype="MAX"),
    ]
    weights = {"table": normal(10, 4), "filter": normal(12, 5)}
    return write_model(tmp_path / "text", operations, {"words": declare([-1, 1], "int64", 1)}, ["y"], weights)


def test_a_ragged_model_takes_offsets_and_reports_bad_data(mock, text_cnn, tmp_path):
    model, file = upcreek.load(text_cnn, device="reference"), tmp_path / "text.engine"
    model.export(file, shapes={"words": ((1, 1), (20, 1), (99, 1))})
    words, offsets = np.arange(9)[:, None], np.array([0, 4, 4, 5, 9])
    outputs = mock.run_file(file, {"words": words, "words.offsets0": offsets})
    assert_matches(outputs["y"], model.run(upcreek.Ragged(words, [offsets]))[0], scale=typical)
    assert outputs["upcreek.fault"] == 0
    assert mock.run_file(file, {"words": words + 5, "words.offsets0": offsets})["upcreek.fault"] > 0


def test_the_command(mock, text_cnn, tmp_path):
    shapes = ["--shape", "words=1x1,20x1,99x1", "--shape", "words.offsets0=3"]
    result = CliRunner().invoke(app, ["export", str(text_cnn), str(tmp_path / "m.engine"), *shapes, "--precision=fp16"])
    assert result.exit_code == 0, result.output
    built = mock.plans[(tmp_path / "m.engine").read_bytes()]
    assert built.profile == {"words": [(1, 1), (20, 1), (99, 1)], "words.offsets0": [(3,)] * 3}
    assert np.float16 in [dtype for dtype, _ in built.evaluator.types.values()]


def test_refusals_write_nothing(text_cnn, tmp_path):
    with pytest.raises(InputError, match=r"shapes=\{'words'"):
        upcreek.load(text_cnn, device="reference").export(tmp_path / "m.engine")
    doubles = write_model(
        tmp_path / "doubles", [op("exp", {"X": "x"}, {"Out": "y"})], {"x": declare([2], "float64")}, ["y"]
    )
    with pytest.raises(UnsupportedError, match=r"exp \(y\), as TensorRT does not compute in float64"):
        upcreek.load(doubles, device="reference").export(tmp_path / "m.engine")
    assert not (tmp_path / "m.engine").exists()
