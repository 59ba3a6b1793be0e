"""Whole models on `litert`, its delegates, and .tflite files."""

import ctypes
import gc
import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

import upcreek
from tests.support.cases import case_folder, inputs_of, list_cases, recorded_runs, replay, replay_offloaded
from tests.support.compare import assert_matches, typical
from tests.support.graphs import normal
from tests.support.models import PPOCR, model_folder
from tests.support.programs import declare, op, write_model
from tests.support.self_check import check_device
from tests.support.tflite import builtins, in_litert
from upcreek.backends.litert import executable
from upcreek.backends.litert.writer import Template

CORE = [case for case in list_cases("conformance-core") if "float64" not in case]
OTHERS = [case for case in list_cases() if case not in CORE]
SHAPES = {
    "ppocrv4_det": [(1, 3, 32, 32), (2, 3, 64, 96), (2, 3, 160, 128)],
    "ppocrv4_rec": [(1, 3, 48, 17), (1, 3, 48, 100), (3, 3, 48, 333)],
    "ppocr_cls": [(1, 3, 48, 64), (2, 3, 48, 192), (3, 3, 48, 200)],
}


@pytest.fixture
def network(tmp_path):
    operations = [
        op("conv2d", {"Input": "x", "Filter": "w"}, {"Output": "a"}, strides=[2, 2], paddings=[1, 1]),
        op("relu", {"X": "a"}, {"Out": "b"}),
        op("flatten", {"X": "b"}, {"Out": "y"}, axis=2),
    ]
    return write_model(
        tmp_path / "model", operations, {"x": declare([-1, 3, -1, -1])}, ["y"], {"w": normal(4, 3, 3, 3)}
    )


def assert_agrees(run, folder, *shapes, tolerance=1e-4):
    reference = upcreek.load(folder, device="reference")
    for shape in shapes:
        assert_matches(run(normal(*shape))[0], reference.run(normal(*shape))[0], tolerance, scale=typical)


@pytest.mark.parametrize("case", [*CORE[::2], *(pytest.param(case, marks=pytest.mark.slow) for case in CORE[1::2])])
def test_a_core_case_runs_wholly_on_litert(case):
    replay(case, device="litert", fallback=False)


@pytest.mark.slow
@pytest.mark.parametrize("case", OTHERS[::3])
def test_any_other_case_is_right_with_all_that_litert_takes(case):
    replay_offloaded(case, "litert")


@pytest.mark.parametrize("name", PPOCR)
def test_ppocr_runs_wholly_on_litert(name):
    replay(PPOCR[name], device="litert", fallback=False)


def test_what_litert_declines_falls_back_with_a_reason():
    folder = case_folder("conformance-core/v3-cumsum-float64")
    assert "declined by litert: it does not compute in float64" in upcreek.load(folder, device="litert").explain()
    with pytest.raises(upcreek.UnsupportedError, match=r"cumsum.*float64"):
        upcreek.load(folder, device="litert", fallback=False)


def test_a_new_shape_is_not_translated_again_and_a_recent_one_costs_nothing(network, monkeypatch):
    model, fill, filled = upcreek.load(network, device="litert", fallback=False), Template.fill, []
    monkeypatch.setattr(executable, "translate", lambda _: pytest.fail("the partition was translated again"))
    monkeypatch.setattr(Template, "fill", lambda *arguments: filled.append(1) or fill(*arguments))
    shapes = [(1, 3, 5, width) for width in range(1, 13)]
    assert_agrees(model.run, network, *shapes, *shapes[-3:])
    assert len(filled) == 12
    assert_agrees(model.run, network, shapes[0])
    assert len(filled) == 13


def test_threads_share_a_model_and_own_their_outputs(network):
    model = upcreek.load(network, device="litert")
    images = [normal(1, 3, 6, 6 + i % 2) * i for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(model.run, images))
    for image, (result,) in zip(images, results):
        np.testing.assert_array_equal(result, model.run(image)[0])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="the system has no fork")
def test_a_forked_child_runs_a_model_that_its_parent_has_run(network):
    model = upcreek.load(network, device="litert", threads=2)
    assert_agrees(model.run, network, (1, 3, 64, 64))

    def run_and_drop():
        nonlocal model
        assert_agrees(model.run, network, (1, 3, 64, 64))
        model = None
        gc.collect()

    child = multiprocessing.get_context("fork").Process(target=run_and_drop)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_without_litert_the_device_says_what_to_install(network, monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    with pytest.raises(upcreek.DeviceError, match=r"pip install 'upcreek\[litert\]'"):
        upcreek.load(network, device="litert")


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"device": "litert:1"}, upcreek.DeviceError, "no device 'litert:1'"),
        ({"precision": "fp16"}, upcreek.UnsupportedError, "fp32, not fp16"),
        ({"delegate": "./libabsent.so"}, upcreek.DeviceError, "libabsent.so' cannot be loaded as a LiteRT delegate"),
        ({"delegate": 7}, upcreek.InputError, "path of a library"),
        ({"delegate": "libnpu.so", "device": "cpu"}, upcreek.UnsupportedError, "cpu takes no delegate"),
    ],
)
def test_a_bad_option(network, options, error, message):
    with pytest.raises(error, match=message):
        upcreek.load(network, **{"device": "litert", **options})


