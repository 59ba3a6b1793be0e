import numpy as np
import pytest

from tests.support.scaler import write_scaler
from upcreek import DeviceError, InputError, ModelError, UnsupportedError
from upcreek.inference import Config, PrecisionType, create_predictor
from upcreek.runtime.cores import usable_cores

HALF, INT8 = PrecisionType.Half, PrecisionType.Int8


def factor_of(config):
    return create_predictor(config).run([np.float32([1])])[0].item() - 1


def configured(folder, *calls):
    config = Config(folder)
    for method, *arguments in calls:
        getattr(config, method)(*arguments)
    return config


@pytest.fixture
def files(tmp_path):
    folder = write_scaler(tmp_path / "模型", 3)
    return folder / "inference.pdmodel", folder / "inference.pdiparams"


def test_every_way_to_name_a_model(files):
    graph, weights = files
    one_by_one = Config()
    one_by_one.set_prog_file(str(graph))
    one_by_one.set_params_file(str(weights))
    configs = [Config(graph, weights), Config(str(graph.parent)), Config(str(graph.parent), "inference"), one_by_one]
    assert [factor_of(config) for config in [*configs, Config(one_by_one)]] == [3] * 5
    assert (configs[2].prog_file(), configs[2].params_file()) == (str(graph), str(weights))


def test_the_weights_are_those_named(files, tmp_path):
    other = write_scaler(tmp_path / "other", 5) / "inference.pdiparams"
    assert factor_of(Config(files[0], other)) == 5


def test_a_folder_stands_for_its_fluid_model(files):
    assert factor_of(Config(write_scaler(files[0].parent, 7, combined=False))) == 7


def test_a_model_from_memory(files):
    graph, weights = (file.read_bytes() for file in files)
    config = Config()
    config.set_model_buffer(graph, len(graph), bytearray(weights + b"spare"), len(weights))
    assert config.model_from_memory()
    assert factor_of(config) == 3
    with pytest.raises(InputError, match="weights buffer holds"):
        config.set_model_buffer(graph, len(graph), weights, len(weights) + 1)
    config.set_model_buffer(graph, len(graph), weights, len(weights) - 1)
    with pytest.raises(ModelError, match="weights in memory"):
        create_predictor(config)


def test_missing_models_are_named(files):
    with pytest.raises(ModelError, match="names no model"):
        create_predictor(Config())
    with pytest.raises(ModelError, match="gone"):
        create_predictor(Config(files[0], "gone.pdiparams"))
    with pytest.raises(InputError, match="not int"):
        Config(3)


def test_a_copy_is_independent(subtractor):
    config = Config(subtractor)
    Config(config).enable_tensorrt_engine()
    assert not config.tensorrt_engine_enabled()


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([], ("cpu", 0, "fp32")),
        ([("enable_use_gpu", 100, 1)], ("cuda", 1, "fp32")),
        ([("enable_use_gpu", 100, 0, HALF)], ("cuda", 0, "fp16")),
        ([("enable_use_gpu", 100, 1, HALF), ("enable_tensorrt_engine",), ("disable_gpu",)], ("cpu", 0, "fp32")),
        ([("enable_use_gpu", 100, 2), ("enable_tensorrt_engine", 1 << 20, 1, 3, HALF)], ("tensorrt", 2, "fp16")),
        ([("enable_mkldnn",), ("enable_mkldnn_bfloat16",)], ("cpu", 0, "bf16")),
        ([("enable_onednn_int8", {"conv2d"})], ("cpu", 0, "int8")),
        ([("enable_mkldnn_int8",), ("disable_mkldnn",)], ("cpu", 0, "fp32")),
        ([("enable_mkldnn_bfloat16",), ("enable_use_gpu", 100, 0)], ("cuda", 0, "fp32")),
        ([("enable_custom_device", "mlu", 3)], ("mlu", 3, "fp32")),
        ([("enable_custom_device", "litert")], ("litert", 0, "fp32")),
    ],
)
def test_devices_and_precisions_map_to_ours(subtractor, opened, calls, expected):
    create_predictor(configured(subtractor, *calls))
    assert [(name, options.index, options.precision) for name, options in opened] == [expected]


