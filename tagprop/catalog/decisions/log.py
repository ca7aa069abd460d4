"""The log of decisions: a folder of JSON Lines files that only ever grow.

Each writer has files of its own, so none needs a lock. A writer replaces its current file by a longer one
atomically, which works on object storage too, and leaves no half line after a crash.
"""

import json
import logging
import threading
import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from tagprop.catalog.bulk import collector_paused
from tagprop.catalog.decisions.entries import BEFORE_ALL, Decision, Lines, as_lines, read_file
from tagprop.errors import InputError
from tagprop.store.files.locations import Location
from tagprop.store.root import Store

_MAX_FILE_BYTES = 64_000
_ADVICE = (
    "If they have moved, name their folder in the setting `decisions`. To go on without them, run with "
    "--allow-loss."
)


class LogMissing(InputError):
    pass


def log_location(store: Location, setting: str | None) -> Location | None:
    """The log's folder, which is beside the store by default. A whole bucket has nothing beside it."""
    if setting:
        return Location(setting)
    beside = Location(f"{store.url}-decisions")
    if not store.is_local:
        return beside if "/" in store.url.partition("://")[2] else None
    if Path(store.url).is_symlink() and not beside.exists():
        return Location(f"{Path(store.url).resolve()}-decisions")
    return beside


