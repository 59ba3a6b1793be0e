"""The disk cache as a store: mishaps, trust and eviction. test_plan_cache.py has what models keep in it."""

import errno
import os
import warnings

import pytest

import upcreek
from upcreek.runtime import cache

RUN = """
    import sys, numpy, upcreek
    print(upcreek.load(sys.argv[1]).run(numpy.ones((1, 1, 28, 28)))[0].tolist())
"""
pytestmark = pytest.mark.usefixtures("empty_cache")
posix = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX permissions")


def entries():
    return {name: cache.read(name) for name in cache.names()}


def path_of(name):
    (path,) = cache.folder().glob(f"{name}.*")
    return path


def test_processes_fill_it_at_once(digits, python):
    (answer,) = {process.communicate()[0] for process in [python(RUN, digits) for _ in range(3)]}
    filled = entries()
    assert filled
    assert all(filled.values())
    assert python(RUN, digits).communicate()[0] == answer != ""
    assert entries() == filled


def test_what_a_killed_writer_left_is_ignored_and_later_removed(python):
    script = """
        import os
        from upcreek.runtime import cache
        os.replace = lambda *_: os._exit(9)
        cache.write("entry", b"code")
    """
    assert python(script).wait() == 9
    (left,) = cache.folder().iterdir()
    assert cache.read("entry") is None
    os.utime(left, (0, 0))
    python("from upcreek.runtime import cache; cache.write('entry', b'code')").wait()
    assert entries() == {"entry": b"code"}


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
@pytest.mark.parametrize("step", ["os.open", "os.replace"])
def test_a_full_or_read_only_disk(digits, pictures, monkeypatch, code, step):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(step, fail)
        assert len(upcreek.load(digits).run(pictures[0])[0]) == len(pictures[0])
    assert not list(cache.folder().iterdir())


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv(cache.SETTING, "~/kept")
    assert cache.write("entry", b"code")
    assert tmp_path / "kept" in path_of("entry").parents


@posix
def test_the_default_cache_is_private(tmp_path, monkeypatch):
    monkeypatch.delenv(cache.SETTING)
    monkeypatch.setattr(cache, "default_root", lambda: tmp_path / "default")
    cache.root().mkdir(0o755)
    cache.write("entry", b"weights")
    assert [path.stat().st_mode & 0o777 for path in (cache.root(), cache.folder(), path_of("entry"))] == [
        0o700,
        0o700,
        0o600,
    ]


@posix
@pytest.mark.parametrize("part", [cache.root, cache.folder, lambda: path_of("entry")])
@pytest.mark.parametrize("bit", [0o020, 0o002])
def test_what_others_can_write_is_ignored_with_one_warning(part, bit):
    cache.write("entry", b"code")
    part().chmod(part().stat().st_mode | bit)
    with pytest.warns(RuntimeWarning, match="the cache is ignored.*other users can write") as caught:
        assert (cache.read("entry"), cache.map_read_only("entry")) == (None, None)
    assert len(caught) == 1


@posix
@pytest.mark.parametrize(("owner", "trusted"), [(0, True), (1000, True), (1001, False)])
def test_only_root_and_the_user_are_trusted(tmp_path, monkeypatch, owner, trusted):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    status = os.stat_result((0o100444, 0, 0, 1, owner, 0, 0, 0, 0, 0))
    assert (cache._distrust(tmp_path, status) is None) == trusted


@posix
def test_a_sticky_folder_such_as_tmp_may_hold_it():
    cache.root().mkdir()
    cache.root().chmod(0o1777)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        cache.write("entry", b"code")
        assert cache.read("entry") == b"code"


def test_the_entries_used_longest_ago_are_evicted(monkeypatch):
    monkeypatch.setenv("UPCREEK_MAX_CACHE_BYTES", "3500")
    for age, name in enumerate("abc"):
        cache.write(name, bytes(1000))
        os.utime(path_of(name), (age, age))
    (theirs := cache.folder() / "notes.txt").write_bytes(bytes(5000))
    cache.read("a")
    cache.write("d", bytes(1000))
    assert cache.names() == ["a", "c", "d"]
    assert theirs.exists()
    assert not cache.write("huge", bytes(4000))
    assert cache.names() == ["a", "c", "d"]


@posix
def test_eviction_leaves_a_mapped_entry_whole(monkeypatch):
    monkeypatch.setenv("UPCREEK_MAX_CACHE_BYTES", "30000")
    cache.write("old", b"x" * 20000)
    mapped = cache.map_read_only("old")
    cache.write("new", b"y" * 20000)
    assert cache.names() == ["new"]
    assert mapped.readonly and mapped == b"x" * 20000


def test_processes_evict_beside_each_other(digits, python, monkeypatch):
    answer = python(RUN, digits).communicate()[0]
    monkeypatch.setenv("UPCREEK_MAX_CACHE_BYTES", str(cache.size() // 2))
    path_of("plan-*").unlink()
    assert {process.communicate()[0] for process in [python(RUN, digits) for _ in range(3)]} == {answer}