# What is missing first depends on the machine: a library, the driver or the GPU of that number.
NO_GPU = "cuda|tensorrt|NVIDIA driver|GPU"


@pytest.mark.parametrize(
    ("calls", "cause"),
    [
        ([("enable_use_gpu", 100, 99)], NO_GPU),
        ([("enable_use_gpu", 100, 99), ("enable_tensorrt_engine",)], NO_GPU),
        ([("enable_use_gpu", 100, 99), ("enable_tensorrt_engine", 1 << 20, 1, 3, INT8)], NO_GPU),
        ([("enable_custom_device", "mlu", 99)], "mlu"),
        ([("enable_custom_device", "gcu")], "gcu"),
        ([("enable_xpu", 1 << 20)], "xpu"),
        ([("enable_npu",)], "npu"),
    ],
)
def test_an_absent_device_is_an_error(subtractor, calls, cause):
    with pytest.raises(DeviceError, match=f"(?i){cause}"):
        create_predictor(configured(subtractor, *calls))


def test_precisions_that_a_device_lacks_are_refused(subtractor, monkeypatch):
    monkeypatch.setattr("upcreek.backends.cuda.CudaBackend.connect", lambda self: "a GPU")
    with pytest.raises(UnsupportedError, match="fp32 or fp16, not int8"):
        create_predictor(configured(subtractor, ("enable_use_gpu", 100, 0, INT8)))
    with pytest.raises(InputError, match="must be a PrecisionType"):
        Config().enable_use_gpu(100, 0, "fp16")


@pytest.mark.parametrize(("asked", "threads"), [(1, 1), (0, 1), (10_000, usable_cores())])
def test_threads_are_at_most_the_cores(subtractor, opened, asked, threads):
    create_predictor(configured(subtractor, ("set_cpu_math_library_num_threads", asked)))
    assert opened[0][1].threads == threads


# The tuning of RapidOCR, PaddleOCR, PaddleX, PaddleDetection and PaddleNLP.
TUNING = [
    ("enable_mkldnn",),
    ("enable_mkldnn_bfloat16",),
    ("enable_mkldnn_int8",),
    ("set_mkldnn_cache_capacity", 10),
    ("disable_mkldnn",),
    ("enable_new_ir",),
    ("enable_new_ir", False),
    ("enable_new_executor",),
    ("enable_cinn",),
    ("enable_lite_engine",),
    ("enable_custom_passes", ["a_pass"], True),
    ("set_optimization_level", 0),
    ("set_optim_cache_dir", "nowhere"),
    ("enable_memory_optim",),
    ("enable_memory_optim", False),
    ("exp_disable_mixed_precision_ops", {"feed", "fetch"}),
    ("delete_pass", "any name at all"),
    ("disable_glog_info",),
    ("switch_use_feed_fetch_ops", False),
    ("switch_ir_optim", False),
]


def test_tuning_changes_nothing_that_the_engine_sees(subtractor, opened):
    create_predictor(Config(subtractor))
    config = configured(subtractor, *TUNING)
    create_predictor(config)
    plain, tuned = opened
    assert tuned == plain
    assert (config.mkldnn_enabled(), config.ir_optim(), config.lite_engine_enabled()) == (False, False, True)
    assert (config.use_gpu(), config.tensorrt_engine_enabled()) == (False, False)
    assert config.cpu_math_library_num_threads() == 1


def test_the_summary_says_what_the_settings_map_to(subtractor):
    summary = configured(subtractor, ("enable_use_gpu", 100, 1, HALF)).summary()
    assert all(line in summary for line in (f"model: {subtractor}", "device: cuda:1", "precision: PrecisionType.Half"))
