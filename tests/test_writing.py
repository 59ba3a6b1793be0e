import pytest

from upcreek.engine.writing import write_whole, writing_whole


def test_a_draft_lies_in_the_folder_whose_permissions_the_file_should_inherit(tmp_path):
    with writing_whole(tmp_path / "new") as file:
        file.write(b"whole")
        (draft,) = tmp_path.iterdir()
        assert draft.is_file() and draft.name != "new"
    (tmp_path / "plain").touch()
    assert (tmp_path / "new").read_bytes() == b"whole"
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_a_failure_leaves_the_older_file_and_no_draft(tmp_path):
    write_whole(path := tmp_path / "file", b"older")
    with pytest.raises(KeyboardInterrupt), writing_whole(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"older"
