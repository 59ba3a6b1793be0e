import multiprocessing
import pickle
import pickletools
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

import upcreek
from tests.support.cases import case_folder, inputs_of, list_cases, recorded_runs
from tests.support.programs import declare, op, write_model
from tests.support.scaler import factor_of, write_scaler
from upcreek.formats.paddle.reading import read_program
from upcreek.frontends.paddle import registry


def restore(state):
    model = upcreek.Model.__new__(upcreek.Model)
    model.__setstate__(state)
    return model


@pytest.mark.parametrize("combined", [True, False])
def test_it_needs_no_files(tmp_path, combined):
    model = upcreek.load(write_scaler(tmp_path / "模型", 3, combined=combined))
    shutil.rmtree(tmp_path / "模型")
    twice = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))
    assert factor_of(twice) == 3
    assert (twice.inputs, twice.outputs, repr(twice)) == (model.inputs, model.outputs, repr(model))


def test_every_format_keeps_its_very_bytes():
    examples = {}
    for case in list_cases("conformance-core", "conformance-reports", "basics"):
        program = read_program(case_folder(case))
        examples.setdefault((program.format, program.format_version, bool(program.weights)), case)
    assert {key[0] for key in examples} == {"ProgramDesc", "PIR", "Lite"}
    for case in examples.values():
        model, feed = upcreek.load(case_folder(case), device="reference"), inputs_of(recorded_runs(case)[0])
        state = model.__getstate__()
        weights = state["weights"].values() if isinstance(state["weights"], dict) else [state["weights"]]
        assert {state["graph"], *weights} - {b""} <= {file.read_bytes() for file in case_folder(case).iterdir()}
        for copied, original in zip(restore(state).run(feed), model.run(feed), strict=True):
            np.testing.assert_array_equal(copied, original)


def test_it_names_only_the_public_class(tmp_path):
    stream = pickletools.genops(pickle.dumps(upcreek.load(write_scaler(tmp_path)), protocol=3))
    assert [argument for code, argument, _ in stream if code.name == "GLOBAL"] == ["upcreek Model"]


def test_version_1_stays_readable(tmp_path):
    folder = write_scaler(tmp_path, 5)
    state = {
        "version": 1,
        "path": "gone/inference.pdmodel",
        "graph": (folder / "inference.pdmodel").read_bytes(),
        "weights": (folder / "inference.pdiparams").read_bytes(),
        "options": {"device": "reference:0", "threads": 3, "precision": "fp32", "fallback": False},
        "python": "cpython-310",
        "operators": {},
    }
    model = restore(state)
    assert factor_of(model) == 5 and "on reference" in repr(model)
    assert model.__getstate__()["options"] == state["options"]


def test_a_newer_version_is_refused():
    with pytest.raises(upcreek.UnsupportedError, match="pickled by a newer upcreek, in format 3"):
        restore({"version": 3})


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", sorted({"spawn", "fork"} & set(multiprocessing.get_all_start_methods())))
def test_pools(tmp_path, method):
    model = upcreek.load(write_scaler(tmp_path / "model"), threads=2)
    shutil.rmtree(tmp_path / "model")
    batches = [np.full(1 << 18, number, np.float32) for number in range(3)]
    model.run(batches[0])  # a forked child has none of the threads that this starts
    with multiprocessing.get_context(method).Pool(2) as pool:
        results = pool.map_async(model.run, batches).get(120)
    assert [set(y.tolist()) for (y,) in results] == [{1}, {3}, {5}]


@pytest.fixture
def custom(tmp_path):
    """Load a model of the operator `repeat`, defined by a function."""

    def load(function):
        upcreek.extend.operator("repeat", shape=lambda x: (2 * x[0],))(function)
        return upcreek.load(write_model(tmp_path, [op("repeat", {"X": "x"}, {"Out": "y"})], {"x": declare([-1])}, "y"))

    yield load
    forget()


def forget():
    registry.custom.clear()


def test_custom_operators_travel_to_a_new_process(custom):
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).run([1, 2])[0].tolist())"
    stored = pickle.dumps(custom(lambda x: np.repeat(x, 2)))
    result = subprocess.run([sys.executable, "-c", script], input=stored, capture_output=True)
    assert result.stdout.strip() == b"[1.0, 1.0, 2.0, 2.0]", result.stderr


def test_the_definition_is_the_one_that_the_model_was_loaded_with(custom):
    model = custom(lambda x: np.repeat(x, 2))
    custom(lambda x: np.tile(x, 2))
    assert pickle.loads(pickle.dumps(model)).run([1, 2])[0].tolist() == [1, 1, 2, 2]


def test_another_pythons_bytecode_is_never_loaded(custom):
    state = custom(lambda x: np.repeat(x, 2)).__getstate__() | {"python": "cpython-27"}
    forget()
    with pytest.raises(upcreek.ModelError, match=r"'repeat' cannot be restored .*cpython-27.*register it"):
        restore(state)
    custom(lambda x: np.tile(x, 2))
    assert restore(state).run([1, 2])[0].tolist() == [1, 2, 1, 2]


def test_an_operator_that_cannot_be_pickled(custom):
    lock = threading.Lock()
    with pytest.raises(upcreek.UnsupportedError, match="'repeat' cannot be pickled"):
        pickle.dumps(custom(lambda x: lock and np.repeat(x, 2)))
