"""How many threads a run uses unless it is told."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_GROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}
"""Where a group's quota and period stand, by the controller's name: none in version 2 of control groups."""


def usable_cores() -> int:
    """The cores that the process may run on, or fewer where its container or service has a smaller share."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder, names in _groups():
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
            if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def _groups() -> Iterator[tuple[Path, list[str]]]:
    """The process's control groups and all above them, each with the names of its quota's files."""
    with suppress(OSError):  # not Linux
        for line in os.fsdecode(_MEMBERSHIP.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            for controller in _QUOTA_FILES.keys() & controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                yield from ((_GROUPS / controller / own, _QUOTA_FILES[controller]) for own in (group, *group.parents))
