"""Whole plans in the cache: when they are used, when they must not be, and what they share."""

import compileall
import gc
import json
import pickle
import shutil
import tarfile
import weakref
from py_compile import PycInvalidationMode

import numpy as np
import pytest

import upcreek
from tests.support.cases import case_folder, check_outputs, list_cases, recorded_runs
from tests.support.programs import declare, op, write_model
from tests.support.scaler import factor_of, write_scaler
from upcreek import inference
from upcreek.frontends.paddle import registry
from upcreek.frontends.paddle.source import PaddleSource
from upcreek.runtime import cache, release

pytestmark = pytest.mark.usefixtures("empty_cache")
WEIGHTS = np.random.default_rng(0).normal(size=(64, 48)).astype("float32")


@pytest.fixture
def lowerings(monkeypatch):
    """The signatures that are lowered from now on."""
    signatures, lower = [], PaddleSource.lower
    monkeypatch.setattr(
        PaddleSource, "lower", lambda *given, **more: signatures.append(given[1]) or lower(*given, **more)
    )
    return signatures


@pytest.fixture
def dense(tmp_path):
    """A layer that declares 2 rows, and a learned slope after it."""
    operations = [
        op("matmul_v2", {"X": "x", "Y": "w"}, {"Out": "product"}),
        op("elementwise_div", {"X": "product", "Y": "slope"}, {"Out": "y"}, axis=-1),
    ]
    weights = {"w": WEIGHTS, "slope": np.array(1.2345, "float32")}
    return write_model(tmp_path / "dense", operations, {"x": declare([2, 64])}, ["y"], weights)


def check_dense(model, rows):
    np.testing.assert_allclose(model.run(np.eye(rows, 64))[0], WEIGHTS[:rows] / 1.2345, rtol=1e-6)


def constants_of(plan):
    return [array for step in plan.executor.steps for array in step.run.artifact.relocations.constants.values()]


def test_a_warm_start_imports_no_reader_and_no_compiler(digits, python):
    script = """
        import sys, numpy, upcreek
        print(upcreek.load(sys.argv[1]).run(numpy.ones((1, 1, 28, 28)))[0].tolist())
        print(*sys.modules)
    """
    (cold, _), (warm, modules) = (python(script, digits).communicate()[0].splitlines() for _ in range(2))
    assert warm == cold
    heavy = (
        "upcreek.ops",
        "upcreek.passes",
        "upcreek.formats.paddle",
        "upcreek.backends.cpu.kernel",
        "google.protobuf",
    )
    assert not [name for name in modules.split() if name.startswith(heavy)]


@pytest.mark.parametrize("case", list_cases("control", "detection", "sequences", "lite")[::11])
def test_a_second_load_lowers_nothing_and_matches_paddle(case, lowerings):
    explanations = []
    for threads in (1, 3):
        lowerings.clear()
        model = upcreek.load(case_folder(case), threads=threads)
        for run in recorded_runs(case):
            check_outputs(model, case, run, case)
        explanations.append((model.inputs, model.outputs))
    assert not lowerings
    assert explanations[0] == explanations[1]


def test_element_types_are_numpys_own(dense):
    for model in (upcreek.load(dense), upcreek.load(dense)):
        assert model.inputs[0].dtype is model.outputs[0].dtype is np.dtype("float32")


def test_a_graph_over_the_limit_is_not_even_hashed(dense, monkeypatch):
    monkeypatch.setenv("UPCREEK_MAX_GRAPH_BYTES", "5")
    monkeypatch.setattr("upcreek.engine.opening.stream", None)
    with pytest.raises(upcreek.ModelError, match="UPCREEK_MAX_GRAPH_BYTES"):
        upcreek.load(dense)


def test_a_release_that_changes_under_a_process_is_not_trusted(monkeypatch):
    usual = release._release.__wrapped__()
    monkeypatch.setattr(release, "_IMPORTED_AT", 0)
    assert len({usual, release._release.__wrapped__(), release._release.__wrapped__()}) == 3
    assert not cache.write("entry", b"code")


