"""How a run tells of its progress."""

import logging

_LOG = logging.getLogger("tagprop")


class Observer:
    """Writes to the `tagprop` logger. The command line and the flows put their own displays in its place."""

    def stage(self, name: str) -> None:
        _LOG.info("Stage: %s", name)

    def progress(self, label: str, done: int, total: int) -> None:
        _LOG.debug("%s: %d of %d", label, done, total)

    def note(self, text: str) -> None:
        _LOG.info("%s", text)

    def warn(self, text: str) -> None:
        _LOG.warning("%s", text)

    def dashboard(self, link: str) -> None:
        self.note(f"Dask dashboard: {link}")
