"""The log of decisions: a folder of JSON Lines files that only ever grow.

Each writer has files of its own, so none needs a lock. A writer replaces its current file by a longer one
atomically, which works on object storage too, and leaves no half line after a crash.

To parse a long log takes seconds. So a reader may resume from a `LogCheckpoint`: it checks the bytes of the
files that the checkpoint covers, and then parses only the lines that it needs.
"""

import json
import logging
import threading
import uuid
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from tagprop.catalog.bulk import collector_paused
from tagprop.catalog.decisions.entries import BEFORE_ALL, Decision, Lines, as_lines, parse_lines
from tagprop.errors import InputError
from tagprop.sources.user_files import read_bytes
from tagprop.store.files.locations import Location
from tagprop.store.root import Store

_MAX_FILE_BYTES = 64_000
_MAX_SEARCHES = 32  # With more new entries, to search the files for each is slower than to parse them.
_ADVICE = (
    "If they have moved, name their folder in the setting `decisions`. To go on without them, run with "
    "--allow-loss."
)


class LogMissing(InputError):
    pass


class LogCheckpoint(NamedTuple):
    """What a reader needs in the place of the entries that are each on one image."""

    files: dict[str, tuple[int, int]]  # The size and the CRC-32 of each.
    lines: str  # The other entries, and those by which the log is recognised and continued.
    n_entries: int
    n_owners: int


