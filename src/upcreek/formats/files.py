"""Finding a model's files. Links are followed but never resolved, so a cache of linked blobs keeps its names."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path, PurePath

from upcreek.errors import InputError, ModelError
from upcreek.formats.byte_reader import HEAD_BYTES
from upcreek.formats.signatures import SAFETENSORS_ADVICE, WEIGHT_CONTENTS, Content, recognise

_GRAPH_NAMES = {
    ".json": Content.PIR,
    ".pdmodel": Content.PROGRAM_DESC,
    ".nb": Content.LITE,
    ".onnx": Content.ONNX,
    "__model__": Content.PROGRAM_DESC,
    "__model__.nb": Content.LITE_GRAPH,
}
_PREFIX_SUFFIXES = (".json", ".pdmodel", ".nb")
_WEIGHTS_SUFFIXES = (".pdiparams", ".pdparams", ".params")
_LEFTOVER_ENDS = ("~", "#", ".bak", ".orig", ".old", ".swp", ".tmp", ".part", ".crdownload", ".incomplete")
_SETTINGS_SUFFIXES = (".yml", ".yaml")
_GRAPH_FILE = "graph file (*.json, *.pdmodel, __model__, *.nb or *.onnx)"
_MOST_LISTED = 20
_MOST_SEARCHED_FOLDERS = 256


def content_by_name(path: Path) -> Content | None:
    """The kind of graph that a file is meant to be, which still shows when its contents are damaged."""
    return _GRAPH_NAMES.get(path.name) or _GRAPH_NAMES.get(path.suffix.lower())


def as_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a model's path must be a string or a path, not {type(path).__name__}")
    if not os.fspath(path):
        raise ModelError("the model's path is empty")
    return Path(os.path.expanduser(os.fsdecode(path)))


def find_graph(path: Path) -> Path:
    """The graph file that a folder, a file or a prefix stands for."""
    if os.path.isfile(path):
        if path.suffix.lower() in _SETTINGS_SUFFIXES and _content(path) is None:
            graphs = _graphs_in(path.parent) or _onnx_files_in(path.parent)
            advice = f"give its folder, or {_listing(graphs)} beside it" if graphs else f"it needs a {_GRAPH_FILE}"
            raise ModelError(f"this is a YAML configuration file, not the model itself; {advice}")
        return path
    graphs = _graphs_in(path) if os.path.isdir(path) else []
    if not graphs:
        graphs = [file for suffix in _PREFIX_SUFFIXES if os.path.lexists(file := Path(f"{path}{suffix}"))]
        graphs = [file for file in graphs if _is_graph(file)] or graphs
    graphs = graphs or _onnx_files_for(path)
    # Paddle 3 can save one model in both formats. It reads the PIR one, and the other may be left from an older export.
    superseded = {graph.with_suffix(".pdmodel") for graph in graphs if graph.suffix == ".json"}
    graphs = [graph for graph in graphs if graph not in superseded]
    if len(graphs) > 1:
        raise ModelError(f"there are several models: {_listing(graphs)}; give the path of one")
    if not graphs:
        raise ModelError(_why_no_graph(path))
    return graphs[0]


def is_onnx(graph: Path) -> bool:
    return (_content(graph) or content_by_name(graph)) is Content.ONNX


def find_model_folders(root: Path) -> list[Path]:
    """The folders that hold a Paddle model or, if there is none, those that hold an ONNX one."""
    return _folders_with(_graphs_in, root) or _folders_with(_onnx_files_in, root)


def _folders_with(graphs_in: Callable[[Path], list[Path]], root: Path) -> list[Path]:
    """`root` itself if it holds a graph, or else the folders at any depth below it that do.

    A hidden folder may be a tool's backup or, as `.paddleocr` is, the very place: it counts where no other has one.
    """
    if graphs_in(root):
        return [root]
    found = [folder for inner in sorted(root.iterdir()) if inner.is_dir() for folder in _folders_with(graphs_in, inner)]
    return [folder for folder in found if not folder.relative_to(root).parts[0].startswith(".")] or found


def find_settings(graph: Path) -> Path | None:
    """One that is named after the graph, or else one with the toolkits' usual name."""
    names = (f"{graph.stem}.yml", "inference.yml", "infer_cfg.yml")
    return next((file for name in names if os.path.isfile(file := graph.with_name(name)) and file.stat().st_size), None)


def usual_weights(graph: Path) -> Path:
    """Where Paddle saves all the weights of a ProgramDesc or PIR graph."""
    return graph.parent / ("__params__" if graph.name == "__model__" else f"{graph.stem}.pdiparams")


def find_weights(graph: Path, names: Collection[str]) -> Path:
    """The file that holds all the named weights of a ProgramDesc or PIR graph, or the folder with a file for each."""
    folder, usual = graph.parent, usual_weights(graph)
    if os.path.lexists(usual):
        return usual
    files = [file for file in _files_in(folder) if file != graph]
    if any(stays_inside(name) and os.path.isfile(folder / name) for name in names):
        return folder

    # Two models of one architecture accept each other's weights, so a file that is named for another is not an option.
    taken = {name for file in files if file.stem != graph.stem and _is_graph(file) for name in _partner_names(file)}
    files = [file for file in files if file.name not in taken]
    records = [file for file in files if _content(file) is Content.WEIGHTS]
    partners = _partner_names(graph)
    candidates = (
        [file for file in records if file.name in partners]
        or records
        # A file with only the name of weights is read too, for an error that says what it is.
        or [file for file in files if file.name in partners or file.suffix in _WEIGHTS_SUFFIXES]
    )
    if len(candidates) > 1:
        raise ModelError(f"several files could hold its weights: {_listing(candidates)}; rename one to {usual.name}")
    if not candidates:
        separate = weight_files(folder, names)[min(names)]
        raise ModelError(
            f"its weights are missing: put {usual.name} beside it, or a file for each weight, such as {separate.name!r}"
        )
    return candidates[0]


