"""A partition's MagicMind models: one for the user's range of shapes, and one for the inputs outside it."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from upcreek.backends.mlu.sdk import Interface, Runner
from upcreek.runtime.profiles import Profile, Shapes, covers


class RangedModels:
    """The profile is by the positions of the inputs. If it is empty, there is one model, with no range."""

    def __init__(
        self,
        load: Callable[[Mapping[str, Any], Interface], Runner],
        settings: dict[str, Any],
        interface: Interface,
        profile: Profile,
    ) -> None:
        self._profile, self._lock = profile, threading.Lock()
        self._load_unbounded = partial(load, settings, interface)
        self._unbounded: Runner | None = None
        if not profile:
            self._first = self._load_unbounded()
            return
        # As in the samples, these are in the network's own layout, even for an image that is passed channels-last.
        usual = [[max(size.usual, 1) for size in axes] for axes in profile.values()]
        bounds = {
            index: {"min": [max(size.low, 1) for size in axes], "max": [max(size.high, 1) for size in axes]}
            for index, axes in profile.items()
        }
        self._first = load(settings | {"dim_range": bounds}, interface._replace(usual_shapes=usual))

    def runner_for(self, shapes: Shapes) -> Runner:
        if covers(self._profile, shapes):
            return self._first
        with self._lock:
            if not self._unbounded:
                message = "MagicMind builds another model, with no range, as an input lies outside `shapes`"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
                self._unbounded = self._load_unbounded()
            return self._unbounded