class _File(NamedTuple):
    size: int
    crc32: int
    lines: Lines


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
        self.lock, self.generation, self.n_entries, self.n_owners = threading.RLock(), 0, 0, 0
        self._files: dict[str, _File] = {}
        self._unparsed: dict[Location, bytes] = {}  # A checkpoint's files. `_all` lacks most of their lines.
        self._all: list[Decision] = []
        self._ids: set[str] = set()
        self._current_name, self._current_data = "", b""
        self._mark: dict[str, str] = {}
        self._is_marked_in_store = False

    @property
    def torn(self) -> list[str]:
        """A sentence on each file whose last line is cut off."""
        return [file.lines.torn for file in self._files.values() if file.lines.torn]

    @property
    def latest_time(self) -> datetime:
        """The time of the last entry that was read. Every entry that is drafted from now on is later."""
        with self.lock:
            return self._all[-1].time if self._all else BEFORE_ALL

    @property
    def is_resumed(self) -> bool:
        return bool(self._unparsed)

    def read(self, at_least: int = 0) -> list[Decision]:
        """The entries, oldest first. The list may grow later. Refuses a log that is not the store's own.

        `at_least` is how many of the owner's decisions the store has learnt from.
        """
        with self.lock:
            self._parse_all()
            self.check(at_least)
            return self._all

    def check(self, at_least: int = 0) -> None:
        """As `read`, but the files that a checkpoint covers may stay unparsed."""
        with self.lock:
            self._read_changes(may_be_forbidden=self._is_default and not at_least)
            if self.n_owners < at_least and self.n_owners + len(self.torn) < at_least:
                raise LogMissing(
                    f"The store has learnt from {at_least:,} decisions, and {self.location} holds "
                    f"{self.n_owners:,}. {_ADVICE}"
                )
            if self._mark.get("entry") not in self._ids:
                self._read_mark()
                if self._mark and self._mark["entry"] not in self._ids:
                    self._parse_all()
                if self._mark and self._mark["entry"] not in self._ids and not self.torn:
                    where = self._mark["log"]
                    place = "no longer there" if where == str(self.location) else f"not in {self.location}"
                    raise LogMissing(
                        f"This store's decisions were kept in {where}, and are {place}. {_ADVICE}"
                    )

    def read_any(self) -> list[Decision]:
        """The entries that the folder holds now, without checking that they belong to the store."""
        with self.lock:
            self._parse_all()
            self._read_changes(may_be_forbidden=False)
            return self._all

    def latest(self, n_entries: int) -> list[Decision]:
        """The last entries that were read. A resumed log has those from its checkpoint's last one on."""
        return self._all[max(len(self._all) - n_entries, 0) :]

    def excerpt(self, sha256s: set[str]) -> list[Decision]:
        """The entries of a resumed log that decide some images' labels, oldest first, among others."""
        edits = [{entry.was, entry.content} for entry in self._all if entry.was]
        while linked := {sha256 for edit in edits if edit & sha256s for sha256 in edit} - sha256s:
            sha256s = sha256s | linked
        by_id = {entry.id: entry for entry in [*self._search(sha256s), *self._all]}
        return sorted(by_id.values(), key=_order)

    def checkpoint(self) -> LogCheckpoint:
        ends = {self._all[0].id, self._all[-1].id, self._mark.get("entry")}
        kept = (entry for entry in self._all if entry.id in ends or not entry.is_on_one_image)
        files = {name: (file.size, file.crc32) for name, file in self._files.items()}
        return LogCheckpoint(files, as_lines(kept).decode(), self.n_entries, self.n_owners)

    def resume(self, checkpoint: LogCheckpoint) -> bool:
        """Go on from a checkpoint, unless the log has been read already or one of its files has changed."""
        if self._files or not self.location:
            return False
        unparsed = {}
        for name, (size, crc32) in checkpoint.files.items():
            try:
                data = unparsed[self.location / name] = read_bytes(self.location / name)
            except (InputError, OSError):
                return False
            if (len(data), zlib.crc32(data)) != (size, crc32):
                return False
        self._files = {name: _File(size, crc, Lines([])) for name, (size, crc) in checkpoint.files.items()}
        self._merge(parse_lines(checkpoint.lines.encode(), self.location).decisions)
        self._unparsed, self.n_entries, self.n_owners = unparsed, checkpoint.n_entries, checkpoint.n_owners
        return True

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
            self.check()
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

    @collector_paused()
    def _read_changes(self, may_be_forbidden: bool) -> None:
        sizes = self._sizes(may_be_forbidden)
        if not self.location or sizes == {name: file.size for name, file in self._files.items()}:
            return
        changed = {
            name: _parsed(read_bytes(self.location / name), self.location / name)
            for name, size in sizes.items()
            if name not in self._files or self._files[name].size != size
        }
        has_only_grown = self._files.keys() <= sizes.keys() and all(
            file.size > self._files[name].size and self.location / name not in self._unparsed
            for name, file in changed.items()
            if name in self._files
        )
        for torn in filter(None, (file.lines.torn for file in changed.values())):
            logging.getLogger("tagprop").warning(torn)
        if not has_only_grown:
            self._parse_all()
        self._files = {name: changed.get(name) or self._files[name] for name in sizes}
        if has_only_grown:
            self._merge([decision for file in changed.values() for decision in file.lines.decisions])
        else:
            self._start_over()

    @collector_paused()
    def _parse_all(self) -> None:
        if self._unparsed:
            self._files |= {file.name: _parsed(data, file) for file, data in self._unparsed.items()}
            self._unparsed = {}
            self._start_over()

    def _search(self, texts: set[str]) -> Iterator[Decision]:
        """Parse the lines that have one of some texts, and all of a file that may spell them otherwise."""
        for location, data in self._unparsed.items():
            lines = [data] if _may_hide_texts(data) else _lines_with(data, texts)
            yield from (decision for line in lines for decision in parse_lines(line, location).decisions)

    def _start_over(self) -> None:
        self._all, self._ids, self.n_entries, self.n_owners, self._current_name = [], set(), 0, 0, ""
        self.generation += 1
        self._merge([decision for file in self._files.values() for decision in file.lines.decisions])

    def _can_follow_checkpoint(self, new: list[Decision]) -> bool:
        """Whether some entries are few, are later than all that the checkpoint covers, and repeat none."""
        if len(new) > _MAX_SEARCHES or _order(new[0]) < _order(self._all[-1]):
            return False
        ids = {decision.id for decision in new}
        return all(map(str.isalnum, ids)) and ids.isdisjoint(entry.id for entry in self._search(ids))

    def _merge(self, decisions: Sequence[Decision]) -> None:
        by_id = {decision.id: decision for decision in decisions if decision.id not in self._ids}
        new = sorted(by_id.values(), key=_order)
        if new and self.is_resumed and not self._can_follow_checkpoint(new):
            self._parse_all()
            return
        self._ids.update(by_id)
        self.n_entries += len(new)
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
        written = self._files[name].lines.decisions if data else []
        data += as_lines(decisions)
        (self.location / name).write(data)
        self._current_name, self._current_data = (name, data) if len(data) <= _MAX_FILE_BYTES else ("", b"")
        self._files[name] = _File(len(data), zlib.crc32(data), Lines(written + decisions))
        self._merge(decisions)
        self.mark_store()


def _parsed(data: bytes, location: Location) -> _File:
    return _File(len(data), zlib.crc32(data), parse_lines(data, location))


def _may_hide_texts(data: bytes) -> bool:
    """JSON may escape any letter, and an editor may have saved the file as UTF-16."""
    return b"\0" in data or (b"\\" in data and b"\\u" in data)  # One byte is far quicker to look for.


def _lines_with(data: bytes, texts: set[str]) -> Iterator[bytes]:
    for text in texts:
        end = 0
        while (found := data.find(text.encode(), end)) >= 0:
            end = data.find(b"\n", found) + 1 or len(data)
            yield data[data.rfind(b"\n", 0, found) + 1 : end]


def _order(decision: Decision) -> tuple[datetime, str]:
    return decision.time, decision.id
