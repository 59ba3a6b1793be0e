"""Models from a CUDA build of Paddle get the kernels of their plain forms. tests/test_cases.py checks their values."""

from collections import Counter
from unittest import mock

import numpy as np
import pytest

import upcreek
from tests.support.cases import case_folder, inputs_of, list_cases, recorded_runs
from tests.support.compare import assert_matches
from tests.support.graphs import Runner
from tests.support.kernels import sample
from tests.support.programs import declare, op, write_model
from tools.recording.recipes import PLAIN_FORM
from upcreek.backends import open_backends
from upcreek.backends.cpu.runner.assembler import Assembler
from upcreek.errors import UnsupportedError
from upcreek.formats.paddle.reading import read_program
from upcreek.frontends.paddle.lowering import lower
from upcreek.ir.signature import InputType
from upcreek.passes import optimize
from upcreek.runtime import Options


def kernels(folder, inputs):
    """How often a model calls each kind of cpu kernel. Nothing may fall back."""
    signature = {name: InputType(array.dtype, array.shape, 0) for name, array in inputs.items()}
    graph = optimize(lower(read_program(folder), signature).graph)
    with mock.patch.object(Assembler, "finish", autospec=True, side_effect=Assembler.finish) as finish:
        Runner(graph, open_backends("cpu", Options(threads=1, fallback=False))[:1], fallback=False)
    return Counter(type(call.kernel).__name__ for each in finish.call_args_list for call in each.args[0].calls.values())


def plain_form(case, folder):
    with np.load(case_folder(case) / PLAIN_FORM) as files:
        for name, content in files.items():
            content.tofile(folder / name)
    return folder


# What a case does beyond its plain form: convert float16 at the model's border, or zero the rows that a mask hides.
EXTRA_KERNELS = {
    "float16-inputs-and-outputs": Counter(Map=1),
    "padded-attention": Counter(Map=2, ReduceLines=1),
    "scaled-dot-product-attention-bfloat16": Counter(Map=2, ReduceLines=1),
}
QUICK = ("dense-layers", "flash-attention", "mixed-precision-float16")


def cases_with_plain_forms():
    for case in list_cases("cuda_build"):
        name = case.partition("-")[2]
        if not name.startswith("round-trip"):
            yield pytest.param(case, name, id=case, marks=[] if name in QUICK else [pytest.mark.slow])


@pytest.mark.parametrize(("case", "name"), list(cases_with_plain_forms()))
def test_it_calls_no_kernel_that_the_plain_form_does_not(case, name, tmp_path):
    inputs = inputs_of(recorded_runs(case)[0])
    widened = {key: array.astype("float32") if array.dtype == "float16" else array for key, array in inputs.items()}
    extra = kernels(case_folder(case), inputs) - kernels(plain_form(case, tmp_path), widened)
    assert extra == EXTRA_KERNELS.get(name, Counter())


def attention_model(folder, kind, slots, outputs=("out",), **attributes):
    operation = op(kind, {slot: slot for slot in slots}, {"out": "out", "softmax_lse": "lse"}, **attributes)
    inputs = {slot: declare([1, 2, 1, 4] if slot in "qkv" else [1, 1, 2, 2]) for slot in slots}
    return upcreek.load(write_model(folder, [operation], inputs, outputs), device="reference")


def test_a_query_that_sees_no_key_gives_zeros(tmp_path):
    x, mask = sample("float32", 1, 2, 1, 4), [[[[0, -np.inf], [-np.inf, -np.inf]]]]
    model = attention_model(tmp_path, "flash_attn", [*"qkv", "attn_mask"])
    (y,) = model.run({"q": x, "k": x, "v": x, "attn_mask": mask})
    assert y[0, :, 0].tolist() == [x[0, 0, 0].tolist(), [0] * 4]


def test_cudnn_attention_is_flash_attention(tmp_path):
    """Paddle's CPU build cannot save this operator."""
    inputs = dict(zip("qkv", sample("float32", 3, 1, 2, 1, 4)))
    cudnn = attention_model(
        tmp_path / "a", "fused_dot_product_attention", "qkv", scaling_factor=0.5, mask_type_str="causal"
    )
    flash = attention_model(tmp_path / "b", "flash_attn", "qkv", causal=True)
    assert_matches(cudnn.run(inputs)[0], flash.run(inputs)[0])


def test_a_result_that_is_left_out_is_unsupported(tmp_path):
    with pytest.raises(UnsupportedError, match="'lse', a result of flash_attn"):
        attention_model(tmp_path, "flash_attn", "qkv", ["lse"])


@pytest.mark.parametrize(
    ("operation", "complaint"),
    [
        (op("fused_bias_act", {"x": "x"}, {"out": "y"}, quant_scale=0.5), "quantises"),
        (op("fused_bias_act", {"x": "x", "smooth": "x"}, {"out": "y"}), "the input smooth"),
        (
            op(
                "fused_feedforward",
                dict.fromkeys(["X", "Linear1Weight", "Linear2Weight"], "x"),
                {"Out": "y"},
                ring_id=0,
            ),
            "tensor-parallel",
        ),
    ],
)
def test_what_cannot_run_is_refused_at_load(operation, complaint, tmp_path):
    with pytest.raises(UnsupportedError, match=complaint):
        upcreek.load(write_model(tmp_path, [operation], {"x": declare([2, 2])}, ["y"]))