def test_plans_of_later_sizes_are_kept_too(dense, lowerings):
    for _ in range(2):
        check_dense(upcreek.load(dense), 5)
    assert [signature["x"].shape for signature in lowerings] == [(2, 64), (None, 64)]


def test_an_archive_and_paddles_interface_find_the_same_plan(dense, lowerings, tmp_path):
    upcreek.load(dense)
    with tarfile.open(tmp_path / "dense.tar", "w") as archive:
        archive.add(dense, "dense")
    check_dense(upcreek.load(tmp_path / "dense.tar"), 2)
    inference.create_predictor(inference.Config(dense / "inference.pdmodel", dense / "inference.pdiparams"))
    assert len(lowerings) == 1


@pytest.mark.parametrize("combined", [True, False])
def test_other_weights_of_the_same_size_are_noticed(tmp_path, combined):
    for factor in (3, 5, 3):
        assert factor_of(upcreek.load(write_scaler(tmp_path / "model", factor, combined=combined))) == factor


def test_a_model_outlives_its_files_and_the_cache(dense):
    upcreek.load(dense)
    model = upcreek.load(dense)
    for file in dense.iterdir():
        file.write_bytes(bytes(file.stat().st_size))
    shutil.rmtree(cache.root(), ignore_errors=True)
    check_dense(model, 7)
    check_dense(pickle.loads(pickle.dumps(model)), 2)
    assert model.grad(np.eye(2, 64), [np.ones((2, 48))])["x"].shape == (2, 64)


