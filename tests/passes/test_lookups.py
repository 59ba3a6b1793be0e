from functools import partial

import numpy as np
import pytest

from tests.support.failures import assert_refused_alike
from tests.support.graphs import FLOAT, names, normal, rewritten
from tests.support.kernels import Compiled, best_isa_quickly, floats, sample, tensor
from upcreek.passes.lookups import tabulate_products

TABLE = normal(11, 16)


def ids_from(g, x, limit=11):
    return g.cast(g.minimum(g.apply("abs", x) * 6, limit - 1), "int64")


def embed(g, x, table=TABLE):
    return g.gather(g.constant(table), ids_from(g, x))


def times(g, x, columns=5):
    return g.matmul(x, g.constant(normal(x.shape[-1], columns)))


def windows(g, x):
    """As `sequence_conv` lowers."""
    rows = g.concat([embed(g, x), g.constant(normal(2, 16))], 0)
    return g.reshape(g.gather(rows, g.iota(x.size, rank=2) + g.iota(3)), (x.size, 48))


@pytest.mark.parametrize(
    ("rows", "shape"),
    [
        (embed, ("batch", 3)),
        (lambda g, x: g.reshape(g.transpose(embed(g, x), [1, 0, 2]), (x.size, 16)), ("batch", 3)),
        (lambda g, x: g.reshape(embed(g, x), (x.shape[0], 48)), ("batch", 3)),
        (lambda g, x: g.concat([embed(g, x), embed(g, -x * x, normal(12, 20))], -1), ("batch",)),
        (windows, ("batch",)),
    ],
)
def test_rows_of_tables_need_no_product(rows, shape):
    found = names(rewritten(tabulate_products, lambda g, x: times(g, rows(g, x)), shape))
    assert "lookup_sum" in found
    assert "mat_mul" not in found


@pytest.mark.parametrize(
    "rows",
    [
        lambda g, x: embed(g, x, normal(11, 4)),
        lambda g, x: g.apply("tanh", embed(g, x)),
        lambda g, x: g.reshape(embed(g, x, normal(11, 32)), (2 * x.size, 16)),
        lambda g, x: g.gather(g.constant(normal(3, 11)), ids_from(g, g.flatten(x)), 1),
        lambda g, x: g.concat([embed(g, x), g.reshape(x, (1, 1, 16))], 1),
    ],
    ids=["narrow", "changed", "cut in two", "columns", "beside an input"],
)
def test_other_rows_are_multiplied(rows):
    assert "lookup_sum" not in names(rewritten(tabulate_products, lambda g, x: times(g, rows(g, x)), (1, 16)))


def test_a_long_chain_of_concats_is_not_followed():
    def network(g, x):
        rows = row = embed(g, x)
        for _ in range(600):
            rows = g.concat([rows, row], 0)
        return times(g, rows)

    assert names(rewritten(tabulate_products, network, (1,)))[-1] == "mat_mul"


def test_tables_share_one_budget():
    def network(g, x):
        return [times(g, embed(g, x), columns) for columns in (100, 6, 5, 4)]

    found = names(rewritten(partial(tabulate_products, budget=11 * 10 * 4), network, ("batch",)))
    assert [name for name in found if name in ("mat_mul", "lookup_sum")] == ["mat_mul", "lookup_sum"] * 2


def one_hot(g, x, choices=range(7)):
    return g.cast(g.equal(g.unsqueeze(g.cast(x * 6, "int64"), -1), g.constant(list(choices))), FLOAT)


def test_only_the_other_parts_of_a_concat_are_multiplied():
    def network(g, x, y):
        return times(g, g.concat([y, one_hot(g, x), -y, embed(g, x)], -1))

    graph = rewritten(tabulate_products, network, (40,), (40, 3))
    assert [node.inputs[1].shape for node in graph.nodes if node.op.name == "mat_mul"] == [(6, 5)]


def test_a_product_stays_where_a_row_would_not_be_the_same():
    def network(g, x):
        infinite = np.where(np.eye(7, 5), np.inf, 1).astype(FLOAT)
        return times(g, one_hot(g, x, [0, 1, 1])), g.matmul(one_hot(g, x), g.constant(infinite))

    assert names(rewritten(tabulate_products, network, (40,))).count("mat_mul") == 2


@best_isa_quickly
@pytest.mark.parametrize(("places", "columns"), [(1, 1), (3, 17), (2, 64), (5, 131)])
def test_lookups_on_the_cpu(isa, places, columns):
    def network(g, ids, residual):
        rows = g.reshape(g.gather(g.constant(TABLE), ids), (ids.shape[0], 16 * places))
        return g.maximum(times(g, rows, columns) + g.constant(normal(columns)), 0) + residual

    compiled = Compiled(network, tensor("int64", "rows", places), floats("rows", columns), isa=isa)
    assert compiled.kernels[-1].title == f"lookup {places} x {columns}"
    for rows in (0, 1, 5, 700):
        compiled.check(sample("int64", rows, places) % 11, sample("float32", rows, columns))


@pytest.mark.parametrize("bad", [-1, 11, 12])
def test_an_id_cannot_reach_the_rows_that_join_its_table(bad):
    def network(g, ids):
        return times(g, g.concat([g.gather(g.constant(TABLE), ids), g.constant(normal(2, 16))], 0))

    assert_refused_alike(Compiled(network, tensor("int64", "rows")), [3, bad, 0])
