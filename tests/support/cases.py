"""Replaying the cases of tests/cases, which were recorded from real Paddle. docs/recording.md gives their format."""

import atexit
import shutil
import tempfile
import zlib
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import upcreek
from tests.support.compare import TOLERANCE, assert_matches, typical
from tests.support.scales import scale_of_variable
from tools import packing
from tools.archives import model_folder
from tools.recording.recipes import from_pixels
from upcreek.backends import DEVICES
from upcreek.formats.paddle.reading import read_program

# The family whose models are large and have to be fetched.
PUBLISHED = "published"


def list_cases(*families):
    """Name as FAMILY/CASE the cases of `families`, by default of all but the published models."""
    families = families or [family for family in packing.families() if family != PUBLISHED]
    return [f"{family}/{name}" for family in families for name in packing.case_names(family)]


def one_in(count, case):
    """Whether a case is in a fixed sample of about one in `count`. Adding other cases does not change that."""
    return zlib.crc32(case.encode()) % count == 0


def slow_but_one_in(count, cases):
    """The cases as parameters of a test, of which only that sample is among the quick tests."""
    return [pytest.param(case, marks=[] if one_in(count, case) else pytest.mark.slow) for case in cases]


def case_folder(case):
    """Return the folder of FAMILY/CASE. Tests share it, so copy it before changing anything."""
    family, name = case.split("/")
    return _unpacked(family) / name


def recorded_runs(case):
    """Return the arrays of each of a case's feeds, by key."""
    runs = []
    for path in sorted(case_folder(case).glob("case*.npz")):
        with np.load(path) as run:
            runs.append(dict(run))
    assert runs, f"{case} has no recordings"
    return runs


def inputs_of(run):
    """Return the inputs of a recorded run as `Model.run` takes them."""
    inputs = {name: from_pixels(pixels) for name, pixels in _under("pixels/", run).items()}
    for name, data in _under("in/", run).items():
        offsets = _offsets(f"lod/{name}/", run)
        inputs[name] = upcreek.Ragged(data, offsets) if offsets else data
    return inputs


def replay(case, *, gradients=True, **options):
    """Load a case with `upcreek.load(..., **options)`, require Paddle's results for each feed, and return the model."""
    model = upcreek.load(_model_files(case), **options)
    for number, run in enumerate(recorded_runs(case)):
        label = f"{case}, feed {number}"
        check_outputs(model, case, run, label)
        if gradients and _under("grad/", run):
            _check_gradients(model, run, label)
    return model


def replay_offloaded(case, device):
    """With every node that the device takes on it. `reference` takes the rest, so that no kernel is compiled."""
    with mock.patch.dict(DEVICES, cpu=DEVICES["reference"]):
        replay(case, device=device, smallest_segment=1)


@cache
def output_scales(case, coarse=()):
    """The `scale` for `assert_matches` of each of a case's outputs."""
    program = read_program(_model_files(case))
    return [scale_of_variable(program, variable.name, coarse=coarse) for _, variable in program.outputs]


def check_outputs(model, case, run, label, *, coarse=()):
    outputs = model.run(inputs_of(run))
    count = len(_under("out/", run))
    assert len(outputs) == count, f"{label}: {len(outputs)} outputs, expected {count}"
    for index, output in enumerate(outputs):
        name = f"{label}: output {index}"
        unordered = index in run.get("unordered", ())
        scale = output_scales(case, coarse)[index]
        assert_matches(output, run[f"out/{index}"], _tolerance(run), scale=scale, label=name, unordered=unordered)
        expected = _offsets(f"outlod/{index}/", run)
        # With dense inputs, an output may carry offsets where Paddle reported none.
        if expected or _under("lod/", run):
            offsets = [list(level) for level in getattr(output, "offsets", [])]
            assert offsets == expected, f"{name} has offsets {offsets}, expected {expected}"


def _check_gradients(model, run, label):
    cotangents = [run.get(f"cot/{index}") for index in range(len(_under("out/", run)))]
    gradients = model.grad(inputs_of(run), cotangents)
    for name, expected in _under("grad/", run).items():
        # A gradient is a sum over every use of an element.
        assert_matches(gradients[name], expected, _tolerance(run), scale=typical, label=f"{label}: gradient of {name}")


@cache
def _model_files(case):
    run = recorded_runs(case)[0]
    return model_folder(str(run["published"])) if "published" in run else case_folder(case)


@cache
def _unpacked(family):
    folder = Path(tempfile.mkdtemp(prefix=f"upcreek-{family}-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    packing.unpack(family, folder)
    return folder


def _under(prefix, run):
    return {key.removeprefix(prefix): value for key, value in run.items() if key.startswith(prefix)}


def _offsets(prefix, run):
    return [run[f"{prefix}{level}"].tolist() for level in range(len(_under(prefix, run)))]


def _tolerance(run):
    return float(run.get("tolerance", TOLERANCE))
