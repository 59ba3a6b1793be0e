import pytest

from tests.support.graphs import channels, convolve, names, normal, rewritten
from upcreek.ops import Concat, Conv, Pool, Softmax
from upcreek.passes.layout import to_channels_last

IMAGE = ("batch", 3, 4, 6)


def layer(g, x, outputs=8):
    return convolve(g, x, normal(outputs, x.shape[1], 3, 3), pad=1)


def transposes(function):
    """How many are left, besides the one that puts the input's channels last."""
    return names(rewritten(to_channels_last, function, IMAGE)).count("transpose") - 1


def test_a_network_is_transposed_only_at_its_borders():
    def network(g, x):
        y = g.maximum(layer(g, x) + channels(g, 8), 0)
        pooled = g.emit(Pool((2, 3), (2, 3), "max", (2, 2), (2, 2), (0, 0), ((0, 0), (0, 0))), y + layer(g, y))
        return g.emit(Softmax(1), layer(g, pooled * g.reduce("mean", pooled, [2, 3], keep=True)))

    graph = rewritten(to_channels_last, network, IMAGE)
    assert [index for index, name in enumerate(names(graph)) if name == "transpose"] == [0, len(graph.nodes) - 1]
    assert [node.op.channels_last for node in graph.nodes if isinstance(node.op, Conv)] == [True] * 3


@pytest.mark.parametrize(("axis", "moved"), [(0, 0), (1, 3), (2, 1), (3, 2)])
def test_concat_only_remaps_its_axis(axis, moved):
    graph = rewritten(to_channels_last, lambda g, x: layer(g, g.concat([layer(g, x), -layer(g, x)], axis)), IMAGE)
    assert [node.op for node in graph.nodes if isinstance(node.op, Concat)] == [Concat(moved)]
    assert names(graph).count("transpose") == 2


def test_flatten_keeps_a_transpose():
    assert transposes(lambda g, x: g.reshape(layer(g, x), [x.shape[0], 192])) == 1


def test_flatten_of_one_channel_or_one_pixel_needs_none():
    assert transposes(lambda g, x: g.reshape(layer(g, x, 1), [x.shape[0], 24])) == 0
    assert transposes(lambda g, x: g.reduce("mean", layer(g, x), [2, 3])) == 0


def test_pixels_become_tokens_with_no_transpose():
    assert transposes(lambda g, x: g.transpose(g.reshape(layer(g, x), [x.shape[0], 8, 24]), [0, 2, 1])) == 0


def test_a_constant_matrix_after_flatten_has_its_rows_permuted_instead():
    def network(g, x):
        return g.matmul(g.reshape(layer(g, x), [x.shape[0], 192]), g.constant(normal(192, 5)))

    assert transposes(network) == 0


def test_a_shared_matrix_stays_right_for_its_other_user():
    def network(g, x, y):
        matrix = g.constant(normal(192, 5))
        return g.matmul(g.reshape(layer(g, x), [x.shape[0], 192]), matrix), g.matmul(y, matrix)

    assert names(rewritten(to_channels_last, network, IMAGE, (2, 192))).count("transpose") == 1
