"""Well-formed models that are built to make the compiler's work explode, or to smuggle text into it."""

import numpy as np
import pytest

import upcreek
from tests.support.programs import declare, op, write_model
from upcreek import UnsupportedError
from upcreek.backends.cpu.native import compiler
from upcreek.formats.paddle.program import Block


def run(folder, operations, **inputs):
    """The last `x`, for inputs whose sizes are all declared free."""
    inputs = {name: np.asarray(array) for name, array in inputs.items()}
    declared = {name: declare([-1] * array.ndim, array.dtype) for name, array in inputs.items()}
    return upcreek.load(write_model(folder, operations, declared, ["x"])).run(inputs)[0]


def test_loops_nested_to_the_limit(tmp_path):
    operations = [op("scale", {"X": "x"}, {"Out": "x"}, scale=2.0)]
    for depth in range(30):
        count, go = f"count{depth}", f"go{depth}"
        test = op("less_than", {"X": count, "Y": "end"}, {"Out": go})
        body = Block([*operations, op("increment", {"X": count}, {"Out": count}, step=1.0), test])
        start = op("fill_constant", {}, {"Out": count}, shape=[1], value=0.0, dtype=3)
        operations = [start, test, op("while", {"X": "x", "Condition": go}, {"Out": ["x", go]}, sub_block=body)]
    assert run(tmp_path, operations, x=[1.0], end=np.int64([1])) == 2


def test_a_size_that_is_squared_again_and_again(tmp_path):
    join = op("concat", {"X": ["x", "y"]}, {"Out": "x"}, axis=0)
    with pytest.raises(UnsupportedError, match=r"kron .* formula of a size grows too long"):
        run(tmp_path, [join, *[op("kron", {"X": "x", "Y": "x"}, {"Out": "x"})] * 30], x=[1.0], y=[])


def test_too_many_axes(tmp_path):
    with pytest.raises(UnsupportedError, match="more than 32 axes"):
        run(tmp_path, [op("unsqueeze2", {"X": "x"}, {"Out": "x"}, axes=[0])] * 100, x=[1.0])


def test_an_axis_that_takes_many_operators_to_work_out(tmp_path):
    square = op("elementwise_mul", {"X": "axis", "Y": "axis"}, {"Out": "axis"})
    join = op("concat", {"X": ["x", "x"], "AxisTensor": "axis"}, {"Out": "x"})
    assert run(tmp_path / "short", [*[square] * 60, join], x=[1.0], axis=[0]).tolist() == [1, 1]
    with pytest.raises(UnsupportedError, match="too long a chain"):
        run(tmp_path / "long", [*[square] * 1500, join], x=[1.0], axis=[0])


def test_a_concat_of_very_many_parts(tmp_path):
    steps = [op("scale", {"X": "x"}, {"Out": f"part{i}"}, scale=float(i)) for i in range(1000)]
    join = op("concat", {"X": [f"part{i}" for i in range(1000)]}, {"Out": "x"}, axis=0)
    assert run(tmp_path, [*steps, join], x=np.float32([1])).tolist() == list(range(1000))


def test_no_name_reaches_generated_code(tmp_path, monkeypatch):
    name, sources, compile_object = 'smuggled"\n{0} %s; call void @abort()', [], compiler.compile_object
    monkeypatch.setenv("UPCREEK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(compiler, "compile_object", lambda code: sources.append(str(code)) or compile_object(code))
    operations = [
        op("relu", {"X": name}, {"Out": 2 * name}),
        op("gather", {"X": 2 * name, "Index": "at"}, {"Out": "x"}),
    ]
    assert run(tmp_path / "model", operations, **{name: [-1.0, 3.0], "at": [1, 0]}).tolist() == [3, 0]
    with pytest.raises(upcreek.InputError) as caught:
        run(tmp_path / "model", operations, **{name: [-1.0, 3.0], "at": [7]})
    assert repr(name) in str(caught.value)
    assert sources
    assert not any("smuggled" in source for source in sources)


@pytest.mark.parametrize(("shape", "levels"), [([-1, 1], (1 << 31) - 1), ([], 1)])
def test_an_impossible_declaration_of_offsets_is_only_a_guess(tmp_path, shape, levels):
    pool = op("sequence_pool", {"X": "x"}, {"Out": "y"}, pooltype="SUM")
    model = upcreek.load(write_model(tmp_path, [pool], {"x": declare(shape, levels=levels)}, ["y"]))
    assert np.asarray(model.run(upcreek.Ragged(np.ones((3, 1)), [[0, 3]]))[0]) == 3


def test_a_shape_of_very_many_elements(tmp_path):
    with pytest.raises(upcreek.InputError, match="too large to give sizes"):
        run(tmp_path, [op("reshape2", {"X": "x", "Shape": "shape"}, {"Out": "x"})], x=[1.0], shape=np.ones(10**6, int))


def test_strides_beyond_any_image(tmp_path):
    spread = op("conv2d_transpose", {"Input": "x", "Filter": "w"}, {"Output": "y"}, strides=[1 << 30, 1 << 30])
    ones = np.ones((1, 1, 1, 1), np.float32)
    folder = write_model(tmp_path, [spread], {"x": declare(ones.shape)}, ["y"], {"w": ones})
    assert upcreek.load(folder).run(ones) == [1]


def test_a_window_whose_size_cannot_be_counted(tmp_path):
    window = {"ksize": [1 << 62] * 2, "strides": [1, 1], "paddings": [1 << 61] * 2}
    with pytest.raises(upcreek.InputError, match="too large"):
        run(tmp_path, [op("max_pool2d_with_index", {"X": "x"}, {"Out": "y", "Mask": "x"}, **window)], x=[[[[1.0]]]])
