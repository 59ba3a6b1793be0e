import json

from upcreek.cli import doctor


def findings(command, kind):
    return {item.pop("name"): item for item in json.loads(command("doctor", "--json").out)[kind]}


def test_each_back_end_speaks_for_itself(command, absent_device):
    devices = findings(command, "devices")
    assert devices["cpu"]["usable"] and devices["reference"]["usable"]
    assert devices["absent"] == {"usable": False, "details": "there is no driver: pip install 'upcreek[absent]'"}
    assert devices["broken"] == {"usable": False, "details": "ModuleNotFoundError: No module named 'broken_device'"}
    assert "pip install 'upcreek[absent]'" in command("doctor").out


def test_a_wrong_instruction_set(command, monkeypatch):
    monkeypatch.setenv("UPCREEK_ISA", "z80")
    assert "UPCREEK_ISA is 'z80'" in findings(command, "devices")["cpu"]["details"]


def test_a_missing_extra(command, monkeypatch):
    monkeypatch.setitem(doctor.__globals__["_FEATURES"], "magic", ("upcreek-magic", "magic"))
    features = findings(command, "features")
    assert features["magic"] == {"usable": False, "details": "pip install 'upcreek[magic]'"}
    assert features["pictures"]["usable"]
