"""Damaged copies of the recorded models, each made from a seed.

Changed bytes mostly stop at the readers. So half of the mutants are well-formed files in which an attribute, a name, a
type or the list of operations has changed, which reach the frontend and the kernels.
"""

import json
import os
import random
import shutil
import warnings
from functools import cache
from unittest import mock

import numpy as np

import upcreek
from tests.support.cases import case_folder, inputs_of, list_cases, recorded_runs
from tests.support.fences import fenced
from tests.support.kernels import guarded
from upcreek.formats.byte_reader import HEAD_BYTES
from upcreek.formats.paddle.protos import parse_program
from upcreek.formats.signatures import Content, recognise
from upcreek.frontends.paddle.inert import is_inert

LIMITS = {"UPCREEK_MAX_TENSOR_BYTES": str(4 << 20), "UPCREEK_MAX_LOOP_TRIPS": "300"}
"""Low, so that what a mutant may rightly ask for is soon done."""

INTEGERS = [*range(-4, 10), 0, 0, 1, -1, 17, 64, -100, 255, 1000, 1 << 16, (1 << 31) - 1, -(1 << 31)]
LONG_INTEGERS = [*INTEGERS, 1 << 32, 1 << 40, 1 << 62, (1 << 63) - 1, -(1 << 63)]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1e-30, 1e4, 1e30, -1e30, float("inf"), -float("inf"), float("nan")]
TEXTS = ["", "NHWC", "NCHW", "SAME", "max", "relu", "{0}{}", '"); abort("', "%s\n\0", "../x", "名"]
_LINKS = [("inputs", "variables"), ("operations", "inputs"), ("blocks", "operations"), ("operations", "type")]

all_cases = cache(list_cases)


def mutate_bytes(content, rng):
    start = rng.randrange(len(content))
    size = rng.choice([1, 1, 2, 4, 8])
    other = rng.randrange(len(content))
    patch = rng.choice(
        [rng.randbytes(size), bytes(size), b"\xff" * size, b"\x7f" * size, content[other : other + size]]
    )
    return content[:start] + patch + content[start + rng.choice([size, size, size, 0, 2 * size]) :]


