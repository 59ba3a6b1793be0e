"""The files that `upcreek run` reads and writes. In a .npz, a ragged `x` is `x`, `x.offsets0`, `x.offsets1`..."""

from __future__ import annotations

import io
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from upcreek import InputError, TensorInfo
from upcreek.cli.pictures import Preparation, read_picture
from upcreek.engine.feed import Input, read_feed
from upcreek.engine.writing import write_whole
from upcreek.ir.signature import Declaration
from upcreek.ragged import join_offsets, split_offsets


def read_inputs(arguments: Sequence[str], declared: Sequence[TensorInfo], preparation: Preparation) -> dict[str, Any]:
    return with_pictures_read(gather_inputs(arguments, declared), declared, preparation)


def with_pictures_read(given: Mapping[str, Any], declared: Sequence[TensorInfo], how: Preparation) -> dict[str, Any]:
    infos = {info.name: info for info in declared}
    return {name: read_picture(x, infos[name], how) if isinstance(x, Path) else x for name, x in given.items()}


def gather_inputs(arguments: Sequence[str], declared: Sequence[TensorInfo]) -> dict[str, Any]:
    """The inputs by name, from arguments that are FILE or NAME=FILE. A picture stays a path.

    Nameless ones take the inputs that are left, in order, but a picture passes over those of a lower rank.
    """
    infos = {info.name: info for info in declared}
    items = [item for argument in arguments for item in _read_argument(argument, list(infos))]
    named = {name for name, _ in items}
    free = [name for name in infos if name not in named]
    feed: dict[str, Any] = {}
    for given, content in items:
        for_picture = [name for name in free if isinstance(content, Path) and len(infos[name].shape or "NCHW") == 4]
        name = given or next(iter(for_picture or free), None)
        free = [other for other in free if other != name]
        if name is None:
            raise InputError(f"there are more files than the model has inputs: {list(infos)}")
        if name in feed:
            raise InputError(f"the input {name!r} is given twice")
        feed[name] = content
    return feed


def read_samples(arguments: Sequence[str], declared: Mapping[str, Declaration]) -> dict[str, Input]:
    """Inputs that only show what a model will be given, so pictures need no preparation."""
    inputs = [TensorInfo(name, *declaration) for name, declaration in declared.items()]
    return read_feed(declared, read_inputs(arguments, inputs, Preparation()))


def write_arrays(path: Path, results: Mapping[str, Any]) -> None:
    # Not np.savez, which would take an output named "file" for its own argument.
    with zipfile.ZipFile(stored := io.BytesIO(), "w") as archive:
        for name, array in split_offsets(results).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    write_whole(path, stored.getvalue())


def _read_argument(argument: str, names: Sequence[str]) -> list[tuple[str | None, Any]]:
    """What an argument gives, with each input's name where it says. A picture stays a path until its input is known."""
    name = next((name for name in names if argument.startswith(f"{name}=")), None)
    path = Path(argument if name is None else argument[len(name) + 1 :]).expanduser()
    if not path.is_file():
        if name is None and "=" in argument:
            raise InputError(f"the model has no input {argument.partition('=')[0]!r}: its inputs are {list(names)}")
        raise InputError(f"{path} is not a file")
    if path.suffix.lower() not in (".npy", ".npz"):
        return [(name, path)]
    stored = join_offsets(_load(path), names)
    if name in stored:
        return [(name, stored[name])]
    if len(stored) == 1 and (name or stored.keys().isdisjoint(names)):
        return [(name, content) for content in stored.values()]
    if name is not None:
        raise InputError(f"{path} has no array {name!r}, only {list(stored)}")
    return list(stored.items())


def _load(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        # NumPy's own message would advise loading pickles, which can run any code.
        cause = "it is damaged, or holds Python objects, which are never unpickled" if "pickle" in str(error) else error
        raise InputError(f"{path} is not a NumPy file of numbers: {cause}") from error
