import json
import os
import subprocess
import sys
import tempfile

import numpy as np
import pytest

import upcreek
from tests.support.models import model_folder
from tests.support.pages import CHINESE, chinese_line
from tests.support.programs import declare, op, write_model
from tests.support.scaler import factor_of, write_scaler
from tools.archives import v4_dictionary
from upcreek.backends.cpu.native.targets import TARGETS, host_targets
from upcreek.frontends.paddle.source import PaddleSource
from upcreek.ocr import Reader
from upcreek.runtime import cache

posix = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX permissions")


@pytest.fixture
def start_from(monkeypatch):
    """Use a cache, and make lowering an error."""

    def start(folder):
        monkeypatch.setenv(cache.SETTING, str(folder))
        monkeypatch.setattr(PaddleSource, "lower", lambda *_: pytest.fail("the cache lacks a plan"))

    return start


def test_every_size_finds_its_plan(command, start_from):
    """Either operand may be the one that is broadcast, which are guards, and the declared 4 may be contradicted."""
    add = op("elementwise_add", {"X": "a", "Y": "b"}, {"Out": "y"}, axis=-1)
    folder = write_model("add", [add], {"a": declare([-1, 4]), "b": declare([-1, 4])}, ["y"])
    result = command("compile", folder, "--cache", "filled")
    assert "plans for" in result.out and not result.error
    start_from("filled")
    for a, b, columns in [(5, 5, 4), (1, 1000, 4), (77, 1, 4), (0, 1, 4), (3, 3, 9), (1, 6, 1)]:
        inputs = {"a": np.ones((a, columns)), "b": np.ones((b, columns))}
        np.testing.assert_array_equal(upcreek.load(folder, threads=1 + a % 3).run(inputs)[0], sum(inputs.values()))


def test_other_instruction_sets(command, start_from, monkeypatch):
    names = [name for name, target in TARGETS.items() if target.architecture == host_targets()[0].architecture]
    printed = command(
        "compile", write_scaler("model", 3), "--cache", "filled", *(f"--isa={name}" for name in names)
    ).out
    assert all(f"1 plan for {name}" in printed for name in names)
    start_from("filled")
    for target in host_targets():
        monkeypatch.setenv("UPCREEK_ISA", target.name)
        assert factor_of(upcreek.load("model")) == 3
    assert "choose from" in command("compile", "model", "--cache", "filled", "--isa", "mmx", code=2).error


def test_a_model_that_declares_too_little_needs_a_sample(command, start_from):
    cumsum = op("cumsum", {"X": "x"}, {"Out": "y"}, axis=0)
    folder = write_model(
        "model", [cumsum, op("transpose2", {"X": "y"}, {"Out": "z"}, axis=[1, 0])], {"x": declare([3])}, "z"
    )
    assert "give samples with --input" in command("compile", folder, "--cache", "filled", code=2).error
    np.save("x.npy", np.ones((2, 2), "float32"))
    command("compile", folder, "--cache", "filled", "--input", "x.npy")
    start_from("filled")
    assert upcreek.load(folder).run(np.ones((2, 3)))[0].tolist() == [[1, 2]] * 3


@posix
def test_all_can_read_it_whatever_the_umask(command, tmp_path):
    before = os.umask(0o077)
    try:
        command("compile", write_scaler("model"), "--cache", "image/cache")
    finally:
        os.umask(before)
    modes = {
        (path.is_dir(), path.stat().st_mode & 0o777) for path in [tmp_path / "image", *tmp_path.glob("image/**/*")]
    }
    assert modes == {(True, 0o755), (False, 0o644)}


@posix
def test_what_was_private_in_the_folder_stays_so(command, tmp_path, monkeypatch):
    monkeypatch.setenv(cache.SETTING, "filled")
    upcreek.load(write_scaler("secret", 7))
    (secret,) = cache.folder().glob("model-*")
    command("compile", write_scaler("model"), "--cache", "filled")
    assert secret.stat().st_mode & 0o777 == 0o600
    assert sorted(path.stat().st_mode & 0o777 for path in cache.folder().glob("model-*")) == [0o600, 0o644]


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="only root can become another user")
def test_another_user_starts_from_what_root_compiled(command):
    script = """if True:
        import os, sys, upcreek, upcreek.backends.cpu, upcreek.backends.reference
        from upcreek.runtime.release import cache_key
        cache_key()
        sys.modules["upcreek.engine.compiling"] = sys.modules["upcreek.backends.cpu.native.compiler"] = None
        os.setuid(65534)
        print(upcreek.load(sys.argv[1]).run([1.0])[0])
    """
    with tempfile.TemporaryDirectory() as image:
        os.chmod(image, 0o755)
        command("compile", write_scaler(f"{image}/model", 3), "--cache", f"{image}/cache")
        variables = os.environ | {cache.SETTING: f"{image}/cache"}
        arguments = [sys.executable, "-W", "error", "-c", script, f"{image}/model"]
        result = subprocess.run(arguments, env=variables, capture_output=True, text=True)
    assert result.stdout == "[4.]\n", result.stderr


def test_the_users_own_cache_stays_private(command, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "default_root", lambda: tmp_path / "own")
    assert "stays private" in command("compile", write_scaler("model"), "--cache", "own", code=2).error


def test_a_disk_that_is_full_is_an_error(command, monkeypatch):
    monkeypatch.setattr(cache, "write", lambda *_: False)
    assert "could not be stored" in command("compile", write_scaler("model"), "--cache", "filled", code=1).error


@posix
def test_doctor_says_why_a_cache_is_ignored(command, tmp_path, monkeypatch):
    monkeypatch.setattr(sys.modules["upcreek.cli.doctor"], "DEVICES", [])
    monkeypatch.setenv(cache.SETTING, str(tmp_path))
    assert json.loads(command("doctor", "--json").out)["features"][-1]["usable"]
    tmp_path.chmod(0o777)
    finding = json.loads(command("doctor", "--json").out)["features"][-1]
    assert (finding["name"], finding["usable"]) == ("cache", False)
    assert f"other users can write to {tmp_path}" in finding["details"]


@pytest.mark.slow
def test_ocr_finds_its_plans(command, start_from):
    detector, recognizer, keys = model_folder("ppocrv4_det"), model_folder("ppocrv4_rec"), v4_dictionary()
    command("compile", "--detector", detector, "--recognizer", recognizer, "--characters", keys, "--cache", "filled")
    start_from("filled")
    assert Reader(detector, recognizer, characters=keys).read(chinese_line()).text == CHINESE
