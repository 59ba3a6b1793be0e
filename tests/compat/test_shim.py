import copy
import importlib
import importlib.util
import inspect
import re
import sys
from abc import ABC

import numpy as np
import pytest

import upcreek
from tests.support.cases import case_folder, inputs_of, recorded_runs
from tests.support.compare import assert_matches, typical
from upcreek import DeviceError, InputError, UnsupportedError

REFUSAL = r"is not provided\. This `paddle` is upcreek's shim, which runs exported models"


@pytest.fixture
def real_paddle(tmp_path):
    """A package of that name beside the program, where it comes before anything installed."""
    (tmp_path / "paddle").mkdir()
    (tmp_path / "paddle/__init__.py").write_text("__version__ = 'real'")


def test_a_real_paddle_is_shadowed_only_on_request(python, real_paddle):
    code = """
        import sys, upcreek, upcreek.inference, paddle
        print(paddle.__version__)
        try:
            upcreek.install_as_paddle()
        except upcreek.UnsupportedError as error:
            print(error)
        del sys.modules["paddle"]
        upcreek.install_as_paddle()
        import paddle
        upcreek.install_as_paddle()
        print(paddle.inference.Config is upcreek.inference.Config)
    """
    version, complaint, replaced = python(code).splitlines()
    assert (version, replaced) == ("real", "True")
    assert complaint.endswith("call upcreek.install_as_paddle() before anything imports paddle")


def test_it_is_found_before_it_is_loaded_and_in_spawned_children(python):
    # PaddleX tests for Paddle with find_spec, and fails if its own import loads it.
    code = """
        import importlib.util, multiprocessing, sys

        def commit():
            import paddle
            return paddle.__git_commit__

        if __name__ == "__main__":
            import upcreek
            upcreek.install_as_paddle()
            print(importlib.util.find_spec("paddle") is not None, "paddle" in sys.modules)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(commit))
    """
    assert python(code).splitlines() == ["True False", f"upcreek-{upcreek.__version__}"]


def test_what_programs_ask_at_start_up(paddle):
    assert importlib.util.find_spec("paddle").name == "paddle"
    assert re.fullmatch(r"\d+\.\d+\.\d+", paddle.__version__)
    assert paddle.__version__ >= "3.0.0"
    assert paddle.__version__ in paddle.inference.get_version()
    assert paddle.distributed.get_rank() == 0
    assert paddle.framework.use_pir_api() is True
    assert paddle.is_compiled_with_rocm() is paddle.device.is_compiled_with_rocm() is False
    assert paddle.device.is_compiled_with_custom_device("gcu") is False
    assert paddle.amp.is_bfloat16_supported() is paddle.amp.is_float16_supported() is False
    assert paddle.version.cudnn() == "False"
    assert paddle.enable_static() is paddle.device.synchronize() is paddle.device.cuda.synchronize() is None
    assert paddle.utils.try_import("json").loads("1") == 1
    with pytest.raises(ImportError, match="no_such_module is needed"):
        paddle.utils.try_import("no_such_module")


def test_questions_about_devices_agree(paddle):
    count = paddle.device.cuda.device_count()
    assert paddle.is_compiled_with_cuda() is paddle.fluid.is_compiled_with_cuda() is (count > 0)
    assert paddle.get_device() == ("gpu:0" if count else "cpu")
    for absent in (lambda: paddle.set_device(f"gpu:{count}"), lambda: paddle.fluid.CUDAPlace(count)):
        with pytest.raises(DeviceError):
            absent()
    paddle.device.set_device("cpu")
    assert paddle.device.get_device() == "cpu"


