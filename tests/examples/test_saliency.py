import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

import upcreek


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    monkeypatch.setattr(sys, "argv", ["saliency.py"])
    return importlib.import_module("saliency")


def test_it_draws_each_digit(example, capsys):
    example.main()
    drawings = capsys.readouterr().out.split("Read as ")[1:]
    assert len(drawings) == len("31415926")
    assert all("@" in "".join(line.split("|")[2] for line in drawing.splitlines()[1:]) for drawing in drawings)


def test_salient_pixels_matter_more_than_the_others(example):
    model = upcreek.load(example.HERE / "model")
    _, images = example.digits_from_command_line("")
    answers, maps = example.saliency(model, images)

    def effect(pick):
        """How much the odds against each answer change when one pixel does."""
        chosen = maps == pick(maps, axis=(1, 2, 3), keepdims=True)
        above, below = (model.run(images + step * chosen)[0].astype(np.float64) for step in (0.01, -0.01))
        wrong = np.arange(10) != answers[:, None]
        return np.abs(np.log(above.sum(1, where=wrong) / below.sum(1, where=wrong)))

    assert (effect(np.max) > 10 * effect(np.min)).all()
