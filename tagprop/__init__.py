"""Tag a large image collection in its owner's own vocabulary."""

from importlib import import_module
from typing import Any

from tagprop.telemetry import turn_off_telemetry

# Every process, a worker too, imports this package before the libraries that it loads for us.
turn_off_telemetry()

__version__ = "0.3.0"

# Resolved on first use, so that a command or the estimator loads only what it needs.
_PUBLIC = {
    "InputError": "tagprop.errors",
    "Neighbourhoods": "tagprop.model.blocks",
    "Settings": "tagprop.settings",
    "StoredCollection": "tagprop.query.stored",
    "TagProp": "tagprop.estimator",
    "run": "tagprop.jobs.pipeline",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'tagprop' has no attribute {name!r}")
    return getattr(import_module(_PUBLIC[name]), name)
