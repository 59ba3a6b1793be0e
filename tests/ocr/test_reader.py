"""`Reader` on pages that the tests draw, with PP-OCRv6."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import ExifTags, Image

import upcreek
from tests.support.models import model_folder
from tests.support.pages import CHINESE, LINES, chinese_line, reader, texts, written
from upcreek import InputError
from upcreek.ocr.documents import sheets_of


def saved(picture, format_, **options):
    picture.save(file := io.BytesIO(), format_, **options)
    return file.getvalue()


def test_every_kind_of_input_gives_the_same_page(tmp_path):
    picture = written(LINES)
    picture.save(file := tmp_path / "页 1.png")
    pages = [reader().read(given) for given in (file, str(file), file.read_bytes(), picture, np.asarray(picture))]
    assert pages[0].text == "\n".join(LINES)
    assert (pages[0].width, pages[0].height, pages[0].number) == (480, 200, 1)
    assert all(page == pages[0] for page in pages)


def test_a_box_surrounds_its_line_clockwise():
    picture = written([(200, 120, LINES[1])])
    left, top, right, bottom = picture.point(lambda level: 255 - level).getbbox()
    (line,) = reader().read(picture).lines
    outwards = (np.array(line.box) - [(left, top), (right, top), (right, bottom), (left, bottom)]) * [
        (-1, -1),
        (1, -1),
        (1, 1),
        (-1, 1),
    ]
    assert 0.9 < line.score <= 1
    assert (outwards > -3).all() and (outwards < 12).all()


@pytest.mark.parametrize("format_", ["JPEG", "TIFF", "PNG"])
@pytest.mark.parametrize(("tag", "degrees"), [(3, 180), (6, 90), (8, 270)])
def test_exif_rotation(format_, tag, degrees):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = tag
    page = reader().read(saved(written(LINES[:1]).rotate(degrees, expand=True), format_, exif=exif))
    assert (page.text, page.width) == (LINES[0], 480)


@pytest.mark.parametrize("format_", ["JPEG", "TIFF", "PNG"])
@pytest.mark.parametrize("size", [(30, 20), (20, 20)], ids=str)
@pytest.mark.parametrize(("tag", "dpi"), [(3, (204, 98)), (6, (98, 204))], ids=str)
def test_a_faxs_two_resolutions_turn_with_it(format_, size, tag, dpi):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = tag
    (sheet,) = sheets_of(saved(Image.new("L", size), format_, exif=exif, dpi=(204, 98)))
    assert sheet.dpi == pytest.approx(dpi, 1e-3)


@pytest.mark.parametrize(
    "picture",
    [
        written(LINES[:1], mode="RGBA", paper=(0, 0, 0, 0)),
        written(LINES[:1], mode="RGBA", paper=(255, 255, 255, 0), ink="white"),
        written(LINES[:1], paper="navy", ink="white").convert("CMYK"),
        written(LINES[:1], paper=(230,) * 3, ink=(190,) * 3).convert("P"),
        Image.fromarray(np.asarray(written(LINES[:1], mode="L"), np.uint16) * 257),
        written([(1, 0, LINES[0])], (175, 16), height=13),
        written([(2500, 1500, LINES[0])], (4000, 3000), height=18),
    ],
)
def test_awkward_pictures(picture):
    assert reader().read(saved(picture, "TIFF")).text == LINES[0]


@pytest.mark.parametrize(("size", "colour"), [((1, 1), "red"), ((900, 700), "black"), ((1, 70_000), "white")])
def test_a_blank_page_has_no_lines(size, colour):
    page = reader().read(Image.new("RGB", size, colour))
    assert (page.lines, page.text) == ([], "")


def test_dark_text_on_a_transparent_ground_beside_a_white_panel():
    picture = written(LINES[:1], (480, 400), mode="RGBA", paper=(0, 0, 0, 0))
    picture.paste("white", (40, 100, 440, 300))
    assert reader().read(picture).text == LINES[0]


def test_small_print_on_a_large_page_gets_a_closer_look():
    placed = [(20, 20, LINES[0]), (20, 36, LINES[1]), (1800, 1370, LINES[2])]
    assert texts(reader().read(written(placed, (2000, 1400), height=13))) == LINES


@pytest.mark.parametrize("repeats", [12, pytest.param(130, marks=pytest.mark.slow)])
def test_a_very_long_line(repeats):
    text = " ".join([LINES[0]] * repeats)
    assert reader().read(written([(8, 8, text)], (320 * repeats, 44))).text.split() == text.split()


def test_chinese_across_and_down():
    across = chinese_line()
    assert reader().read(across).text == CHINESE
    down = Image.new("L", (200, 260), 255)
    for column, places in enumerate([range(4), range(5, 12)]):
        for row, place in enumerate(places):
            down.paste(across.crop((20 + 28 * place, 24, 48 + 28 * place, 56)), (120 - 64 * column, 15 + 32 * row))
    assert texts(reader().read(down)) == [CHINESE[:4], CHINESE[5:12]]


@pytest.mark.parametrize("degrees", [6, -9, 90, 270, 180])
def test_a_page_that_is_turned(degrees):
    turned = written(LINES).rotate(degrees, Image.Resampling.BICUBIC, expand=True, fillcolor="white")
    assert texts(reader(classifier=model_folder("ppocr_cls")).read(turned)) == LINES


def book(format_, count=3):
    first, *others = (written([f"This is page {number}"]) for number in range(1, count + 1))
    return saved(first, format_, save_all=True, append_images=others)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("format_", "count"), [("TIFF", 3), ("PDF", 10)])
def test_files_of_several_pages(format_, count, threads):
    pages = reader(threads=threads).read_pages(book(format_, count))
    assert [(page.number, page.text, page.width) for page in pages] == [
        (number, f"This is page {number}", 480) for number in range(1, count + 1)
    ]
    with pytest.raises(InputError, match=f"{count} pages.*read_pages"):
        reader().read(book(format_, count))


def test_pages_are_read_as_they_are_asked_for(monkeypatch):
    detected, detect = [], reader()._detect
    monkeypatch.setattr(type(reader()), "_detect", lambda _, sheet: detected.append(sheet.number) or detect(sheet))
    pages = reader().read_pages(book("PDF", 9))
    assert not detected
    assert next(pages).number == 1
    pages.close()
    assert detected in ([1], [1, 2])


def test_the_pages_before_a_damaged_one_are_given():
    pages = reader().read_pages(book("TIFF")[:-5000])
    assert [next(pages).number for _ in range(2)] == [1, 2]
    with pytest.raises(InputError, match="truncated or damaged"):
        next(pages)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (b"", "empty"),
        (b"plain text", "not a PDF or a picture"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a PDF or a picture"),
        (b"%PDF-1.4\nnothing", "PDF is truncated"),
        (saved(written(LINES), "JPEG")[:2000], "truncated"),
        ("no such file.png", "no such file.png: No such file"),
        (np.zeros((9, 9, 3), "float32"), r"uint8\[height, width, 3\].*float32"),
        (np.zeros((3, 9, 9), "uint8"), r"not uint8\[3, 9, 9\]"),
        (np.zeros((0, 9, 3), "uint8"), "no pixels"),
        (Image.new("F", (9, 9)), "32-bit"),
        (None, "not NoneType"),
    ],
    ids=range(11),
)
def test_bad_input(given, cause):
    with pytest.raises(InputError, match=cause):
        reader().read(given)


@pytest.mark.parametrize("format_", ["TIFF", "PDF"])
@pytest.mark.parametrize(("variable", "bound"), [("UPCREEK_MAX_PAGES", "2"), ("UPCREEK_MAX_PIXELS", "90000")])
def test_limits(monkeypatch, format_, variable, bound):
    monkeypatch.setenv(variable, bound)
    with pytest.raises(InputError, match=variable):
        next(reader().read_pages(book(format_)))


def test_threads_share_a_reader():
    documents = [saved(written([f"Boat number {number}"]), ("PDF", "PNG")[number % 2]) for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(reader().read, documents)) == list(map(reader().read, documents))


def test_a_reader_and_its_pages_pickle():
    original, picture = reader(classifier=model_folder("ppocr_cls")), written(LINES).rotate(180)
    page = pickle.loads(pickle.dumps(original)).read(picture)
    assert pickle.loads(pickle.dumps(page)) == original.read(picture)
    assert texts(page) == LINES


def test_a_pickle_from_a_later_release_is_refused():
    with pytest.raises(upcreek.UnsupportedError, match="newer upcreek"):
        type(reader()).__new__(type(reader())).__setstate__({"version": 2})


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"precision": "int8"}, {"device": "reference"}, {"device": "litert"}], ids=str)
def test_precisions_and_devices(options):
    assert texts(reader(**options).read(written(LINES))) == LINES
