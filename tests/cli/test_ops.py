import json

from upcreek.frontends.paddle import registry


def test_the_list_has_a_line_for_every_name(command):
    heading, *lines = command("ops").out.splitlines()
    assert "Back ends" in heading
    assert {line.split()[0] for line in lines} == {name for name, _ in registry.spellings()}


def test_one_operator(command):
    text = command("ops", "cumsum").out
    assert registry.find("cumsum", is_pir=False).definition.documentation in text
    assert ["exclusive", "bool", "False", "exclusive"] in [line.split() for line in text.splitlines()]


def test_an_operator_by_its_pir_name(command):
    (entry,) = json.loads(command("ops", "pd_op.flatten_", "--json").out)
    assert "flatten_contiguous_range" in entry["names"]
    assert entry["back_ends"]["reference"] == "all"


def test_a_misspelt_operator(command):
    assert "did you mean cumsum" in command("ops", "cumsun", code=4).error
