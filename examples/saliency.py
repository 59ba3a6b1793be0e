"""Show which pixels the digit reader relies on, from the gradient of a model that was saved only for inference.

Each digit is drawn beside its saliency: how fast the log-probability of the answer changes with each pixel.
"""

import numpy as np
from digits.read import HERE, digits_from_command_line

import upcreek

SHADES = np.array(list(" .:-=+*#%@"))


def saliency(model, images):
    """Return each image's most likely class, and a map in 0..1 of how much each of its pixels matters to that."""
    (probabilities,) = model.run({"image": images})
    answers = probabilities.argmax(axis=1)
    # The gradient of log(p) is that of p, over p.
    cotangent = np.eye(probabilities.shape[1])[answers] / probabilities.max(axis=1, keepdims=True)
    maps = np.abs(model.grad({"image": images}, [cotangent])["image"])
    return answers, maps / np.maximum(maps.max(axis=(1, 2, 3), keepdims=True), np.finfo(maps.dtype).tiny)


def draw(plane):
    """Return lines of text for values in 0..1. A character is about twice as tall as it is wide."""
    levels = np.maximum(plane[::2], plane[1::2]) * (len(SHADES) - 1)
    return ["".join(row) for row in SHADES[levels.round().astype(int)]]


def main():
    _, images = digits_from_command_line(__doc__)
    for image, answer, weights in zip(images, *saliency(upcreek.load(HERE / "model"), images)):
        print(f"Read as {answer}")
        for ink, heat in zip(draw(1 - image[0]), draw(weights[0])):
            print(f"  |{ink}|{heat}|")


if __name__ == "__main__":
    main()