class DecisionLog:
    """The log of one store. `generation` rises whenever the entries change, except by appending."""

    def __init__(self, store: Location, setting: str | None) -> None:
        self.location = log_location(store, setting)
        self._is_default, self._store = not setting, Store(store)
        if self.location and f"{self.location.url}/".startswith(f"{store.url}/"):
            raise InputError("Keep `decisions` outside the store, so that deleting the store keeps them.")
        self.lock, self.generation, self.n_owners = threading.RLock(), 0, 0
        self._files: dict[str, tuple[int, Lines]] = {}
        self._all: list[Decision] = []
        self._ids: set[str] = set()
        self._current_name, self._current_data = "", b""
        self._mark: dict[str, str] = {}
        self._is_marked_in_store = False

    @property
    def torn(self) -> list[str]:
        """A sentence on each file whose last line is cut off."""
        return [lines.torn for _, lines in self._files.values() if lines.torn]

    @property
    def latest_time(self) -> datetime:
        """The time of the last entry that was read. Every entry that is drafted from now on is later."""
        with self.lock:
            return self._all[-1].time if self._all else BEFORE_ALL

    def read(self, at_least: int = 0) -> list[Decision]:
        """The entries, oldest first. The list may grow later. Refuses a log that is not the store's own.

        `at_least` is how many of the owner's decisions the store has learnt from.
        """
        with self.lock:
            self.read_any(may_be_forbidden=self._is_default and not at_least)
            if self.n_owners < at_least and self.n_owners + len(self.torn) < at_least:
                raise LogMissing(
                    f"The store has learnt from {at_least:,} decisions, and {self.location} holds "
                    f"{self.n_owners:,}. {_ADVICE}"
                )
            if self._mark.get("entry") not in self._ids:
                self._read_mark()
                if self._mark and self._mark["entry"] not in self._ids and not self.torn:
                    where = self._mark["log"]
                    place = "no longer there" if where == str(self.location) else f"not in {self.location}"
                    raise LogMissing(
                        f"This store's decisions were kept in {where}, and are {place}. {_ADVICE}"
                    )
            return self._all

    @collector_paused()
    def read_any(self, may_be_forbidden: bool = False) -> list[Decision]:
        """The entries that the folder holds now, without checking that they belong to the store."""
        with self.lock:
            sizes = self._sizes(may_be_forbidden)
            if not self.location or sizes == {name: size for name, (size, _) in self._files.items()}:
                return self._all
            changed = {
                name: (size, read_file(self.location / name))
                for name, size in sizes.items()
                if name not in self._files or self._files[name][0] != size
            }
            has_only_grown = self._files.keys() <= sizes.keys() and all(
                size > self._files[name][0] for name, (size, _) in changed.items() if name in self._files
            )
            self._files = {name: changed.get(name) or self._files[name] for name in sizes}
            for torn in filter(None, (lines.torn for _, lines in changed.values())):
                logging.getLogger("tagprop").warning(torn)
            if not has_only_grown:
                self._start_over()
            files = changed if has_only_grown else self._files
            self._merge([decision for _, lines in files.values() for decision in lines.decisions])
            return self._all

    def stamp(self) -> list[object]:
        """A value that changes with every new entry, and when the store's log goes missing."""
        sizes = self._sizes(may_be_forbidden=self._is_default)
        return [sizes, not sizes and self._store.log_mark.exists()]

    def drafted(self, entries: Sequence[dict[str, Any]], step: str = "") -> list[Decision]:
        """Make decisions without recording them. They are later than all others, whatever the clock says."""
        first = max(datetime.now(UTC), self.latest_time)
        decisions = []
        for position, entry in enumerate(entries, 1):
            defaults: dict[str, Any] = {"id": uuid.uuid4().hex, "content": "", "path": "", "step": step}
            decisions.append(Decision(**defaults | entry, time=first + timedelta(microseconds=position)))
        return decisions

    def record(self, entries: Sequence[dict[str, Any]], step: str = "") -> list[Decision]:
        with self.lock:
            self.read()
            decisions = self.drafted(entries, step)
            self._append(decisions)
            return decisions

    def add(self, decisions: Sequence[Decision]) -> int:
        """Add entries from elsewhere, such as a backup, and return how many were new."""
        with self.lock:
            self.read_any()
            new = {decision.id: decision for decision in decisions if decision.id not in self._ids}
            self._append(list(new.values()))
            return len(new)

    def mark_store(self) -> None:
        """Write one entry's id into the store, so that the store and its copies can recognise their log."""
        if self._is_marked_in_store or not self._all:
            return
        self._read_mark()
        if not self._mark:
            self._mark = {"log": str(self.location), "entry": self._all[0].id}
            with suppress(OSError):  # A reviewer may have no right to write in the store.
                if self._store.is_claimed:
                    self._store.log_mark.write(json.dumps(self._mark).encode())
                    self._is_marked_in_store = True

    def unmark_store(self) -> None:
        self._store.log_mark.remove()

    def _read_mark(self) -> None:
        try:
            self._mark, self._is_marked_in_store = json.loads(self._store.log_mark.read()), True
        except (FileNotFoundError, ValueError):
            if self._is_marked_in_store:  # A run with --allow-loss has removed the mark since.
                self._mark, self._is_marked_in_store = {}, False

    def _sizes(self, may_be_forbidden: bool) -> dict[str, int]:
        try:
            sizes = self.location.sizes() if self.location else {}
        except PermissionError:  # A user who never reviews needs no rights beyond the store.
            if may_be_forbidden:
                return {}
            raise
        return {name: size for name, size in sizes.items() if name.endswith(".jsonl") and name[0] != "."}

    def _start_over(self) -> None:
        self._all, self._ids, self.n_owners, self._current_name = [], set(), 0, ""
        self.generation += 1

    def _merge(self, decisions: Sequence[Decision]) -> None:
        by_id = {decision.id: decision for decision in decisions if decision.id not in self._ids}
        new = sorted(by_id.values(), key=_order)
        self._ids.update(by_id)
        self.n_owners += sum(decision.is_owners for decision in new)
        if new and self._all and _order(new[0]) < _order(self._all[-1]):
            self._all = sorted(self._all + new, key=_order)
            self.generation += 1
        else:
            self._all.extend(new)

    def _append(self, decisions: list[Decision]) -> None:
        if not decisions:
            return
        if self.location is None:
            raise InputError(
                "This store is a whole bucket. Name a folder for the log in the setting `decisions`."
            )
        name, data = self._current_name, self._current_data
        if name not in self._files:
            name, data = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:12]}.jsonl", b""
        written = self._files[name][1].decisions if data else []
        data += as_lines(decisions)
        (self.location / name).write(data)
        self._current_name, self._current_data = (name, data) if len(data) <= _MAX_FILE_BYTES else ("", b"")
        self._files[name] = len(data), Lines(written + decisions)
        self._merge(decisions)
        self.mark_store()


def _order(decision: Decision) -> tuple[datetime, str]:
    return decision.time, decision.id