def test_training_code_imports_and_fails_only_when_called(paddle):
    import paddle.nn.functional as F
    from paddle.io import Dataset
    from paddle.vision.transforms import Compose

    class Pictures(Dataset, ABC):
        def load(self, transform: Compose | None = None) -> paddle.Tensor: ...

    @paddle.no_grad()
    def predict():
        return "done"

    assert predict() == "done"
    assert not isinstance(np.zeros(1), paddle.Tensor | paddle.nn.Layer)
    assert not hasattr(Pictures, "save")
    assert inspect.getmodule(inspect.currentframe()) is not paddle  # it probes every module that is loaded
    for call, name in [(lambda: Pictures()[0], "paddle.io.Dataset"), (F.conv2d, "paddle.nn.functional.conv2d")]:
        with pytest.raises(UnsupportedError, match=f"^{name} {REFUSAL}"):
            call()


def test_definitions_are_harmless(paddle):
    """The kinds of statement that PaddleClas, PaddleSeg, PaddleDetection and PaddleNLP run as they are imported."""
    from paddle import nn
    from paddle.utils.download import _get_unique_endpoints

    truncated, relu = nn.initializer.TruncatedNormal(std=0.02), nn.ReLU()
    decay = paddle.ParamAttr(initializer=truncated, regularizer=paddle.regularizer.L2Decay(0.0))

    class Head(nn.Layer):
        def __init__(self, activation=relu):
            super().__init__()
            self.activation, self.linear = activation, nn.Linear(2, 3, weight_attr=decay)
            self.token = self.create_parameter([1, 2], default_initializer=truncated)

        @paddle.jit.to_static(input_spec=[paddle.static.InputSpec([None, 2], "float32")])
        def forward(self, x):
            return self.doubled(self.activation(x))

        @paddle.jit.not_to_static
        @paddle.utils.deprecated(since="2.0.0")
        @paddle.no_grad()
        def doubled(self, x):
            return 2 * x

    class Tracked(type): ...

    class Pipeline(Head, paddle.distributed.fleet.meta_parallel.PipelineLayer, metaclass=Tracked): ...

    assert isinstance(Pipeline(), paddle.distributed.fleet.meta_parallel.PipelineLayer | None)
    assert isinstance(truncated, nn.initializer.TruncatedNormal) and not isinstance(truncated, nn.Linear)
    head, x = Head(), paddle.to_tensor([-1.0, 2.0])
    assert head(x).tolist() == [0, 4]
    assert copy.deepcopy(decay) is not decay
    assert paddle.distributed.ParallelEnv().local_rank == 0
    uses = [
        lambda: head.linear(x),
        lambda: head.linear.weight,
        lambda: x + head.token,
        lambda: head.token * 2,
        lambda: truncated(x),
        lambda: head.train(),
        lambda: head.set_state_dict({}),
        lambda: _get_unique_endpoints([]),
    ]
    for use in uses:
        with pytest.raises(UnsupportedError, match=REFUSAL):
            use()


@pytest.mark.parametrize(
    "call",
    [
        lambda paddle: paddle.optimizer.Adam().step(),
        lambda paddle: paddle.jit.save(paddle.nn.Layer(), "model"),
        lambda paddle: paddle.distributed.spawn(print),
        lambda paddle: list(paddle.io.DataLoader([1, 2], shuffle=True)),
        lambda paddle: paddle.fluid.data("words", [-1, 1]),  # jieba builds its network in Python
        lambda paddle: paddle.fluid.Executor(paddle.fluid.CPUPlace()).run(),
        lambda paddle: paddle.static.Executor().run(paddle.static.Program(), fetch_list=["y"]),
        lambda paddle: paddle.static.global_scope().find_var("w"),
        lambda paddle: paddle.to_tensor([1.0], stop_gradient=False),
        lambda paddle: paddle.to_tensor([1.0]).backward(),
        lambda paddle: paddle.to_tensor([1.0]).max(dim=0),
        lambda paddle: paddle.to_tensor([1.25]).round(1),
        lambda paddle: paddle.set_default_dtype("float64"),
    ],
)
def test_training_and_eager_calls_say_what_is_provided(paddle, call):
    with pytest.raises(UnsupportedError, match=REFUSAL):
        call(paddle)


