"""The archives in tests/cases: one .tar.xz a family, with one folder a case."""

import io
import tarfile
from pathlib import Path

CASES = Path(__file__).parent.parent / "tests" / "cases"
SUFFIX = ".tar.xz"


def families() -> list[str]:
    return sorted(path.name.removesuffix(SUFFIX) for path in CASES.glob(f"*{SUFFIX}"))


def archive_path(family: str) -> Path:
    return CASES / f"{family}{SUFFIX}"


def pack(folder: Path, family: str) -> None:
    """Archive the cases in `folder`. The same files always give the same bytes, so git sees only real changes."""
    files = sorted(path.relative_to(folder).as_posix() for path in folder.glob("*/*"))
    index = "\n".join(sorted({file.split("/")[0] for file in files}))
    members = {"index.txt": index.encode()} | {file: (folder / file).read_bytes() for file in files}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:xz") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    archive_path(family).write_bytes(packed.getvalue())


def case_names(family: str) -> list[str]:
    """List a family's cases. The index comes first in the archive, so the rest stays compressed."""
    with tarfile.open(archive_path(family)) as archive:
        return archive.extractfile(archive.next()).read().decode().split()


def unpack(family: str, folder: Path) -> None:
    # Not extractall, which warns without its `filter`, an argument that Python lacks before 3.11.4.
    with tarfile.open(archive_path(family)) as archive:
        for member in archive:
            path = folder / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
