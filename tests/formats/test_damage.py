"""Whatever happens to a file, reading it gives a Program or a typed error that names a file."""

import json
import pickle
import random
import re

import pytest

from tests.formats import samples
from tests.support import pir
from tests.support.mutants import json_places, mutate_bytes
from tests.support.programs import encode_weights
from upcreek.errors import InputError, ModelError, UnsupportedError
from upcreek.formats.paddle.reading import read_program, read_program_from_bytes

each_form = pytest.mark.parametrize("form", samples.FORMS)

IMPOSTORS = {
    "is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n",
    "HTML": b"\n<!DOCTYPE html><html><body>404</body></html>",
    "training checkpoint": pickle.dumps({"w": [1.0]}, protocol=2),
    "archive": b"PK\x03\x04" + bytes(30),
}


def each_file(folder):
    """Each file of a model and its content, which is put back before the next."""
    for file in sorted(folder.iterdir()):
        content = file.read_bytes()
        yield file, content
        file.write_bytes(content)


@each_form
@pytest.mark.parametrize("cause", IMPOSTORS)
def test_impostors_are_named(tmp_path, form, cause):
    for file, _ in each_file(samples.write(tmp_path, form)):
        file.write_bytes(IMPOSTORS[cause])
        with pytest.raises(ModelError, match=f"{re.escape(str(file))}: .*{cause}"):
            read_program(tmp_path)


@each_form
def test_missing_files(tmp_path, form):
    for file, _ in each_file(samples.write(tmp_path, form)):
        file.unlink()
        with pytest.raises(ModelError, match=r"(is|are) missing|no graph file"):
            read_program(tmp_path)


@each_form
def test_truncated_files(tmp_path, form):
    for file, content in each_file(samples.write(tmp_path, form)):
        for size in range(1, len(content) - 16, len(content) // 20):
            file.write_bytes(content[:size])
            with pytest.raises(ModelError, match=f"{re.escape(str(file))}: .*truncated"):
                read_program(tmp_path)


# Meta version 1 does not record where its weights end.
@pytest.mark.parametrize("form", [form for form in samples.FORMS if form != 1])
def test_trailing_bytes(tmp_path, form):
    for file, content in each_file(samples.write(tmp_path, form)):
        file.write_bytes(content + b"\xff" * 3)
        with pytest.raises(ModelError, match=f"{re.escape(str(file))}: .*damaged"):
            read_program(tmp_path)


@pytest.mark.parametrize("variable", ["UPCREEK_MAX_GRAPH_BYTES", "UPCREEK_MAX_FILE_BYTES"])
@pytest.mark.parametrize("form", ["combined", 2])
def test_size_limits(tmp_path, monkeypatch, form, variable):
    samples.write(tmp_path, form)
    monkeypatch.setenv(variable, "100")
    with pytest.raises(ModelError, match=f"over the limit of 100.*{variable}"):
        read_program(tmp_path)
    monkeypatch.setenv(variable, "1 GB")
    with pytest.raises(InputError, match=variable):
        read_program(tmp_path)


def is_refused(read, *arguments, naming):
    try:
        read(*arguments)
    except (ModelError, UnsupportedError) as error:
        assert naming in str(error)
        return True
    return False


@each_form
@pytest.mark.filterwarnings("ignore:.*PIR version")
@pytest.mark.parametrize("rounds", [150, pytest.param(3000, marks=pytest.mark.slow)])
def test_mutated_bytes(tmp_path, form, rounds):
    rng, refusals = random.Random(0), 0
    for file, content in each_file(samples.write(tmp_path, form)):
        for _ in range(rounds):
            file.write_bytes(mutate_bytes(content, rng))
            refusals += is_refused(read_program, tmp_path, naming=str(tmp_path))
    assert refusals > rounds // 4


@pytest.mark.filterwarnings("ignore:.*PIR version")
def test_every_json_value_replaced():
    document, weights = json.loads(json.dumps(pir.document(samples.PIR_OPERATIONS))), encode_weights(samples.WEIGHTS)
    outcomes = []
    for node, key in json_places(document):
        original = node[key]
        for node[key] in (None, True, 0, -7, 1 << 70, 0.5, "", "0.t_vec", [], [[]], {}):
            graph = json.dumps(document).encode()
            outcomes.append(is_refused(read_program_from_bytes, graph, weights, naming="in memory>"))
        node[key] = original
    assert sum(outcomes) > len(outcomes) // 2
