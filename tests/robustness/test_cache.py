"""Mishaps while the cache is filled. tests/backends/cpu/test_native.py has those of its entries."""

import errno
import os

import pytest

import upcreek
from upcreek.runtime import cache

RUN = """
    import sys, numpy, upcreek
    print(upcreek.load(sys.argv[1]).run(numpy.ones((1, 1, 28, 28)))[0].tolist())
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.SETTING, str(tmp_path))


def entries():
    return {path.name: cache.read(path.name) for path in cache.folder().iterdir()}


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
@pytest.mark.parametrize("step", ["tempfile.mkstemp", "os.replace"])
def test_a_full_or_read_only_disk(digits, pictures, monkeypatch, code, step):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(step, fail)
    assert len(upcreek.load(digits).run(pictures[0])[0]) == len(pictures[0])
    assert not entries()