@pytest.mark.parametrize("kind", ["model", "plan", "constants"])
@pytest.mark.parametrize("damage", ["flipped", "emptied", "removed"])
def test_a_damaged_entry_is_rebuilt(dense, lowerings, kind, damage):
    upcreek.load(dense)
    (entry,) = cache.folder().glob(f"{kind}-*")
    content = bytearray(entry.read_bytes())
    content[len(content) // 2] ^= 1
    entry.unlink()
    if damage != "removed":
        entry.write_bytes(content if damage == "flipped" else b"")
        entry.chmod(0o600)
    check_dense(upcreek.load(dense), 2)
    assert cache.read(entry.stem)
    lowerings.clear()
    check_dense(upcreek.load(dense), 2)
    assert not lowerings


def test_a_readers_warning_is_repeated(tmp_path):
    graph = shutil.copytree(case_folder("basics/v3-raw-pir-cumsum"), tmp_path / "model") / "inference.json"
    document = json.loads(graph.read_bytes())
    document["base_code"]["version"] = 99
    graph.write_text(json.dumps(document))
    for _ in range(2):
        with pytest.warns(UserWarning, match="PIR version 99"):
            upcreek.load(graph)


def test_limits_are_those_of_the_process_that_loads(counter, monkeypatch):
    assert upcreek.load(counter).run({"x": [0], "end": [9]})[0] == 9
    monkeypatch.setenv("UPCREEK_MAX_LOOP_TRIPS", "5")
    with pytest.raises(upcreek.InputError, match="over the limit of 5"):
        upcreek.load(counter).run({"x": [0], "end": [9]})
    monkeypatch.setenv("UPCREEK_MAX_GRAPH_BYTES", "5")
    with pytest.raises(upcreek.ModelError, match="UPCREEK_MAX_GRAPH_BYTES"):
        upcreek.load(counter)


def test_an_operator_that_the_user_replaces_is_never_cached(tmp_path, monkeypatch):
    folder = write_model(tmp_path / "relu", [op("relu", {"X": "x"}, {"Out": "y"})], {"x": declare([1])}, ["y"])
    upcreek.load(folder)
    earlier = upcreek.load(folder)
    with monkeypatch.context() as patch:
        patch.setattr(registry, "custom", {})
        upcreek.extend.operator("relu")(lambda x: -x)
        assert upcreek.load(folder).run([2.0])[0] == -2
        assert earlier.run([2.0, 3.0])[0].tolist() == [2, 3]
    assert upcreek.load(folder).run([2.0])[0] == 2


def test_options_that_move_nodes_have_their_own_plans(dense):
    assert "on reference" not in upcreek.load(dense).explain()
    assert "on reference" in upcreek.load(dense, exclude=["elementwise_div"]).explain()


def test_the_weights_of_a_model_in_memory_never_reach_the_disk(dense, tmp_path, monkeypatch):
    stored = pickle.dumps(upcreek.load(dense, device="cpu"))
    monkeypatch.setenv(cache.SETTING, str(tmp_path / "other"))
    check_dense(pickle.loads(stored), 5)
    config, files = (
        inference.Config(),
        [(dense / f"inference.{kind}").read_bytes() for kind in ("pdmodel", "pdiparams")],
    )
    config.set_model_buffer(*(part for file in files for part in (file, len(file))))
    inference.create_predictor(config).run([np.eye(3, 64, dtype="float32")])
    written = b"".join(path.read_bytes() for path in cache.folder().iterdir())
    assert written
    assert not [number for number in (*WEIGHTS[:, 0], np.float32(1.2345)) if number.tobytes() in written]


@pytest.mark.parametrize("source", ["cold", "warm", "pickle"])
def test_plans_share_their_weights_and_a_dropped_model_frees_them_at_once(dense, source):
    opened = {"cold": lambda: upcreek.load(dense), "warm": lambda: upcreek.load(dense) and upcreek.load(dense)}
    gc.disable()
    try:
        model = opened.get(source, lambda: pickle.loads(pickle.dumps(upcreek.load(dense))))()
        check_dense(model, 5)
        first, second = (max(constants_of(plan), key=np.size) for plan in model._plans.plans)
        assert first is second and not first.flags.writeable
        references = [weakref.ref(thing) for thing in (model, model._source, first)]
        del model, first, second
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("case", list_cases("architectures", "control", "recurrent")[::9])
def test_no_cycle_holds_an_array(case, device):
    upcreek.load(case_folder(case), device=device, threads=1)  # for what is made once in a process
    shutil.rmtree(cache.root() / "entries", ignore_errors=True)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        check_outputs(upcreek.load(case_folder(case), device=device, threads=1), case, recorded_runs(case)[0], case)
        gc.collect()
        held = [item for cyclic in gc.garbage for item in gc.get_referents(cyclic) if isinstance(item, np.ndarray)]
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert not held


@pytest.mark.parametrize("build", ["source", "sourceless", "zip"])
def test_any_change_to_the_release_changes_every_key(tmp_path, python, build):
    script = """
        import sys
        sys.path.insert(0, sys.argv[1])
        from upcreek.runtime import release
        assert release.__file__.startswith(sys.argv[1])
        print(release.cache_key())
    """
    keys = []
    for edit in ("", "ONE = 1"):
        package = tmp_path / f"site{len(edit)}" / "upcreek"
        (package / "runtime").mkdir(parents=True)
        shutil.copy(release.__file__, package / "runtime")
        for name, text in {"__init__.py": "", "runtime/__init__.py": "", "far_from_the_kernels.py": edit}.items():
            (package / name).write_text(text)
        if build == "sourceless":
            compileall.compile_dir(
                package, quiet=1, legacy=True, ddir="", invalidation_mode=PycInvalidationMode.UNCHECKED_HASH
            )
            for source in package.rglob("*.py"):
                source.unlink()
        site = shutil.make_archive(str(package.parent), "zip", package.parent) if build == "zip" else package.parent
        keys.append(python(script, site).communicate()[0])
    assert all(keys) and keys[0] != keys[1]


def test_a_frozen_program_is_its_own_release(tmp_path, monkeypatch):
    monkeypatch.setattr(release, "_PACKAGE", str(tmp_path / "absent"))
    monkeypatch.setattr("sys.executable", str(tmp_path / "program"))
    monkeypatch.setattr(release, "_IMPORTED_AT", float("inf"))
    digests = set()
    for content in (b"one", b"two", b"one"):
        (tmp_path / "program").write_bytes(content)
        digests.add(release._release.__wrapped__())
    assert len(digests) == 2
