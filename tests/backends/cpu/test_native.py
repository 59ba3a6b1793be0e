"""Machine code: what it imports on each system, its cache on disk, and when it is made."""

import os
from functools import partial

import pytest

from tests.support.graphs import channels, convolve, normal
from tests.support.kernels import ISAS, Compiled, floats, tensor
from tests.support.objects import imported_symbols
from upcreek import ops
from upcreek.backends import cpu
from upcreek.backends.cpu.kernels.expression import supports
from upcreek.backends.cpu.native import compiler
from upcreek.backends.cpu.native.code import Code
from upcreek.backends.cpu.native.targets import TARGETS
from upcreek.backends.cpu.native.values import FLOAT32, Pointer
from upcreek.backends.cpu.runner import assembler, native
from upcreek.ops.elementwise import FUNCTIONS
from upcreek.runtime import cache

# On Windows, llvmlite's JIT loads ELF.
SYSTEMS = [
    *((isa, "x86_64-unknown-linux-gnu") for isa in ("avx512", "avx2", "sse")),
    *((isa, "x86_64-pc-windows-msvc-elf") for isa in ("avx512", "sse")),
    ("avx2", "x86_64-apple-darwin"),
    ("neon", "aarch64-unknown-linux-gnu"),
    ("neon", "arm64-apple-darwin"),
]
IMAGE = floats("batch", 3, "height", "width")


def image_network(g, x):
    x = g.maximum(convolve(g, x, normal(24, 3, 3, 3), pad=1, stride=2) + channels(g, 24), 0)
    x = convolve(g, convolve(g, x, normal(24, 1, 5, 5), pad=2, groups=24), normal(24, 24, 1, 1)) / 100
    x = x * g.apply("sigmoid", g.reduce("mean", x, [2, 3], keep=True))
    x = convolve(g, convolve(g, x, normal(17, 24, 3, 3), pad=1), normal(17, 8, 2, 2), op=ops.ConvTranspose, stride=2)
    x = g.emit(ops.Pool((2, 3), x.shape[2:], "max", (3, 3), (1, 1), (1, 1), ((0, 0), (0, 0))), x)
    x = g.emit(ops.Resize((2, 3), (4, x.shape[3] + 1), "cubic", "centres", (None, None)), x)
    x = g.emit(ops.AdaptivePool((2,), (2,), "mean"), x)
    tokens = g.emit(ops.Normalize((2,), 1e-5), g.transpose(g.reshape(x, (x.shape[0], 16, x.shape[3])), (0, 2, 1)))
    return g.matmul(g.emit(ops.Softmax(2), g.matmul(tokens, g.move_axis(tokens, 1, 2)) / 4), tokens)


def other_operators(g, x, offsets, boxes):
    rows, states = g.gather(x, offsets), g.full((offsets.size - 1, 4), 0, x.dtype)
    scores, corners = g.transpose(g.unsqueeze(x, 0), (0, 2, 1)), g.squeeze(boxes, 0)
    return [
        *g.emit_all(ops.Recurrent("lstm"), x, offsets, g.constant(normal(4, 16)), states, states),
        g.emit(ops.SegmentReduce("max"), x, offsets),
        *g.emit_all(ops.Viterbi(), x, offsets, *map(g.constant, [normal(16, 16), normal(16), normal(16)])),
        g.emit(ops.NonMaxSuppression(0.1, 40, 0.5), boxes, scores),
        g.emit(ops.PolygonSuppression(0.1, 40, 0.5), g.concat([boxes, boxes], 2), scores),
        *g.emit_all(ops.MatrixSuppression(0.1, 0.1, 40, 20, 2.0, 0), boxes, scores),
        g.emit(ops.RoiAlign((2, 2), 0.5, 0, True), g.reshape(x, (1, x.shape[0], 4, 4)), corners, g.iota(x.shape[0])),
        *g.emit_all(ops.Sort(1, 3), x),
        g.emit(ops.Scatter("add"), x, offsets, rows),
        g.emit(ops.SearchSorted(False), offsets, g.iota(x.shape[0])),
        g.nonzero(g.ensure(x, x > 0, "it is not positive")),
        g.matmul(x, g.constant(normal(16, 1))),
        *(g.emit(op, x) for axis in (0, 1) for op in (ops.ArgReduce(axis, "max"), ops.Cumsum(axis))),
    ]


