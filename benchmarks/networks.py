"""The networks that are built with seeded weights. This runs in the environment paddle2, whose files all peers read.

python -m benchmarks.networks NAME FOLDER
"""

import sys
from functools import partial

import paddle
from paddle import nn
from paddle.nn import functional
from paddle.static import InputSpec
from paddle.vision import models


def encoder(width, heads, layers, **options):
    layer = nn.TransformerEncoderLayer(width, heads, 4 * width, dropout=0.0, activation="gelu", **options)
    return nn.TransformerEncoder(layer, layers)


def convolution(inputs, outputs, window, stride=1, groups=1, activation=nn.Identity):
    padding = [side // 2 for side in window]
    layer = nn.Conv2D(inputs, outputs, window, stride, padding, groups=groups, bias_attr=False)
    return nn.Sequential(layer, nn.BatchNorm2D(outputs), activation())


class Bert(nn.Layer):
    """BERT-base, with its positions from cumsum as PaddleNLP writes them."""

    def __init__(self):
        super().__init__()
        self.words, self.positions = nn.Embedding(30522, 768), nn.Embedding(512, 768)
        self.norm, self.encoder, self.pooler = nn.LayerNorm(768), encoder(768, 12, 12), nn.Linear(768, 768)

    def forward(self, ids):
        ones = paddle.ones_like(ids)
        states = self.encoder(self.norm(self.words(ids) + self.positions(paddle.cumsum(ones, axis=1) - ones)))
        return states, paddle.tanh(self.pooler(states[:, 0]))


class VisionTransformer(nn.Layer):
    """ViT-S/16, with the mean of the patches in place of a class token."""

    def __init__(self):
        super().__init__()
        self.patches, self.positions = nn.Conv2D(3, 384, 16, 16), self.create_parameter([1, 196, 384])
        self.encoder = encoder(384, 6, 12, normalize_before=True)
        self.norm, self.head = nn.LayerNorm(384), nn.Linear(384, 1000)

    def forward(self, x):
        tokens = self.patches(x).flatten(2).transpose([0, 2, 1]) + self.positions
        return self.head(self.norm(self.encoder(tokens)).mean(axis=1))


class UNet(nn.Layer):
    def __init__(self, widths=(16, 32, 64, 128, 256)):
        super().__init__()
        pairs = list(zip(widths[:0:-1], widths[-2::-1]))
        self.down = nn.LayerList([self.twice(*pair) for pair in zip((3, *widths), widths)])
        self.enlarge = nn.LayerList([nn.Conv2DTranspose(wide, narrow, 2, 2) for wide, narrow in pairs])
        self.up = nn.LayerList([self.twice(wide, narrow) for wide, narrow in pairs])
        self.head = nn.Conv2D(widths[0], 2, 1)

    @staticmethod
    def twice(inputs, outputs):
        return nn.Sequential(*(convolution(n, outputs, (3, 3), activation=nn.ReLU) for n in (inputs, outputs)))

    def forward(self, x):
        skips = [self.down[0](x)]
        for block in self.down[1:]:
            skips.append(block(functional.max_pool2d(skips[-1], 2)))
        x = skips[-1]
        for enlarge, block, skip in zip(self.enlarge, self.up, skips[-2::-1]):
            x = block(paddle.concat([skip, enlarge(x)], axis=1))
        return self.head(x)


class MixingBlock(nn.Layer):
    """A depthwise convolution, then two pointwise ones around a GELU, added to their input."""

    def __init__(self, width, window):
        super().__init__()
        self.space = convolution(width, width, window, groups=width)
        self.widen = convolution(width, 2 * width, (1, 1), activation=nn.GELU)
        self.narrow = convolution(2 * width, width, (1, 1))

    def forward(self, x):
        x = self.space(x)
        return x + self.narrow(self.widen(x))


class GeluRecogniser(nn.Layer):
    """Not PP-OCRv6, but made of what that needs: GELU, 7x7 and 1x7 depthwise windows and an 18,710-way softmax."""

    def __init__(self):
        super().__init__()
        layers, inputs = [convolution(3, 24, (3, 3), 2, activation=nn.GELU)], 24
        for width, stride, window, blocks in [(48, 2, 3, 2), (96, (2, 1), 3, 2), (192, (2, 1), 7, 3), (384, 1, 7, 2)]:
            layers.append(convolution(inputs, inputs, (3, 3), stride, groups=inputs))
            layers.append(convolution(inputs, width, (1, 1), activation=nn.GELU))
            layers += [MixingBlock(width, (window, window)) for _ in range(blocks)]
            inputs = width
        neck = [nn.AvgPool2D((3, 2)), convolution(384, 120, (1, 1)), MixingBlock(120, (1, 7)), MixingBlock(120, (1, 7))]
        self.layers, self.head = nn.Sequential(*layers, *neck), nn.Linear(120, 18710)

    def forward(self, x):
        # Untrained logits are small, and a flat softmax would hide errors.
        return functional.softmax(10 * self.head(self.layers(x).squeeze(2).transpose([0, 2, 1])))


def save_layer(make, shape, prefix, *, name="x", dtype="float32"):
    network = make()
    for parameter in network.parameters():
        # Biases and scales start as zeros and ones, which an engine could drop.
        if parameter.ndim == 1 and not parameter.stop_gradient:
            parameter.set_value(parameter + 0.1 * paddle.randn(parameter.shape))
    if norms := [layer for layer in network.sublayers() if isinstance(layer, nn.BatchNorm2D)]:
        # One training step sets the statistics, without which activations explode or fade into denormal numbers.
        for norm in norms:
            norm._momentum = 0.0
        with paddle.no_grad():
            network(paddle.uniform([2, *(size or 256 for size in shape[1:])]))
    network.eval()
    paddle.jit.save(network, prefix, [InputSpec(shape, dtype, name)])


def save_text_cnn(prefix):
    paddle.enable_static()
    layers = paddle.static.nn
    words = paddle.static.data("words", [None, 1], "int64", lod_level=1)
    helper = paddle.base.layer_helper.LayerHelper("embedding")
    table = paddle.create_parameter([9000, 128], "float32", default_initializer=nn.initializer.Normal())
    embedded = helper.create_variable_for_type_inference("float32")
    # Paddle 2's own embedding would keep the ids' last dimension, which sequence_conv refuses.
    helper.append_op(type="lookup_table", inputs={"Ids": words, "W": table}, outputs={"Out": embedded})
    pooled = [layers.sequence_pool(layers.sequence_conv(embedded, 128, n, act="tanh"), "max") for n in (3, 4)]
    classes = layers.fc(layers.fc(paddle.concat(pooled, axis=1), 96, activation="tanh"), 4, activation="softmax")
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    paddle.static.save_inference_model(prefix, [words], [classes], executor)


PICTURES = [None, 3, 224, 224]
NETWORKS = {
    "textcnn_lod": save_text_cnn,
    "resnet50": partial(save_layer, models.resnet50, PICTURES),
    "mobilenetv3_small": partial(save_layer, models.mobilenet_v3_small, PICTURES),
    "bert_base": partial(save_layer, Bert, [None, None], name="ids", dtype="int64"),
    "mobilenetv2": partial(save_layer, models.mobilenet_v2, PICTURES),
    "shufflenetv2": partial(save_layer, models.shufflenet_v2_x1_0, PICTURES),
    "densenet121": partial(save_layer, models.densenet121, PICTURES),
    "inceptionv3": partial(save_layer, models.inception_v3, [None, 3, 299, 299]),
    "vit_small": partial(save_layer, VisionTransformer, PICTURES),
    "unet": partial(save_layer, UNet, [None, 3, None, None]),
    "gelu_rec": partial(save_layer, GeluRecogniser, [None, 3, 48, None]),
}

if __name__ == "__main__":
    name, folder = sys.argv[1:]
    paddle.seed(0)
    NETWORKS[name](f"{folder}/inference")
