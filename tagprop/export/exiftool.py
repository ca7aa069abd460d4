"""Proposals as a file of arguments for ExifTool, which the owner can apply to the images.

Lightroom reads no sidecar for a JPEG, so keywords reach it only from inside the file.
This export only reads the images.
"""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tagprop.catalog.decisions.entries import Decision
from tagprop.errors import InputError
from tagprop.export.protocol import Output, Request
from tagprop.export.selection import select, wanted_by_path
from tagprop.export.sidecar_files import LeftAlone
from tagprop.export.silence import explain_silence
from tagprop.export.tables import STANDARD_OUTPUT, FileFormat
from tagprop.query.review.photo_tool_rejections import new_rejections
from tagprop.query.review.state import Review
from tagprop.settings import Remembered
from tagprop.sources.decoding import images
from tagprop.sources.decoding.limits import Undecodable
from tagprop.sources.folders.listing import list_folder
from tagprop.sources.folders.walking import suffix_of
from tagprop.sources.metadata.embedded import Embedded
from tagprop.sources.metadata.sidecars import embedded_in, sidecar_keywords
from tagprop.sources.names.hierarchy import path_key
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.tags.keywords import rules_of
from tagprop.sources.xmp import other_fields, records, rejections
from tagprop.sources.xmp.keywords import GUESSED_ENCODING, Keyword, Keywords, leaves, rejected_in, without
from tagprop.sources.xmp.packets import DIGIKAM, FLAT, LIGHTROOM, Packet, clean, escape_commas
from tagprop.sources.xmp.records import BRANCH, is_proposal
from tagprop.sources.xmp.rejections import IN_IMAGE, ExportedKeyword, as_item_in_image
from tagprop.store.files.locations import Location, printable

_EXIFTOOL_NAMES = {
    FLAT: "XMP-dc:Subject",
    LIGHTROOM: "XMP-lr:HierarchicalSubject",
    DIGIKAM: "XMP-digiKam:TagsList",
    IN_IMAGE: "XMP-dc:Relation",
}
_NOT_WRITABLE = (".bmp",)
_HEADER = b"""# TagProp's keywords. To add them to the images: exiftool -@ THIS_FILE
# Each keyword is removed and added in one step, so that no image gets it twice.
"""
# ExifTool forgets its options at each -execute. These make it read `\xNN` in a value, and UTF-8 in a name.
_OPTIONS = b"-ec\n-charset\nfilename=utf8\n"
_NOTHING_TO_DO = b"-echo\nNo image lacks any of the keywords.\n"


class ExifToolArguments(FileFormat):
    """Writes one ExifTool command for each image that lacks some of its proposals or accepted tags."""

    name = "exiftool"
    default_out = STANDARD_OUTPUT
    suffixes = (".args",)

    def write(self, request: Request, output: Output) -> dict[str, Any]:
        snapshot, proposals = request.answers.snapshot, request.keyword_proposals()
        settings = Remembered(**snapshot.manifest.settings)
        if not settings.images or not (root := Location(settings.images)).is_local:
            raise InputError("ExifTool needs image files on this machine, and this store has none there.")
        listing = list_folder(root, snapshot.store.location, settings.include, settings.exclude)
        paths, rules = {printable(path): path for path in listing.images}, rules_of(settings)
        counts, skipped = Counter[str](), []
        with self.opened(request, output) as (sink, target):
            sink.write(_HEADER)
            for shown, wanted in wanted_by_path(proposals):
                if (path := paths.get(shown)) is None:  # It has been deleted since the run.
                    continue
                if not _takes_keywords(path):
                    counts["for_sidecars"] += wanted.adds_keywords
                    continue
                try:
                    image = embedded_in(root / path, rules)
                    sidecars = [
                        sidecar_keywords(rules, root / name) for name in listing.sidecar_names.of(path)
                    ]
                    wanted = wanted.without(
                        _record_rejections(request.answers.review, shown, image.keywords())
                    )
                    proposed = select(wanted.candidates, image.as_xmp(), proposals.top)
                    if not (proposed or wanted.accepted):
                        continue
                    command = _command(root / path, image, sidecars, proposed, wanted.accepted)
                except (Undecodable, LeftAlone, OSError) as error:
                    if wanted.adds_keywords:
                        skipped.append({"path": shown, "reason": printable(str(error))})
                        output.tell(f"Warning: skipped {shown}: {error}")
                    continue
                sink.write(b"-execute\n" * bool(command and counts["images"]) + command)
                counts["images" if command else "unchanged"] += 1
            if not counts["images"]:
                sink.write(_NOTHING_TO_DO)  # Given no arguments, ExifTool would show its manual.
        output.tell(
            f"Wrote the keywords of {counts['images']:,} images to {target}, and {counts['unchanged']:,} "
            "have theirs already. No image was changed: `exiftool -@ FILE` does that."
        )
        if counts["for_sidecars"]:
            output.tell(f"RAW and BMP files, which need --format xmp instead: {counts['for_sidecars']:,}.")
        if not (counts.total() or skipped):
            output.tell(explain_silence(proposals))
        return {
            "format": self.name,
            "version": snapshot.manifest.version,
            "out": printable(target),
            **{name: counts[name] for name in ("images", "unchanged", "for_sidecars")},
            "skipped": skipped,
        }


