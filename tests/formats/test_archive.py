import gzip
import io
import stat
import tarfile
import tempfile
import zipfile
from contextlib import suppress

import pytest

import upcreek
from tests.support.scaler import factor_of, write_scaler

APPLE_DOUBLE = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X        "


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Nothing may be left on disk, whether or not the load succeeds."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield
    assert not list(folder.iterdir())


@pytest.fixture
def files(tmp_path):
    def files(prefix="", factor=2, **options):
        folder = write_scaler(tmp_path / f"source{factor}", factor, **options)
        return {prefix + file.name: file.read_bytes() for file in folder.iterdir()}

    return files


@pytest.fixture
def pack(tmp_path):
    """Write an archive of members that are bytes, or a type and a link's target."""

    def pack(members, name="模型.tar", mode="w", format=tarfile.PAX_FORMAT):
        with tarfile.open(tmp_path / name, mode, format=format) as tar:
            for path, content in members.items():
                member = tarfile.TarInfo(path)
                if isinstance(content, bytes):
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))
                else:
                    member.type, member.linkname = content
                    tar.addfile(member)
        return tmp_path / name

    return pack


@pytest.fixture
def pack_zip(tmp_path):
    """Write a zip of members that are bytes, or the target of a link."""

    def pack_zip(members, compression=zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(tmp_path / "模型.zip", "w") as archive:
            for path, content in members.items():
                member = zipfile.ZipInfo(path)
                member.external_attr = (stat.S_IFLNK if isinstance(content, str) else stat.S_IFREG) << 16
                archive.writestr(member, content, compression)
        return tmp_path / "模型.zip"

    return pack_zip


@pytest.mark.parametrize("prefix", ["", "./", "det_infer/", "./output/检测/det_infer/"])
@pytest.mark.parametrize(("name", "mode"), [("m.tar", "w"), ("m.tar.gz", "w:gz"), ("misnamed.tar", "w:gz")])
def test_folders_and_compression(pack, files, prefix, name, mode):
    archive = pack(files(prefix), name, mode, tarfile.GNU_FORMAT)
    model = upcreek.load(archive)
    assert factor_of(model) == 2
    assert str(archive / prefix / "inference.pdmodel") in model.explain()


def test_a_file_for_each_weight(pack, files):
    assert factor_of(upcreek.load(pack(files("lac/model/", combined=False) | {"lac/conf/word.dic": b"a"}))) == 2


def test_what_macos_adds_is_ignored(pack, files):
    names = ["./._det", "det/._inference.pdmodel", "det/.DS_Store", "__MACOSX/det/._inference.pdmodel"]
    extras = dict.fromkeys(names, APPLE_DOUBLE) | {
        "det/PaxHeader/inference.pdmodel": b"30 mtime=1600000000.000000000\n"
    }
    assert factor_of(upcreek.load(pack({"./": (tarfile.DIRTYPE, "")} | extras | files("det/")))) == 2


def test_choosing_among_several_models(pack, files):
    archive = pack(files("det/Student/", 2) | files("det/Teacher/", 3))
    with pytest.raises(upcreek.ModelError, match="several models: det/Student, det/Teacher") as caught:
        upcreek.load(archive)
    assert factor_of(upcreek.load(str(caught.value).rpartition("such as ")[2])) == 2
    assert factor_of(upcreek.load(archive / "det/Teacher/inference")) == 3
    with pytest.raises(upcreek.ModelError, match=r"模型\.tar.nothing: there is no such"):
        upcreek.load(archive / "nothing")


@pytest.mark.parametrize("link", [(tarfile.SYMTYPE, "../blobs/1"), (tarfile.LNKTYPE, "blobs/1")])
def test_links_within_the_archive(pack, files, link):
    members = files("m/")
    members = {"blobs/1": members["m/inference.pdiparams"]} | members | {"m/inference.pdiparams": link}
    assert factor_of(upcreek.load(pack(members))) == 2


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_links_to_the_outside_are_not_followed(pack, files, tmp_path, kind):
    members = files() | {"inference.pdiparams": (kind, str(tmp_path / "source2/inference.pdiparams"))}
    with pytest.raises(upcreek.ModelError, match=r"模型\.tar.inference\.pdmodel: its weights are missing"):
        upcreek.load(pack(members))


def test_nothing_is_written_through_a_link(pack, files, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    assert factor_of(upcreek.load(pack({"m": (tarfile.SYMTYPE, str(outside))} | files("m/")))) == 2
    assert not list(outside.iterdir())


@pytest.mark.parametrize("name", ["../../stray", "a/../../../stray", "{}/stray", "..\\..\\stray", "a/C:stray"])
def test_names_that_lead_outside(pack, files, tmp_path, name):
    with pytest.raises(upcreek.ModelError, match="leads outside the archive"):
        upcreek.load(pack(files() | {name.format(tmp_path): b"x"}))
    assert not list(tmp_path.rglob("*stray"))


def test_a_download_that_stopped_inside_a_header(pack, files):
    archive = pack({"notes": b""} | files(), format=tarfile.USTAR_FORMAT)
    archive.write_bytes(archive.read_bytes()[: tarfile.BLOCKSIZE + 100])
    with pytest.raises(upcreek.ModelError, match="truncated or damaged"):
        upcreek.load(archive)


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:-8] + bytes(8), lambda _: gzip.compress(b"text")]
)
def test_damaged_downloads(pack, files, damage):
    archive = pack(files(), mode="w:gz")
    archive.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(upcreek.ModelError, match="truncated or damaged"):
        upcreek.load(archive)