def json_places(node):
    """Each value in a document, as its container and its key."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from json_places(node[key])


def mutate_json(content, rng):
    document = json.loads(content)
    places = list(json_places(document))
    attributes = [node for node, key in places if key == "AT" and not is_inert(str(node["N"]))]
    values = [place for attribute in attributes for place in json_places(attribute) if place[1] == "D"]
    links = [place for place in places if place[1] in ("%", "I", "ops")]
    node, key = rng.choice(rng.choice([places, links, values, values]) or places)
    old = node[key]
    if isinstance(old, list) and old:
        _mutate_list(old, rng)
    elif isinstance(old, bool):
        node[key] = not old
    elif isinstance(old, int | float):
        node[key] = rng.choice([*(LONG_INTEGERS if isinstance(old, int) else FLOATS), old + 1, old - 1])
    elif isinstance(old, str) and rng.random() < 0.3:
        node[key] = rng.choice(TEXTS)
    else:
        node[key] = json.loads(json.dumps(rng.choice([other[name] for other, name in places if name == key])))
    return json.dumps(document).encode()


def _mutate_list(items, rng):
    first, second = rng.randrange(len(items)), rng.randrange(len(items))
    match rng.randrange(4):
        case 0:
            del items[first]
        case 1:
            del items[first:]
        case 2:
            items.insert(first, items[second])
        case 3:
            items[first], items[second] = items[second], items[first]


def fields_of(message, path=()):
    """Each field that is set, with its message and the names that lead to it."""
    for field, value in message.ListFields():
        yield message, field, (*path, field.name)
        if field.message_type:
            for part in value if hasattr(value, "add") else [value]:
                yield from fields_of(part, (*path, field.name))


def mutate_program(content, rng):
    program = parse_program(content)
    fields = list(fields_of(program))
    if not fields:  # an earlier change has left nothing
        return content
    attributes = [item for item in fields if item[2][-2:-1] == ("attributes",) and not is_inert(item[0].name.decode())]
    values = [item for item in attributes if item[1].name not in ("name", "type")]
    links = [item for item in fields if item[2][-2:] in _LINKS]
    mutate_field(rng.choice([fields, links, values, values]) or fields, fields, rng)
    return program.SerializeToString()


def mutate_field(candidates, fields, rng):
    """Change one of the candidates, perhaps to the value of a like one among all `fields`."""
    message, field, path = rng.choice(candidates)
    old = getattr(message, field.name)

    def another(value):
        if isinstance(value, bool):
            return not value
        if field.enum_type:
            return rng.choice(field.enum_type.values).number
        if field.type == field.TYPE_UINT64:
            return abs(rng.choice(LONG_INTEGERS))
        if isinstance(value, int):
            return rng.choice(INTEGERS if field.type == field.TYPE_INT32 else LONG_INTEGERS)
        if isinstance(value, float):
            return rng.choice(FLOATS)
        like = rng.choice([getattr(other, field.name) for other, _, at in fields if at[-1:] == path[-1:]])
        like = rng.choice(like) if hasattr(like, "extend") else like
        return like if isinstance(like, bytes | str) and rng.random() < 0.8 else rng.choice(TEXTS).encode()

    if hasattr(old, "extend"):
        items = list(old)
        if field.message_type or rng.random() < 0.3:
            _mutate_list(items, rng)
        else:
            position = rng.randrange(len(items))
            items[position] = another(items[position])
        message.ClearField(field.name)
        getattr(message, field.name).extend(items)
    elif field.message_type:
        message.ClearField(field.name)
    else:
        setattr(message, field.name, another(old))


_BY_CONTENT = {Content.PIR: mutate_json, Content.PROGRAM_DESC: mutate_program}


def write_mutant(seed, folder):
    """Fill `folder` with a model that differs from its recorded case, and return the case's inputs."""
    rng = random.Random(seed)
    case = rng.choice(all_cases())
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(case_folder(case), folder, ignore=shutil.ignore_patterns("*.npz"))
    files = {file: file.read_bytes() for file in sorted(folder.iterdir())}
    files = {file: content for file, content in files.items() if recognise(content[:HEAD_BYTES])}
    graphs = [file for file, content in files.items() if recognise(content[:HEAD_BYTES]) in _BY_CONTENT]
    if graphs and seed % 2:
        file = rng.choice(graphs)
        mutate = _BY_CONTENT[recognise(files[file][:HEAD_BYTES])]
    else:
        file, mutate = rng.choice(list(files)), mutate_bytes
    damage(file, mutate, rng)
    return inputs_of(recorded_runs(case)[0])


def damage(file, mutate, rng):
    changed = sound = file.read_bytes()
    changes = rng.choice([1, 1, 2, 3])
    while changes > 0 or changed == sound:
        changed, changes = mutate(changed, rng), changes - 1
    file.write_bytes(changed)


def try_mutant(seed, folder, write=write_mutant):
    """Load and run a mutant on `cpu` between guard pages, or on `reference`. Gives "ran", or the typed error's name."""
    with warnings.catch_warnings(record=True):
        inputs = {name: guarded(x) if isinstance(x, np.ndarray) else x for name, x in write(seed, folder).items()}
    with mock.patch.dict(os.environ, LIMITS), warnings.catch_warnings(), fenced():
        warnings.simplefilter("ignore")
        try:
            upcreek.load(folder, device="reference" if seed % 6 < 2 else "cpu", threads=1).run(inputs)
        except upcreek.UpcreekError as error:
            if type(error) is upcreek.UpcreekError:  # says that upcreek contradicted itself
                raise
            return type(error).__name__
    return "ran"
