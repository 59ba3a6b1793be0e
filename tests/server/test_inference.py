"""The Open Inference Protocol, with Triton's own client and with requests that are wrong."""

import gzip
import json
import random

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import upcreek
from tests.support.mutants import mutate_bytes, mutate_json
from tests.support.onnx_models import write_onnx
from tests.support.programs import declare, op, write_model
from tests.support.scaler import write_scaler
from tests.support.serving import serving
from upcreek.server.inference import configuration, describe

TYPES = """(bool[n] b, uint8[n] u, int64[n] i, float16[n] h, double d) => (nb, nu, ni, nh, nd) {
    nb = Not(b)  nu = Identity(u)  ni = Neg(i)  nh = Neg(h)  nd = Neg(d)
}"""
INFER = "/v2/models/double/infer"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    softmax = op("sequence_softmax", {"X": "x"}, {"Out": "y"})
    ragged = write_model(root / "ragged", [softmax], {"x": declare([-1, 1], levels=1)}, ["y"])
    upcreek.load(ragged).export(root / "exported.onnx")
    models = {"double": write_scaler(root / "double"), "types": write_onnx(root / "types.onnx", TYPES)}
    models |= {"ragged": ragged, "exported": root / "exported.onnx"}
    with serving(*(f"{name}={place}" for name, place in models.items()), "--max-body", 100_000) as running:
        yield running


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.address) as opened:
        yield opened


def tensors(arrays, binary=True):
    inputs = [triton.InferInput(name, list(x.shape), np_to_triton_dtype(x.dtype)) for name, x in arrays.items()]
    return [item.set_data_from_numpy(x, binary) for item, x in zip(inputs, arrays.values())]


def request(**changes):
    return {"inputs": [{"name": "x", "shape": [2], "datatype": "FP32", "data": [1, 2.5]} | changes]}


def test_health_and_metadata(server, client):
    assert server.address.startswith("127.0.0.1:")
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("double", "1")
    assert not client.is_model_ready("absent") and not client.is_model_ready("double", "2")
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert client.get_model_config("double")["input"] == [{"name": "x", "data_type": "TYPE_FP32", "dims": [-1]}]
    assert client.get_model_metadata("ragged")["inputs"] == [
        {"name": "x", "datatype": "FP32", "shape": [-1, 1]},
        {"name": "x.offsets0", "datatype": "INT64", "shape": [-1]},
    ]


def test_a_type_that_is_unknown_until_run_time(tmp_path):
    """With the input's rank open, nothing is compiled at load that would give the output's type."""
    model = upcreek.load(write_onnx(tmp_path / "m.onnx", "(float[] x) => (y) { y = Neg(x) }"), device="reference")
    assert describe("m", model)["outputs"][0]["datatype"] is None
    assert configuration("m", model)["output"] == [{"name": "y", "data_type": "TYPE_INVALID", "dims": [-1]}]


@pytest.mark.parametrize("binary_in", [True, False])
@pytest.mark.parametrize("binary_out", [True, False])
def test_json_and_binary_tensors(client, binary_in, binary_out):
    x, outputs = np.float32([1, 0.1, 1e38, 3e38]), [triton.InferRequestedOutput("y", binary_out)]
    result = client.infer("double", tensors({"x": x}, binary_in), outputs=outputs, request_id="7")
    assert result.as_numpy("y").tolist() == [*(2 * x[:3] + 1).tolist(), np.inf]
    assert (result.get_response()["id"], "data" in result.get_output("y")) == ("7", not binary_out)


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_every_type_and_a_choice_of_outputs(client, compression):
    arrays = {"b": np.array([True, False]), "u": np.uint8([0, 255]), "i": np.int64([2**62 + 1, -1])}
    arrays |= {"h": np.float16([0.5, 9]), "d": np.array(0.1)}
    result = client.infer("types", tensors(arrays), request_compression_algorithm=compression)
    expected = [[False, True], [0, 255], [-(2**62) - 1, 1], [-0.5, -9], -0.1]
    assert [result.as_numpy(f"n{name}").tolist() for name in arrays] == expected
    outputs = [triton.InferRequestedOutput(f"n{name}", binary_data=name == "b") for name in "ihb"]
    result = client.infer("types", tensors(arrays), outputs=outputs)
    assert [result.as_numpy(f"n{name}").tolist() for name in "ihb"] == [expected[2], expected[3], expected[0]]
    assert result.as_numpy("nu") is None


@pytest.mark.parametrize("name", ["ragged", "exported"])
def test_ragged_tensors_travel_as_in_an_export(client, name):
    result = client.infer(name, tensors({"x": np.zeros((5, 1), "float32"), "x.offsets0": np.int64([0, 1, 5])}))
    assert result.as_numpy("y").ravel().tolist() == [1, 0.25, 0.25, 0.25, 0.25]
    assert result.as_numpy("y.offsets0").tolist() == [0, 1, 5]


