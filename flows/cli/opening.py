"""A store, opened for a command that asks or decides."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tagprop.settings import Settings, locate

from .output import tell_what_is_logged

if TYPE_CHECKING:
    from tagprop.query.answers import Answers


def open_answers(store: str | None, config: Path | None) -> "Answers":
    from tagprop.query.answers import Answers
    from tagprop.store.snapshot import Snapshot

    tell_what_is_logged()
    settings = Settings.load(config, store=store)
    return Answers(Snapshot.published(settings.require_store()), settings)


@contextmanager
def open_to_decide(store: str | None, config: Path | None) -> Iterator["Answers"]:
    """The table of current proposals then follows what was decided, also where a later step failed."""
    from tagprop.query.current import state_of, try_keeping_current

    answers = open_answers(store, config)
    before = state_of(answers)
    try:
        yield answers
    finally:
        if state_of(answers) != before:
            try_keeping_current(answers)


def in_collection(answers: "Answers", image: str) -> str:
    """A shell completes a path from the working folder, and a search prints it from the collection's."""

    root = answers.snapshot.manifest.settings["images"]
    is_inside = root and Path(image).is_file() and locate(image).startswith(f"{root}/")
    return locate(image).removeprefix(f"{root}/") if is_inside else image
