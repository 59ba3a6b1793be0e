"""The queue, the deadline, the token and the drain, with a model whose run takes as long as a request asks."""

import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.onnx_models import write_onnx
from tests.support.serving import serving
from tests.support.waiting import wait_until

COUNTING = """(int64 trips) => (double total) {
    total = Loop(trips, , zero) <body = b (i, go, sum) => (on, next) { on = Identity(go)  next = Cos(sum) }>
}"""
INFER, ENDLESS = "/v2/models/m/infer", 1 << 60


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("UPCREEK_MAX_LOOP_TRIPS", str(ENDLESS))
    return f"m={write_onnx(tmp_path / 'm.onnx', COUNTING, zero=0.0)}"


def request(trips, seconds=0):
    inputs = [{"name": "trips", "shape": [], "datatype": "INT64", "data": [trips]}]
    return {"inputs": inputs, "parameters": {"timeout": int(seconds * 1e6)}}


def wait_for_admitted(server, count):
    wait_until(lambda: server.metric("upcreek_requests_in_progress") == count)


def test_a_deadline_stops_the_run_and_the_waiting(model):
    with serving(model, "--workers", 1, "--timeout", 0.5) as server, ThreadPoolExecutor(3) as pool:
        for status, answer in pool.map(lambda _: server.ask(INFER, request(ENDLESS)), range(3)):
            assert status == 504 and "deadline" in answer["error"]
        assert server.ask(INFER, request(ENDLESS, seconds=1000))[0] == 504, "a request cannot lengthen its time"
        assert server.ask(INFER, request(1))[1]["outputs"][0]["data"] == [1], "the one worker is free again"
        with server.connect() as connection:
            connection.request("POST", INFER, b"{", {"Content-Length": "99"})
            assert connection.getresponse().status == 408


def test_a_full_queue_refuses_and_a_client_that_leaves_gives_up_its_place(model):
    with serving(model, "--workers", 1, "--queue", 1) as server, server.connect() as running:
        running.request("POST", INFER, json.dumps(request(ENDLESS)))
        wait_for_admitted(server, 1)
        with server.connect() as waiting:
            waiting.request("POST", INFER, json.dumps(request(1)))
            wait_for_admitted(server, 2)
            assert server.ask(INFER, request(1)) == (503, {"error": "the server is busy, and its queue is full"})
            assert server.ask("/v2/health/live")[0] == 200
        wait_for_admitted(server, 1)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM that a process can handle")
def test_sigterm_drains(model):
    with serving(model, "--workers", 1) as server, server.connect() as first, server.connect() as second:
        first.request("POST", INFER, json.dumps(request(ENDLESS, seconds=1)))
        # Its body stays incomplete until the signal has come.
        body = json.dumps(request(1)).encode()
        second.request("POST", INFER, body[:-1], {"Content-Length": len(body)})
        wait_until(lambda: server.metric("upcreek_requests_in_progress") + server.metric("upcreek_requests_total") == 2)
        server.process.send_signal(signal.SIGTERM)
        second.send(body[-1:])
        assert [connection.getresponse().status for connection in (first, second)] == [504, 200]
        assert server.process.wait(60) == 0


def test_an_answer_that_is_not_taken_keeps_its_place_until_the_timeout(tmp_path):
    model = write_onnx(tmp_path / "m.onnx", "(int64[1] trips) => (float[n] y) { y = ConstantOfShape(trips) }")
    body = {"inputs": [request(8 << 20)["inputs"][0] | {"shape": [1]}], "parameters": {"binary_data_output": True}}
    with serving(f"m={model}", "--timeout", 3) as server, server.connect() as connection:
        assert server.ask(INFER, body)[1].endswith(bytes(32 << 20))
        connection.request("POST", INFER, json.dumps(body))
        wait_until(lambda: server.metric("upcreek_requests_total") == 2)
        assert server.metric("upcreek_requests_in_progress") == 1
        wait_for_admitted(server, 0)


def test_a_token(model, monkeypatch):
    monkeypatch.setenv("UPCREEK_TOKEN", "open sesame")
    with serving(model) as server:
        given = [
            "",
            "Bearer",
            "Bearer open",
            "Basic open sesame",
            "Bearer é",
            "Bearer open sesame",
            "token open sesame",
        ]
        assert [server.ask(INFER, request(1), {"Authorization": text})[0] for text in given] == [401] * 5 + [200] * 2
        paths = ["/v2", "/v2/models/m", "/metrics", "/v2/health/live", "/v2/health/ready"]
        assert [server.ask(path)[0] for path in paths] == [401] * 3 + [200] * 2
