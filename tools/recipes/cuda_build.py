"""What a CUDA build of Paddle saves. Each recipe is built twice: `case.cuda` is false for the form that is run."""

import numpy as np

from tools.recording import recipe

LATER = "v2", "v3"


def _weights(case, *shapes):
    return [case.weight(case.normal(*shape) / 2) for shape in shapes]


def _tokens(case, name="x", **options):
    return case.input(name, case.normal(2, 3, 8), case.normal(1, 5, 8), **options)


def _heads(case, name, heads=2, lengths=(3, 5)):
    return case.input(name, case.normal(2, lengths[0], heads, 8), case.normal(1, lengths[1], heads, 8))


def _half(case, x, dtype="float16"):
    """Flash attention takes only 16 bits, in which the CPU build cannot compute."""
    return x.astype(dtype) if case.cuda else x


def _attention(paddle, q, k, v, mask=None, scale=8**-0.5):
    q, k, v = (x.transpose([0, 2, 1, 3]) for x in (q, k, v))
    scores = paddle.matmul(q * scale, k, transpose_y=True)
    weights = paddle.nn.functional.softmax(scores if mask is None else scores + mask)
    return paddle.matmul(weights, v).transpose([0, 2, 1, 3])


def _hiding(case, visible):
    return case.weight(np.where(visible, 0, -1e9).astype("float32"))


def _fused(paddle):
    return paddle.incubate.nn.functional


@recipe("v3", cuda=True)
def dense_layers(case, paddle):
    first, second = paddle.nn.Linear(8, 6), paddle.nn.Linear(6, 4)
    weight, bias = _weights(case, (3, 4), (3,))
    hidden = second(paddle.nn.functional.relu(first(_tokens(case, gradient=True))))
    return paddle.compat.nn.functional.linear(hidden, weight, bias)


@recipe("v3", cuda=True)
def accuracy_compatible_kernels(case, paddle):
    paddle.set_flags({"FLAGS_use_accuracy_compatible_kernel": case.cuda})
    x, functional = case.input("x", case.normal(1, 2, 4, 5)), paddle.nn.functional
    x = functional.conv2d(x, *_weights(case, (2, 1, 3, 3), (2,)), padding=1, groups=2)
    volume = functional.conv3d(x.unsqueeze(2), *_weights(case, (4, 1, 1, 2, 2), (4,)), groups=2)
    return x, volume


@recipe(*LATER, cuda=True)
def cudnn_layers(case, paddle):
    x, nn = case.input("x", case.normal(1, 2, 5, 4), case.normal(2, 2, 4, 4)), paddle.nn
    layers = nn.Conv2D(2, 4, 3, padding=1), nn.Conv2D(4, 4, 3, padding=1, groups=4), nn.Conv2DTranspose(4, 2, 2)
    return nn.Conv1D(2, 2, 2, groups=2)(nn.Sequential(*layers)(x).mean(2))


@recipe("v3", cuda=True)
def statistics(case, paddle):
    x = _tokens(case)
    roots = paddle.sqrt(x)
    sums = [paddle.nansum(roots), paddle.nansum(roots, [0, -1], keepdim=True), paddle.nansum(x.astype("int32"), 1)]
    spreads = [paddle.var(x, 1), paddle.var(x, unbiased=False), paddle.std(x, [1, 2], keepdim=True)]
    if case.cuda:
        return [*sums, *spreads, *paddle.compat.max(x, 1), *paddle.compat.min(x, -1, keepdim=True)]
    return [*sums, *spreads, x.max(1), x.argmax(1), x.min(-1, keepdim=True), x.argmin(-1, keepdim=True)]


@recipe(*LATER, cuda=True, variant="float16", dtype="float16")
@recipe(*LATER, cuda=True, variant="bfloat16", dtype="bfloat16")
def mixed_precision(case, paddle, dtype):
    """The weights are stored in 16 bits, which hold them exactly. Norms keep theirs in float32, as in Paddle's AMP."""

    def weight(*shape):
        value = case.integers(-32, 32, *shape, dtype="float32") / 64
        narrow = value.astype(dtype) if dtype == "float16" else (value.view("uint32") >> 16).astype("uint16")
        return case.weight(narrow if case.cuda else value)

    functional = paddle.nn.functional
    x = _half(case, case.input("x", case.normal(1, 3, 4, 4), case.normal(2, 3, 4, 4)), dtype)
    x = functional.conv2d(x, weight(8, 3, 3, 3), padding=1)
    x = functional.relu(functional.batch_norm(x, *(case.weight(case.uniform(0.5, 1, 8)) for _ in range(4))))
    x = functional.layer_norm(x.flatten(2).transpose([0, 2, 1]), 8, *_weights(case, (8,), (8,)))
    x = functional.linear(x, weight(8, 4), weight(4)) * 0.5
    return functional.softmax(x.astype("float32"))


