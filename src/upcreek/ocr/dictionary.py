"""A recogniser's dictionary: the character that each of its classes stands for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from upcreek.errors import InputError

Characters: TypeAlias = str | os.PathLike[str] | Iterable[str]

_NOT_TEXT = re.compile("[\0-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Dictionary(NamedTuple):
    source: str
    """For messages."""
    entries: list[str]


def read_dictionary(characters: Characters) -> Dictionary:
    """From a file with one entry a line, or from the entries themselves."""
    if not isinstance(characters, str | os.PathLike):
        entries = list(characters) if isinstance(characters, Iterable) else [characters]
        if not all(isinstance(entry, str) for entry in entries):
            raise InputError("characters must be a file's path, or a list of strings")
        return Dictionary("the list of characters", entries)
    try:
        return Dictionary(os.fspath(characters), split_lines(Path(characters).expanduser().read_text("utf-8-sig")))
    except UnicodeError as error:
        raise InputError(f"the dictionary {characters} is not UTF-8 text: save it in that encoding") from error
    except (OSError, ValueError) as error:
        raise InputError(f"the dictionary cannot be read: {error}") from error


def split_lines(text: str) -> list[str]:
    """Not `splitlines`, since dictionaries hold some of the characters at which that splits. A space is an entry."""
    return re.split("\r?\n", text.removeprefix("\ufeff").strip("\r\n"))


def class_names(entries: Sequence[str], classes: int) -> list[str] | None:
    """Class 0 is CTC's blank, and most models have a space after the entries. None if the count fits neither way."""
    names = ["", *(_NOT_TEXT.sub("\ufffd", entry.strip(" \t")) or " " * bool(entry) for entry in entries), " "]
    return names[:classes] if len(names) - classes in (0, 1) else None
