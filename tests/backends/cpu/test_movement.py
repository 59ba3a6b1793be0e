"""Views, and the loops that read through them, at sizes around a vector's edge."""

import pytest

from tests.support.kernels import Compiled, around, best_isa_quickly, tensor

MOVES = {
    "transpose": lambda g, x: g.transpose(x, [0, 2, 1]),
    "transpose and flatten": lambda g, x: g.flatten(g.transpose(x, [2, 0, 1])),
    "every other": lambda g, x: g.slice(x, 2, 1, None, 2),
    "flip": lambda g, x: g.flip(x, 2),
    "concat": lambda g, x: g.concat([x, -x, g.flip(x, 1)], 2),
    "pad": lambda g, x: g.pad(x, [(0, 1), (2, 0), (1, 3)], 7),
    "broadcast": lambda g, x: x + g.expand(g.slice(x, 0, 0, 1), x.shape),
    "update": lambda g, x: g.update(x, -g.slice(x, 0, 0, 1), 0, 1),
}


@best_isa_quickly
@pytest.mark.parametrize("dtype", ["float32", "int64", "int8"])
@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_a_move(isa, dtype, move):
    compiled = Compiled(move, tensor(dtype, 2, "rows", "columns"), isa=isa)
    for rows in (0, 1, 7, 16, 33):
        for columns in around(1, 4, 8, 16, 64):
            compiled.check(rows=rows, columns=columns, tolerance=0)
