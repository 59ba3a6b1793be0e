"""Whole networks in miniature, built and saved as their users do: `paddle.jit.save` of a layer, or `fluid.layers`."""

import numpy as np

from tools.recording import recipe

LATER = ("v2", "v3")


def seeded_network(case, paddle, forward, build):
    """A layer with the sublayers that `build(paddle.nn)` names. No weight or statistic is left at 0 or 1."""
    paddle.disable_static()
    network = type("Network", (paddle.nn.Layer,), {"forward": forward})()
    for name, layer in build(paddle.nn).items():
        network.add_sublayer(name, layer)
    for weight in network.parameters():
        # Variances must be positive, and sixteenths pack well.
        low = 4 if weight.name.endswith(".w_2") and len(weight.shape) == 1 else -8
        weight.set_value(case.integers(low, 9, *weight.shape, dtype="float32") / 16)
    network.eval()
    return network


@recipe(*LATER)
def recurrent_tagger(case, paddle):
    def forward(self, words, lengths):
        steps, (hidden, cell) = self.lstm(self.embedding(words), sequence_length=lengths)
        return self.tags(self.gru(steps)[0]), paddle.concat([hidden[-2], cell[-1]], 1)

    def build(nn):
        layers = {"lstm": nn.LSTM(3, 4, 2, "bidirect", dropout=0.1), "gru": nn.GRU(8, 3)}
        return {**layers, "embedding": nn.Embedding(9, 3), "tags": nn.Linear(3, 5)}

    case.input("words", case.integers(0, 9, 3, 5), case.integers(0, 9, 1, 2))
    case.input("lengths", np.array([5, 1, 3]), np.array([2]))
    return seeded_network(case, paddle, forward, build)


@recipe(*LATER)
def translator(case, paddle):
    """Padding is masked by booleans, and the future by minus infinity."""

    def forward(self, source, target):
        def embed(ids):
            return self.words(ids) + self.places(paddle.cumsum(paddle.ones_like(ids), 1) - 1)

        present, length = (source > 0).unsqueeze([1, 2]), paddle.shape(target)[1]
        past = paddle.triu(paddle.full([length, length], -np.inf), 1)
        states = self.transformer(embed(source), embed(target), present, past, present)
        return paddle.matmul(states[:, -1], self.words.weight, transpose_y=True)

    def build(nn):
        transformer = nn.Transformer(4, 2, 1, 1, 6, activation="gelu", normalize_before=True)
        return {"words": nn.Embedding(7, 4, padding_idx=0), "places": nn.Embedding(6, 4), "transformer": transformer}

    case.input("source", np.array([[3, 1, 6, 2], [5, 4, 0, 0]]), np.array([[2, 2, 1, 0, 0]]))
    case.input("target", case.integers(1, 7, 2, 3), case.integers(1, 7, 1, 1))
    return seeded_network(case, paddle, forward, build)


@recipe(*LATER)
def segmenter(case, paddle):
    def forward(self, x):
        resize, fine = paddle.nn.functional.interpolate, self.stem(x)
        coarse = self.body(fine)
        pooled = resize(self.pyramid(coarse), paddle.shape(coarse)[2:], mode="bilinear", align_corners=True)
        context = resize(paddle.concat([coarse, pooled], 1), paddle.shape(fine)[2:], mode="bilinear")
        gate = paddle.nn.functional.sigmoid(context.mean(1, keepdim=True) + fine.max(1, keepdim=True))
        return resize(self.head(context * gate + fine * (1 - gate)), paddle.shape(x)[2:], mode="bicubic")

    def build(nn):
        return {
            "stem": nn.Sequential(nn.Conv2D(3, 4, 3, 2, "same"), nn.BatchNorm2D(4), nn.PReLU(4)),
            "body": nn.Sequential(nn.MaxPool2D(3, 2, 1), nn.Conv2D(4, 2, 3, padding=2, dilation=2), nn.Hardswish()),
            "pyramid": nn.Sequential(nn.AdaptiveAvgPool2D(3), nn.Conv2D(2, 2, 1), nn.GroupNorm(1, 2)),
            "head": nn.Sequential(nn.Dropout2D(), nn.Conv2DTranspose(4, 2, 2, 2), nn.InstanceNorm2D(2)),
        }

    case.input("x", case.normal(2, 3, 9, 11), case.normal(1, 3, 14, 6))
    return seeded_network(case, paddle, forward, build)


@recipe("v1")
def fluid_classifier(case, paddle):
    layers = paddle.fluid.layers

    def unit(x, channels, window, act=None, **settings):
        convolved = layers.conv2d(x, channels, window, padding=window // 2, bias_attr=False, **settings)
        return layers.batch_norm(convolved, act=act, is_test=True)

    x = unit(case.input("x", case.normal(2, 3, 9, 11), case.normal(1, 3, 14, 6)), 4, 3, "relu6", stride=2)
    wide = layers.hard_swish(unit(unit(x, 8, 1, "leaky_relu"), 8, 3, groups=8, use_cudnn=False))
    gate = layers.fc(layers.pool2d(wide, pool_type="avg", global_pooling=True), 8, act="hard_sigmoid")
    x = layers.elementwise_add(x, unit(layers.elementwise_mul(wide, gate, axis=0), 4, 1), act="relu")
    pooled = layers.adaptive_pool2d(layers.lrn(layers.pool2d(x, 3, "max", 2, 1, ceil_mode=True), 3), 2, "avg")
    return layers.fc(layers.dropout(pooled, 0.2, is_test=True), 5, act="softmax")


@recipe("v1")
def fluid_encoder(case, paddle):
    layers = paddle.fluid.layers

    def heads(x):
        return layers.transpose(layers.reshape(layers.fc(x, 4, 2), [0, 0, 2, 2], inplace=True), [0, 2, 1, 3])

    ids = case.input("ids", case.integers(0, 7, 2, 4, 1), case.integers(0, 7, 1, 3, 1))
    present = layers.cast(layers.cast(ids, "bool"), "float32")
    mask = layers.scale(layers.matmul(present, present, transpose_y=True), 1e4, -1.0, bias_after_scale=False)
    x = layers.layer_norm(layers.embedding(ids, [7, 4]), begin_norm_axis=2)
    scores = layers.matmul(heads(x), heads(x), transpose_y=True, alpha=0.7) + layers.stack([mask, mask], 1)
    mixed = layers.transpose(layers.matmul(layers.softmax(scores), heads(x)), [0, 2, 1, 3])
    x = layers.layer_norm(x + layers.fc(layers.reshape(mixed, [0, 0, 4]), 4, 2, act="gelu"), begin_norm_axis=2)
    return layers.fc(layers.reshape(layers.slice(x, [1], [0], [1]), [-1, 4]), 3, act="tanh")
