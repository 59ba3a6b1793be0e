"""Matrix products, at sizes around the edges of vectors, tiles and blocks."""

import numpy as np
import pytest

from tests.support.graphs import normal
from tests.support.kernels import Compiled, around, best_isa_quickly, floats
from upcreek.ops import Softmax

# No tile is taller than 32 rows, so these give every remainder.
ROWS = [*range(34), *around(96, 256)]


@best_isa_quickly
@pytest.mark.parametrize(
    ("depth", "columns"), [(1, 1), (8, 3), (24, 8), (7, 15), (16, 16), (9, 17), (12, 24), (5, 63), (33, 65), (1031, 97)]
)
def test_a_product_with_weights(isa, depth, columns):
    def layer(g, x, residual):
        return g.maximum(g.matmul(x, g.constant(normal(depth, columns))) + g.constant(normal(columns)) + residual, 0)

    product = Compiled(layer, floats("rows", depth), floats("rows", columns), isa=isa)
    for rows in ROWS:
        product.check(rows=rows)


@best_isa_quickly
@pytest.mark.parametrize("transposed", ["neither", "left", "right"])
def test_a_product_of_inputs_whose_sizes_are_all_open(isa, transposed):
    def network(g, a, b):
        a, b = (g.move_axis(x, 1, 2) if side == transposed else x for x, side in ((a, "left"), (b, "right")))
        return g.matmul(a, b)

    left, right = ("rows", "depth"), ("depth", "columns")
    shapes = left[::-1] if transposed == "left" else left, right[::-1] if transposed == "right" else right
    product = Compiled(network, *(floats(2, *shape) for shape in shapes), isa=isa)
    for columns in around(1, 8, 16, 32, 64):
        for rows, depth in [(0, 3), (1, 0), (1, 17), (5, 1), (13, 16), (31, 70)]:
            product.check(rows=rows, depth=depth, columns=columns)


@pytest.mark.parametrize(("left", "right"), [((3, 1), (1, 2)), ((3, 2), (1, 1)), ((1, 1), (3, 2))], ids=str)
def test_batches_broadcast(left, right):
    product = Compiled(lambda g, a, b: g.matmul(a, b), floats(*left, "rows", 9), floats(*right, 9, 20))
    for rows in (1, 7, 40):
        product.check(rows=rows)


def test_threads_do_not_change_a_bit():
    def layer(g, x):
        return g.matmul(x, g.constant(normal(300, 200)))

    alone, *shared = (Compiled(layer, floats("rows", 300), threads=count).check(rows=150)[0] for count in (1, 2, 5))
    assert all((result == alone).all() for result in shared)


@best_isa_quickly
@pytest.mark.parametrize(("key_heads", "depth"), [(3, 15), (1, 64)])
def test_attention_is_one_kernel_for_any_lengths(isa, key_heads, depth):
    def attend(g, q, k, v, mask):
        q, k, v = (g.transpose(x, (0, 2, 1, 3)) for x in (q, k, v))
        scores = g.matmul(q, g.transpose(k, (0, 1, 3, 2))) * 0.25 + g.where(mask > 1, -np.inf, 0.0)
        return g.matmul(g.emit(Softmax(3), scores), v) + q

    keys = floats("batch", "keys", key_heads, depth)
    attention = Compiled(
        attend, floats("batch", "queries", 3, depth), keys, keys, floats("batch", 1, 1, "keys"), isa=isa
    )
    assert [kernel.title for kernel in attention.kernels if "gemm" in kernel.title or "softmax" in kernel.title] == [
        f"gemm {depth} x N + softmax + gemm K x {depth}"
    ]
    for queries, length in [(0, 3), (3, 0), (1, 1), *zip(around(4, 12), around(8, 32)), (2, 801), (211, 1100)]:
        attention.check(batch=2, queries=queries, keys=length)


def test_attention_to_keys_and_values_that_all_batches_share():
    def attend(g, q, k, v):
        return g.matmul(g.emit(Softmax(2), g.matmul(q, k)), v)

    Compiled(attend, floats("batch", 3, 4), floats(4, 5), floats(5, 7)).check(batch=2)
