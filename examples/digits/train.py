"""Train the digit reader in model/ on digits rendered here, and draw two pictures. This one script needs Paddle:

$(python -m tools.environments paddle3) examples/digits/train.py
"""

from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

HERE = Path(__file__).parent
SIDE = 28
NUMBER = "31415926"
FONT = ImageFont.load_default(56)
# Pen paths add shapes that the one font lacks. Each pair of figures is a point: x from 0 to 6, y from 0 down to 9.
PATHS = {
    0: ["30 11 03 06 18 39 58 66 63 51 30"],
    1: ["30 39", "12 30 39", "11 30 39 09 69"],
    2: ["01 20 40 62 54 09 69"],
    3: ["01 20 40 62 44 24 44 66 58 39 08", "00 60 24 44 66 58 39 08"],
    4: ["49 40 06 66", "10 05 55 51 59"],
    5: ["50 10 04 33 54 66 58 39 08"],
    6: ["50 30 11 04 07 29 49 67 65 44 24 05", "40 13 06 18 39 58 66 44 24 15"],
    7: ["00 60 29"],
    8: ["34 02 20 40 62 34 06 08 29 49 68 66 34"],
    9: ["19 39 58 65 62 40 20 02 04 25 45 64", "63 45 25 03 11 30 51 63 56 39"],
}
random = np.random.default_rng(0)


def render(digit):
    """Draw a slanted, turned and warped digit, white on black, cropped to its ink."""
    image = Image.new("L", (80, 80))
    draw = ImageDraw.Draw(image)
    if random.random() < 0.4:
        draw.text((40, 40), str(digit), 255, FONT, anchor="mm", stroke_width=int(random.integers(0, 4)))
    else:
        path = np.array([[int(x), int(y)] for x, y in random.choice(PATHS[int(digit)]).split()])
        points = (path - (3, 4.5) + random.normal(0, 0.15, path.shape)) * (4, 4.5) + 40
        draw.line(points.ravel().tolist(), 255, width=int(random.integers(2, 10)), joint="curve")
    corners = np.array([0, 0, 0, 80, 80, 80, 80, 0]) + random.uniform(-11, 11, 8)
    image = image.transform(image.size, Image.Transform.QUAD, corners.tolist(), Image.Resampling.BILINEAR)
    image = image.rotate(random.uniform(-10, 10), Image.Resampling.BILINEAR)
    return image.crop(image.getbbox())


def sample(digit):
    """Return the digit as the model sees it: [1, 28, 28] in 0..1, dark ink on light paper, roughly centred."""
    size = int(random.integers(17, 24))
    glyph = ImageOps.contain(render(digit), (size, size))
    image = Image.new("L", (SIDE, SIDE))
    image.paste(glyph, [(SIDE - extent) // 2 + int(random.integers(-2, 3)) for extent in glyph.size])
    coverage = np.asarray(image.filter(ImageFilter.GaussianBlur(random.uniform(0, 0.8)))) / 255
    paper, ink = random.uniform(0.75, 1), random.uniform(0, 0.35)
    noise = random.normal(0, random.uniform(0, 0.05), coverage.shape)
    return np.clip(paper + (ink - paper) * coverage + noise, 0, 1).astype("float32")[None]


def dataset(count):
    labels = random.integers(0, 10, count)
    return np.stack([sample(label) for label in labels]), labels


def block(inputs, outputs):
    convolution = nn.Conv2D(inputs, outputs, 3, padding=1, bias_attr=False)
    return [convolution, nn.BatchNorm2D(outputs), nn.ReLU(), nn.MaxPool2D(2)]


def train(images, labels, epochs=4, batch=50):
    network = nn.Sequential(*block(1, 8), *block(8, 16), *block(16, 32), nn.Flatten(), nn.Linear(32 * 3 * 3, 10))
    rate = paddle.optimizer.lr.CosineAnnealingDecay(0.005, epochs * len(images) // batch)
    optimizer = paddle.optimizer.Adam(rate, parameters=network.parameters())
    for _ in range(epochs):
        for rows in random.permutation(len(images)).reshape(-1, batch):
            scores = network(paddle.to_tensor(images[rows]))
            nn.functional.cross_entropy(scores, paddle.to_tensor(labels[rows])).backward()
            optimizer.step()
            optimizer.clear_grad()
            rate.step()
    return network


def draw_number(number):
    glyphs = [render(digit) for digit in number]
    gap = 12
    picture = Image.new("RGB", (sum(glyph.width + gap for glyph in glyphs) + gap, 96), (248, 243, 230))
    left = gap
    for glyph in glyphs:
        picture.paste((25, 35, 90), (left, (picture.height - glyph.height) // 2 + int(random.integers(-5, 6))), glyph)
        left += glyph.width + gap
    return picture


def draw_digit(digit):
    """One digit, framed as the model takes it."""
    return ImageOps.invert(ImageOps.expand(ImageOps.pad(render(digit), (60, 60)), 12))


def main():
    paddle.seed(0)
    reader = nn.Sequential(train(*dataset(12000)), nn.Softmax())
    reader.eval()
    images, labels = dataset(1000)
    correct = (reader(paddle.to_tensor(images)).numpy().argmax(axis=1) == labels).sum()
    print(f"Read {correct} of {len(labels)} new digits correctly")

    signature = [paddle.static.InputSpec([None, 1, SIDE, SIDE], "float32", "image")]
    paddle.jit.save(reader, str(HERE / "model" / "inference"), signature)
    draw_number(NUMBER).save(HERE / "number.png")
    draw_digit("7").save(HERE / "seven.png")


if __name__ == "__main__":
    main()
