"""Finding and reading ONNX files, which are as untrusted as any others."""

import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import upcreek
from tests.support.onnx_models import onnx_model, write_onnx, write_onnx_scaler
from tests.support.scaler import factor_of, write_scaler
from upcreek import ModelError, UnsupportedError


def relocate(file, location, **more):
    """Point all the external data of a model elsewhere."""
    model = onnx.load(file, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = {"location": str(location), **more}.get(entry.key, entry.value)
    file.write_bytes(model.SerializeToString())
    return file


@pytest.mark.parametrize("place", ["模型/net.onnx", "模型", "模型/net"])
def test_a_file_its_folder_and_its_prefix(tmp_path, place):
    write_onnx_scaler(tmp_path / "模型/net.onnx", 3)
    assert factor_of(upcreek.load(tmp_path / place)) == 3


def test_a_file_is_known_by_its_content(tmp_path):
    assert factor_of(upcreek.load(write_onnx_scaler(tmp_path / "weights.bin", 3))) == 3


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_with_external_data(tmp_path, kind):
    write_onnx_scaler(tmp_path / "packed/det/model.onnx", 4, external="model.onnx.data")
    assert factor_of(upcreek.load(shutil.make_archive(tmp_path / "det", kind, tmp_path / "packed"))) == 4


def test_a_folder_with_both_formats_means_paddles(tmp_path):
    copy = write_onnx_scaler(write_scaler(tmp_path, 2) / "inference.onnx", 5)
    assert [factor_of(upcreek.load(place)) for place in (tmp_path, copy)] == [2, 5]


def test_variants_of_model_onnx_are_passed_over(tmp_path):
    write_onnx_scaler(tmp_path / "onnx/model.onnx", 2)
    write_onnx_scaler(tmp_path / "onnx/model_int8.onnx", 3)
    assert factor_of(upcreek.load(tmp_path)) == 2


def test_several_models_are_listed(tmp_path):
    for name in ("det", "rec"):
        write_onnx_scaler(tmp_path / f"{name}.onnx")
    with pytest.raises(ModelError, match=r"several models: det\.onnx, rec\.onnx"):
        upcreek.load(tmp_path)


def test_metadata(tmp_path):
    notes = {"character": "甲\n乙\n \n", "": "x"}
    file = write_onnx_scaler(tmp_path / "m.onnx", metadata=notes)
    assert upcreek.load(file).metadata == upcreek.load(file).metadata == notes
    assert upcreek.load(write_scaler(tmp_path / "paddle")).metadata == {}


@pytest.mark.parametrize("external", [None, "weights/all.data"])
def test_a_warm_start_does_not_import_onnx(tmp_path, monkeypatch, external):
    monkeypatch.setenv("UPCREEK_CACHE", str(tmp_path / "cache"))
    (tmp_path / "weights").mkdir()
    file = write_onnx_scaler(tmp_path / "m.onnx", 3, external=external)
    script = "import sys, upcreek; print(upcreek.load(sys.argv[1]).run([1])[0].item(), 'onnx' in sys.modules)"
    starts = [subprocess.check_output([sys.executable, "-c", script, file], text=True).split() for _ in range(2)]
    assert starts == [["4.0", "True"], ["4.0", "False"]]


def test_changed_external_data_is_not_taken_from_the_cache(tmp_path):
    file = write_onnx_scaler(tmp_path / "m.onnx", 3, external="data")
    assert factor_of(upcreek.load(file)) == 3
    (tmp_path / "data").write_bytes(np.float32([7, 1]).tobytes())
    assert factor_of(upcreek.load(file)) == 7
    (tmp_path / "data").unlink()
    with pytest.raises(ModelError, match="data"):
        upcreek.load(file)


needs_links = pytest.mark.skipif(os.name != "posix", reason="it needs symbolic links")
LINKED = [pytest.param(location, marks=needs_links) for location in ("link", "up/outside")]


@pytest.mark.parametrize("location", ["../outside", "{outside}", "inner/../../outside", *LINKED, ""])
def test_external_data_stays_in_the_folder(tmp_path, location):
    file = write_onnx_scaler(tmp_path / "model/m.onnx", external="data")
    outside = shutil.copy(file.with_name("data"), tmp_path / "outside")
    file.with_name("inner").mkdir()
    if os.name == "posix":
        file.with_name("link").symlink_to(outside)
        file.with_name("up").symlink_to(tmp_path)
    with pytest.raises(ModelError, match="outside the model's folder"):
        upcreek.load(relocate(file, location.format(outside=outside)))


@pytest.mark.parametrize("entry", [{"offset": "8"}, {"offset": "-4"}, {"offset": "x"}, {"length": "1099511627776"}])
def test_external_data_stays_in_its_file(tmp_path, entry):
    file = relocate(write_onnx_scaler(tmp_path / "m.onnx", external="data"), "data", **entry)
    with pytest.raises(ModelError, match="'factor' is truncated or damaged"):
        upcreek.load(file)


def test_every_truncation_is_refused(tmp_path):
    file = write_onnx_scaler(tmp_path / "m.onnx")
    model = onnx.load(file)
    del model.opset_import[1:]
    content = model.SerializeToString()
    for length in range(len(content)):
        file.write_bytes(content[:length])
        with pytest.raises(ModelError, match=r"m\.onnx"):
            upcreek.load(file, device="reference")


@pytest.mark.parametrize(
    ("content", "cause"), [(b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"), (b"<!DOCTYPE html>", "HTML")]
)
def test_a_failed_download_is_named(tmp_path, content, cause):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(ModelError, match=cause):
        upcreek.load(tmp_path)


def test_every_missing_operator_is_listed(tmp_path):
    graph = """(float[n] x, bool c) => (float[n] y) {
        a = com.microsoft.Gelu(x)
        y = If(c) <then_branch = t () => (float[n] b) { b = Det(a) }, else_branch = e () => (float[n] b) { b = Oh(a) }>
    }"""
    with pytest.raises(UnsupportedError, match=r"does not have: Det; Oh; com\.microsoft\.Gelu$"):
        upcreek.load(write_onnx(tmp_path / "m.onnx", graph))


@pytest.mark.parametrize(("opset", "advice"), [(6, "version_converter"), (999, "upgrade")])
def test_an_opset_out_of_range(tmp_path, opset, advice):
    with pytest.raises(UnsupportedError, match=advice):
        upcreek.load(write_onnx_scaler(tmp_path / "m.onnx", opset=opset))


def test_nodes_may_be_out_of_order_but_not_in_a_circle(tmp_path):
    graph = "(float[n] x) => (float[n] y) {{ y = Add(a, x)  a = Add({}, x) }}"
    assert factor_of(upcreek.load(write_onnx(tmp_path / "m.onnx", graph.format("x")))) == 2
    with pytest.raises(ModelError, match="circle"):
        upcreek.load(write_onnx(tmp_path / "m.onnx", graph.format("y")))


def functions(*bodies):
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    return "\n".join(f"{header} f{number} (x) => (y) {{ {body} }}" for number, body in enumerate(bodies))


CALL = "(float[n] x) => (float[n] y) { y = local.f0(x) }"


def test_a_models_own_functions(tmp_path):
    doubling = functions("a = local.f1(x)  y = local.f1(a)", "y = Add(x, x)")
    assert factor_of(upcreek.load(write_onnx(tmp_path / "m.onnx", CALL, functions=doubling))) == 3


@pytest.mark.parametrize(
    ("bodies", "cause"),
    [
        (["y = local.f1(x)", "y = local.f0(x)"], "calls itself"),
        ([*(f"a = local.f{n + 1}(x)  y = local.f{n + 1}(a)" for n in range(30)), "y = Neg(x)"], "MAX_GRAPH_BYTES"),
        ([*(f"y = local.f{n + 1}(x)" for n in range(40)), "y = Neg(x)"], "MAX_NESTING"),
    ],
)
def test_functions_cannot_grow_without_bound(tmp_path, bodies, cause):
    with pytest.raises(ModelError, match=cause):
        upcreek.load(write_onnx(tmp_path / "m.onnx", CALL, functions=functions(*bodies)))


def test_the_limit_on_nesting(tmp_path, monkeypatch):
    body = "y = Neg(x)"
    for _ in range(3):
        body = f"y = If(c) <then_branch = t () => (y) {{ {body} }}, else_branch = e () => (z) {{ z = Abs(x) }}>"
    file = write_onnx(tmp_path / "m.onnx", f"(float[n] x, bool c) => (float[n] y) {{ {body} }}")
    assert upcreek.load(file).run({"x": [2], "c": True})[0] == -2
    monkeypatch.setenv("UPCREEK_MAX_NESTING", "2")
    with pytest.raises(ModelError, match="UPCREEK_MAX_NESTING"):
        upcreek.load(file)


def test_the_limit_on_the_graph_leaves_out_the_weights(tmp_path, monkeypatch):
    graph = "(float[n] x) => (float[n] y) { y = Mul(x, w) }"
    (file := tmp_path / "m.onnx").write_bytes(onnx_model(graph, w=np.ones(9999, "float32")).SerializeToString())
    monkeypatch.setenv("UPCREEK_MAX_GRAPH_BYTES", "1000")
    assert upcreek.load(file).run([1])[0].shape == (9999,)
    for variable, bound in [("UPCREEK_MAX_GRAPH_BYTES", "10"), ("UPCREEK_MAX_FILE_BYTES", "1000")]:
        monkeypatch.setenv(variable, bound)
        with pytest.raises(ModelError, match=variable):
            upcreek.load(file)


def test_without_the_onnx_package(tmp_path, monkeypatch):
    file = write_onnx_scaler(tmp_path / "m.onnx")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(UnsupportedError, match=r"upcreek\[onnx\]"):
        upcreek.load(file, device="reference")
