"""Bringing each image's sidecars up to date with its proposals, or taking ours out again."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from tagprop.catalog.decisions.entries import Decision
from tagprop.errors import InputError
from tagprop.export import sidecar_edits as edits
from tagprop.export.photo import Photo
from tagprop.export.selection import Wanted, select, wanted_by_path
from tagprop.export.sidecar_files import (
    LeftAlone,
    check_replaceable,
    clear_up,
    read_if_there,
    replace_sidecar,
    shared_by_hard_link,
)
from tagprop.query.proposals.table import Proposals
from tagprop.query.review.photo_tool_rejections import new_rejections
from tagprop.query.review.state import Review
from tagprop.settings import Remembered
from tagprop.sources.decoding.limits import Undecodable
from tagprop.sources.folders.listing import Listing, list_folder
from tagprop.sources.folders.sidecar_names import name_for, stem_name
from tagprop.sources.metadata.sidecars import read_sidecar
from tagprop.sources.tags.keywords import rules_of
from tagprop.sources.xmp.keywords import Rules
from tagprop.sources.xmp.packets import TOOLKIT, BrokenXmp, Packet
from tagprop.sources.xmp.records import Record
from tagprop.sources.xmp.regions import remove_our_faces
from tagprop.store.files.locations import Location, printable
from tagprop.store.snapshot import Snapshot

Action = Literal["create", "update", "delete", "unchanged", "skip"]

_SIGNATURE = b"<!-- TagProp export "


class Outcome(NamedTuple):
    action: Action
    path: str
    reason: str = ""
    changes: Sequence[str] = ()  # Each keyword that comes, after a plus, or goes, after a minus.
    has_keywords: bool = False  # Whether the sidecar now has proposals or accepted tags.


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
    review: Review = field(kw_only=True)  # Its log gets the rejections.
    rejections: list[Decision] = field(default_factory=list, init=False)  # Those found so far.
    # The sidecars that were written without a text whose encoding is unknown.
    lacking_text: list[str] = field(default_factory=list, init=False)
    _hard_linked: set[str] = field(default_factory=set, init=False)

    @property
    def is_for_lightroom(self) -> bool:
        return (self.tool or self._rules.tool) == "lightroom"

    @property
    def _root(self) -> Location:
        if not self.snapshot.manifest.settings["images"]:
            raise InputError("This store has vectors but no image files to write sidecars for.")
        return Location(self.snapshot.manifest.settings["images"])

    @cached_property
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
        for shown, keywords in wanted_by_path(self.proposals) if self.proposals else ():
            if shown in waiting:
                yield from self._settle(waiting.pop(shown), keywords, listing)
        if self.proposals and not self._is_apart:
            # A photo that has moved since the run keeps its proposals until the next.
            known = self.snapshot.catalog.ids_at(list(waiting))
            waiting = {shown: path for shown, path in waiting.items() if shown in known}
        # The rest may have proposals from before they were tagged.
        for path in waiting.values():
            if sidecars.of(path) or sidecars.raws_of(path) or self._is_apart:
                yield from self._settle(path, Wanted(), listing)

    def _settle(self, path: str, wanted: Wanted, listing: Listing) -> Iterator[Outcome]:
        """Bring the sidecars of one image up to date, and those of the RAW file that it stands for."""
        sidecars, deleted = listing.sidecar_names, self._deleted_keywords.get(path, ())

        def photo_with(name: str, sidecar_names: list[str]) -> Photo:
            existing = {sidecar: read_sidecar(self._root / sidecar) for sidecar in sidecar_names}
            return Photo(self._root, name, listing, existing, self._rules, deleted)

        try:
            photo = photo_with(path, sidecars.of(path))
            raws = [photo_with(raw, sidecars.of(raw)) for raw in sidecars.raws_of(path)]
            wanted = wanted.without(self._reject(path, [photo, *raws]))
            yield from self._settle_photo(photo, wanted)
            for raw in raws:
                yield from self._settle_raw(raw, photo, wanted)
        except (BrokenXmp, Undecodable, LeftAlone, OSError) as error:
            if wanted.adds_keywords or self.proposals is None or isinstance(error, LeftAlone):
                cause = (
                    f"its sidecar is left alone, as {error}" if isinstance(error, BrokenXmp) else str(error)
                )
                yield Outcome("skip", path, cause)

    def _reject(self, path: str, photos: list[Photo]) -> list[Decision]:
        """Record what the owner has deleted since the last run, before our edit removes the evidence."""
        if not (deletions := [deletion for photo in photos for deletion in photo.rejected()]):
            return []
        new = new_rejections(self.review, {printable(path): deletions})
        if not self.dry_run:
            self.review.log.add(new)
        self.rejections.extend(new)
        return new

    def _settle_photo(self, photo: Photo, wanted: Wanted) -> Iterator[Outcome]:
        name = self._name_for(photo)
        # Another tool's sidecar keeps its proposals, so that the owner can export for both.
        others = [] if self.tool and any(wanted) else photo.existing
        for sidecar_name in dict.fromkeys([name, *others]):
            its_keywords = wanted if sidecar_name == name else Wanted()
            if its_keywords.adds_keywords and photo.listing.sidecar_names.is_shared(sidecar_name, photo.path):
                raise LeftAlone(
                    f"{sidecar_name} is the sidecar of another image too. "
                    f"Give each its own, as {photo.path}.xmp."
                )
            yield from filter(None, [self._edit(photo, sidecar_name, its_keywords)])

    def _settle_raw(self, raw: Photo, photo: Photo, wanted: Wanted) -> Iterator[Outcome]:
        """Most tools show a RAW file beside its JPEG, with a sidecar of its own. An `a.xmp` serves both."""
        own = [name for name in raw.existing if name not in photo.existing]
        if not any(wanted):
            names = own
        elif own or self.tool or self._rules.tool:
            name = self._name_for(raw)
            names = [] if name in (*photo.existing, stem_name(photo.path)) else [name]
        else:
            names = []
        yield from filter(None, (self._edit(raw, name, wanted) for name in names))

    @cached_property
    def _deleted_keywords(self) -> dict[str, list[str]]:
        return {
            path: [key for key, is_added in json.loads(edits).items() if not is_added]
            for path, edits in self.snapshot.catalog.keyword_edits()
        }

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

    def _edit(self, photo: Photo, name: str, wanted: Wanted) -> Outcome | None:
        source = photo.existing.get(name)
        target = (self.out if self.out and self._is_apart else self._root) / name
        current = read_if_there(target) if self._is_apart else source
        before = Packet() if current is None else Packet(current)
        # A new file in a separate tree begins as the photo's own sidecar, with the answers recorded there.
        earlier = Packet(source) if source and current is None else before
        proposals = select(wanted.candidates, earlier, self.proposals.top if self.proposals else None)
        has_keywords = bool(proposals or wanted.accepted)
        if not has_keywords and not edits.has_our_records(before):
            return None
        if self._is_apart and current is not None and current != _signed(current.rpartition(_SIGNATURE)[0]):
            raise LeftAlone(f"{target} has been edited, or was not written by an export.")
        if wanted.accepted and photo.uncopied_keywords:  # The accepted tags would replace those.
            raise LeftAlone("the encoding of its IPTC keywords is unknown. Name it with `run --encoding`.")
        packet, beneath = Packet() if source is None else Packet(source), photo.beneath(name)
        deleted_faces = remove_our_faces(packet)
        if self.proposals is None:
            edits.withdraw(packet, beneath, self._rules.tool, photo.deleted)
        else:
            # A rejection's id has its revision, which must not come again in a sidecar that is begun anew.
            revision = 1 if self._is_apart else 1 + self.review.log.n_owners
            edits.propose(
                packet, beneath, proposals, wanted.accepted, self._rules.tool, photo.deleted, revision
            )
            if has_keywords or packet.has(Record.SEEDED):
                edits.copy_metadata(packet, photo.metadata_for(name), beneath)
            photo.add_faces(packet, wanted.faces, deleted_faces)
        data: bytes | None = packet.to_bytes()
        if packet.is_ours_and_empty() or (
            self._is_apart and not (has_keywords and edits.has_our_records(packet))
        ):
            data = None
        elif self._is_apart:
            data = _signed(packet.to_bytes())
        elif source is not None and edits.state(packet) == edits.state(before):
            data = source
        if data == current:
            return Outcome("unchanged", name, has_keywords=has_keywords)
        check_replaceable(target)
        if data and name in self._hard_linked:
            raise LeftAlone(f"{target} is a hard link to the sidecar of a different image.")
        if not self.dry_run:
            replace_sidecar(target, self._root / photo.path, current, data)
            if data and not self._is_apart:
                photo.keep_time(name)
        if data and packet.toolkit == TOOLKIT and photo.has_uncopied_text():
            self.lacking_text.append(printable(name))
        was, now = edits.shown_keywords(before), edits.shown_keywords(packet) if data else set()
        changes = [f"+{text}" for text in sorted(now - was)] + [f"-{text}" for text in sorted(was - now)]
        action: Action = "delete" if data is None else "create" if current is None else "update"
        return Outcome(action, name, changes=changes, has_keywords=has_keywords)


def _signed(data: bytes) -> bytes:
    """A file in a separate tree is replaced whole, so it must show whether anyone has edited it."""
    return data + _SIGNATURE + hashlib.sha256(data).hexdigest()[:16].encode() + b" -->\n"
