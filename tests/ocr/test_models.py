"""Where a reader's models, settings and dictionary come from."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import upcreek
from tests.support.compare import assert_matches
from tests.support.hub import serving_hub
from tests.support.models import model_folder
from tests.support.onnx_models import write_onnx
from tests.support.pages import CHINESE, chinese_line, v6_files
from tools.archives import v4_dictionary
from tools.downstream.models import lay_out
from upcreek import InputError, ModelError
from upcreek.deriving import Derivation, PictureModel
from upcreek.ocr import Reader


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """PP-OCRv4, each model with its inference.yml."""
    lay_out(root := tmp_path_factory.mktemp("ppocr"))
    return root


@pytest.fixture
def entries():
    return v4_dictionary().read_text("utf-8").splitlines()


def v4(characters):
    return Reader(model_folder("ppocrv4_det"), model_folder("ppocrv4_rec"), characters=characters)


def test_settings_and_the_dictionary_come_from_the_yaml_also_in_an_archive(folders, tmp_path):
    archive = shutil.make_archive(tmp_path / "rec", "tar", folders, "rec")
    reader = Reader(folders / "det", archive, folders / "cls")
    assert reader.read(chinese_line().rotate(180)).text.startswith(CHINESE[:-1])
    assert (reader._detector.box_thresh, reader._detector.unclip_ratio) == (0.6, 1.5)


@pytest.mark.parametrize(
    ("start", "newline", "end"),
    [("", "\n", ""), ("\ufeff", "\r\n", "\r\n"), ("", "\n", "\n\n"), ("", "\r", "\r \r"), ("", " \t\n", "\n  ")],
)
def test_a_dictionary_as_editors_save_it(tmp_path, entries, start, newline, end):
    (file := tmp_path / "keys.txt").write_bytes((start + newline.join(entries) + end).encode())
    assert v4(file).read(chinese_line()).text == CHINESE


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda entries: entries[1:], "6,622 entries, and the model has 6,623"),
        (lambda entries: [*entries, "a", "b"], "6,625 entries"),
        (lambda entries: ["title", *entries], "one entry too many"),
        (lambda entries: [*entries[:6000], "#", *entries[6000:]], "one entry too many"),
        (sorted, "0123456789 reads as"),
    ],
)
def test_a_dictionary_that_does_not_fit(entries, change, cause):
    with pytest.raises(InputError, match=f"is not the dictionary of .*{cause}"):
        v4(change(entries))


def test_a_dictionary_that_cannot_be_read(tmp_path):
    (tmp_path / "gbk.txt").write_bytes("中\n文".encode("gbk"))
    causes = {None: "--characters", tmp_path / "gbk.txt": "not UTF-8", tmp_path / "absent": "absent", 7: "list of"}
    for characters, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            v4(characters)


def test_models_in_the_wrong_places(folders):
    detector, recognizer = v6_files()
    for models, cause in [
        ((recognizer, recognizer), "not a text detector"),
        ((detector, detector), "not a text recogniser"),
        ((detector, recognizer, recognizer), "not a classifier"),
        ((folders / "rec", folders / "det"), "inference.yml says: text recogniser"),
        ((model_folder("picodet_416"), recognizer), "not a PP-OCR model"),
    ]:
        with pytest.raises(ModelError, match=cause):
            Reader(*models)


def run_with_defaults(picture):
    command = [sys.executable, "-m", "upcreek", "ocr", picture]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def test_the_default_models_come_from_the_hub(folders, tmp_path, monkeypatch):
    chinese_line().save(picture := tmp_path / "line.png")
    served = {f"PaddlePaddle/PP-OCRv5_mobile_{stage}": folders / stage for stage in ("det", "rec")}
    with serving_hub(served, tmp_path / "hub", monkeypatch):
        result = run_with_defaults(picture)
    assert (result.stdout, result.returncode) == (f"{CHINESE}\n", 0), result.stderr
    assert run_with_defaults(picture).stdout == f"{CHINESE}\n", "from the Hub's cache, with the server gone"
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    result = run_with_defaults(picture)
    assert result.returncode == 3
    assert all(advice in result.stderr for advice in (*served, "--detector", "--recognizer"))


@pytest.mark.parametrize("last", ["Softmax<axis = -1>", "Sigmoid"])
def test_a_derived_model_normalises_and_picks_the_best(tmp_path, last):
    graph = f"(float[n, 3, h, w] x) => (y) {{ z = Sin(x)  y = {last}(z) }}"
    file, scale, shift = write_onnx(tmp_path / "m.onnx", graph), (0.01, 0.02, 0.005), (-1, 0, 0.5)
    pixels = np.random.default_rng(0).permuted(np.broadcast_to(np.arange(40, dtype="uint8"), (1, 3, 5, 40)), axis=3)
    (scores,) = upcreek.load(file).run(pixels * np.reshape(scale, (3, 1, 1)) + np.reshape(shift, (3, 1, 1)))
    opened = PictureModel(file, device="cpu", threads=1, precision="fp32")
    assert_matches(opened.derive(Derivation(None, None, scale, shift)).run(pixels)[0], scores)
    best, probability, classes = opened.derive(Derivation(None, None, scale, shift, picks_best=True)).run(pixels)
    assert (best.tolist(), classes) == (scores.argmax(3).tolist(), 40)
    assert_matches(probability, scores.max(3))