@recipe(*LATER, cuda=True)
def float16_inputs_and_outputs(case, paddle):
    dtype = "float16" if case.cuda else "float32"
    x = case.input("x", case.integers(-16, 16, 3, 8, dtype=dtype) / 4, case.integers(-16, 16, 1, 8, dtype=dtype) / 4)
    return paddle.matmul(x, case.weight(case.integers(-8, 8, 8, 5, dtype=dtype) / 8)).astype("float16")


@recipe(*LATER, variant="bfloat16", dtype="bfloat16")
@recipe("v3", variant="float8", dtype="float8_e4m3fn")
def round_trip(case, paddle, dtype):
    ties = [1 + odd * 2.0**-bits for bits in (3, 4, 8) for odd in (1, 3)]
    x = case.input("x", np.array([*ties, *case.normal(10), 0, -1.999, 1e-3, -3e-3, 2e-5], "float32"))
    large = case.input("large", np.array([447, 490, -500, 6e4, 1e6, np.inf, -np.inf], "float32"))
    return [each.astype(dtype).astype("float32") for each in (x, large)]


@recipe(*LATER, cuda=True)
def flash_attention(case, paddle):
    q, k, v = (_heads(case, name) for name in "qkv")
    if not case.cuda:
        return _attention(paddle, q, k, v)
    return paddle.nn.functional.scaled_dot_product_attention(*(_half(case, x) for x in (q, k, v))).astype("float32")


@recipe("v3", cuda=True, variant="float32", dtype="float32")
@recipe("v3", cuda=True, variant="bfloat16", dtype="bfloat16")
def scaled_dot_product_attention(case, paddle, dtype):
    """Paddle chooses memory-efficient attention for float32, and flash attention for 16 bits."""
    q, k, v = (
        _half(case, case.input(name, case.normal(2, 8, heads, 8)), dtype) for name, heads in zip("qkv", [4, 2, 2])
    )
    mask = _half(case, case.input("mask", case.normal(2, 1, 8, 8)), dtype)
    attend = paddle.nn.functional.scaled_dot_product_attention
    return [attend(q, k, v, mask).astype("float32"), attend(q, k, v, is_causal=True).astype("float32")]


@recipe("v3", cuda=True)
def flash_attention_variants(case, paddle):
    from paddle.nn.functional import flash_attention as module

    qkv, short = case.input("qkv", case.normal(1, 5, 4, 2, 8)), case.input("short", case.normal(1, 3, 2, 8))
    packed = module.flash_attn_qkvpacked(_half(case, qkv), causal=True)[0] if case.cuda else None
    q, k, v = qkv[:, :, :2].reshape([1, 5, 4, 8]), qkv[:, :, 2], qkv[:, :, 3]
    if not case.cuda:
        shared = [x.repeat_interleave(2, 2) for x in (k, v)]
        masks = [_hiding(case, np.tri(3, 5, diagonal)) for diagonal in (0, 2)]
        packed = _attention(paddle, q, *shared, _hiding(case, np.tri(5)))
        return packed, _attention(paddle, short, k, v, masks[0]), _attention(paddle, short, k, v, masks[1], 0.5)
    halves = [_half(case, x) for x in (short, k, v)]
    second = module.flash_attention(*halves, causal=True)[0]
    third = paddle._C_ops.flash_attn_v3(*halves, None, None, None, None, 0.5, True, -1, -1, 0.0, 1, False, False, 0)[0]
    return [x.astype("float32") for x in (packed, second, third)]


@recipe(*LATER, cuda=True)
def packed_sequences(case, paddle):
    from paddle.nn.functional.flash_attention import flash_attn_unpadded

    q, k, v = (case.input(name, case.normal(count, 2, 8)) for name, count in zip("qkv", [5, 7, 7]))
    if not case.cuda:
        visible = np.zeros((5, 7))
        visible[:2, :3], visible[2:, 3:] = np.tri(2, 3), np.tri(3, 4)
        return _attention(paddle, q[None], k[None], v[None], _hiding(case, visible), 0.3)[0]
    starts = [paddle.assign(np.array(offsets, "int32")) for offsets in ([0, 2, 5], [0, 3, 7])]
    return flash_attn_unpadded(*(_half(case, x) for x in (q, k, v)), *starts, 3, 4, 0.3, causal=True)[0].astype(
        "float32"
    )


