"""Operands that a run feeds must not compile a plan for each of their values."""

import numpy as np
import pytest

import upcreek
from tests.support.cases import case_folder, check_outputs, inputs_of, list_cases, recorded_runs
from tests.support.programs import declare, op, write_model

FED = [case for case in list_cases("resizing") if "-fed-" in case]


def plans(model):
    return len(model._plans.plans)


@pytest.mark.parametrize("case", FED)
def test_one_plan_serves_every_scale_and_step(case):
    model = upcreek.load(case_folder(case), device="reference")
    for run in recorded_runs(case):
        check_outputs(model, case, run, case)
    assert plans(model) == 1


@pytest.mark.parametrize("device", ["reference", "cpu"])
@pytest.mark.parametrize(
    ("case", "name", "numbers", "complaint"),
    [
        ("v3-fed-scale-bilinear", "scale", [0, -1, np.nan, np.inf], "a scale must be a positive number"),
        ("v3-fed-scale-bilinear", "scale", [0.01], "would give an image of"),
        ("v3-fed-step-slice", "step", [0], "a step is zero"),
    ],
)
def test_a_bad_scale_or_step_is_refused(device, case, name, numbers, complaint):
    model = upcreek.load(case_folder(f"resizing/{case}"), device=device)
    inputs = inputs_of(recorded_runs(f"resizing/{case}")[0])
    for number in numbers:
        with pytest.raises(upcreek.InputError, match=complaint):
            model.run({**inputs, name: np.full_like(inputs[name], number)})


def test_one_plan_serves_every_size(tmp_path):
    resize = op("bilinear_interp_v2", {"X": "x", "OutSize": "size"}, {"Out": "y"}, align_corners=False, align_mode=0)
    write_model(tmp_path, [resize], {"x": declare([1, 1, -1, -1]), "size": declare([2], "int32")}, ["y"])
    model = upcreek.load(tmp_path, device="reference")
    for size in ([3, 4], [1, 9], [5, 5]):
        (y,) = model.run({"x": np.ones((1, 1, 5, 5), "float32"), "size": np.int32(size)})
        assert list(y.shape[2:]) == size
    assert plans(model) == 1


def test_an_inexact_scale_needs_a_plan_only_for_each_stretch_of_sizes():
    model = upcreek.load(case_folder("resizing/v3-inexact-scale"), device="reference")
    for width in range(80, 400):
        (y,) = model.run({"x": np.ones((1, 1, 2, width), "float32")})
        assert y.shape[3] == int(width * 0.7)
    assert plans(model) < 10
