"""Trying a stage again after a failure that may pass."""

import time
from collections.abc import Callable
from typing import Any

from tagprop.errors import DamagedError, InputError
from tagprop.settings import Settings
from tagprop.store.lock import LockedError

from .progress import ConsoleObserver

# Bad input and a lost lock would fail again. Damage has its own remedy, in `run_stages`.
NOT_RETRIED = InputError, LockedError, DamagedError


def try_stage(observer: ConsoleObserver, name: str, work: Callable[[], Any]) -> Any:
    """One try of a stage, which tells of a failure that may pass."""
    try:
        return work()
    except Exception as error:
        if not isinstance(error, NOT_RETRIED):
            observer.warn(f"The {name} stage failed: {error}")
        raise


def with_retries(settings: Settings, observer: ConsoleObserver, name: str, work: Callable[[], Any]) -> Any:
    """For a run that is no flow. In a flow, Prefect retries the stage's task."""
    for _ in range(settings.retries):
        try:
            return try_stage(observer, name, work)
        except NOT_RETRIED:
            raise
        except Exception:
            time.sleep(settings.retry_seconds)
    return try_stage(observer, name, work)
