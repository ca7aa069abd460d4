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
        self._lock = threading.Lock()
        self.last = Answers(Snapshot.published(settings.require_store()), settings)

    def refresh(self) -> Answers:
        with self._lock:
            try:
                self.last = self.last.latest()
            except InputError as error:  # The fault is not the request's.
                raise RunError(str(error)) from None
            return self.last


def _current(request: Request) -> Answers:
    return request.app.state.latest.refresh()


Current = Annotated[Answers, Depends(_current)]
