"""`hf://` models, from a cache that is laid out as the Hub's client would, with the client offline."""

import hashlib
import shutil
import subprocess
import sys

import huggingface_hub
import pytest
from huggingface_hub import constants
from huggingface_hub.utils import filter_repo_objects

import upcreek
from tests.support.hub import serving_hub
from tests.support.scaler import factor_of, write_scaler


@pytest.fixture(autouse=True)
def publish(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    def publish(factor, revision="main", inside=""):
        repository, commit = tmp_path / "hub/models--owner--PP-det_v5.1", hashlib.sha1(revision.encode()).hexdigest()
        snapshot, reference = repository / "snapshots" / commit / inside, repository / "refs" / revision
        for folder in (snapshot, reference.parent, repository / "blobs"):
            folder.mkdir(parents=True, exist_ok=True)
        reference.write_text(commit)
        source = write_scaler(tmp_path / "source", factor)
        (source / "config.json").write_text('{"Global": {}}')
        for file in source.iterdir():
            blob = file.replace(repository / "blobs" / hashlib.sha256(file.read_bytes()).hexdigest())
            if sys.platform == "win32":  # where links need a privilege, and the client copies instead
                shutil.copy(blob, snapshot / file.name)
            else:
                (snapshot / file.name).symlink_to(blob)
        return commit

    return publish


def test_revisions(publish):
    publish(2)
    commit = publish(3, "refs/pr/1")
    endings = ["", "/", "@main", f"@{commit}", "@refs%2Fpr%2F1", "@refs/pr/1", "@refs/pr/1/inference.pdmodel"]
    factors = [factor_of(upcreek.load(f"hf://owner/PP-det_v5.1{ending}")) for ending in endings]
    assert factors == [2, 2, 2, 3, 3, 3, 3]


def test_an_address_may_say_that_it_names_a_model(publish):
    publish(2)
    assert factor_of(upcreek.load("hf://models/owner/PP-det_v5.1@main/inference")) == 2


def test_only_the_files_of_the_named_model_are_downloaded(tmp_path, monkeypatch):
    served = tmp_path / "served"
    for factor, name in enumerate(["det", "det_server", "packed/cls", "packed/rec"], 2):
        write_scaler(served / name, factor)
    shutil.make_archive(served / "models", "tar", served / "packed")
    for name in ("README.md", "det/best.pdparams", "det/best.pdopt", "det/best.states", "det/model.safetensors"):
        (served / name).write_text(name)
    program = "import sys, upcreek; print(*(upcreek.load(x, device='reference').run([1])[0][0] for x in sys.argv[1:]))"
    addresses = ["hf://owner/zoo/det", "hf://owner/zoo/models.tar/rec"]
    with serving_hub({"owner/zoo": served}, tmp_path / "hub", monkeypatch):
        result = subprocess.run([sys.executable, "-c", program, *addresses], capture_output=True, text=True)
    assert result.stdout.split() == ["3.0", "6.0"], result.stderr
    (snapshot,) = (tmp_path / "hub/models--owner--zoo/snapshots").iterdir()
    fetched = {file.relative_to(snapshot).as_posix() for file in snapshot.rglob("*") if file.is_file()}
    assert fetched == {"README.md", "det/inference.pdmodel", "det/inference.pdiparams", "models.tar"}


@pytest.mark.parametrize("inside", ["rec", "rec/", "rec/inference", "rec/inference.pdmodel"])
def test_a_path_fetches_only_its_model(publish, monkeypatch, inside):
    publish(2, inside="det")
    publish(3, inside="rec")
    real, fetched = huggingface_hub.snapshot_download, []
    files = ["det/inference.pdmodel", "rec/inference.pdmodel", "rec/inference.pdiparams", "rec/inference.onnx"]

    def watched(repository, revision, **patterns):
        fetched.extend(filter_repo_objects(files, **patterns))
        return real(repository, revision=revision, **patterns)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", watched)
    assert factor_of(upcreek.load(f"hf://owner/PP-det_v5.1/{inside}")) == 3
    assert fetched == files[1:3]


def test_a_model_that_is_not_in_the_cache():
    with pytest.raises(upcreek.ModelError, match=r"hf://owner/other: cannot be fetched: .*HF_HUB_OFFLINE"):
        upcreek.load("hf://owner/other")


@pytest.mark.parametrize("address", ["hf://", "hf://name", "hf://owner/name@", "hf://owner/name/../../x"])
def test_malformed_addresses(address):
    with pytest.raises(upcreek.InputError, match="hf://owner/name, with"):
        upcreek.load(address)


def test_a_web_address_is_not_fetched():
    with pytest.raises(upcreek.ModelError, match="download it first"):
        upcreek.load("https://localhost/det.tar")


def test_without_the_client(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(upcreek.UnsupportedError, match=r"upcreek\[hub\]"):
        upcreek.load("hf://owner/name")
