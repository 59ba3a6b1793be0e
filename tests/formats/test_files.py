import os
import pickle
import shutil

import numpy as np
import pytest

from tests.formats import samples
from tests.support.programs import describe, encode_graph, encode_weights, write_model
from upcreek.errors import InputError, ModelError
from upcreek.formats.paddle.reading import read_program

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")


def write_as(folder, graph, weights, form="combined"):
    source = samples.write(folder / "source", form)
    (source / "inference.pdiparams").rename(folder / weights)
    next(source.iterdir()).rename(folder / graph)
    source.rmdir()
    return folder


@pytest.mark.parametrize(
    ("form", "graph"), [("combined", "inference.pdmodel"), ("pir", "inference.json"), (2, "model.nb")]
)
def test_a_folder_a_file_or_a_prefix(tmp_path, form, graph):
    file = samples.write(tmp_path / "模型 v1.2", form) / graph
    for path in (file.parent, f"{file.parent}/", file, str(file), file.with_suffix("")):
        assert read_program(path).path == file


def test_a_prefix_may_hold_dots_and_be_a_folder_too(tmp_path):
    write_as(tmp_path, "net.v1.5.pdmodel", "net.v1.5.pdiparams")
    (tmp_path / "net.v1.5").mkdir()
    samples.assert_sample_weights(read_program(tmp_path / "net.v1.5"))


@pytest.mark.parametrize("form", ["combined", "pir"])
@pytest.mark.parametrize(
    ("graph", "weights"),
    [("__model__", "__params__"), ("model", "params"), ("graph.bin", "data.bin"), ("a.pdmodel", "a.pdparams")],
)
def test_files_are_recognised_whatever_their_names(tmp_path, graph, weights, form):
    samples.assert_sample_weights(read_program(write_as(tmp_path, graph, weights, form)))


@pytest.mark.parametrize("form", samples.FORMS)
def test_other_files_are_ignored(tmp_path, form):
    for file in list(samples.write(tmp_path, form).iterdir()):
        (tmp_path / f"._{file.name}").write_bytes(b"\0\5\x16\7")
        for name in (f"{file.name}~", f"{file.name}.bak", f"#{file.name}#", f".{file.name}.swp"):
            shutil.copy(file, tmp_path / name)
    np.savez(tmp_path / "case0.npz", x=np.zeros(3))
    (tmp_path / "config.json").write_text('{"Global": {"model_name": "x"}}')
    (tmp_path / "inference.yml").write_text("Global: {}")
    (tmp_path / "keys.txt").write_text("\na\nb\n")
    (tmp_path / "inference.pdiparams.info").write_bytes(pickle.dumps({}))
    (tmp_path / "__MACOSX").mkdir()
    samples.assert_sample_weights(read_program(tmp_path))


@posix_only
@pytest.mark.parametrize("form", ["pir", "separate"])
def test_a_cache_of_linked_blobs(tmp_path, form):
    snapshot = samples.write(tmp_path / "snapshot", form)
    for number, file in enumerate(list(snapshot.iterdir())):
        file.rename(tmp_path / f"blob{number}")
        file.symlink_to(f"../blob{number}")
    for path in (snapshot, read_program(snapshot).path):
        samples.assert_sample_weights(read_program(path))


@posix_only
def test_pipes_and_broken_links_do_not_hang(tmp_path):
    samples.write(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    samples.assert_sample_weights(read_program(tmp_path))
    with pytest.raises(ModelError, match="pipe: not a regular file"):
        read_program(tmp_path, weights=tmp_path / "pipe")
    (tmp_path / "link").symlink_to("gone")
    with pytest.raises(ModelError, match="leads nowhere"):
        read_program(tmp_path / "link")


def test_pir_is_preferred_to_its_twin(tmp_path):
    samples.write(samples.write(tmp_path), "pir")
    assert read_program(tmp_path).format == read_program(tmp_path / "inference").format == "PIR"
    assert read_program(tmp_path / "inference.pdmodel").format == "ProgramDesc"
    (tmp_path / "inference.json").write_text('{"threshold": 0.5}')
    assert read_program(tmp_path).format == read_program(tmp_path / "inference").format == "ProgramDesc"


def test_several_models_are_listed_and_keep_their_own_weights(tmp_path):
    write_as(write_as(tmp_path, "det_model", "det_params"), "rec_model", "rec_params")
    with pytest.raises(ModelError, match="several models: det_model, rec_model"):
        read_program(tmp_path)
    samples.assert_sample_weights(read_program(tmp_path / "det_model"))
    (tmp_path / "det_params").unlink()
    with pytest.raises(ModelError, match="det_model: its weights are missing"):
        read_program(tmp_path / "det_model")


def test_several_weights_files_are_listed_unless_one_is_given(tmp_path):
    write_as(tmp_path, "model", "epoch1")
    shutil.copy(tmp_path / "epoch1", tmp_path / "epoch2")
    with pytest.raises(ModelError, match=r"epoch1, epoch2; rename one to model\.pdiparams"):
        read_program(tmp_path)
    samples.assert_sample_weights(read_program(tmp_path, weights=tmp_path / "epoch2"))


def test_weights_may_be_given_as_a_folder(tmp_path):
    samples.write(tmp_path / "weights", "separate")
    (tmp_path / "weights/__model__").rename(tmp_path / "graph")
    samples.assert_sample_weights(read_program(tmp_path / "graph", weights=tmp_path / "weights"))


def test_a_model_without_weights_needs_no_file(tmp_path):
    write_model(tmp_path, [], samples.INPUTS, ["x"])
    assert read_program(tmp_path, weights=tmp_path / "inference.pdiparams").weights == {}


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("with_others", [False, True])
def test_weight_names_stay_inside_the_folder(tmp_path, absolute, with_others):
    array = np.ones(2, np.float32)
    (tmp_path / "outside").write_bytes(encode_weights({"w": array}))
    folder = write_model(tmp_path / "model", [], {}, ["y"], {"w": array} if with_others else {}, combined=False)
    name = str(tmp_path / "outside") if absolute else "../outside"
    (folder / "__model__").write_bytes(encode_graph(describe([], {}, ["y"], {"w": array, name: array})))
    with pytest.raises(ModelError, match=r"__model__: the weight name .* inside the model's folder"):
        read_program(folder)


def test_what_to_do_when_there_is_no_graph(tmp_path):
    with pytest.raises(ModelError, match="absent: there is no such file"):
        read_program(tmp_path / "absent")
    with pytest.raises(ModelError, match="holds no graph file"):
        read_program(tmp_path)
    (tmp_path / "best.pdparams").write_bytes(pickle.dumps({}))
    for path in (tmp_path, tmp_path / "best", tmp_path / "best.pdparams"):
        with pytest.raises(ModelError, match=r"training checkpoint.*paddle\.jit\.save"):
            read_program(path)
    samples.write(tmp_path / "det")
    with pytest.raises(ModelError, match="subfolders: det"):
        read_program(tmp_path)
    with pytest.raises(ModelError, match="this is a weights file"):
        read_program(tmp_path / "det/inference.pdiparams")
    with pytest.raises(InputError, match="not NoneType"):
        read_program(None)
