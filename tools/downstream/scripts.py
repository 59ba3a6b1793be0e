"""Users' scripts for each of Paddle's interfaces. They know nothing of upcreek, and must run on Python 3.7.

    python scripts.py SCRIPT CASES OUTPUT

Each takes the folder in which the families of tests/cases lie unpacked, and yields pairs of a label and a result.
"""

import json
import sys
from pathlib import Path

import numpy as np

EXPRESSIONS = Path(__file__).with_name("expressions.txt")


def numbers(*shape):
    return np.random.RandomState(0).standard_normal(shape).astype("float32")


def tensors(cases):
    import paddle

    def assigned(tensor, index, value):
        tensor[index] = value
        return tensor

    for line in EXPRESSIONS.read_text().splitlines():
        names = {"np": np, "paddle": paddle, "F": paddle.nn.functional, "assigned": assigned}
        names["x"], names["i"] = paddle.to_tensor(numbers(2, 3)), paddle.to_tensor([[3, -7, 3], [0, 5, -2]], "int32")
        if line and not line.startswith("#"):
            yield line, eval(line, names)


def _jit(cases, *names):
    import paddle

    for name, shape in names:
        layer = paddle.jit.load(str(cases / name / "inference"))
        layer.eval()
        with paddle.no_grad():
            yield name, layer(paddle.to_tensor(numbers(*shape)))
        yield name + " of an array", layer.forward(numbers(*shape))
        yield name + " inputs", [(spec.name, list(spec.shape)) for spec in layer._input_spec()]


def jit2(cases):
    yield from _jit(
        cases, ("basics/v2-convolution-through-the-api", (1, 3, 4, 4)), ("basics/v2-raw-split-and-top-k", (2, 8))
    )


def jit3(cases):
    yield from _jit(cases, ("to_static/v3-nested-branches", (2, 3)))


def static2(cases):
    import paddle

    paddle.enable_static()
    executor, folder = paddle.static.Executor(paddle.CPUPlace()), cases / "basics/v2-convolution-through-the-api"
    yield "start-up", (paddle.in_dynamic_mode(), executor.run(paddle.static.default_startup_program()))
    program, feeds, fetches = paddle.static.load_inference_model(str(folder / "inference"), executor)
    block, feed = program.global_block(), {feeds[0]: numbers(1, 3, 4, 4)}
    yield "names", (feeds, [(item.name, item.shape) for item in fetches], block.var("x").shape)
    yield "operators", [(op.type, op.input_arg_names, op.output_arg_names) for op in block.ops]
    weights = sorted(
        item.name for item in program.list_vars() if item.persistable and item.name not in ("feed", "fetch")
    )
    yield "outputs", executor.run(program, feed=feed, fetch_list=fetches)
    yield "no fetch_list", executor.run(program, feed=feed)
    yield "one variable", executor.run(paddle.static.CompiledProgram(program), feed, fetches[0])
    yield "others", executor.run(program, feed, ["conv2d_0.tmp_0", fetches[0], block.var("x"), weights[0]])

    looping, _, _ = paddle.static.load_inference_model(str(cases / "to_static/v2-nested-branches/inference"), executor)
    yield "blocks", [[op.type for op in block.ops] for block in looping.blocks]

    files = {"model_filename": "inference.pdmodel", "params_filename": "inference.pdiparams"}
    contents = {key: (folder / name).read_bytes() for key, name in files.items()}
    for label, path, keywords in (("by file names", str(folder), files), ("from memory", None, contents)):
        with paddle.static.scope_guard(paddle.static.Scope()):
            program, _, fetches = paddle.static.load_inference_model(path, executor, **keywords)
            yield label, executor.run(program, feed, fetches)


def static3(cases):
    import paddle

    paddle.enable_static()
    executor, prefix = paddle.static.Executor("cpu"), str(cases / "basics/v3-convolution-through-the-api/inference")
    program, feeds, fetches = paddle.static.load_inference_model(prefix, executor)
    yield "names", (feeds, [list(item.shape) for item in fetches])
    (output,) = executor.run(program, {feeds[0]: numbers(1, 3, 4, 4)}, fetches, return_numpy=False)
    yield "output", (output.shape(), np.array(output))


