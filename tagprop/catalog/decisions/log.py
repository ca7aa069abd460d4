"""The log of decisions: a folder of JSON Lines files that only ever grow.

Each writer has files of its own, so none needs a lock. It replaces its current file by a longer one in one
step, which works on object storage too, and leaves no half line after a crash.
"""

import io
import threading
import uuid
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, BaseModel, Field, ValidationError, model_validator

from tagprop.collection.table_formats import read_text
from tagprop.errors import InputError
from tagprop.store.locations import Location

_MOST_FILE_BYTES = 64_000

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
OwnersAction = Literal["accept", "reject", "clear", "done", "reopen"]


class Decision(BaseModel, frozen=True):
    """An entry of the log. `content` is the image's hash.

    `follow` is a run's note that the image `was` now has this hash and path (none if gone). `ask` notes
    that a tag was drawn as a check, with this chance, when it had this rank among the image's proposals.
    """

    id: Annotated[str, Field(min_length=1)]
    time: AwareDatetime
    action: OwnersAction | Literal["follow", "ask"]
    content: Sha256
    path: str
    tag: str = ""
    untagged: bool = False  # The image had no tags of the owner's at the time.
    was: Sha256 | None = None
    chance: Annotated[float, Field(gt=0, le=1)] | None = None
    rank: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="after")
    def _has_its_tag(self) -> Self:
        if self.action in ("accept", "reject", "clear", "ask") and not self.tag.strip():
            raise ValueError(f"`{self.action}` needs a tag")
        if self.action == "ask" and not (self.chance and self.rank):
            raise ValueError("`ask` needs a chance and a rank")
        return self


def log_location(store: Location, setting: str | None) -> Location | None:
    """The log's folder, which is beside the store by default. A whole bucket has nothing beside it."""
    if setting:
        return Location(setting)
    return (
        Location(f"{store.url}-decisions") if store.is_local or "/" in store.url.partition("://")[2] else None
    )


def as_lines(decisions: Iterable[Decision]) -> bytes:
    return b"".join(
        decision.model_dump_json(exclude_defaults=True).encode() + b"\n" for decision in decisions
    )


def read_file(location: Location) -> list[Decision]:
    decisions = []
    for number, line in enumerate(io.StringIO(read_text(location, "utf-8"), newline=None), 1):
        try:
            decisions += [Decision.model_validate_json(line)] if line.strip() else []
        except ValidationError as failure:
            first = failure.errors()[0]
            cause = ": ".join([*map(str, first["loc"]), first["msg"]])
            raise InputError(f"{location}, line {number}: this is not a decision ({cause}).") from None
    return decisions


class DecisionLog:
    def __init__(self, store: Location, setting: str | None) -> None:
        self.location, self._is_default = log_location(store, setting), not setting
        if self.location and f"{self.location.url}/".startswith(f"{store.url}/"):
            raise InputError("Keep `decisions` outside the store, so that deleting the store keeps them.")
        self._lock = threading.RLock()
        self._files: dict[str, tuple[int, list[Decision]]] = {}
        self._all: list[Decision] = []
        self._current_name, self._current_data = "", b""

    def read(self, at_least: int = 0) -> list[Decision]:
        """The decisions, oldest first. The same list comes back while nothing has changed.

        `at_least` is how many of the owner's decisions a store has learnt from.
        """
        with self._lock:
            sizes = self._sizes(may_be_barred=self._is_default and not at_least)
            if self.location and sizes != {name: size for name, (size, _) in self._files.items()}:
                known = {name: cached for name, cached in self._files.items() if cached[0] == sizes.get(name)}
                self._files = {
                    name: known.get(name) or (size, read_file(self.location / name))
                    for name, size in sizes.items()
                }
                by_id = {
                    decision.id: decision for _, decisions in self._files.values() for decision in decisions
                }
                self._all = sorted(by_id.values(), key=lambda decision: (decision.time, decision.id))
            if at_least and (n_found := count_owners(self._all)) < at_least:
                raise InputError(
                    f"The store has learnt from {at_least:,} decisions, and {self.location} holds "
                    f"{n_found:,}. If they have moved, name their folder in the setting `decisions`. "
                    "To go on without them, run with --allow-loss."
                )
            return self._all

    def _sizes(self, may_be_barred: bool) -> dict[str, int]:
        try:
            sizes = self.location.sizes() if self.location else {}
        except PermissionError:  # Rights that end at the store must do for those who never review.
            if may_be_barred:
                return {}
            raise
        return {name: size for name, size in sizes.items() if name.endswith(".jsonl") and name[0] != "."}

    def record(self, entries: Sequence[dict[str, Any]]) -> list[Decision]:
        """New decisions, which come after all that there are, whatever the clock says."""
        with self._lock:
            first = max([datetime.now(UTC), *(decision.time for decision in self.read()[-1:])])
            decisions = [
                Decision(id=uuid.uuid4().hex, time=first + timedelta(microseconds=location), **entry)
                for location, entry in enumerate(entries, 1)
            ]
            self._append(decisions)
            return decisions

    def add(self, decisions: Sequence[Decision]) -> int:
        """Decisions from elsewhere. Gives the number that were new."""
        with self._lock:
            known = {decision.id for decision in self.read()}
            new = {decision.id: decision for decision in decisions if decision.id not in known}
            self._append(list(new.values()))
            return len(new)

    def _append(self, decisions: list[Decision]) -> None:
        if not decisions:
            return
        if self.location is None:
            raise InputError(
                "This store is a whole bucket. Name a folder for the log in the setting `decisions`."
            )
        name, data = self._current_name, self._current_data
        if name not in self._files or len(data) > _MOST_FILE_BYTES:
            name, data = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:12]}.jsonl", b""
        data += as_lines(decisions)
        (self.location / name).write(data, durable=True)
        self._current_name, self._current_data = name, data


def count_owners(decisions: Iterable[Decision]) -> int:
    return sum(decision.action not in ("follow", "ask") for decision in decisions)
