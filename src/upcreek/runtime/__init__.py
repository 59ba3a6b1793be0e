"""The contract for back ends, the partitioner that shares a graph among them, and the executor."""

from upcreek.runtime.contract import Backend, Executable, Options
from upcreek.runtime.executor import Executor

__all__ = ["Backend", "Executable", "Executor", "Options"]
