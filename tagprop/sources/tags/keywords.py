"""Tags from the keywords inside the images, and in their XMP sidecars."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from tagprop.settings import Remembered, Settings
from tagprop.sources.folders.listing import Listing
from tagprop.sources.folders.sidecar_names import name_for
from tagprop.sources.metadata import sidecars
from tagprop.sources.metadata.sidecars import KeywordFile
from tagprop.sources.tags.flat_items import split_flat_keywords
from tagprop.sources.tags.protocol import Findings, Metadata
from tagprop.sources.xmp.keyword_edits import Edits, apply_edits, edits_since
from tagprop.sources.xmp.keywords import (
    FIELDS_DISAGREE,
    FLAT_COPY,
    GUESSED_ENCODING,
    PROPOSALS_DROPPED,
    Keyword,
    Keywords,
    Rules,
    deduplicated,
    leaves,
    partial_keys,
    rejected_in,
    without,
)

_DOUBTS = {
    GUESSED_ENCODING: "Images whose IPTC keywords are not UTF-8, and were read as windows-1252: {}. If they "
    "look wrong, name their code page with --encoding.",
    FIELDS_DISAGREE: "Images whose keyword fields disagree, as when a tool has changed only its own: {}. A "
    "keyword is kept unless a run has seen it go. With --photo-tool, only that tool's fields count.",
    FLAT_COPY: "Images with a flat keyword that was passed over as a tool's copy of our proposal: {}. To "
    "accept a proposal, add it as a hierarchical keyword outside the branch TagProp.",
    PROPOSALS_DROPPED: "Images that lack proposals which the tool that wrote them may not have read: {}. "
    "Those are not rejected, and are written once more. To reject them, use the page.",
}


def rules_of(settings: Remembered) -> Rules:
    return Rules(settings.encoding, settings.photo_tool)


def read_tags(listing: Listing, settings: Settings, paths: Sequence[str], metadata: Metadata) -> Findings:
    related = {path: _related_files(listing, path) for path in paths}
    parsed = metadata.parse_sidecars(related, partial(sidecars.sidecar_keywords, rules_of(settings)))
    findings = Findings()
    findings.unreadable = [f"{name}: {found.problem}" for name, found in parsed.items() if found.problem]
    for path, embedded in zip(paths, metadata.embedded(paths), strict=True):
        broken_sidecars = [name for name in related[path] if parsed[name].problem]
        if path not in listing.images or any(name not in listing.companions for name in broken_sidecars):
            findings.in_doubt.add(path)
        by_name = {path: embedded} | {name: parsed[name] for name in related[path]}
        files = by_name.values()
        photo = _Photo(listing, by_name, settings.photo_tool, findings, path, *metadata.last_scan(path))
        keywords = photo.keywords()
        machine = deduplicated(keyword for file in files for keyword in file.machine)
        if settings.machine_tags:
            keywords += machine
        else:
            findings.left_out.update(keyword[0] for keyword in machine)
        if keywords:
            keywords = deduplicated(split_flat_keywords(keywords, settings, findings))
            findings.keywords[path] = keywords
        answers = partial_keys(keywords, {key for file in files for key in file.proposed})
        faces = partial_keys(keywords, {key for file in files for key in file.faces})
        if answers or faces:
            findings.partial[path] = answers | faces
        if answers:
            findings.answered.add(path)
        if rejected := rejected_in(files, keywords):
            findings.rejected[path] = rejected
        if embedded.problem:
            findings.unreadable.append(f"{path}: {embedded.problem}")
    return findings


def _related_files(listing: Listing, path: str) -> list[str]:
    """A photo's XMP sidecars, those of darktable's duplicates, and its RAW files with their sidecars."""
    index = listing.sidecar_names
    xmp_files = index.of_all_files(path, lambda file: index.of(file) + index.duplicates_of(file))
    return xmp_files + index.raws_of(path)


@dataclass
class _Photo:
    """Merges the keywords of one photo's files, and notes in `findings` how it did so."""

    listing: Listing
    parsed: Mapping[str, Keywords]  # The keywords of the image and of its related files, by name.
    tool: str | None
    findings: Findings
    path: str
    last_parsed: Mapping[str, Keywords]
    last_edits: Edits
    # The keywords of newer files that no scan has read before. Nothing shows that they were deleted.
    newer: list[Keyword] = field(default_factory=list)
    overruled: list[KeywordFile] = field(default_factory=list)

    def keywords(self) -> list[Keyword]:
        """The keywords of the deciding files, with the edits that the owner has made to any of the files."""
        names = self.listing.sidecar_names
        counted = list(self._of_deciding_files(self.parsed[self.path]))
        # Deleting a keyword from a duplicate in darktable does not delete it from the photo.
        versions = [name for path in self.parsed for name in names.duplicates_of(path)]
        own = {name: keywords for name, keywords in self.parsed.items() if name not in versions}
        edits = dict.fromkeys(leaves(self.newer), True) | self.last_edits | edits_since(self.last_parsed, own)
        keywords, edits = apply_edits(edits, counted, [one for file in own.values() for one in file.owned])
        if self.path in self.findings.in_doubt:
            edits = self.last_edits
        if edits:
            self.findings.edits[self.path] = edits
        for file in self.overruled:
            if without(file.keywords.owned, keywords):
                self.findings.passed_over.count("files with keywords that another file overrules", file.name)
        for name in versions:
            if self.parsed[name].owned:
                self.findings.read.count("keywords in the sidecar of a duplicate in darktable", self.path)
                keywords += self.parsed[name].owned
        return keywords

    def _of_deciding_files(self, embedded: Keywords) -> Iterator[Keyword]:
        index = self.listing.sidecar_names
        raws = index.raws_of(self.path)
        # `a.xmp` serves both files. An empty one says nothing of the JPEG, as Lightroom means the RAW file.
        shared = [name for raw in raws for name in index.of(raw)]
        own = [name for name in index.of(self.path) if name not in shared or not self._is_only_emptied(name)]
        of_jpeg = self._of_image_file(self.path, embedded, own)
        yield from of_jpeg
        for raw in raws:
            # A keyword may be inside both files. If it was deleted from the JPEG, the RAW file loses it too.
            kept = without(self.parsed[raw].owned, without(embedded.owned, of_jpeg))
            yield from self._of_image_file(raw, replace(self.parsed[raw], owned=kept), index.of(raw))

    def _is_only_emptied(self, name: str) -> bool:
        return self.parsed[name].is_emptied and not self.parsed[name].carried

    def _of_image_file(self, path: str, embedded: Keywords, sidecar_names: list[str]) -> list[Keyword]:
        """Choose between the keywords inside one image file and those of its sidecars."""
        image = KeywordFile(path, embedded, self.listing.modified(path))
        files = [KeywordFile(name, self.parsed[name], self.listing.modified(name)) for name in sidecar_names]
        winner = sidecars.deciding_file(image, files, name_for(self.tool, path) if self.tool else "")
        if keywords := sidecars.owned(winner, files):
            place = "inside the image" if winner is image and embedded.owned else "in a sidecar"
            self.findings.read.count(f"keywords {place}", self.path)
        all_doubts = {doubt for file in files for doubt in file.keywords.doubts}
        about_proposals = all_doubts & {FLAT_COPY, PROPOSALS_DROPPED}
        for doubt in sorted(about_proposals.union(winner.keywords.doubts)):
            self.findings.doubts.count(_DOUBTS[doubt], self.path)
        for file in (image, *files):
            if file is not winner and not file.keywords.carried:
                self.overruled.append(file)
                if file.name not in self.last_parsed and file.is_later_than(winner):
                    self.newer += file.keywords.owned
        return keywords