def test_every_truncation_of_a_plain_archive(pack, files):
    archive = pack(files())
    data = archive.read_bytes()
    for size in range(0, len(data.rstrip(b"\0")), 97):
        archive.write_bytes(data[:size])
        with pytest.raises(upcreek.ModelError, match="模型"):
            upcreek.load(archive)


@pytest.mark.parametrize("mode", ["w:bz2", "w:xz"])
def test_other_compressions_are_named(pack, files, mode):
    with pytest.raises(upcreek.ModelError, match="this is an archive; unpack it"):
        upcreek.load(pack(files(), mode=mode))


def test_a_training_archive(pack):
    with pytest.raises(upcreek.ModelError, match=r"best_accuracy\.pdparams is a training checkpoint"):
        upcreek.load(pack({"det_train/best_accuracy.pdparams": b"\x80\x02}q"}))


def test_the_unpacked_size_is_limited(pack, files, monkeypatch):
    monkeypatch.setenv("UPCREEK_MAX_FILE_BYTES", "100000")
    with pytest.raises(upcreek.ModelError, match="UPCREEK_MAX_FILE_BYTES"):
        upcreek.load(pack(files() | {"a": bytes(60000), "b": bytes(60000)}, mode="w:gz"))


def test_models_in_a_hidden_folder(pack, files):
    cached = files(".paddleocr/whl/det/ch/infer/", 2)
    assert factor_of(upcreek.load(pack(cached))) == 2
    archive = pack(cached | files(".paddleocr/whl/rec/ch/infer/", 3))
    with pytest.raises(upcreek.ModelError, match=r"several models: \.paddleocr/whl/det/ch/infer, "):
        upcreek.load(archive)
    assert factor_of(upcreek.load(archive / ".paddleocr/whl/rec")) == 3


def test_a_hidden_backup_gives_way(pack, files):
    assert factor_of(upcreek.load(pack(files("work/.backup/", 3) | files("work/det/", 2)))) == 2


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("prefix", ["", "检测/det/", "windows\\det\\"])
def test_a_zip(pack_zip, files, prefix, compression):
    extras = {"__MACOSX/det/._inference.pdmodel": APPLE_DOUBLE, prefix or "empty/": b""}
    assert factor_of(upcreek.load(pack_zip(extras | files(prefix), compression))) == 2


def test_choosing_inside_a_zip(pack_zip, files):
    assert factor_of(upcreek.load(pack_zip(files("a/", 2) | files("b/", 3)) / "b")) == 3


def test_a_zips_links_stay_inside_it(pack_zip, files, tmp_path):
    members, weights = files("m/"), "m/inference.pdiparams"
    assert factor_of(upcreek.load(pack_zip(members | {"blob": members[weights], weights: "../blob"}))) == 2
    with pytest.raises(upcreek.ModelError, match="its weights are missing"):
        upcreek.load(pack_zip(members | {weights: str(tmp_path / "source2/inference.pdiparams")}))


@pytest.mark.parametrize("name", ["../../stray", "{}/stray", "..\\..\\stray", "a/C:stray"])
def test_a_zips_names_that_lead_outside(pack_zip, files, tmp_path, name):
    with pytest.raises(upcreek.ModelError, match="leads outside the archive"):
        upcreek.load(pack_zip(files() | {name.format(tmp_path): b"x"}))
    assert not list(tmp_path.rglob("*stray"))


def test_a_zips_unpacked_size_is_limited(pack_zip, files, monkeypatch):
    monkeypatch.setenv("UPCREEK_MAX_FILE_BYTES", "100000")
    with pytest.raises(upcreek.ModelError, match="UPCREEK_MAX_FILE_BYTES"):
        upcreek.load(pack_zip(files() | {"a": bytes(60000), "b": bytes(60000)}))


def test_a_damaged_zip_is_refused_or_whole(pack_zip, files):
    archive = pack_zip(files())
    data = archive.read_bytes()
    for position in range(4, len(data), 11):
        for damaged in (data[:position], data[:position] + bytes([data[position] ^ 0xFF]) + data[position + 1 :]):
            archive.write_bytes(damaged)
            with suppress(upcreek.ModelError):
                assert factor_of(upcreek.load(archive, device="reference")) == 2


def test_a_zip_of_another_compression(pack_zip, files):
    with pytest.raises(upcreek.ModelError, match=r"otherwise than by deflate.*unpack it"):
        upcreek.load(pack_zip(files(), zipfile.ZIP_BZIP2))
