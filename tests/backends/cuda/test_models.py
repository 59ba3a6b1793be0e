"""Whole models: recorded cases, and the published PP-OCR models."""

import os
from functools import cache
from unittest import mock

import numpy as np
import pytest
from PIL import Image

import upcreek
from tests.support.cases import inputs_of, list_cases, one_in, recorded_runs, replay
from tests.support.compare import assert_matches
from tests.support.gpu import has_driver
from tests.support.graphs import normal
from tests.support.models import PPOCR, model_folder
from tests.support.self_check import check_device
from tools.archives import v4_dictionary
from tools.downstream.page import PAGE
from upcreek.backends.cuda import compiler, emit
from upcreek.engine.opening import open_model
from upcreek.engine.plan import declared_signature
from upcreek.passes import optimize
from upcreek.runtime import Options

pytestmark = pytest.mark.slow
needs_gpu = pytest.mark.skipif(not has_driver(), reason="there is no NVIDIA GPU")

# The interpreter is slow, and a real GPU compiles each case's kernels. So this is a fixed sample.
CASES = [case for case in list_cases() if one_in(12, case)]
# The top and the right end of lines of the page, and what they say up to there.
LINES = [(266, 340, "Distance so far: 18.5 km"), (378, 200, "河水很浅，")]


@cache
def sources(name, precision):
    source = open_model(model_folder(name), cached=False)
    graph = optimize(source.lower(declared_signature(source.summary.inputs)).graph)
    return {launch.source for launch in emit(graph.copy(), Options(precision=precision), 132).launches}


@pytest.mark.parametrize("case", CASES)
def test_a_recorded_case(gpu, case):
    replay(case, device="cuda", smallest_segment=1)


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("precision", ["fp16", "fp32"])
@pytest.mark.parametrize("name", PPOCR)
def test_every_kernel_compiles(name, precision, capability):
    """The compiler also compares each kernel's parameters with what a launch passes."""
    binaries = compiler.compile_kernels(sources(name, precision), compiler.Target(capability, 13), os.cpu_count())
    assert len(binaries) > 30
    assert max(binary.shared_memory for binary in binaries.values()) <= 99 << 10


def test_the_classifier_matches_paddle_and_a_new_shape_compiles_nothing(gpu):
    model, run = (
        upcreek.load(model_folder("ppocr_cls"), device="cuda", fallback=False),
        recorded_runs(PPOCR["ppocr_cls"])[0],
    )
    assert_matches(model.run(inputs_of(run))[0], run["out/0"])
    x = normal(1, 3, 33, 9)
    with mock.patch.object(compiler, "compile_kernels", side_effect=AssertionError):
        assert_matches(model.run(x)[0], upcreek.load(model_folder("ppocr_cls"), device="reference").run(x)[0])


@pytest.mark.parametrize("top, right, text", [pytest.param(*LINES[0], marks=needs_gpu), LINES[1]])
def test_fp16_reads_the_same_text(gpu, top, right, text):
    folder = model_folder("ppocrv4_rec")
    characters = ["", *v4_dictionary().read_text("utf-8").splitlines(), " "]
    line = np.asarray(Image.open(PAGE).convert("RGB").crop((56, top, right + 20 * text.isascii(), top + 48)), "float32")

    def read(**options):
        best = upcreek.load(folder, **options).run(line.transpose(2, 0, 1)[None] / 127.5 - 1)[0][0].argmax(1)
        return "".join(characters[number] for number in best[np.diff(best, prepend=0) != 0])

    assert read(device="cuda", precision="fp16", fallback=False) == read() == text


@needs_gpu
@pytest.mark.parametrize("name", PPOCR)
def test_all_of_a_published_model_matches_paddle(name):
    replay(PPOCR[name], device="cuda", fallback=False)


@needs_gpu
def test_tensors_of_pytorch_pass_both_ways():
    import torch

    model, x = upcreek.load(model_folder("ppocr_cls"), device="cuda"), normal(4, 3, 48, 192)
    with torch.cuda.stream(torch.cuda.Stream()):
        (y,) = model.run(torch.from_numpy(x).cuda() * 2)
    for tensor in (torch.from_dlpack(y), torch.as_tensor(y, device="cuda")):
        assert tensor.data_ptr() == y.address
        assert_matches(tensor.cpu().numpy(), model.run(x * 2)[0], 0)


@pytest.mark.parametrize("seed", range(14))
def test_a_random_graph(gpu, seed):
    check_device(seed, "cuda")