@recipe("v3", cuda=True)
def flashmask_attention(case, paddle):
    q, k, v = (case.input(name, case.normal(1, 5, 2, 8)) for name in "qkv")
    row, key = np.arange(5)[:, None], np.arange(5)
    ranges = [
        (True, [key + 2], (row >= key) & (row < key + 2)),
        (True, [key + 1, key + 3], (row == key) | (row >= key + 3)),
        (False, [key + 2, key - 1], abs(row - key) <= 1),
        (False, [key + 1, key + 2, key - 2, key], (row == key) | (row >= key + 2) | (row < key - 2)),
    ]
    if not case.cuda:
        return [_attention(paddle, q, k, v, _hiding(case, visible)) for _, _, visible in ranges]
    q, k, v = (_half(case, x) for x in (q, k, v))
    results = []
    for causal, bounds, _ in ranges:
        indices = paddle.assign(np.stack(bounds, -1).clip(0, 5).astype("int32")[None, None])
        results.append(paddle.nn.functional.flashmask_attention(q, k, v, indices, causal=causal).astype("float32"))
    return results


@recipe(*LATER, cuda=True)
def memory_efficient_attention(case, paddle):
    from paddle.incubate.nn.memory_efficient_attention import memory_efficient_attention as attend

    q, k, v = _heads(case, "q"), _heads(case, "k", lengths=(4, 2)), _heads(case, "v", lengths=(4, 2))
    return attend(q, k, v, scale=0.3, training=False) if case.cuda else _attention(paddle, q, k, v, scale=0.3)


@recipe(*LATER, cuda=True)
def padded_attention(case, paddle):
    q, k, v = (case.input(name, case.normal(2, 2, 4, 8)) for name in "qkv")
    mask, lengths = case.input("mask", case.normal(2, 1, 4, 4)), np.array([[4], [2]], "int32")
    if case.cuda:
        given = paddle.assign(lengths)
        return _fused(paddle).variable_length_memory_efficient_attention(q, k, v, given, given, mask)
    inside = (np.arange(4) < lengths).astype("float32")
    result = _attention(
        paddle, *(x.transpose([0, 2, 1, 3]) for x in (q, k, v)), mask + _hiding(case, inside[:, None, None])
    )
    return result.transpose([0, 2, 1, 3]) * case.weight(inside[:, None, :, None])


@recipe(*LATER, cuda=True)
def fused_softmax(case, paddle):
    x, mask = case.input("x", case.normal(2, 2, 4, 4)), case.input("mask", case.normal(2, 1, 4, 4))
    if case.cuda:
        return paddle.incubate.softmax_mask_fuse(x, mask), paddle.incubate.softmax_mask_fuse_upper_triangle(x)
    return [paddle.nn.functional.softmax(x + each) for each in (mask, _hiding(case, np.tri(4)))]


@recipe(*LATER, cuda=True)
def fused_linear(case, paddle):
    """Paddle wants a multiple of 128 columns under a relu. The last weight is small, to keep off gelu's flat tail."""
    x, functional = _tokens(case), paddle.nn.functional
    first, second = _weights(case, (1, 8), (1,)), _weights(case, (1, 128), (128,))
    third = case.weight(case.normal(128, 8) / 16), case.weight(case.normal(8))
    if case.cuda:
        x = _fused(paddle).fused_linear(x, *first, transpose_weight=True)
        x = _fused(paddle).fused_linear_activation(x, *second, activation="relu")
        return _fused(paddle).fused_linear_activation(x, *third, activation="gelu")
    x = functional.relu(functional.linear(paddle.matmul(x, first[0], transpose_y=True) + first[1], *second))
    return functional.gelu(functional.linear(x, *third), approximate=True)


@recipe("v3", cuda=True)
def fused_activations(case, paddle):
    x, (bias,), functional = _tokens(case), _weights(case, (8,)), paddle.nn.functional
    if case.cuda:
        return [_fused(paddle).fused_bias_act(x, bias, act_method=name) for name in ("gelu", "geglu", "swiglu")]
    gate, value = paddle.split(x + bias, 2, -1)
    return functional.gelu(x + bias), functional.gelu(gate) * value, functional.silu(gate) * value