def test_an_output_never_takes_the_name_of_offsets(tmp_path):
    operations = [op("relu", {"X": "x"}, {"Out": name}) for name in ("y", "y.offsets0", "x.offsets0")]
    folder = write_model(tmp_path, operations, {"x": declare([-1], levels=1)}, ["y", "y.offsets0", "x.offsets0"])
    names = [output["name"] for output in describe("m", upcreek.load(folder, device="reference"))["outputs"]]
    assert (names[:2], names[2::2]) == (["y", "y.offsets0"], ["y.offsets0_", "x.offsets0_"])


def test_nested_json_data(server):
    answer = server.ask("/v2/models/double/infer", request(shape=[4], data=[[[1], [2]], [[3], [4]]]))[1]
    assert answer["outputs"][0]["data"] == [3, 5, 7, 9]


def test_the_client_gets_the_cause(client):
    with pytest.raises(InferenceServerException, match=r"\[400\].*offsets"):
        client.infer("ragged", tensors({"x": np.zeros((5, 1), "float32"), "x.offsets0": np.int64([0, 9])}))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{", "not valid JSON"),
        (b"[" * 5000, "not valid JSON"),
        (b"[]", "must be a JSON object"),
        ({}, "'inputs' is missing"),
        ({"inputs": [7]}, "a field 'name'"),
        ({"inputs": []}, "the input 'x' is missing"),
        ({"inputs": request()["inputs"] * 2}, "given twice"),
        (request() | {"outputs": [{"name": "z"}]}, "no output 'z'"),
        (request() | {"outputs": [{"name": "y", "parameters": {"classification": 3}}]}, "classification"),
        (request(name="z"), "no input 'z'"),
        (request(shape=[3]), "3 elements, and its data 2"),
        (request(shape=[-2]), "none negative"),
        (request(shape=[0, 1 << 62, 1 << 62], data=[]), "input 'x'"),
        (request(datatype="BYTES"), "datatype must be one of"),
        (request(data=["1", 2]), "only values of FP32"),
        (request(data=[[1], []]), "lists of equal lengths"),
        (request(data=[1e39, 0]), "FP32 cannot hold"),
        (request(datatype="INT8", data=[128, 0]), "INT8 cannot hold"),
        (request(datatype="INT32"), "only values of INT32"),
        (request(data=None), "'data' is missing"),
        (request(parameters={"binary_data_size": 8}), "the body has 0 left"),
    ],
    ids=range(21),
)
def test_a_bad_request_is_named(server, body, cause):
    status, answer = server.ask(INFER, body)
    assert status == 400 and cause in answer["error"]


def test_other_refusals(server):
    good = json.dumps(request()).encode()
    for path, body, headers, status, cause in [
        (INFER, good + b"xy", {"Inference-Header-Content-Length": len(good)}, 400, "2 bytes"),
        (INFER, good, {"Inference-Header-Content-Length": "-1"}, 400, "must be a number"),
        (INFER, good, {"Content-Encoding": "gzip"}, 400, "not valid gzip"),
        (INFER, good, {"Content-Encoding": "br"}, 415, "gzip or deflate"),
        (INFER, bytes(3_000_000), {}, 413, "--max-body"),
        (INFER, bytes(30_000_000), {"Connection": "close"}, 413, "--max-body"),
        (INFER, gzip.compress(good)[:-4], {"Content-Encoding": "gzip"}, 400, "ends early"),
        (INFER, iter([bytes(60_000)] * 2), {}, 413, "--max-body"),
        (INFER, gzip.compress(bytes(9_000_000)), {"Content-Encoding": "gzip"}, 413, "--max-body"),
        (INFER, None, {}, 405, "no GET"),
        ("/v2/models/absent/infer", good, {}, 404, "no model 'absent'"),
        ("/elsewhere", None, {}, 404, "/elsewhere"),
        ("/ocr", good, {}, 404, "--ocr"),
    ]:
        answer = server.ask(path, body, headers)
        assert answer[0] == status and cause in str(answer[1])


def test_no_damaged_request_is_the_servers_fault(server):
    rng, whole = random.Random(0), request() | {"id": "a", "outputs": [{"name": "y", "parameters": {}}]}
    bodies = (rng.choice([mutate_bytes, mutate_json])(json.dumps(whole).encode(), rng) for _ in range(200))
    assert {server.ask(INFER, body)[0] for body in bodies} == {200, 400}


def test_metrics(server):
    names = [f'upcreek_requests_total{{code="{code}",model="double"}}' for code in (200, 400)]
    names.append('upcreek_request_seconds_count{model="double"}')
    before = list(map(server.metric, names))
    for body in (request(), request(), {}):
        server.ask(INFER, body)
    server.ask("/v2/models/invented/infer", {})
    assert np.subtract(list(map(server.metric, names)), before).tolist() == [2, 1, 2]
    assert b"invented" not in server.ask("/metrics")[1]
