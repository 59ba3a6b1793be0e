import json
import struct
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from tests.support.programs import declare, op, write_model

X = np.arange(6, dtype=np.float32).reshape(3, 2)


@pytest.fixture
def run(command):
    """Run a model that gives `a - b`, and return what it saves."""
    operations = [op("elementwise_sub", {"X": "a", "Y": "b"}, {"Out": "file"}, axis=-1)]
    write_model("model", operations, {"a": declare([-1, 2]), "b": declare([-1, 2])}, ["file"])
    np.save("x.npy", X)
    np.save("zeros.npy", 0 * X)

    def run(*arguments):
        command("run", "model", *arguments, "-o", "out.npz")
        with np.load("out.npz") as saved:
            return dict(saved)

    return run


@pytest.fixture
def see(command):
    """Return what a model with the declared input gets from a picture."""

    def see(picture, shape, *options, dtype="float32", name="picture.png", code=0, **saving):
        picture.save(name, **saving)
        write_model("model", [], {"x": declare(shape, dtype)}, ["x"])
        result = command("run", "model", name, "-o", "out.npz", *options, code=code)
        if code:
            return result.error
        with np.load("out.npz") as saved:
            return saved["x"]

    return see


@pytest.mark.parametrize(
    "arguments",
    [
        ["x.npy", "zeros.npy"],
        ["b=zeros.npy", "a=x.npy"],
        ["zeros.npy", "a=x.npy"],
        ["both.npz"],
        ["nameless.npz", "b=both.npz"],
        ["lr=0.1.npy", "zeros.npy"],
    ],
)
def test_ways_to_give_inputs(run, arguments):
    np.savez("both.npz", b=0 * X, a=X)
    np.savez("nameless.npz", X)
    np.save("lr=0.1.npy", np.asfortranarray(X, ">f8"))
    np.testing.assert_array_equal(run(*arguments)["file"], X, strict=True)


def test_ragged_values_keep_their_offsets(run):
    np.savez("ragged.npz", **{"a": X, "a.offsets0": [0, 2], "a.offsets1": [0, 1, 3]})
    saved = {key: array.tolist() for key, array in run("ragged.npz", "zeros.npy").items()}
    assert saved == {"file": X.tolist(), "file.offsets0": [0, 2], "file.offsets1": [0, 1, 3]}


def test_an_export_takes_the_same_file_as_its_ragged_model(command):
    """Its offsets are inputs of their own."""
    pool = op("sequence_pool", {"X": "x"}, {"Out": "y"}, pooltype="SUM")
    command("export", write_model("model", [pool], {"x": declare([-1, 2], levels=1)}, ["y"]), "m.onnx")
    np.savez("ragged.npz", **{"x": X, "x.offsets0": [0, 1, 3]})
    for model in ("model", "m.onnx"):
        assert json.loads(command("run", model, "ragged.npz", "--json").out)["outputs"][0]["first"] == [0, 1, 6, 8]


def test_the_summary(run, command):
    np.save("odd.npy", np.where(X == 1, np.nan, X))
    assert command("run", "model", "odd.npy", "zeros.npy").out.splitlines() == [
        "file: float32[3, 2]",
        "  min 0, max 5, mean 2.8",
        "  1 NaN or infinite",
        "  values 0 nan 2 3 4 5",
    ]
    report = json.loads(command("run", "model", "odd.npy", "zeros.npy", "--json", "--explain").out)
    assert (report["outputs"][0]["max"], report["outputs"][0]["first"][:2]) == (5, [0, "nan"])
    assert "partition 1" in " ".join(report["explanation"])


def test_a_failed_write_keeps_the_older_file(run, command, monkeypatch):
    Path("out.npz").write_bytes(b"older")
    monkeypatch.setattr(Path, "replace", Mock(side_effect=OSError(28, "No space left on device")))
    assert "No space left" in command("run", "model", "x.npy", "x.npy", "-o", "out.npz", code=1).error
    assert Path("out.npz").read_bytes() == b"older" and not list(Path().glob(".upcreek*"))


def test_an_empty_output(run, command):
    np.save("empty.npy", X[:0])
    assert command("run", "model", "empty.npy", "empty.npy").out == "file: float32[0, 2]\n"


@pytest.mark.parametrize(
    ("arguments", "code", "complaint"),
    [
        (["x.npy"], 2, "'b' is missing"),
        (["x.npy"] * 3, 2, "more files than"),
        (["a=x.npy", "a=x.npy"], 2, "given twice"),
        (["c=x.npy"], 2, "no input 'c'"),
        (["a=absent.npy"], 2, "absent.npy is not a file"),
        (["a=others.npz"], 2, "no array 'a'"),
        (["cut.npy"], 2, "cut.npy is not a NumPy file"),
        (["cut.npz"], 2, "cut.npz is not a NumPy file"),
        (["objects.npy"], 2, "never unpickled"),
        (["objects.npz"], 2, "never unpickled"),
        (["notes.txt"], 2, "notes.txt is not a .npy"),
        (["x.npy", "x.npy", "--mean", "half"], 2, "--mean"),
        (["x.npy", "x.npy", "-o", "out.txt"], 2, "saved as .npz"),
        (["x.npy", "x.npy", "-o", "absent/out.npz"], 2, "no such folder"),
        (["x.npy", "x.npy", "--device", "abacus"], 5, "no device 'abacus'"),
    ],
)
def test_mistakes(run, command, arguments, code, complaint):
    np.savez("others.npz", c=X, d=X)
    np.save("objects.npy", np.array([{}]))
    np.savez("objects.npz", a=np.array([{}]))
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-4])
    Path("cut.npz").write_bytes(Path("others.npz").read_bytes()[:-40])
    Path("notes.txt").write_text("1 2 3")
    assert complaint in command("run", "model", *arguments, code=code).error


