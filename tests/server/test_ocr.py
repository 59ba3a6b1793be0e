"""`POST /ocr`, as PaddleX's clients call it."""

import base64
import io
from functools import partial

import pytest
from PIL import Image

from tests.support.pages import LINES, reader, v6_files, written
from tests.support.serving import serving
from upcreek import DeadlineError
from upcreek.deriving import within
from upcreek.ocr.documents import sheets_of
from upcreek.server import paddlex


@pytest.fixture(scope="module")
def server():
    detector, recognizer = v6_files()
    with serving("--ocr", "--detector", detector, "--recognizer", recognizer) as running:
        yield running


def encoded(format_="PNG", pages=1):
    first, *others = [written(LINES)] * pages
    first.save(file := io.BytesIO(), format_, **({"save_all": True, "append_images": others} if others else {}))
    return base64.b64encode(file.getvalue()).decode()


def test_a_picture(server):
    status, answer = server.ask("/ocr", {"file": encoded(), "fileType": 1, "useDocUnwarping": False, "logId": "a"})
    assert (status, answer["logId"], answer["errorCode"], answer["errorMsg"]) == (200, "a", 0, "Success")
    assert answer["result"]["dataInfo"] == {"width": 480, "height": 200, "type": "image"}
    (page,) = answer["result"]["ocrResults"]
    result = page["prunedResult"]
    assert result["rec_texts"] == LINES and min(result["rec_scores"]) > 0.9
    for (left, top, right, bottom), corners in zip(result["rec_boxes"], result["rec_polys"], strict=True):
        assert 20 < left < 35 and top < bottom and right == max(x for x, _ in corners)
    assert Image.open(io.BytesIO(base64.b64decode(page["ocrImage"]))).size == (480, 200)


def test_a_pdf_with_words_and_without_pictures(server):
    request = {"file": encoded("PDF", 2), "fileType": 0, "visualize": False, "returnWordBox": True}
    result = server.ask("/ocr", request)[1]["result"]
    assert result["dataInfo"] == {"numPages": 2, "pages": [{"width": 480, "height": 200}] * 2, "type": "pdf"}
    assert [list(page) for page in result["ocrResults"]] == [["prunedResult"]] * 2
    assert result["ocrResults"][1]["prunedResult"]["text_word"] == [line.split() for line in LINES]


@pytest.mark.parametrize("threshold", ["textRecScoreThresh", "textDetBoxThresh", "textDetThresh"])
def test_a_threshold_holds_for_one_request(server, threshold):
    answers = [server.ask("/ocr", {"file": encoded()} | more)[1] for more in ({threshold: 1.1}, {})]
    assert [answer["result"]["ocrResults"][0]["prunedResult"]["rec_texts"] for answer in answers] == [[], LINES]


def test_an_address_or_a_path_is_never_opened(server, tmp_path):
    written(LINES).save(file := tmp_path / "page.png")
    for name in (f"http://{server.address}/v2", str(file), file.as_uri()):
        status, answer = server.ask("/ocr", {"file": name})
        assert (status, answer["errorCode"]) == (400, 400) and "opens no address or path" in answer["errorMsg"]
    assert (
        "not a PDF or a picture" in server.ask("/ocr", {"file": base64.b64encode(bytes(file)).decode()})[1]["errorMsg"]
    )


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"file": None}, "'file' is missing"),
        ({"file": ""}, "empty"),
        ({"useDocUnwarping": True}, "useDocUnwarping is not supported"),
        ({"useTextlineOrientation": True}, "--classifier"),
        ({"textDetUnclipRatio": 1e9}, "between 0 and"),
        ({"visualize": "no"}, "true or false"),
    ],
)
def test_a_bad_request_is_named(server, more, cause):
    status, answer = server.ask("/ocr", {"file": encoded()} | more)
    assert status == 400 and cause in answer["errorMsg"]


@pytest.mark.parametrize("stage", ["_detect", "_recognize"])
def test_a_deadline_reaches_every_thread(stage):
    sheet = next(sheets_of(written(LINES)))
    given = {"_detect": lambda: paddlex.answer(reader(), b'{"file": "%s"}' % encoded().encode())}
    given["_recognize"] = partial(reader()._recognize, reader()._detect(sheet))
    with pytest.raises(DeadlineError), within(0):
        given[stage]()