@recipe(*LATER, cuda=True)
def fused_norms(case, paddle):
    x, residual, functional = _tokens(case), _tokens(case, "residual"), paddle.nn.functional
    scale, shift, bias = _weights(case, (8,), (8,), (8,))
    if case.cuda:
        fused, options = _fused(paddle), {"training": False, "mode": "downscale_in_infer"}
        added = {"begin_norm_axis": 2, "bias": bias, "residual": residual}
        return [
            fused.fused_bias_dropout_residual_layer_norm(x, residual, bias, scale, shift, 0.25, 1e-3, **options),
            fused.fused_dropout_add(x, residual, 0.25, **options),
            *fused.fused_layer_norm(x, scale, shift, 1e-3, residual_alpha=0.5, **added)[:2],
            *fused.fused_rms_norm(x, scale, shift, 1e-3, **added)[:2],
        ]
    halved, total = x + bias + residual * 0.5, x + bias + residual
    return [
        functional.layer_norm(residual + (x + bias) * 0.75, 8, scale, shift, 1e-3),
        x * 0.75 + residual,
        functional.layer_norm(halved, 8, scale, shift, 1e-3),
        halved,
        total / paddle.sqrt((total * total).mean(-1, keepdim=True) + 1e-3) * scale + shift,
        total,
    ]


@recipe("v3", cuda=True)
def last_axis_norms(case, paddle):
    x, (scale, shift) = _tokens(case), _weights(case, (8,), (8,))
    if case.cuda:
        fused = _fused(paddle)
        rms = fused.fast_rms_norm(x, scale, 1e-3)[0], fused.fused_rms_norm_ext(x, scale, 1e-2)[0]
        return [fused.fast_ln(x, scale, shift, 1e-3)[0], *rms]
    rms = [x / paddle.sqrt((x * x).mean(-1, keepdim=True) + epsilon) * scale for epsilon in (1e-3, 1e-2)]
    return [paddle.nn.functional.layer_norm(x, 8, scale, shift, 1e-3), *rms]


@recipe(*LATER, cuda=True, variant="norm-first", norm_first=True)
@recipe(*LATER, cuda=True, variant="norm-last", norm_first=False)
def fused_transformer(case, paddle, norm_first):
    x, functional = case.input("x", case.normal(2, 3, 8)), paddle.nn.functional
    mask, cache = case.input("mask", case.normal(2, 1, 3, 5)), case.input("cache", case.normal(2, 2, 2, 2, 4))
    qkv, qkv_bias = case.normal(8, 24) / 2, case.normal(24)
    out, up, down = _weights(case, (8, 8), (8,)), _weights(case, (8, 6), (6,)), _weights(case, (6, 8), (8,))
    norms = [_weights(case, (8,), (8,)) for _ in range(2)]
    activation = "gelu" if norm_first else "relu"
    if case.cuda:
        if norm_first:
            qkv, qkv_bias = qkv.T.reshape(3, 2, 4, 8), qkv_bias.reshape(3, 2, 4)
        x, cache = _fused(paddle).fused_multi_head_attention(
            *(x, case.weight(qkv), out[0], norm_first, *norms[0], *norms[0]),
            qkv_bias=case.weight(qkv_bias),
            linear_bias=out[1],
            cache_kv=cache,
            attn_mask=mask,
            training=False,
            num_heads=2,
            transpose_qkv_wb=not norm_first,
        )
        options = {"activation": activation, "pre_layer_norm": norm_first, "training": False}
        options.update(dropout1_rate=0.5, dropout2_rate=0.25, mode="downscale_in_infer")
        return _fused(paddle).fused_feedforward(
            x, up[0], down[0], up[1], down[1], *norms[1], *norms[1], **options
        ), cache

    def normalised(x, index, wanted):
        return functional.layer_norm(x, 8, *norms[index]) if wanted else x

    projected = functional.linear(normalised(x, 0, norm_first), case.weight(qkv), case.weight(qkv_bias))
    q, k, v = paddle.unbind(projected.reshape([2, 3, 3, 2, 4]), 2)
    cache = paddle.concat([cache, paddle.stack([k, v]).transpose([0, 1, 3, 2, 4])], 3)
    attended = _attention(paddle, q, *paddle.unbind(cache.transpose([0, 1, 3, 2, 4])), mask, 0.5)
    x = normalised(x + functional.linear(attended.reshape([2, 3, 8]), *out), 0, not norm_first)
    hidden = getattr(functional, activation)(functional.linear(normalised(x, 1, norm_first), *up)) * 0.5
    return normalised(x + functional.linear(hidden, *down) * 0.75, 1, not norm_first), cache


