"""`upcreek ocr`: its files, its formats and its exit codes."""

import json
import os
import subprocess
import sys
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pikepdf
import pypdfium2
import pytest
from PIL import Image, ImageFont

from tests.support.pages import CHINESE, LINES, chinese_line, v6_files, written
from tools.environments import conda_program
from upcreek.ocr.outputs import markup, searchable_pdf


def model_options():
    detector, recognizer = v6_files()
    return "--detector", detector, "--recognizer", recognizer


@pytest.fixture
def ocr(command, tmp_path):
    written(LINES[:2]).save(tmp_path / "a.png")
    return partial(command, "ocr", *model_options())


def rendered(file, index=0, scale=1):
    with pypdfium2.PdfDocument(file) as document:
        return np.asarray(document[index].render(scale).to_pil().convert("RGB"))


def text_in(file):
    with pypdfium2.PdfDocument(file) as document:
        return [page.get_textpage().get_text_range().splitlines() for page in document]


def test_one_picture(ocr):
    assert ocr("a.png").out == f"{LINES[0]}\n{LINES[1]}\n"


def test_a_terminal_shows_how_far_it_is(ocr, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    shown = ocr("a.png", "-o", "out.txt").error
    assert "a.png, page 1 of 1" in shown and "100%" in shown


def test_standard_input(tmp_path):
    chinese_line().save(tmp_path / "scan.pdf")
    command = [sys.executable, "-m", "upcreek", "ocr", "-", *model_options()]
    content, variables = (tmp_path / "scan.pdf").read_bytes(), os.environ | {"PYTHONIOENCODING": "ascii"}
    assert subprocess.check_output(command, input=content, env=variables).decode() == f"{CHINESE}\n"


def test_a_folder_with_bad_files(ocr, tmp_path):
    (folder := tmp_path / "scans/inner").mkdir(parents=True)
    for name in ("10.PNG", "9.jpg", "inner/1.tif", ".hidden.png"):
        written([f"Boat {name[:2]}"]).save(folder.parent / name)
    for name in ("5.png", "6.pdf", "notes.txt"):
        (folder.parent / name).write_text("%PDF- or not")
    result = ocr("scans", "absent.png", "--json", code=2)
    assert [page["file"] for page in json.loads(result.out)["pages"]] == [
        os.path.join("scans", *name.split("/")) for name in ("9.jpg", "10.PNG", "inner/1.tif")
    ]
    assert [line.split(": ")[2][-5:] for line in result.error.splitlines()] == ["t.png", "5.png", "6.pdf"]


def test_text_of_several_files_and_pages(ocr, tmp_path):
    written(["one"]).save(tmp_path / "b.tif", save_all=True, append_images=[written(["two"])])
    assert ocr("b.tif", "a.png").out == f"==> b.tif <==\none\n\ftwo\n\n==> a.png <==\n{LINES[0]}\n{LINES[1]}\n"


def test_a_file_for_each_input_and_drawings(ocr, tmp_path):
    written(["one"]).save(tmp_path / "a.tif", save_all=True, append_images=[written(["two"])])
    written(["three"]).save(tmp_path / "b.png")
    (tmp_path / "out").mkdir()
    assert not ocr("a.png", "a.tif", "b.png", "--output", "out", "--draw", "out/boxes").out
    assert {file.name for file in (tmp_path / "out").rglob("*.*")} == {
        *("a.png.txt", "a.tif.txt", "b.txt"),
        *(f"{stem}.boxes.png" for stem in ("a.png", "a.tif.1", "a.tif.2", "b")),
    }
    assert (tmp_path / "out/b.txt").read_text() == "three\n"
    coloured = np.ptp(np.asarray(Image.open(tmp_path / "out/boxes/b.boxes.png")), axis=2) > 0
    assert coloured[30:50, 35:80].any() and not coloured[100:].any()


def test_an_input_is_never_written_over(ocr, tmp_path):
    before = (tmp_path / "a.png").read_bytes()
    os.link(tmp_path / "a.png", tmp_path / "link.txt")
    os.link(tmp_path / "a.png", tmp_path / "a.boxes.png")
    for arguments in (["--output", "a.png"], ["--output", "link.txt"], ["--draw", "."]):
        assert "is an input" in ocr("a.png", *arguments, code=2).error
    assert (tmp_path / "a.boxes.png").read_bytes() == (tmp_path / "a.png").read_bytes() == before


def test_a_failure_leaves_an_older_output(ocr, tmp_path, monkeypatch):
    def filling_the_disk(results):
        yield "half"
        raise OSError("no space is left")

    monkeypatch.setattr(markup, "as_json", filling_the_disk)
    (tmp_path / "out.json").write_text("older")
    (tmp_path / "bad.png").touch()
    ocr("a.png", "-o", "out.json", code=1)
    ocr("bad.png", "-o", "out.json", code=2)
    assert (tmp_path / "out.json").read_text() == "older"
    assert len(list(tmp_path.iterdir())) == 3


def test_recognised_text_stays_text(ocr, tmp_path):
    markings, name = "<b>Tom & (Ann)</b> Tj", "a&b' ;.png"
    written([markings], height=30).save(tmp_path / name)
    (text,) = ocr(name).out.splitlines()
    assert set("<>&()/") <= set(text)
    assert json.loads(ocr(name, "--format", "json").out)["pages"][0]["lines"][0]["text"] == text
    hocr = ElementTree.fromstring(ocr(name, "--format", "hocr").out)
    assert ["".join(line.itertext()) for line in hocr.iterfind(".//*[@class='ocr_line']")] == [text]
    ocr(name, "-o", "out.pdf")
    assert text_in(tmp_path / "out.pdf") == [[text]]


def test_hocr_places_each_word(ocr, tmp_path):
    written([(100, 50, "Communication is little")]).save(tmp_path / "w.png")
    words = ElementTree.fromstring(ocr("w.png", "--format", "hocr").out).findall(".//*[@class='ocrx_word']")
    assert [word.text for word in words] == ["Communication", "is", "little"]
    before = ["", "Communication ", "Communication is "]
    lefts = [int(word.get("title").split()[1]) for word in words]
    assert np.abs(np.subtract(lefts, [100 + ImageFont.load_default(24).getlength(x) for x in before])).max() < 12


@pytest.mark.parametrize("degrees", [90, 270])
def test_hocr_gives_a_lines_angle_anticlockwise(ocr, tmp_path, degrees):
    written(LINES[:1]).rotate(degrees, expand=True).save(tmp_path / "w.png")
    assert f'; textangle {degrees}"' in ocr("w.png", "--format", "hocr").out


@pytest.mark.parametrize("mode", ["1", "L", "RGB"])
def test_a_picture_is_unchanged_in_its_pdf(ocr, tmp_path, mode):
    picture = written(LINES, ink="black" if mode == "1" else "navy", height=28).convert(mode)
    picture.save(tmp_path / "p.png", dpi=(72, 72))
    ocr("p.png", "-o", "out.pdf")
    with pikepdf.open(tmp_path / "out.pdf") as pdf:
        stored = pikepdf.PdfImage(pdf.pages[0].Resources.XObject.Scan).as_pil_image()
        assert (stored.mode, stored.tobytes()) == (mode, picture.tobytes())
        assert [round(float(side)) for side in pdf.pages[0].MediaBox] == [0, 0, 480, 200]


def turned_pdf(file):
    """A scan that lies on its side in the file, with a page that turns it upright and crops it."""
    written([(100, 80, LINES[0])]).rotate(90, expand=True).save(file)
    with pikepdf.open(file, allow_overwriting_input=True) as pdf:
        pdf.pages[0].Rotate, pdf.pages[0].CropBox = 90, [20, 40, 200, 480]
        pdf.docinfo["/Title"] = "kept"
        pdf.save(file)
    return file


def test_a_pdf_keeps_its_pages_and_gains_text_once(ocr, tmp_path):
    scan = turned_pdf(tmp_path / "scan.pdf")
    ocr(scan, "-o", "once.pdf")
    ocr("once.pdf", "-o", "twice.pdf")
    for file in (tmp_path / "once.pdf", tmp_path / "twice.pdf"):
        assert text_in(file) == [LINES[:1]]
        assert np.array_equal(rendered(file), rendered(scan))
        with pikepdf.open(file) as pdf:
            assert pdf.docinfo["/Title"] == "kept"


def test_many_inputs_make_one_pdf(ocr, tmp_path, monkeypatch):
    monkeypatch.setattr(searchable_pdf, "_MOST_OPEN_FILES", 2)
    names = ["one.jpg", "two.pdf", "three.png", "four.pdf", "five.jpg"]
    for name in names:
        written([name[:-4]]).save(tmp_path / name)
    ocr(*names, "-o", "out.pdf")
    assert text_in(tmp_path / "out.pdf") == [[name[:-4]] for name in names]
    assert (tmp_path / "one.jpg").read_bytes() in (tmp_path / "out.pdf").read_bytes()


def test_a_filled_field_is_read_and_a_watermark_hides_no_line(ocr, tmp_path):
    written(LINES[:2]).save(tmp_path / "form.pdf")
    with pikepdf.open(tmp_path / "form.pdf", allow_overwriting_input=True) as pdf:
        page, font = pdf.pages[0], pikepdf.Object.parse(b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>")
        page.add_resource(font, pikepdf.Name.Font, pikepdf.Name.F)
        page.contents_add(b"Q BT 3 Tr /F 150 Tf 0.9 0.3 -0.3 0.9 40 0 Tm (DRAFT) Tj ET")
        page.contents_add(b"q ", prepend=True)
        entry = b"<< /Subtype /Widget /FT /Tx /T (a) /V (Jane Filled) /DA (/F 22 Tf 0 g) /F 4 /Rect [30 20 300 55] >>"
        page.Annots = [pdf.make_indirect(pikepdf.Object.parse(entry))]
        pdf.Root.AcroForm = {"/Fields": list(page.Annots), "/DR": {"/Font": {"/F": font}}, "/NeedAppearances": True}
        pdf.save(tmp_path / "form.pdf")
    assert ocr("form.pdf").out.splitlines() == [*LINES[:2], "Jane Filled"]
    assert not ocr("a.png", "form.pdf", "-o", "out.pdf").error
    assert all(line in " ".join(text_in(tmp_path / "out.pdf")[1]) for line in LINES[:2])
    with pikepdf.open(tmp_path / "out.pdf") as pdf:
        assert pdf.Root.AcroForm.Fields[0].V == "Jane Filled"


def test_a_file_that_fails_part_way_leaves_its_older_output(ocr, tmp_path):
    written(["one"]).save(file := tmp_path / "b.pdf", save_all=True, append_images=[written(["two"])])
    with pikepdf.open(file, allow_overwriting_input=True) as pdf:
        pdf.pages[1].Resources.XObject.image.write(b"damaged", filter=pikepdf.Name.DCTDecode)
        pdf.save(file)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/b.txt").write_text("older")
    assert "b.pdf: page 2" in ocr("b.pdf", "a.png", "-o", "out", code=2).error
    assert [(tmp_path / "out" / name).read_text()[:5] for name in ("a.txt", "b.txt")] == ["Boats", "older"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_long_name_that_is_not_utf8_and_a_second_run(ocr, tmp_path):
    (tmp_path / "in").mkdir()
    written(["one"]).save(tmp_path / "in" / os.fsdecode(b"caf\xe9" * 62 + b".pdf"), title="")
    for _ in range(2):
        ocr("in", "--format", "pdf", "-o", "new/", "--draw", "in")
    assert [text_in(file.read_bytes()) for file in (tmp_path / "new").iterdir()] == [[["one"]]]
    assert len(list((tmp_path / "in").iterdir())) == 2


def test_a_pdf_with_a_password(ocr, tmp_path):
    with pikepdf.open(turned_pdf(tmp_path / "scan.pdf")) as pdf:
        pdf.save(tmp_path / "locked.pdf", encryption=pikepdf.Encryption(owner="a", user="b"))
        pdf.save(tmp_path / "open.pdf", encryption=pikepdf.Encryption(owner="a", user=""))
    assert "locked.pdf: the PDF needs a password" in ocr("locked.pdf", "open.pdf", "-o", "out.pdf", code=2).error
    assert text_in(tmp_path / "out.pdf") == [LINES[:1]]


@pytest.mark.slow
def test_pdftotext_finds_the_words_in_their_places(ocr, tmp_path):
    chinese_line().save(tmp_path / "zh.png", dpi=(72, 72))
    ocr("zh.png", turned_pdf(tmp_path / "scan.pdf"), "-o", "out.pdf")
    command = [conda_program("pdftotext", "poppler"), "-cropbox", "-bbox", tmp_path / "out.pdf", "-"]
    words = ElementTree.fromstring(subprocess.check_output(command)).findall(".//{*}word")
    assert [word.text for word in words] == [CHINESE, *LINES[0].split()]
    places = [[float(word.get(edge)) for edge in ("xMin", "yMin", "xMax", "yMax")] for word in words[:2]]
    assert np.abs(np.subtract(places, [[20, 26, 375, 54], [60, 64, 124, 88]])).max() < 10