def fluid(cases):
    from paddle import fluid

    def described(tensor):
        return np.array(tensor), tensor.shape(), tensor.lod(), tensor.recursive_sequence_lengths()

    place, rows = fluid.CPUPlace(), numbers(5, 2)
    executor, folder = fluid.Executor(place), str(cases / "basics/v1-ragged-sequence-conv")
    yield "from lists", described(fluid.create_lod_tensor([[1, 2], [3]], [[2, 1]], place))
    with fluid.scope_guard(fluid.core.Scope()):
        program, feeds, fetches = fluid.io.load_inference_model(folder, executor, params_filename="__params__")
        by_hand = fluid.LoDTensor()
        by_hand.set(rows, place)
        by_hand.set_lod([[0, 4, 5]])
        for label, feed in [
            ("by hand", {feeds[0]: by_hand}),
            ("created", {feeds[0]: fluid.create_lod_tensor(rows, [[2, 3]], place)}),
            ("by a feeder", fluid.DataFeeder(feeds, place, program).feed([[rows[:1]], [rows[1:]]])),
        ]:
            outputs = executor.run(program, feed=feed, fetch_list=fetches, return_numpy=False)
            yield label, [described(output) for output in outputs]

    program, feeds, fetches = fluid.io.load_inference_model(
        dirname=str(cases / "basics/v1-fluid-layers"),
        executor=executor,
        model_filename="__model__",
        params_filename="__params__",
    )
    yield "dense", executor.run(program, feed={feeds[0]: numbers(2, 5)}, fetch_list=fetches)


def lite(cases):
    from paddlelite import lite

    for name in ("PrecisionType", "TargetType", "DataLayoutType", "PowerMode", "CLTuneMode", "CLPrecisionType"):
        members = getattr(lite, name).__members__
        yield name, [(key, int(members[key])) for key in sorted(members) if key not in ("CUDA", "NPU")]

    file, folder = cases / "lite/v1-dense-fusions-x86/model.nb", cases / "basics/v1-ragged-sequence-conv"
    from_file, from_buffer = lite.MobileConfig(), lite.MobileConfig()
    from_file.set_model_from_file(str(file))
    from_buffer.set_model_from_buffer(file.read_bytes())
    for label, config in (("from a file", from_file), ("from a buffer", from_buffer)):
        predictor = lite.create_paddle_predictor(config)
        yield label + ": names", (predictor.get_input_names(), predictor.get_output_names(), predictor.get_version())
        yield label + ": unset", predictor.get_input(0).shape()
        predictor.get_input(0).from_numpy(numbers(2, 4))
        predictor.get_input_by_name("steps").from_numpy(numbers(2, 3, 4))
        predictor.get_input(2).resize([2, 3, 4, 5])
        predictor.get_input(2).set_float_data(numbers(120).tolist())
        predictor.run()
        output = predictor.get_output(1)
        yield label, (predictor.get_output(0).numpy(), output.shape(), output.float_data(), int(output.precision()))

    config = lite.CxxConfig()
    config.set_model_file(str(folder / "__model__"))
    config.set_param_file(str(folder / "__params__"))
    config.set_valid_places(
        [lite.Place(target, lite.PrecisionType.FP32) for target in (lite.TargetType.X86, lite.TargetType.Host)]
    )
    predictor = lite.create_paddle_predictor(config)
    predictor.get_input(0).from_numpy(numbers(5, 2))
    predictor.get_input(0).set_lod([[0, 2, 5]])
    predictor.run()
    yield "ragged", (predictor.get_output(0).numpy(), predictor.get_output(0).lod())


def encode(result):
    """As JSON, which keeps whether a value is a tensor, an array or Python's own."""
    if isinstance(result, (list, tuple)):
        return [encode(item) for item in result]
    if not hasattr(result, "dtype"):
        return result
    array = result.numpy() if hasattr(result, "numpy") else np.asarray(result)
    values = [float(f"{value:.7g}") for value in array.ravel()] if array.dtype.kind == "f" else array.ravel().tolist()
    return {
        "is_tensor": hasattr(result, "numpy"),
        "dtype": array.dtype.name,
        "shape": list(array.shape),
        "values": values,
    }


def results(script, cases):
    return {label: encode(result) for label, result in globals()[script](Path(cases))}


if __name__ == "__main__":
    Path(sys.argv[3]).write_text(json.dumps(results(*sys.argv[1:3])))