def find_lite_weights(graph: Path, names: Collection[str]) -> Path:
    """As `find_weights`, for Lite's older form, whose file names are fixed."""
    combined = graph.with_name("param.nb")
    separate = any(stays_inside(name) and os.path.isfile(graph.parent / f"{name}.nb") for name in names)
    return graph.parent if separate and not os.path.lexists(combined) else combined


def weight_files(folder: Path, names: Collection[str], suffix: str = "") -> dict[str, Path]:
    """The file of each weight. The names come from the model, so they are not trusted."""
    for name in names:
        if not stays_inside(name):
            raise ModelError(f"the weight name {name!r} does not name a file inside the model's folder")
    return {name: folder / (name + suffix) for name in names}


def stays_inside(name: str) -> bool:
    """Whether a name from a model is a relative path that cannot leave the model's folder."""
    path = PurePath(name)
    return bool(path.parts) and not path.anchor and ".." not in path.parts and "\0" not in name


def _partner_names(graph: Path) -> set[str]:
    """What a graph's weights are usually called: `net.pdiparams` for `net.json`, `det_params` for `det_model`."""
    return {graph.name.replace("model", "params"), *(graph.stem + suffix for suffix in _WEIGHTS_SUFFIXES)}


def _files_in(folder: Path) -> list[Path]:
    """The files of a folder, broken links included, without what editors, downloads and macOS leave behind."""
    return [
        path
        for path in sorted(folder.iterdir())
        if not path.name.startswith(".") and not path.name.endswith(_LEFTOVER_ENDS) and not os.path.isdir(path)
    ]


def _content(file: Path) -> Content | None:
    if not os.path.isfile(file) or not os.access(file, os.R_OK):
        return None
    with file.open("rb") as stream:
        return recognise(stream.read(HEAD_BYTES))


def _is_graph(file: Path) -> bool:
    content = _content(file)
    if content is None:
        # A name alone says too little for these two: other tools write `.json`, and old Lite weights are `.nb`.
        return content_by_name(file) not in (None, Content.PIR, Content.LITE, Content.ONNX)
    return content not in (*WEIGHT_CONTENTS, Content.ONNX)


def _onnx_files_for(path: Path) -> list[Path]:
    """Those that a folder or a prefix stands for. The Hub's repositories keep theirs in a subfolder `onnx`."""
    found = (_onnx_files_in(folder) for folder in (path, path / "onnx") if os.path.isdir(folder))
    return next(filter(None, found), [file for file in [Path(f"{path}.onnx")] if os.path.lexists(file)])


def _onnx_files_in(folder: Path) -> list[Path]:
    """By name, since external data may start with any bytes. `model_int8.onnx` is only a variant of `model.onnx`."""
    files = [file for file in _files_in(folder) if content_by_name(file) is Content.ONNX]
    return [file for file in files if not (file.name.startswith("model_") and folder / "model.onnx" in files)]


def _graphs_in(folder: Path) -> list[Path]:
    """Paddle's graphs. An ONNX file beside one is taken for its copy."""
    files = _files_in(folder)
    # Failing a sound graph, a damaged one gives the better error.
    return [file for file in files if _is_graph(file)] or [file for file in files if _may_be_damaged_graph(file)]


def _may_be_damaged_graph(file: Path) -> bool:
    if content_by_name(file) is Content.PIR:
        return file.stem in ("inference", "model") or os.path.lexists(file.with_suffix(".pdiparams"))
    return content_by_name(file) not in (None, Content.ONNX) and _content(file) is None


def _why_no_graph(path: Path) -> str:
    if os.path.isdir(path):
        below = islice(_folders_below(path), _MOST_SEARCHED_FOLDERS)
        if models := [inner for inner in below if _graphs_in(inner) or _onnx_files_in(inner)]:
            return f"the folder holds no model itself; give one of its subfolders: {_listing(models, path)}"
        files, reason = _files_in(path), f"the folder holds no {_GRAPH_FILE}"
        # The Hub's client is told to skip safetensors files, but it fetches their index.
        if stored := [file for file in files if ".safetensors" in file.suffixes]:
            return f"{reason}; it is a safetensors checkpoint ({stored[0].name}), which holds {SAFETENSORS_ADVICE}"
        checkpoints = [file for file in files if file.suffix == ".pdparams"]
    elif os.path.lexists(path):
        return "not a regular file or a folder" if os.path.exists(path) else "the link leads nowhere"
    else:
        checkpoints = [file for file in [Path(f"{path}.pdparams")] if os.path.isfile(file)]
        reason = "there is no such file or folder, and no graph file with this prefix"
    if checkpoints:
        reason += f"; {checkpoints[0].name} is a training checkpoint, so export an inference model with paddle.jit.save"
    return reason


def _folders_below(root: Path) -> Iterator[Path]:
    """Those that are readable and not hidden, nearest first. Links may make them endless."""
    pending = deque([root])
    while pending:
        for inner in sorted(pending.popleft().iterdir()):
            if not inner.name.startswith(".") and os.path.isdir(inner) and os.access(inner, os.R_OK | os.X_OK):
                pending.append(inner)
                yield inner


def _listing(paths: Iterable[Path], root: Path | None = None) -> str:
    names = [path.relative_to(root or path.parent).as_posix() for path in paths]
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more
