"""Proposals into XMP sidecars, for the owner's photo tools."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from tagprop.collection import sidecar_edits as edits
from tagprop.collection.folders import list_folder
from tagprop.collection.hierarchy import keyword_of
from tagprop.collection.images import Undecodable
from tagprop.collection.keywords import Keyword, choose, read_keywords
from tagprop.collection.sidecar_names import Sidecars, stem_name
from tagprop.collection.sidecars import file_keywords, read_sidecar
from tagprop.collection.xmp import BrokenXmp, Packet
from tagprop.errors import InputError
from tagprop.export.protocol import Output, Request
from tagprop.query.proposals import Proposals
from tagprop.settings import locate
from tagprop.store.locations import Location, printable
from tagprop.store.snapshot import Snapshot

_SIGNATURE = b"<!-- TagProp export "
_PAST_TENSES = {
    "create": "created",
    "update": "updated",
    "delete": "deleted",
    "unchanged": "unchanged",
    "skip": "skipped",
}


class Xmp:
    name = "xmp"
    options = ("dry_run", "undo", "stem_names")

    def write(self, request: Request, output: Output) -> None:
        job = SidecarExport(
            request.answers.snapshot,
            None if request.undo else request.proposals(),
            Location(locate(request.out)) if request.out else None,
            request.stem_names,
            request.dry_run,
        )
        counts: Counter[str] = Counter()
        for action, path, reason in job.run():
            counts[action] += 1
            if action == "skip":
                output.tell(f"Warning: skipped {path}: {reason}")
            elif job.dry_run and action != "unchanged":
                output.show(f"{action} {path}")
        summary = ", ".join(f"{counts[action]:,} {done}" for action, done in _PAST_TENSES.items())
        output.tell(f"Dry run. Sidecars would be: {summary}." if job.dry_run else f"Sidecars: {summary}.")


class Outcome(NamedTuple):
    action: Literal["create", "update", "delete", "unchanged", "skip"]
    path: str
    reason: str = ""


class _Wanted(NamedTuple):
    proposals: Sequence[Keyword] = ()
    accepted: Sequence[Keyword] = ()


class _LeftAlone(Exception):
    pass


@dataclass(frozen=True)
class SidecarExport:
    """One export, or with no `proposals` an undo. `out` is the root of a separate tree."""

    snapshot: Snapshot
    proposals: Proposals | None
    out: Location | None = None
    stem_names: bool = False
    dry_run: bool = False

    @property
    def _root(self) -> Location:
        if not self.snapshot.manifest.settings["images"]:
            raise InputError("This store has vectors but no image files to write sidecars for.")
        return Location(self.snapshot.manifest.settings["images"])

    @property
    def _is_apart(self) -> bool:
        if self.out and self.out.is_local and self._root.is_local:
            return Path(self.out.url).resolve() != Path(self._root.url).resolve()
        return self.out not in (None, self._root)

    def run(self) -> Iterator[Outcome]:
        settings = self.snapshot.manifest.settings
        listing = list_folder(
            self._root, self.snapshot.store.location, settings["include"], settings["exclude"]
        )
        sidecars, waiting = listing.sidecar_names, {printable(path): path for path in listing.images}
        for shown, keywords in self._proposed():
            if shown in waiting:
                yield from self._settle(waiting.pop(shown), keywords, sidecars)
        # The rest may have proposals from before they were tagged.
        for path in waiting.values():
            if sidecars.of(path) or self._is_apart:
                yield from self._settle(path, _Wanted(), sidecars)

    def _proposed(self) -> Iterator[tuple[str, _Wanted]]:
        tally = self.proposals.standing.tally if self.proposals else None
        parents = tally.vocabulary.parents if tally else self.snapshot.catalog.summary.parents
        for table in self.proposals or ():
            for path, rows in groupby(table.to_pylist(), lambda row: row["path"]):
                by_source: dict[str, list[Keyword]] = {"proposed": [], "owner": []}
                for row in rows:
                    by_source[row["source"]].append(keyword_of(row["tag"], parents))
                yield path, _Wanted(*by_source.values())

    def _settle(self, path: str, keywords: _Wanted, sidecars: Sidecars) -> Iterator[Outcome]:
        name = stem_name(path) if self.stem_names else f"{path}.xmp"
        try:
            existing = {
                sidecar_name: read_sidecar(self._root / sidecar_name) for sidecar_name in sidecars.of(path)
            }
            if existing:
                name = list(existing)[choose([read_keywords(Packet(data)) for data in existing.values()])]
            for sidecar_name in dict.fromkeys([name, *existing]):
                wanted = keywords if sidecar_name == name else _Wanted()
                if any(wanted) and sidecars.is_shared(sidecar_name):
                    raise _LeftAlone(
                        f"{sidecar_name} is the sidecar of another image too. "
                        f"Give each its own, as {path}.xmp."
                    )
                if outcome := self._edit(path, sidecar_name, existing.get(sidecar_name), wanted):
                    yield outcome
        except (BrokenXmp, Undecodable, _LeftAlone, OSError) as error:
            if any(keywords) or self.proposals is None or isinstance(error, _LeftAlone):
                cause = (
                    f"its sidecar is left alone, as {error}" if isinstance(error, BrokenXmp) else str(error)
                )
                yield Outcome("skip", path, cause)

    def _edit(self, image: str, name: str, source: bytes | None, wanted: _Wanted) -> Outcome | None:
        target = (self.out if self.out and self._is_apart else self._root) / name
        current = _read_if_there(target) if self._is_apart else source
        has_our_records = current is not None and edits.has_our_records(Packet(current))
        if not any(wanted) and not has_our_records:
            return None
        if self._is_apart and current is not None and current != _signed(current.rpartition(_SIGNATURE)[0]):
            raise _LeftAlone(f"{target} has been edited, or was not written by an export.")
        packet, embedded = Packet() if source is None else Packet(source), file_keywords(self._root / image)
        if self.proposals is None:
            edits.withdraw(packet, embedded)
        else:
            edits.propose(packet, embedded, *wanted)
        data: bytes | None = packet.to_bytes()
        if packet.is_ours_and_empty() or (
            self._is_apart and not (any(wanted) and edits.has_our_records(packet))
        ):
            data = None
        elif self._is_apart:
            data = _signed(packet.to_bytes())
        elif source is not None and edits.state(packet) == edits.state(Packet(source)):
            data = source
        if data == current:
            return Outcome("unchanged", name)
        if not self.dry_run:
            _replace(target, current, data)
        return Outcome("delete" if data is None else "create" if current is None else "update", name)


def _signed(data: bytes) -> bytes:
    """A file in a separate tree is replaced whole, so it must show whether anyone has edited it."""
    return data + _SIGNATURE + hashlib.sha256(data).hexdigest()[:16].encode() + b" -->\n"


def _read_if_there(location: Location) -> bytes | None:
    try:
        return read_sidecar(location)
    except FileNotFoundError:
        return None


def _replace(target: Location, expected: bytes | None, data: bytes | None) -> None:
    def confirm() -> None:
        if target.is_local and Path(target.url).is_symlink():
            raise _LeftAlone(f"{target} is a link, which other images may share.")
        if _read_if_there(target) != expected:
            raise _LeftAlone(f"{target} changed during the export.")

    if data is None:
        confirm()
        target.remove()
    else:
        target.write(data, confirm)
