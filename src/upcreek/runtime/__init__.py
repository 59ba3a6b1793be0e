"""The contract for back ends, the partitioner, the executor, and what back ends share."""

from upcreek.runtime.contract import Backend, Executable, Options

__all__ = ["Backend", "Executable", "Options"]
