"""Reading order, on made-up lines that are given shuffled."""

import cmath
import random

import pytest

from upcreek.ocr import Line
from upcreek.ocr.order import in_reading_order

PROSE = "some words of running text"


def column(x, y, count, width=300, text=PROSE):
    return [(x, y + 30 * row, width, text) for row in range(count)]


def rows(*columns):
    return [cell for row in zip(*columns) for cell in row]


LAYOUTS = {
    "two columns": [*column(0, 0, 9), *column(340, 0, 6)],
    "with baselines apart": [*column(0, 12, 9), *column(340, 0, 9)],
    "three columns": [*column(0, 0, 5), *column(330, 0, 5), *column(660, 0, 4)],
    "a title and a footer": [(100, 0, 400, PROSE), *column(0, 40, 5), *column(340, 40, 5), (0, 400, 50, "7")],
    "two sets of columns": [
        *(*column(0, 0, 3), *column(340, 0, 3)),
        (0, 90, 640, PROSE),
        *(*column(0, 120, 4), *column(340, 120, 4)),
    ],
    "a receipt": rows(column(0, 0, 8), column(340, 3, 8, 20, "2"), column(500, -3, 8, 140, "RM 1,234.50 SR")),
    "a form": rows(column(0, 0, 6, 80, "Name:"), column(120, 0, 6)),
    "a form with long entries": rows(
        column(0, 0, 5, 200, "Name of applicant"), column(340, 0, 5, 200, "Jonathan Smithson")
    ),
    "a header and a footer": [
        *((0, 0, 200, PROSE), (570, 0, 70, "Page 12")),
        *(*column(0, 60, 7), *column(340, 60, 7)),
        *((0, 300, 250, PROSE), (590, 300, 50, "2024")),
    ],
    "a heading over each column": [(0, 0, 90, "One"), *column(0, 60, 6), (340, 0, 90, "Two"), *column(340, 60, 6)],
    "Chinese columns": [*column(0, 0, 4, 140, "河水很浅有两次"), *column(170, 0, 4, 140, "河水很浅有两次")],
}


@pytest.mark.parametrize("degrees", [0, 4, -7, 90, 180])
@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts_at_any_angle(name, degrees):
    turn, lines = cmath.rect(1, degrees * cmath.pi / 180), []
    for x, y, width, text in LAYOUTS[name]:
        corners = (complex(x + width * right, y + 22 * down) * turn for right, down in [(0, 0), (1, 0), (1, 1), (0, 1)])
        lines.append(Line(text, 1, tuple((corner.real, corner.imag) for corner in corners)))
    assert in_reading_order(random.Random(0).sample(lines, len(lines))) == lines


@pytest.mark.parametrize("seed", range(20))
def test_no_line_is_lost_or_repeated(seed):
    draw, lines = random.Random(seed).randrange, []
    for _ in range(draw(60)):
        x, y, width, height = draw(900), draw(400), draw(300), draw(40)
        lines.append(Line(PROSE[: draw(1, 30)], 1, ((x, y), (x + width, y), (x + width, y + height), (x, y + height))))
    assert sorted(map(id, in_reading_order(lines))) == sorted(map(id, lines))