def _takes_keywords(path: str) -> bool:
    """Lightroom reads a sidecar for every RAW file but a DNG, so those need never be changed."""
    suffix = suffix_of(path)
    return suffix == ".dng" or not (images.is_raw(path) or suffix in _NOT_WRITABLE)


def _record_rejections(review: Review, path: str, inside: Keywords) -> list[Decision]:
    """Record what the owner has deleted inside the image since the last run."""
    if not (deletions := rejected_in([inside], inside.owned)):
        return []
    review.log.add(new := new_rejections(review, {path: deletions}))
    return new


def _command(
    location: Location,
    image: Embedded,
    sidecars: Sequence[Keywords],
    proposed: Sequence[Keyword],
    accepted: Sequence[Keyword],
) -> bytes:
    """The arguments for one image, one to a line. They are empty if the image has all the keywords."""
    inside = image.keywords()
    if inside.problem:  # ExifTool might drop what it cannot read.
        raise LeftAlone(inside.problem)
    packet, accepted = image.as_xmp(), without(accepted, inside.owned)
    proposals = [[BRANCH, *keyword] for keyword in without(proposed, inside.owned)]
    if not (additions := _additions(packet, inside, sidecars, proposals, accepted)):
        return b""
    if GUESSED_ENCODING in inside.doubts:
        raise LeftAlone("the encoding of its IPTC keywords is unknown. Name it with `run --encoding`.")
    if re.search("[\r\n]", location.url):
        raise LeftAlone("its name has a line break, which ExifTool's file of arguments cannot hold.")
    outdated, new = _changes_to_record(packet, proposals + accepted)
    edits = "".join(f"-{_EXIFTOOL_NAMES[IN_IMAGE]}-={_escaped(text)}\n" for text in outdated)
    edits += "".join(
        f"-{_EXIFTOOL_NAMES[field]}{operator}{_escaped(text)}\n"
        for field, texts in (*additions.items(), (IN_IMAGE, new))
        for text in texts
        for operator in ("-=", "+=")
    )
    # The path is absolute, so ExifTool cannot take it for an option.
    return _OPTIONS + edits.encode() + os.fsencode(location.url) + b"\n"


def _changes_to_record(packet: Packet, keywords: Sequence[Keyword]) -> tuple[list[str], list[str]]:
    """The items to remove from our record inside the image, and the items to add. See `rejections`.

    A keyword that went without an answer leaves the record, or the new revision would make it look deleted.
    """
    earlier, texts = rejections.recorded_in_image(packet), packet.items(LIGHTROOM)
    present, in_field = {path_key([text]) for text in texts}, leaves(text.split("|") for text in texts)
    revision = max((entry.revision for entry in earlier), default=0) + 1
    new = {path_key(keyword): keyword for keyword in keywords if path_key(keyword) not in present}
    rejected = rejections.deleted_by_owner(packet)
    outdated = [
        entry
        for entry in earlier
        if path_key(entry.keyword) in new or not (tag_key(entry.keyword[-1]) in in_field or entry in rejected)
    ]
    entries = [ExportedKeyword(revision, list(map(clean, keyword))) for keyword in new.values()]
    return list(map(as_item_in_image, outdated)), list(map(as_item_in_image, entries))


def _additions(
    packet: Packet,
    inside: Keywords,
    sidecars: Sequence[Keywords],
    proposals: list[Keyword],
    accepted: list[Keyword],
) -> Mapping[str, list[str]]:
    """The items that the image lacks, by XMP field."""
    # digiKam reads its own field where there is one, and else Lightroom's.
    hierarchical = [LIGHTROOM, DIGIKAM] if packet.items(DIGIKAM) else [LIGHTROOM]
    additions = {field: _missing_items(packet, field, proposals + accepted) for field in hierarchical}
    additions[FLAT] = _missing_items(packet, FLAT, accepted)
    if any(additions.values()):
        # A tool that reads only the first field that is filled must still find the owner's keywords there.
        own = _owners_keywords(packet, inside, sidecars)
        for field in (LIGHTROOM, FLAT):
            texts = (text for text in packet.items(field) if not is_proposal(text))
            present = [records.levels_in(text, field) for text in texts]
            additions[field] = _missing_items(packet, field, without(own, present)) + additions[field]
    return {field: texts for field, texts in additions.items() if texts}


def _owners_keywords(packet: Packet, inside: Keywords, sidecars: Sequence[Keywords]) -> list[Keyword]:
    """The keywords inside the image, without faces' names and without those deleted from a sidecar."""
    own = without(inside.owned, [[name] for name in other_fields.people(packet)])
    for kept in (leaves(sidecar.owned) for sidecar in sidecars if sidecar.is_decisive):
        own = [keyword for keyword in own if tag_key(keyword[-1]) in kept]
    return own


def _missing_items(packet: Packet, field: str, keywords: Sequence[Keyword]) -> list[str]:
    present = {"", *packet.items(field)}
    texts = dict.fromkeys(records.item_text(keyword, field) for keyword in keywords)
    return [escape_commas(text, field) for text in texts if text not in present]


def _escaped(text: str) -> str:
    """Escape control characters. A line break would let the rest of a tag act as an option."""
    return re.sub(r"[\x00-\x1f\\]", lambda match: f"\\x{ord(match[0]):02x}", text)
