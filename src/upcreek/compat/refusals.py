"""How a shim says that it lacks something."""

from __future__ import annotations

from upcreek.errors import UnsupportedError


def refusal(name: str) -> str:
    return (
        f"{name} is not provided. This `paddle` is upcreek's shim, which runs exported models and has the everyday "
        "functions of tensors. It does not train, build graphs or run layers that have weights: use NumPy, or run "
        "this code on real Paddle"
    )


class MissingAttributeError(UnsupportedError, AttributeError):
    """Also an AttributeError, so that `hasattr` gives False."""
