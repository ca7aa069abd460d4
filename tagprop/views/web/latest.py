"""The version that the server shows, which follows the store."""

import threading
from typing import Annotated

from fastapi import Depends, Request

from tagprop.errors import InputError, RunError
from tagprop.query.answers import Answers
from tagprop.settings import Settings
from tagprop.store.files.locations import Location
from tagprop.store.root import Store
from tagprop.store.snapshot import Snapshot


class NoResultsYet(RunError):
    def __init__(self) -> None:
        super().__init__("The first run has no results yet.")


class Latest:
    """A store may be without results only if the page is to make them."""

    def __init__(self, settings: Settings, may_be_new: bool) -> None:
        self._lock, self._settings = threading.Lock(), settings
        self.store = Store(Location(settings.require_store()))
        self._last = None if may_be_new and not self.store.latest() else self._published()

    @property
    def has_results(self) -> bool:
        return self._last is not None

    @property
    def last(self) -> Answers:
        return self._last or self.refresh()

    def refresh(self) -> Answers:
        with self._lock:
            if not (self._last or self.store.latest()):
                raise NoResultsYet
            try:
                self._last = self._last.latest() if self._last else self._published()
            except InputError as error:  # The fault is not the request's.
                raise RunError(str(error)) from None
            return self._last

    def _published(self) -> Answers:
        return Answers(Snapshot.published(self._settings.require_store()), self._settings)


def _current(request: Request) -> Answers:
    return request.app.state.latest.refresh()


Current = Annotated[Answers, Depends(_current)]