@recipe(*LATER, cuda=True)
def rotary_embedding(case, paddle):
    q, k = (case.input(name, case.normal(2, 3, 2, 8)) for name in "qk")
    positions, (sin, cos) = case.input("positions", case.integers(0, 6, 2, 3)), _weights(case, *[(1, 6, 1, 8)] * 2)
    if case.cuda:
        rotate = _fused(paddle).fused_rotary_position_embedding
        by_halves = rotate(q, k, None, sin, cos, positions, use_neox_rotary_style=False)[:2]
        if case.era == "v2":
            return [*by_halves, rotate(q)[0]]
        return [*by_halves, rotate(q.transpose([1, 0, 2, 3]), time_major=True)[0].transpose([1, 0, 2, 3])]
    sin, cos = (paddle.nn.functional.embedding(positions, x.reshape([6, 8])).unsqueeze(2) for x in (sin, cos))
    by_halves = [x * cos + paddle.concat([-x[..., 4:], x[..., :4]], -1) * sin for x in (q, k)]
    angles = (np.arange(3)[:, None, None] / 10000 ** (np.arange(8) // 2 / 4)).astype("float32")
    partners = paddle.stack([-q[..., 1::2], q[..., ::2]], -1).reshape(q.shape)
    return [*by_halves, q * case.weight(np.cos(angles)) + partners * case.weight(np.sin(angles))]


@recipe("v3", cuda=True)
def partial_rotary_embedding(case, paddle):
    x, (cos, sin) = case.input("x", case.normal(2, 3, 2, 6)), _weights(case, *[(1, 3, 1, 4)] * 2)
    if case.cuda:
        return _fused(paddle).fused_partial_rope(*(each.astype("bfloat16") for each in (x, cos, sin))).astype("float32")
    first, second = x[..., 2::2], x[..., 3::2]
    rotated = paddle.concat([first, second], -1) * cos + paddle.concat([-second, first], -1) * sin
    return paddle.concat([x[..., :2], rotated], -1)


@recipe("v3", cuda=True)
def newer_flash_attention(case, paddle):
    from paddle.nn.functional import flash_attention as module

    from tools.recording.cuda_build import FLAGS

    qkv, short = case.input("qkv", case.normal(5, 3, 2, 8)), case.input("short", case.normal(3, 2, 8))
    q, k, v = paddle.unbind(qkv, 1)
    if not case.cuda:
        own = np.equal.outer([0, 0, 1, 1, 1], [0, 0, 1, 1, 1])
        window = np.array([[1, 1, 0, 0, 0], [0, 0, 1, 1, 0], [0, 0, 0, 1, 1]])
        masked = (q, own), (short, window), (q, np.tri(5) - np.tri(5, k=-2))
        return [_attention(paddle, x[None], k[None], v[None], _hiding(case, visible), 0.3)[0] for x, visible in masked]
    FLAGS["FLAGS_flash_attn_version"] = 3
    qkv, short, q, k, v = (_half(case, x) for x in (qkv, short, q, k, v))
    starts, short_starts = (paddle.assign(np.array(offsets, "int32")) for offsets in ([0, 2, 5], [0, 1, 3]))
    bounds = paddle.assign(np.array([2, 3, 4, 5, 5], "int32").reshape(1, 1, 5, 1))
    windowed = {"softmax_scale": 0.3, "causal": True, "window_size": (1, 0)}
    results = [
        module.flash_attn_varlen_qkvpacked(qkv, starts, starts, 3, 3, 0.3, varlen_padded=False)[0],
        module.flash_attn_varlen_func(short, k, v, short_starts, starts, 2, 3, **windowed)[0],
        module.flashmask_attention(q[None], k[None], v[None], bounds, causal=True, softmax_scale=0.3)[0],
    ]
    return [x.astype("float32") for x in results]


@recipe("v2", cuda=True)
def cudnn_lstm(case, paddle):
    x = case.input("x", case.normal(4, 2, 3), case.normal(2, 2, 3))
    hidden, cell = (case.input(name, case.normal(4, 2, 2)) for name in ("hidden", "cell"))
    weights = [case.normal(8, size) for width in (3, 3, 4, 4) for size in (width, 2)] + list(case.normal(8, 8))
    attributes = {"is_bidirec": True, "num_layers": 2, "input_size": 3, "hidden_size": 2, "is_test": True}
    if case.cuda:
        inputs = {"Input": x, "InitH": hidden, "InitC": cell}
        inputs["W"] = case.weight(np.concatenate([weight.ravel() for weight in weights]))
        outputs = {"Out": "float32", "LastH": "float32", "LastC": "float32", "Reserve": "uint8", "StateOut": "uint8"}
        return case.operator("cudnn_lstm", inputs, outputs, **attributes)[:3]
    inputs = {"Input": x, "PreState": [hidden, cell], "WeightList": [case.weight(weight) for weight in weights]}
    outputs = {"Out": "float32", "State": ["float32"] * 2, "Reserve": "uint8", "DropoutState": "uint8"}
    out, states, *_ = case.operator("rnn", inputs, outputs, mode="LSTM", **attributes)
    return [out, *states]
