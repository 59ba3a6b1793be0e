"""One recipe of each kind, to copy from."""

from tools.recording import Ragged, recipe


@recipe("v2", "v3")
def convolution_through_the_api(case, paddle):
    x = case.input("x", case.normal(1, 3, 6, 5), case.normal(2, 3, 4, 7), gradient=True)
    return paddle.nn.functional.conv2d(x, case.weight(case.normal(4, 3, 3, 2)), padding=[1, 0])


@recipe("v1")
def fluid_layers(case, paddle):
    x = case.input("x", case.normal(2, 5), case.normal(3, 5), gradient=True)
    return paddle.fluid.layers.fc(x, size=4, act="tanh")


@recipe("v1", "v2", variant="reverse", reverse=True)
@recipe("v1", "v2", variant="exclusive", exclusive=True)
def raw_cumsum(case, paddle, **attributes):
    x = case.input("x", case.integers(-9, 9, 2, 4), case.integers(-9, 9, 3, 2))
    return case.operator("cumsum", {"X": x}, axis=0, **attributes)


@recipe("v1", "v2")
def raw_split_and_top_k(case, paddle):
    x = case.input("x", case.normal(2, 8), case.normal(1, 8))
    left, right = case.operator("split", {"X": x}, {"Out": ["float32", "float32"]}, axis=1, sections=[3, 5])
    values, indices = case.operator("top_k", {"X": right}, {"Out": "float32", "Indices": "int64"}, k=2)
    return left, values, indices


@recipe("v3")
def raw_pir_cumsum(case, paddle):
    x = case.input("x", case.normal(2, 4), case.normal(3, 5))
    axis, flatten, exclusive, reverse = 1, False, True, True
    return paddle._C_ops.cumsum(x, axis, flatten, exclusive, reverse)


@recipe("v1", "v2")
def ragged_sequence_conv(case, paddle):
    sentences = Ragged(case.normal(6, 2), [[0, 1, 6]]), Ragged(case.normal(7, 2), [[0, 3, 5, 7]])
    inputs = {"X": case.input("x", *sentences, gradient=True), "Filter": case.weight(case.normal(6, 4))}
    return case.operator("sequence_conv", inputs, contextLength=3, contextStart=-1)
