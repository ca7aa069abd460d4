"""Proposals into XMP sidecars, for the owner's photo tools."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tagprop.collection import sidecar_edits as edits
from tagprop.collection.decoding.limits import Undecodable
from tagprop.collection.folders import Listing, list_folder
from tagprop.collection.hierarchy import keyword_of
from tagprop.collection.keywords import Keyword, Rules
from tagprop.collection.our_records import SEEDED
from tagprop.collection.sidecar_names import name_for, stem_name
from tagprop.collection.sidecars import read_sidecar
from tagprop.collection.sources.keywords import rules_of
from tagprop.collection.xmp import BrokenXmp, Packet
from tagprop.errors import InputError
from tagprop.export.photo import Photo
from tagprop.export.protocol import Output, Request
from tagprop.export.sidecar_files import (
    LeftAlone,
    check_replaceable,
    clear_up,
    read_if_there,
    replace_sidecar,
    shared_by_hard_link,
)
from tagprop.query.proposals import Proposals
from tagprop.settings import Remembered, locate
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
    options = ("dry_run", "undo", "stem_names", "tool")
    suffixes = ()

    def write(self, request: Request, output: Output) -> dict[str, Any]:
        if request.undo and request.tags:
            raise InputError("--undo removes all that we added to a sidecar, and so takes no --tag.")
        job = SidecarExport(
            request.answers.snapshot,
            None if request.undo else request.proposals(),
            Location(locate(request.out)) if request.out else None,
            request.stem_names,
            request.dry_run,
            request.tool,
            request.answers.folder(request.folder),
        )
        counts: Counter[str] = Counter()
        skipped = []
        for action, path, reason in job.run():
            counts[action] += 1
            if action == "skip":
                skipped.append({"path": printable(path), "reason": printable(reason)})
                output.tell(f"Warning: skipped {path}: {reason}")
            elif job.dry_run and action != "unchanged":
                output.show(f"{action} {path}")
        if job.is_for_lightroom and not request.undo:
            output.tell(
                "Lightroom Classic reads sidecars only for camera RAW files, and not for JPEG, TIFF or DNG."
            )
        summary = ", ".join(f"{counts[action]:,} {done}" for action, done in _PAST_TENSES.items())
        output.tell(f"Dry run. Sidecars would be: {summary}." if job.dry_run else f"Sidecars: {summary}.")
        return {
            "format": self.name,
            "version": job.snapshot.manifest.version,
            **{done: counts[action] for action, done in _PAST_TENSES.items()},
            "skipped": skipped,
        }


class Outcome(NamedTuple):
    action: Literal["create", "update", "delete", "unchanged", "skip"]
    path: str
    reason: str = ""


class _Wanted(NamedTuple):
    proposals: Sequence[Keyword] = ()
    accepted: Sequence[Keyword] = ()


@dataclass(frozen=True)
class SidecarExport:
    """One export, or with no `proposals` an undo. `out` is the root of a separate tree."""

    snapshot: Snapshot
    proposals: Proposals | None
    out: Location | None = None
    stem_names: bool = False
    dry_run: bool = False
    tool: str | None = None
    folder: str = ""  # The sidecars of images elsewhere stay as they are.
    _hard_linked: set[str] = field(default_factory=set, init=False)

    @property
    def is_for_lightroom(self) -> bool:
        return (self.tool or self._rules.tool) == "lightroom"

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
        if not self.dry_run:
            clear_up(self.out or self._root, listing.images)
        if not self._is_apart:
            self._hard_linked.update(shared_by_hard_link(self._root, listing))
        sidecars, above = listing.sidecar_names, f"{self.folder}/" if self.folder else ""
        waiting = {printable(path): path for path in listing.images if path.startswith(above)}
        for shown, keywords in self._proposed():
            if shown in waiting:
                yield from self._settle(waiting.pop(shown), keywords, listing)
        # The rest may have proposals from before they were tagged.
        for path in waiting.values():
            if sidecars.of(path) or self._is_apart:
                yield from self._settle(path, _Wanted(), listing)

    def _proposed(self) -> Iterator[tuple[str, _Wanted]]:
        tally = self.proposals.standing.tally if self.proposals else None
        parents = tally.vocabulary.parents if tally else self.snapshot.catalog.summary.parents
        for table in self.proposals or ():
            for path, rows in groupby(table.to_pylist(), lambda row: row["path"]):
                by_source: dict[str, list[Keyword]] = {"proposed": [], "owner": []}
                for row in rows:
                    by_source[row["source"]].append(keyword_of(row["tag"], parents))
                yield path, _Wanted(*by_source.values())

    def _settle(self, path: str, keywords: _Wanted, listing: Listing) -> Iterator[Outcome]:
        sidecars = listing.sidecar_names
        try:
            existing = {name: read_sidecar(self._root / name) for name in sidecars.of(path)}
            photo = Photo(self._root, path, listing, existing, self._rules)
            name = self._name_for(photo)
            # Another tool's sidecar keeps its proposals, so that the owner can export for both.
            others = [] if self.tool and any(keywords) else existing
            for sidecar_name in dict.fromkeys([name, *others]):
                wanted = keywords if sidecar_name == name else _Wanted()
                if any(wanted) and sidecars.is_shared(sidecar_name, path):
                    raise LeftAlone(
                        f"{sidecar_name} is the sidecar of another image too. "
                        f"Give each its own, as {path}.xmp."
                    )
                if outcome := self._edit(photo, sidecar_name, wanted):
                    yield outcome
        except (BrokenXmp, Undecodable, LeftAlone, OSError) as error:
            if any(keywords) or self.proposals is None or isinstance(error, LeftAlone):
                cause = (
                    f"its sidecar is left alone, as {error}" if isinstance(error, BrokenXmp) else str(error)
                )
                yield Outcome("skip", path, cause)

    @cached_property
    def _rules(self) -> Rules:
        return rules_of(Remembered(**self.snapshot.manifest.settings))

    def _name_for(self, photo: Photo) -> str:
        """Immich reads either name, and so may a tool that is not named."""
        tool = self.tool or self._rules.tool
        if photo.existing and not self.stem_names and tool in (None, "immich"):
            return next(iter(photo.existing)) if tool else photo.sidecar_that_counts()
        name = stem_name(photo.path) if self.stem_names else name_for(tool, photo.path)
        return next(iter(photo.listing.sidecar_names.named(name)), name)

    def _edit(self, photo: Photo, name: str, wanted: _Wanted) -> Outcome | None:
        source = photo.existing.get(name)
        target = (self.out if self.out and self._is_apart else self._root) / name
        current = read_if_there(target) if self._is_apart else source
        has_our_records = current is not None and edits.has_our_records(Packet(current))
        if not any(wanted) and not has_our_records:
            return None
        if self._is_apart and current is not None and current != _signed(current.rpartition(_SIGNATURE)[0]):
            raise LeftAlone(f"{target} has been edited, or was not written by an export.")
        packet, beneath = Packet() if source is None else Packet(source), photo.beneath(name)
        if self.proposals is None:
            edits.withdraw(packet, beneath, self._rules.tool)
        else:
            edits.propose(packet, beneath, *wanted, self._rules.tool)
            if any(wanted) or packet.has(SEEDED):
                edits.seed(packet, photo.metadata_for(name), beneath)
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
        check_replaceable(target)
        if data and name in self._hard_linked:
            raise LeftAlone(f"{target} is a hard link to the sidecar of a different image.")
        if not self.dry_run:
            replace_sidecar(target, self._root / photo.path, current, data)
            if data and not self._is_apart:
                photo.keep_overruled(name)
        return Outcome("delete" if data is None else "create" if current is None else "update", name)


def _signed(data: bytes) -> bytes:
    """A file in a separate tree is replaced whole, so it must show whether anyone has edited it."""
    return data + _SIGNATURE + hashlib.sha256(data).hexdigest()[:16].encode() + b" -->\n"