# Delegates


@pytest.fixture
def delegate(monkeypatch):
    """In the place of a vendor's library, a `TfLiteDelegate` that claims no node and notes each model that it sees."""
    seen = SimpleNamespace(loads=[], models=0, status=0)

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    def prepare(context, delegate):
        seen.models += 1
        return seen.status

    def load_delegate(library, settings):
        seen.loads.append((library, settings))
        fields = (ctypes.c_void_p * 16)(None, ctypes.cast(prepare, ctypes.c_void_p))
        return SimpleNamespace(_get_native_delegate_pointer=lambda: ctypes.addressof(fields))

    monkeypatch.setattr(litert, "load_delegate", load_delegate)
    monkeypatch.setattr("upcreek.backends.litert.ctypes", SimpleNamespace(CDLL=str))
    return seen


def test_a_delegate_is_offered_each_shape_and_outlasts_pickling(network, delegate):
    model = pickle.loads(pickle.dumps(upcreek.load(network, device="litert", delegate=("libnpu.so", {"cores": 2}))))
    assert_agrees(model.run, network, (1, 3, 5, 5), (2, 3, 8, 6), (1, 3, 5, 5))
    assert delegate.models == 2
    assert all(load == ("libnpu.so", {"cores": "2"}) for load in delegate.loads)


def test_a_delegate_that_fails_is_an_error(network, delegate):
    delegate.status = 1
    with pytest.raises(upcreek.DeviceError, match=r"LiteRT failed on inputs of \[\[1, 3, 5, 5\]\]"):
        upcreek.load(network, device="litert", delegate="libnpu.so").run(normal(1, 3, 5, 5))


# Files


def with_offsets(items):
    return [part for item in items for part in (np.asarray(item), *map(np.int64, getattr(item, "offsets", [])))]


def exported(folder, tmp_path, **options):
    upcreek.load(folder, device="reference").export(tmp_path / "model.tflite", **options)
    return (tmp_path / "model.tflite").read_bytes()


@pytest.mark.parametrize("case", [*CORE[::4], *(pytest.param(case, marks=pytest.mark.slow) for case in OTHERS[1::3])])
def test_a_case_as_a_file_is_right_or_refused(case, tmp_path):
    model, runs = upcreek.load(case_folder(case), device="reference"), recorded_runs(case)
    try:
        run = in_litert(exported(case_folder(case), tmp_path, example=inputs_of(runs[0])))
    except upcreek.UnsupportedError as error:
        assert case not in CORE or "serve as axes" in str(error)
        return
    for recorded in runs:
        inputs = inputs_of(recorded)
        actual = run(*with_offsets(inputs[info.name] for info in model.inputs))
        for pair in zip(actual, with_offsets(model.run(inputs)), strict=True):
            assert_matches(*pair, float(recorded.get("tolerance", 1e-4)), scale=typical)


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.slow] * (n != "ppocr_cls")) for n in SHAPES])
def test_ppocr_as_one_file_for_a_range_of_shapes(name, tmp_path):
    run = in_litert(exported(model_folder(name), tmp_path, shapes={"x": SHAPES[name]}))
    assert_agrees(run, model_folder(name), *SHAPES[name], SHAPES[name][0], tolerance=1e-3)


def test_one_shape_gives_a_file_that_computes_no_size(network, tmp_path):
    content = exported(network, tmp_path, shapes={"x": (1, 3, 8, 6)})
    assert builtins(content) == ["TRANSPOSE", "PAD", "CONV_2D", "RESHAPE", "TRANSPOSE"]
    signature = litert.Interpreter(model_content=content).get_signature_runner()
    assert_agrees(lambda x: [signature(x=x)["y"]], network, (1, 3, 8, 6))


def test_a_range_leaves_free_only_what_varies_and_starts_at_its_usual_shape(network, tmp_path):
    content = exported(network, tmp_path, shapes={"x": [(1, 3, 8, 4), (2, 3, 8, 6), (4, 3, 8, 20)]})
    (x,) = litert.Interpreter(model_content=content).get_input_details()
    assert (x["name"], list(x["shape"]), list(x["shape_signature"])) == ("x", [2, 3, 8, 6], [-1, 3, 8, -1])


def test_an_export_names_all_that_litert_lacks_and_writes_nothing(tmp_path):
    operations = [op("acosh", {"X": "x"}, {"Out": "a"}), op("asinh", {"X": "a"}, {"Out": "y"})]
    with pytest.raises(upcreek.UnsupportedError, match=r"LiteRT cannot express acosh.*; asinh"):
        exported(write_model(tmp_path / "model", operations, {"x": declare([2])}, ["y"]), tmp_path)
    assert not (tmp_path / "model.tflite").exists()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_a_random_graph(seed):
    check_device(seed, "litert")