def test_tensors_have_paddles_types(paddle):
    tensors = [paddle.to_tensor(data) for data in ([1.5], np.float64([1.5]), [1])]
    assert [tensor.dtype for tensor in tensors] == [paddle.float32, paddle.float64, paddle.int64]
    assert paddle.to_tensor([1], dtype="int32").numpy().dtype == np.int32


def test_setuptools_still_loads_after_pip(python, tmp_path):
    """PaddleNLP imports them in that order, which works only if Paddle has imported setuptools first."""
    for name in ("pip", "setuptools"):
        (tmp_path / f"{name}.py").write_text("print(__name__)")
    loaded = python("import upcreek; upcreek.install_as_paddle(); import paddle, pip, setuptools").split()
    assert loaded == (["setuptools", "pip"] if sys.version_info < (3, 12) else ["pip", "setuptools"])


def test_numpy_takes_tensors(paddle):
    x = paddle.to_tensor([[1.0, 4.0]])
    assert (np.sum(x), np.mean(x), np.max(x, axis=1).tolist(), np.argmax(x)) == (5, 2.5, [4], 1)
    assert np.sqrt(x).tolist() == np.concatenate([x, x])[:1].clip(0, 2).tolist() == [[1, 2]]
    assert {x: "hashed"}[x] == "hashed"
    # Paddle allows these only with a NumPy before 2.4, so they are not among the recorded expressions.
    assert ("ab"[x.argmax(1)], float(x.sum(1))) == ("b", 5)


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda x: x + x[:, :2], "paddle.add: operands could not be broadcast"),
        (lambda x: x.topk(4), "k is 4, but the axis has 3 elements"),
        (lambda x: x.argmax(2), "axis 2 is out of bounds"),
        (lambda x: x // 0, "divided by zero"),
        (lambda x: x.split([1, 1], 1), "do not divide an axis of 3"),
        (lambda x: x + "1", "a tensor holds numbers"),
    ],
)
def test_a_wrong_operand_is_named(paddle, call, complaint):
    with pytest.raises(InputError, match=complaint):
        call(paddle.to_tensor([[1, 2, 3]]))


def test_run_check_runs_a_model(paddle, opened, capsys):
    paddle.set_device("cpu")
    paddle.utils.run_check()
    assert [name for name, _ in opened] == ["cpu"]
    assert "PaddlePaddle is installed successfully!" in capsys.readouterr().out


def test_fluids_predictor_gives_paddles_ragged_results(paddle):
    from paddle.fluid.core import AnalysisConfig, PaddleTensor, create_paddle_predictor

    case = "basics/v1-ragged-sequence-conv"
    predictor = create_paddle_predictor(AnalysisConfig(str(case_folder(case))))
    run = recorded_runs(case)[0]
    (value,) = inputs_of(run).values()
    tensor = PaddleTensor(value.data.ravel())
    tensor.shape, tensor.lod = list(value.data.shape), value.offsets
    output = predictor.run([tensor])[0]
    assert_matches(output.as_ndarray(), run["out/0"], scale=typical)
    assert output.lod == [run["outlod/0/0"].tolist()]
    assert output.data.float_data() == output.as_ndarray().ravel().tolist()
    tensor.shape[0] += 1
    with pytest.raises(InputError, match="has the shape"):
        predictor.run([tensor])


@pytest.mark.parametrize(("by_name", "expected"), [(False, [-4, -5]), (True, [4, 5])])
def test_fluids_names_count_only_on_request(paddle, subtractor, by_name, expected):
    core = paddle.fluid.core
    config = core.AnalysisConfig(str(subtractor))
    config.switch_specify_input_names(by_name)
    tensors = [core.PaddleTensor(np.float32([[1, 2]]), "a"), core.PaddleTensor(np.float32([[5, 7]]), "b")]
    assert core.create_paddle_predictor(config).run(tensors)[0].data.float_data() == expected