def scalar_functions(g, *inputs):
    def apply(name, x):
        arity = getattr(FUNCTIONS[name].compute, "nin", 2 if name in ("power", "floor_divide", "remainder") else 1)
        return g.where(x < 1, x, -x) if name == "where" else g.apply(name, *[x, -x][:arity])

    results = [g.cast(x, other.dtype) for x in inputs for other in inputs if other is not x]
    for x in inputs:
        results += [
            apply(name, x) for name, f in FUNCTIONS.items() if x.dtype.kind in f.kinds and supports(name, x.dtype)
        ]
    return results


@pytest.mark.slow
@pytest.mark.parametrize(("isa", "triple"), SYSTEMS)
def test_objects_import_only_what_is_provided(isa, triple, monkeypatch):
    """An import that the process lacks would crash it. LLVM makes them for libm, wide divisions and large stacks."""
    target, generators = TARGETS[isa], {}

    def collect(_, functions):
        generators.update(functions)
        return {}

    monkeypatch.setattr(cpu, "choose_target", lambda: target)
    monkeypatch.setattr(assembler, "compile_functions", collect)
    Compiled(image_network, IMAGE)
    Compiled(other_operators, floats("rows", 16), tensor("int64", "offsets"), floats(1, "rows", 4))
    Compiled(scalar_functions, *(tensor(dtype, 21) for dtype in ("float32", "float64", "int64", "uint8")))
    generators.update((name, partial(native.generator(name), target)) for name in native.FUNCTIONS)
    assert len(generators) > 100
    imports = {key: imported_symbols(compiler.compile_object(make("f"), triple)) for key, make in generators.items()}
    provided = {"__chkstk"} if "windows" in triple else set()
    assert {key: symbols for key, symbols in imports.items() if symbols - provided} == {}


@pytest.mark.parametrize(("isa", "triple"), SYSTEMS)
def test_an_import_would_be_seen(isa, triple):
    k = Code(TARGETS[isa], "f", {"x": "ptr"})
    x = Pointer(k, FLOAT32, "%x")
    x[0] = k.intrinsic("sin", x[0])
    assert {name.lstrip("_") for name in imported_symbols(compiler.compile_object(k, triple))} == {"sinf"}


@pytest.fixture
def generated(tmp_path, monkeypatch):
    """The names of the functions whose IR is written from now on, with the cache empty."""
    native.native()
    names, start = [], Code.__init__
    monkeypatch.setenv(cache.SETTING, str(tmp_path))
    monkeypatch.setattr(
        Code, "__init__", lambda k, target, name, *rest: names.append(name) or start(k, target, name, *rest)
    )
    return names


def load_and_check(isa=ISAS[0]):
    Compiled(lambda g, x: [x * x, -x], floats("n"), isa=isa).check(n=21)


def test_a_warm_start_writes_no_ir(generated):
    load_and_check()
    assert sorted(generated) == cache.names()
    load_and_check()
    assert len(generated) == 2


@pytest.mark.skipif(len(ISAS) < 2, reason="the host has one instruction set")
def test_each_instruction_set_has_its_own_entries(generated):
    load_and_check(ISAS[0])
    load_and_check(ISAS[1])
    assert len(set(generated)) == 4


DAMAGE = {
    "emptied": lambda content, other: b"",
    "cut short": lambda content, other: content[:-9],
    "with a bit flipped": lambda content, other: content[:130] + bytes([content[130] ^ 1]) + content[131:],
    "replaced by another": lambda content, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_entry_is_rebuilt(generated, damage):
    load_and_check()
    entry, other = cache.folder().iterdir()
    content = entry.read_bytes()
    entry.write_bytes(damage(content, other.read_bytes()))
    load_and_check()
    assert generated[2:] == [entry.stem]
    assert entry.read_bytes() == content


def test_a_cache_that_cannot_be_written_is_done_without(generated):
    cache.folder().write_text("a file, where the folder would be")
    load_and_check()
    assert len(generated) == 2


@pytest.mark.skipif(os.name != "posix", reason="it needs POSIX permissions")
def test_a_cache_that_others_can_write_is_not_trusted(generated):
    load_and_check()
    assert cache.folder().stat().st_mode & 0o777 == 0o700
    cache.folder().chmod(0o777)
    with pytest.warns(RuntimeWarning, match="other users can write"):
        load_and_check()
    assert len(generated) == 4


def test_a_new_shape_compiles_nothing(generated):
    network = Compiled(image_network, IMAGE)
    assert generated
    generated.clear()
    for batch, height, width in [(1, 1, 1), (2, 9, 30), (0, 5, 5), (1, 64, 131)]:
        network.check(batch=batch, height=height, width=width, tolerance=1e-4)
    assert not generated
