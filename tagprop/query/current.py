"""The table of proposals at a fixed path, which follows the versions and the decisions.

Runs, commands and the page all write it, with no lock. Each looks again after it has replaced the file, so
whichever is last leaves it right.
"""

import atexit
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from tagprop.errors import InputError, RunError
from tagprop.query.answers import Answers
from tagprop.query.proposals.table import SCHEMA, default_tables
from tagprop.store.artifacts.votes import ProposalTable
from tagprop.store.files.locations import Location
from tagprop.store.files.replacing import replacing
from tagprop.store.records import fingerprint

# The whole file is written for any change, and its two columns of numbers are most of its bytes.
_NUMBERS = ["score", "probability"]
_SCHEMA = pa.schema(field.with_type(pa.float32()) if field.name in _NUMBERS else field for field in SCHEMA)
_OPTIONS = {
    "compression": "zstd",
    "use_dictionary": ["tag", "rank", "source", "basis"],
    "use_byte_stream_split": _NUMBERS,
    "write_statistics": False,  # The rows are sorted by no column, so no reader could skip any.
}
_STATE, _VERSION = b"tagprop.state", b"tagprop.version"
_MAX_TRIES = 3  # After that, whoever keeps changing things will write it.
_MIN_PAUSE_SECONDS, _PAUSE_FACTOR = 1, 4


class _Overtaken(Exception):
    """What was being written is out of date already."""


def state_of(answers: Answers) -> str:
    """Fingerprint what the table follows from: the version, the log, and this release's kind of table."""
    log_end = answers.review.log_end()
    return fingerprint(ProposalTable.version, answers.snapshot.manifest.model_dump(), *log_end)


def keep_current(answers: Answers) -> None:
    location = answers.snapshot.store.current_proposals
    for n_left in reversed(range(_MAX_TRIES)):
        answers = answers.latest()
        answers.review.save_checkpoint()
        if not answers.snapshot.manifest.settings["current_proposals"]:
            location.remove()
            return
        if _stored_state(location) == (state := state_of(answers)):
            return
        # A run may delete the unfinished file, which it takes for a killed writer's.
        with suppress(_Overtaken, FileNotFoundError):
            _write(answers, location, state, is_last=not n_left)
        answers.classifiers.save_checkpoints()


def try_keeping_current(answers: Answers) -> None:
    """Only warn of a failure: the decision is recorded, and a reviewer may have no right to the store."""
    try:
        keep_current(answers)
    except (InputError, RunError, OSError) as error:
        logging.getLogger("tagprop").warning(
            "The table of current proposals waits for the next run: %s", error
        )


class BackgroundUpdater:
    """Keeps the table current in the background, and spends at most a fifth of the time on that."""

    def __init__(self, answers: Callable[[], Answers]) -> None:
        self._answers, self._pause = answers, float(_MIN_PAUSE_SECONDS)
        self._timer: threading.Timer | None = None
        self._timing, self._writing = threading.Lock(), threading.Lock()

    def soon(self) -> None:
        with self._timing:
            if self._timer is None:
                self._timer = threading.Timer(self._pause, self.finish)
                self._timer.daemon = True
                self._timer.start()
                atexit.unregister(self.finish)
                atexit.register(self.finish)

    def finish(self) -> None:
        """Make a waiting update at once, or wait for the one that is under way."""
        with self._writing:
            with self._timing:
                timer, self._timer = self._timer, None
            if timer:
                timer.cancel()
                started = time.monotonic()
                try_keeping_current(self._answers())
                self._pause = max(_MIN_PAUSE_SECONDS, _PAUSE_FACTOR * (time.monotonic() - started))
            with self._timing:
                if self._timer is None:
                    atexit.unregister(self.finish)


def _stored_state(location: Location) -> str:
    with suppress(OSError, pa.ArrowException), location.open() as file:
        return (pq.read_schema(file).metadata or {}).get(_STATE, b"").decode()
    return ""


def _write(answers: Answers, location: Location, state: str, is_last: bool) -> None:
    schema = _SCHEMA.with_metadata({_STATE: state, _VERSION: str(answers.snapshot.manifest.version)})
    with (
        replacing(location, partial(_confirm, answers, state if is_last else "")) as sink,
        pq.ParquetWriter(sink, schema, **_OPTIONS) as writer,
    ):
        for table in default_tables(answers.now()):
            writer.write_table(table.cast(schema))


def _confirm(answers: Answers, state: str) -> None:
    """A writer that will not look again gives its `state`, as it must not replace a newer table."""
    if answers.latest() is not answers or (state and state != state_of(answers)):
        raise _Overtaken