def orange(width=40, height=20):
    return Image.new("RGB", (width, height), (255, 102, 0))


@pytest.mark.parametrize(
    ("declared", "options", "shape"),
    [
        ([-1, 3, -1, -1], [], (1, 3, 20, 40)),
        ([-1, 3, 8, 8], [], (1, 3, 8, 8)),
        ([-1, 3, 10, -1], [], (1, 3, 10, 20)),
        ([-1, 3, -1, -1], ["--width", "80"], (1, 3, 40, 80)),
        ([-1, 3, -1, -1], ["--multiple", "32"], (1, 3, 32, 32)),
        ([-1, 1, -1, -1], [], (1, 1, 20, 40)),
        ([1, 8, 6, 3], [], (1, 8, 6, 3)),
    ],
)
def test_a_picture_is_fitted_to_the_model(see, declared, options, shape):
    assert see(orange(), declared, *options).shape == shape


def test_channel_order_mean_and_std(see):
    np.testing.assert_allclose(see(orange(), [1, 3, 1, 1]).ravel(), [1, 0.4, 0])
    options = ["--channels", "bgr", "--mean", "0.5", "--std", "0.5,0.1,1"]
    np.testing.assert_allclose(see(orange(), [1, 3, 1, 1], *options).ravel(), [-1, -1, 0.5])
    assert see(orange(), [1, 3, 1, 1], dtype="uint8").ravel().tolist() == [255, 102, 0]


@pytest.mark.parametrize(
    ("picture", "name", "level"),
    [
        (Image.new("RGBA", (2, 2), (0, 0, 0, 0)), "clear.png", 1),
        (Image.fromarray(np.full((2, 2), 102 * 257, np.uint16)), "deep.png", 0.4),
        (Image.new("L", (2, 2), 102).convert("P"), "palette.GIF", 0.4),
        (Image.new("CMYK", (2, 2), (0, 0, 0, 153)), "print.tiff", 0.4),
    ],
)
def test_pictures_as_people_save_them(see, picture, name, level):
    np.testing.assert_allclose(see(picture, [1, 3, -1, -1], name=name), level)


def test_a_photograph_is_turned_upright(see):
    exif = Image.Exif()
    exif[0x0112] = 6  # the camera was on its side
    assert see(orange(), [1, 3, -1, -1], name="photo.jpg", exif=exif).shape == (1, 3, 40, 20)


def test_a_mistyped_exif_tag_does_not_matter(see):
    orientation = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    assert see(orange(), [1, 3, -1, -1], name="photo.jpg", exif=exif).shape == (1, 3, 40, 20)


def test_a_sixteen_bit_pgm(see):
    picture = Image.fromarray(np.int32([[0, 51 * 257, 65535]]))
    np.testing.assert_allclose(see(picture, [1, 1, -1, -1], name="scan.pgm").ravel(), [0, 0.2, 1])


def test_several_pages_are_refused_but_a_cameras_previews_are_not(see):
    more = {"save_all": True, "append_images": [orange(), orange()]}
    assert "has 3 pages" in see(orange(), [1, 3, 1, 1], name="scan.tiff", code=2, **more)
    assert see(orange(), [1, 3, 1, 1], name="photo.jpg", format="MPO", **more).shape == (1, 3, 1, 1)


def test_pictures_that_do_not_suit(see):
    assert "takes float32[?, 10]" in see(orange(), [-1, 10], code=2)
    assert "one a channel (3)" in see(orange(), [1, 3, 1, 1], "--mean", "1,2", code=2)
    assert "32-bit" in see(Image.new("F", (2, 2)), [1, 3, 1, 1], name="floats.tiff", code=2)


def test_a_picture_without_the_extra(run, command, monkeypatch):
    orange().save("picture.png")
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert "upcreek[images]" in command("run", "model", "picture.png", code=4).error


def test_a_seed(command, tmp_path):
    write_model(tmp_path / "noise", [op("gaussian_random", {}, {"Out": "y"}, shape=[3])], {}, ["y"])
    first, again, other = (command("run", tmp_path / "noise", "--seed", seed) for seed in ("0", "0", "1"))
    assert first == again != other
    command("bench", tmp_path / "noise", "--seed", "0", "--runs", "1")
    assert "draws random numbers" in command("export", tmp_path / "noise", "noise.onnx", "--verify", code=4).error
