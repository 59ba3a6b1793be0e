"""A program that PyInstaller has frozen with its default settings, and so with nothing but the hook that we ship."""

import json
import os
from pathlib import Path

import pytest

from tests.support.installing import call, new_environment
from tests.support.pages import v6_files, written
from tests.support.scaler import write_scaler

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PROGRAM = """
import json, sys
import numpy as np
import upcreek
from upcreek.ocr import Reader

task, folder, *rest = sys.argv[1:]
x = np.float32([1, 2])
if task == "load":
    model = upcreek.load(folder, fallback=False)
    model.export("exported.onnx")
    models = model, upcreek.load(folder, device="reference"), upcreek.load("exported.onnx")
    print(json.dumps([model.run(x)[0].tolist() for model in models]))
elif task == "ocr":
    print(json.dumps(Reader(*rest).read(folder).text))
elif task == "cuda":
    try:
        upcreek.load(folder, device="cuda")
    except upcreek.DeviceError as error:
        print(error)
elif task == "shims":
    upcreek.install_as_paddle()
    upcreek.install_as_onnxruntime()
    import onnxruntime
    from paddle import inference

    predictor = inference.create_predictor(inference.Config(*rest))
    predictor.get_input_handle("x").copy_from_cpu(x)
    predictor.run()
    y = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
    session = onnxruntime.InferenceSession(folder)
    print(json.dumps([y.tolist(), session.run(None, {"x": x})[0].tolist(), type(session).__module__.split(".")[0]]))
else:
    from upcreek.cli import main

    del sys.argv[1]
    main()
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frozen")
    # With the real ONNX Runtime installed, PyInstaller bundles it, and the shim must still come first.
    scripts = new_environment(folder / "env", "pyinstaller", f"{ROOT}[ocr,onnx]")
    (folder / "program.py").write_text(PROGRAM)
    call(scripts / "pyinstaller", "program.py", cwd=folder)
    return folder / "dist/program/program"


@pytest.fixture
def run(program, tmp_path):
    environment = os.environ | {"UPCREEK_CACHE": str(tmp_path / "cache")}
    return lambda *arguments: call(program, *arguments, cwd=tmp_path, env=environment)


def test_it_runs_and_exports_models_and_then_starts_from_the_cache(run, tmp_path):
    folder, entries = write_scaler(tmp_path / "model", 3), []
    for _ in range(2):
        assert json.loads(run("load", folder)) == [[4, 7]] * 3
        entries.append(sorted((tmp_path / "cache/entries").iterdir()))
    assert entries[0] and entries[0] == entries[1]


def test_it_reads_a_page_and_writes_a_searchable_pdf(run, tmp_path):
    import pypdfium2

    written(["31415926"], (200, 80)).save(tmp_path / "page.png")
    detector, recognizer = v6_files()
    assert json.loads(run("ocr", "page.png", detector, recognizer)) == "31415926"
    models = ["--detector", detector, "--recognizer", recognizer]
    run("command", "ocr", "page.png", *models, "--format", "pdf", "--output", "page.pdf")
    assert pypdfium2.PdfDocument(tmp_path / "page.pdf")[0].get_textpage().get_text_range().strip() == "31415926"


def test_it_has_the_shims(run, tmp_path):
    folder = write_scaler(tmp_path / "model", 3)
    run("load", folder)
    files = folder / "inference.pdmodel", folder / "inference.pdiparams"
    assert json.loads(run("shims", "exported.onnx", *files)) == [[4, 7], [4, 7], "upcreek"]


def test_it_says_why_it_cannot_use_cuda(run, tmp_path):
    assert "which a frozen program does not have" in run("cuda", write_scaler(tmp_path / "model"))
