"""The browsers that are signed in to the page. Each has a random cookie, which counts until it signs out."""

import hmac
import logging
import secrets
import time
from contextlib import suppress

from platformdirs import user_state_path

SESSION_SECONDS = 30 * 24 * 3600


class Sessions:
    """A session is an empty file in the user's state folder, so that an open tab outlasts a restart.

    The file's name is a hash of the cookie and the `scope`. So the folder gives no cookie away, and a cookie
    is worth nothing to a server with another scope.
    """

    def __init__(self, scope: str) -> None:
        self._scope, self._folder = scope, user_state_path("tagprop") / "ui-sessions"
        self._unwritten: set[str] = set()  # Where the home is read-only, sessions end with the server.

    def begin(self) -> str:
        """Gives the new session's cookie."""
        cookie = secrets.token_urlsafe(32)
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for file in self._folder.iterdir():
                if not self._is_recent(file.name):
                    file.unlink(missing_ok=True)
            (self._folder / self._file_name(cookie)).touch(mode=0o600)
        except OSError as error:
            logging.getLogger("tagprop").warning(f"This sign-in will not outlast a restart: {error}")
            self._unwritten.add(cookie)
        return cookie

    def is_open(self, cookie: str) -> bool:
        return cookie in self._unwritten or self._is_recent(self._file_name(cookie))

    def end(self, cookie: str) -> None:
        if cookie in self._unwritten:
            self._unwritten.discard(cookie)
        elif self.is_open(cookie):
            (self._folder / self._file_name(cookie)).unlink(missing_ok=True)

    def _file_name(self, cookie: str) -> str:
        return hmac.new(cookie.encode(), self._scope.encode(errors="surrogateescape"), "sha256").hexdigest()

    def _is_recent(self, file_name: str) -> bool:
        with suppress(OSError):
            return time.time() - (self._folder / file_name).stat().st_mtime < SESSION_SECONDS
        return False
