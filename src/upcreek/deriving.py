"""All that OCR and the server use of the engine beyond `load`: operators added around a model, and deadlines."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager

from upcreek.engine.derived import Derivation, DerivedSource
from upcreek.engine.opening import open_with_settings
from upcreek.engine.options import read_options
from upcreek.engine.plan_cache import stores_plans
from upcreek.errors import ModelError
from upcreek.model import Model, collecting_rarely, open_device
from upcreek.runtime import deadline
from upcreek.runtime.cores import usable_cores
from upcreek.runtime.deadline import check as check_deadline
from upcreek.runtime.forking import delaying_forks

__all__ = ["Derivation", "PictureModel", "check_deadline", "count_threads", "within"]


def count_threads(threads: int | None) -> int:
    """How many threads a run gets, for this `threads` of `load`."""
    return read_options(threads, "fp32").threads or usable_cores()


def within(seconds: float) -> AbstractContextManager[None]:
    """One deadline for all the runs inside. An earlier one that is set already still holds."""
    outer = deadline.current.get()
    return deadline.after(max(min(seconds, outer.seconds_left) if outer else seconds, 0))


class PictureModel:
    """A model whose one input is a batch of colour pictures, opened but not yet compiled."""

    def __init__(self, place: str | os.PathLike[str], *, device: str, threads: int | None, precision: str) -> None:
        self._backends = open_device(device, threads, precision)
        self._source, self.settings_file = open_with_settings(place, cached=stores_plans(self._backends))
        self.path, self.metadata = self._source.path, self._source.summary.metadata
        shapes = [item.shape or (None,) * 4 for item in self._source.summary.inputs.values()]
        if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][1] not in (3, None):
            raise ModelError(f"{self.path} is not a PP-OCR model, whose one input is [batch, 3, height, width]")
        self.height, self.width = shapes[0][2:]

    def derive(self, derivation: Derivation) -> Model:
        with collecting_rarely(), delaying_forks():
            return Model(DerivedSource(self._source, derivation), self._backends)
