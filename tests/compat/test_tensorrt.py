"""The three ways in which programs give TensorRT its shapes, as far as the back end's options."""

from pathlib import Path

import numpy as np
import pytest

from tests.support.scaler import write_scaler
from upcreek import InputError, ModelError
from upcreek.inference import Config, InternalUtils, create_predictor


def for_tensorrt(folder):
    config = Config(folder)
    config.enable_use_gpu(memory_pool_init_size_mb=100, device_id=0)
    config.enable_tensorrt_engine(
        workspace_size=1 << 25,
        max_batch_size=1,
        min_subgraph_size=15,
        precision_mode=Config.Precision.Float32,
        use_static=False,
        use_calib_mode=False,
    )
    config.exp_disable_tensorrt_ops(["reshape2"])
    InternalUtils.disable_tensorrt_half_ops(config, {"softmax"})
    return config


def test_given_shapes_of_inputs_arrive_and_those_of_temporaries_do_not(subtractor, opened):
    config = for_tensorrt(subtractor)
    config.set_trt_dynamic_shape_info({"a": [1, 2], "tmp_0": [5]}, {"a": [8, 2], "tmp_0": [1]}, {"a": [4, 2]})
    create_predictor(config)
    ((name, options),) = opened
    assert (name, options.shapes) == ("tensorrt", {"a": ((1, 2), (4, 2), (8, 2))})
    assert (options.smallest_segment, options.exclude, options.keep_fp32) == (15, ("reshape2",), ("softmax",))


@pytest.mark.parametrize("usual", [{"a": [9, 2]}, {"a": [4]}, {}])
def test_a_range_that_is_not_one_is_refused(subtractor, opened, usual):
    config = for_tensorrt(subtractor)
    config.set_trt_dynamic_shape_info({"a": [1, 2]}, {"a": [8, 2]}, usual)
    with pytest.raises(InputError, match="'a' must have one rank and min <= opt <= max"):
        create_predictor(config)


def test_shapes_collected_by_one_predictor_tune_the_next(subtractor, opened, tmp_path):
    file = str(tmp_path / "ranges.pbtxt")
    # PaddleOCR makes both calls before the file exists.
    first = for_tensorrt(subtractor)
    first.collect_shape_range_info(file)
    first.enable_tuned_tensorrt_dynamic_shape(file, True)
    predictor = create_predictor(first)
    for rows in (5, 3, 3, 2):
        predictor.run([np.zeros((rows, 2), np.float32), np.zeros((1, 2), np.float32)])

    second = for_tensorrt(subtractor)
    second.enable_tuned_tensorrt_dynamic_shape(file, True)
    create_predictor(second)
    assert opened[0][1].shapes is None
    assert opened[-1][1].shapes == {"b": ((2, 2), (3, 2), (5, 2)), "a": ((1, 2),) * 3}


PADDLES_RANGES = """shape_range_info {
  name: "a"
  min_shape: 1
  min_shape: 2
  max_shape: 6
  max_shape: 2
  opt_shape: 4
  opt_shape: 2
}
shape_range_info {
  name: "shape_0.tmp_0"
  min_shape: 1
  max_shape: 1
  opt_shape: 1
  min_value: 1
  max_value: 6
  opt_value: 4
}
"""


def test_paddles_file_of_ranges(subtractor, opened, tmp_path):
    config, file = for_tensorrt(subtractor), tmp_path / "ranges.pbtxt"
    config.enable_tuned_tensorrt_dynamic_shape(file)
    file.write_text(PADDLES_RANGES, "utf-8-sig", newline="\r\n")
    create_predictor(config)
    assert opened[0][1].shapes == {"a": ((1, 2), (4, 2), (6, 2))}
    file.write_text(PADDLES_RANGES[:40])
    with pytest.raises(ModelError, match=r"ranges\.pbtxt: not a file of shape ranges"):
        create_predictor(config)


def test_a_converted_model_sends_a_plain_gpu_config_to_tensorrt(paddle, opened, tmp_path):
    from paddle.tensorrt.export import Input, PrecisionMode, TensorRTConfig, convert

    settings = TensorRTConfig(inputs=[Input(tuple(np.ones(size, np.float32) for size in (1, 4, 9)))])
    assert all(hasattr(settings, name) for name in ("ops_run_float", "disable_ops", "optimization_level"))
    settings.precision_mode = PrecisionMode.FP16
    settings.save_model_dir = prefix = str(tmp_path / "cache/trt/inference")
    convert(str(write_scaler(tmp_path / "model", 3) / "inference"), settings)

    config = Config(f"{prefix}.json", f"{prefix}.pdiparams")
    config.enable_use_gpu(100, 1)
    assert create_predictor(config).run([np.float32([2])])[0].item() == 7
    ((name, options),) = opened
    assert (name, options.index, options.precision, options.shapes) == (
        "tensorrt",
        1,
        "fp16",
        {"x": ((1,), (4,), (9,))},
    )

    Path(f"{prefix}.upcreek-tensorrt").write_text("{")
    with pytest.raises(ModelError, match="convert the model again"):
        create_predictor(config)
