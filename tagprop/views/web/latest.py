"""The version that the server shows, which follows the store."""

import threading
from typing import Annotated

from fastapi import Depends, Request

from tagprop.errors import InputError, RunError
from tagprop.query.answers import Answers
from tagprop.settings import Settings
from tagprop.store.snapshot import Snapshot


class Latest:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self.last = Answers(Snapshot.published(settings.require_store()), settings)

    def refresh(self) -> Answers:
        """Manifests are compared, as a store that was made afresh counts its versions from 1 again."""
        with self._lock:
            try:
                snapshot = Snapshot.published(self._settings.require_store(), self.last.snapshot.manifest)
            except InputError as error:  # The fault is not the request's.
                raise RunError(str(error)) from None
            if snapshot.manifest != self.last.snapshot.manifest:
                self.last = Answers(snapshot, self._settings)
            return self.last


def _current(request: Request) -> Answers:
    return request.app.state.latest.refresh()


Current = Annotated[Answers, Depends(_current)]
