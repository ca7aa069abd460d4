"""Reporting how a run ended, also where its settings are what fails."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tagprop.errors import InputError
from tagprop.jobs.watch import watched
from tagprop.settings import Settings

from .progress import ConsoleObserver

# An address is a secret, so a schedule gives it to its runs in their environment, and not through Prefect.
_HANDED_DOWN = "_TAGPROP_WATCH"


@contextmanager
def watched_settings(config: str | Path | None, flags: Mapping[str, Any]) -> Iterator[tuple[Settings, str]]:
    """Gives the settings and the run's id."""
    try:
        settings = Settings.load(config, **flags)
    except InputError:
        with watched(salvaged_settings(config, flags), ConsoleObserver().warn):
            raise
    with watched(settings, ConsoleObserver().warn) as run_id:
        yield settings, run_id


def hand_down(config: Path) -> None:
    """Let a schedule's runs send their notices even after someone has broken or moved its file."""
    os.environ[_HANDED_DOWN] = json.dumps(Settings.salvaged(config, {}).given())


def salvaged_settings(config: str | Path | None, flags: Mapping[str, Any]) -> Settings:
    """The store and the addresses for notices, even where the other settings cannot be read."""
    return Settings(
        **json.loads(os.environ.get(_HANDED_DOWN, "{}")) | Settings.salvaged(config, flags).given()
    )
