"""Matrix products, Einstein summation, complex numbers and Fourier transforms."""

from tools.recording import Ragged, recipe

EQUATIONS = {
    "bij,bjk->bik": [(2, 3, 4), (2, 4, 2)],
    "bij,bjk->kib": [(2, 1, 4), (2, 4, 2)],
    "ij,jk": [(2, 3), (3, 4)],
    "i,i->": [(3,), (3,)],
    "ij,ij->ji": [(2, 3), (2, 3)],
    "ijk->j": [(2, 3, 4)],
    "ii->i": [(3, 3)],
    "iji->j": [(3, 2, 3)],
    "...ij,...jk->...ik": [(2, 4, 2, 3), (2, 4, 3, 2)],
    "i...j,j->...i": [(2, 3, 2, 4), (4,)],
    "ab,cd->ac": [(2, 3), (1, 2)],
    "ij,jk,kl->il": [(2, 3), (3, 4), (4, 2)],
}


def inputs(case, *shapes, dtype="float32"):
    return [case.input(f"x{len(case.variables)}", case.normal(*shape, dtype=dtype)) for shape in shapes]


def complex_input(case, paddle, *shape):
    return paddle.complex(*inputs(case, shape, shape))


@recipe("v1", "v2", variant="vectors", left=[4], right=[4])
@recipe("v1", "v2", variant="vector-by-batch", left=[4], right=[2, 4, 3])
@recipe("v1", "v2", variant="batch-by-vector", left=[2, 3, 4], right=[4], alpha=0.5)
@recipe("v1", "v2", variant="matrix-by-batch", left=[4, 3], right=[2, 5, 4], transpose_X=True, transpose_Y=True)
@recipe("v1", "v2", variant="transposed-by-matrix", left=[2, 4, 3], right=[4, 5], transpose_X=True, alpha=2.0)
@recipe("v1", "v2", variant="transposed-vectors", left=[4], right=[3], transpose_X=True, transpose_Y=True)
def raw_matmul(case, paddle, left, right, **attributes):
    return case.operator("matmul", dict(zip("XY", inputs(case, left, right))), **attributes)


@recipe("v2", "v3")
def matmul_of_vectors(case, paddle):
    line, batch = inputs(case, [4], [2, 4, 4])
    return [paddle.matmul(line, line), paddle.matmul(line, batch, True, True), paddle.matmul(batch, line, True, True)]


@recipe("v1", "v2")
def raw_mul(case, paddle):
    return case.operator(
        "mul", dict(zip("XY", inputs(case, [2, 3, 4], [2, 2, 3, 2]))), x_num_col_dims=2, y_num_col_dims=2
    )


@recipe("v1", "v2")
def ragged_products(case, paddle):
    x, matrix = case.input("x", Ragged(case.normal(5, 3), [[0, 2, 5]])), case.weight(case.normal(3, 3))
    names = ["mul", "matmul"] + (["matmul_v2"] if case.era == "v2" else [])
    return [
        *(case.operator(name, {"X": x, "Y": matrix}) for name in names),
        case.operator("dot", {"X": x, "Y": x}),
        case.operator("addmm", {"Input": x, "X": x, "Y": matrix}, Alpha=0.5, Beta=2.0),
        case.operator("bilinear_tensor_product", {"X": x, "Y": x, "Weight": case.weight(case.normal(2, 3, 3))}),
    ]


@recipe("v2", "v3")
def ragged_products_through_the_api(case, paddle):
    x, matrix = case.input("x", Ragged(case.normal(5, 3), [[0, 2, 5]])), case.weight(case.normal(3, 3))
    batch = case.input("batch", Ragged(case.normal(5, 2, 2), [[0, 2, 5]]))
    results = [paddle.matmul(x, matrix), paddle.mv(x, matrix[0]), paddle.addmm(x, x, matrix), paddle.cross(x, x * x, 1)]
    return [*results, paddle.bmm(batch, batch), paddle.inverse(batch), paddle.linalg.multi_dot([x, matrix])]


@recipe("v1")
def fluid_products(case, paddle):
    batch, line, wide = inputs(case, [2, 3, 3], [3], [2, 4])
    return [
        case.operator("bmm", {"X": batch, "Y": batch}),
        case.operator("dot", {"X": line, "Y": line}),
        case.operator("kron", {"X": wide, "Y": batch}),
        case.operator("cross", {"X": batch, "Y": batch * batch}, dim=-1),
        case.operator("trace", {"Input": batch}, offset=1),
        case.operator("trace", {"Input": wide}, dim1=1, dim2=0, offset=-1),
    ]


@recipe("v2", "v3")
def products(case, paddle):
    batch, square, line, wide = inputs(case, [2, 3, 3], [3, 3], [3], [3, 4])
    return [
        paddle.bmm(batch, batch),
        paddle.dot(line, line),
        paddle.dot(square, square),
        paddle.mv(square, line),
        paddle.addmm(wide[:1], square, wide, beta=0.5, alpha=2.0),
        paddle.kron(wide, batch),
        paddle.cross(batch, batch * batch),
        paddle.linalg.multi_dot([line, square, wide]),
        paddle.nn.functional.bilinear(square, wide, case.weight(case.normal(2, 3, 4)), case.weight(case.normal(1, 2))),
    ]


@recipe("v2", "v3")
def linear_algebra(case, paddle):
    batch, wide = inputs(case, [2, 3, 3], [3, 4], dtype="float64")
    traces = [paddle.trace(wide), paddle.trace(wide, 2), paddle.trace(batch, -1, -1, 1), paddle.trace(batch, 1, 0, 2)]
    return [*traces, paddle.inverse(batch), paddle.linalg.det(batch), paddle.linalg.det(batch[0])]


@recipe("v2", "v3")
def einsum(case, paddle):
    return [paddle.einsum(equation, *inputs(case, *shapes)) for equation, shapes in EQUATIONS.items()]


@recipe("v3")
def einsum_broadcast(case, paddle):
    batched = paddle.einsum("...ij,...jk->...ik", *inputs(case, [2, 1, 2, 3], [4, 3, 2]))
    return batched, paddle.einsum("bij,bjk->bik", *inputs(case, [1, 3, 1], [2, 4, 2]))


@recipe("v2", "v3")
def complex_numbers(case, paddle):
    x, y = complex_input(case, paddle, 2, 3), paddle.as_complex(*inputs(case, [3, 2]))
    results = [x + y, x - y, x * y, x / y, paddle.conj(x), x * 2.0, paddle.transpose(x, [1, 0])]
    return [*map(paddle.as_real, results), paddle.abs(x), paddle.angle(x), paddle.real(x), paddle.imag(x)]


@recipe("v2", "v3", variant="backward", norm="backward")
@recipe("v2", "v3", variant="forward", norm="forward")
@recipe("v2", "v3", variant="ortho", norm="ortho")
def fourier_transforms(case, paddle, norm):
    (x,), z, fft = inputs(case, [3, 5]), complex_input(case, paddle, 3, 4), paddle.fft
    spectra = [transform(x, norm=norm) for transform in (fft.fft, fft.ifft, fft.rfft, fft.ihfft, fft.rfft2)]
    spectra += [fft.rfft(x, 8, 0, norm), fft.fft2(z, norm=norm), fft.ifft(z, axis=0, norm=norm)]
    signals = [fft.irfft(z, norm=norm), fft.irfft(z, 7, norm=norm), fft.irfft2(z, norm=norm), fft.hfft2(z, norm=norm)]
    return [*map(paddle.as_real, spectra), *signals]
