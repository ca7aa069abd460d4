"""The keywords inside the images, and in their XMP sidecars."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from tagprop.settings import Remembered, Settings
from tagprop.sources.folders.listing import Listing
from tagprop.sources.folders.sidecar_names import name_for
from tagprop.sources.metadata import sidecars
from tagprop.sources.metadata.sidecars import KeywordFile
from tagprop.sources.tags.flat_items import unpacked
from tagprop.sources.tags.protocol import Findings, Metadata, Reader
from tagprop.sources.xmp.keyword_edits import Edits, apply_edits, edits_since
from tagprop.sources.xmp.keywords import (
    FIELDS_DISAGREE,
    FLAT_COPY,
    GUESSED_ENCODING,
    PROPOSALS_DROPPED,
    Keyword,
    Keywords,
    Rules,
    leaves,
    once_each,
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


class FileKeywords:
    name = "keywords"

    def is_used(self, settings: Settings) -> bool:
        return settings.reads_keywords

    def open(self, settings: Settings, listing: Listing) -> Reader:
        return partial(_read, listing, settings)


def _read(listing: Listing, settings: Settings, paths: Sequence[str], metadata: Metadata) -> Findings:
    findings, beside = Findings(), {path: _files_beside(listing, path) for path in paths}
    parsed = metadata.parse_sidecars(beside, partial(sidecars.sidecar_keywords, rules_of(settings)))
    findings.unreadable = [
        f"{name}: {keywords.problem}" for name, keywords in parsed.items() if keywords.problem
    ]
    for path, embedded in zip(paths, metadata.embedded(paths), strict=True):
        in_files = {path: embedded} | {name: parsed[name] for name in beside[path]}
        has_broken_sidecar = any(
            parsed[name].problem for name in beside[path] if name not in listing.companions
        )
        if path not in listing.images or has_broken_sidecar:
            findings.in_doubt.add(path)
        photo = _Photo(listing, in_files, settings.photo_tool, findings, path, *metadata.last_scan(path))
        keywords, in_all = photo.keywords(), in_files.values()
        machine = once_each(keyword for source in in_all for keyword in source.machine)
        if settings.machine_tags:
            keywords += machine
        else:
            findings.left_out.update(keyword[0] for keyword in machine)
        if keywords:
            findings.keywords[path] = keywords = once_each(unpacked(keywords, settings, findings))
        answers = partial_keys(keywords, {key for source in in_all for key in source.proposed})
        if partial_ones := answers | partial_keys(
            keywords, {key for source in in_all for key in source.faces}
        ):
            findings.partial[path] = partial_ones
        if answers:
            findings.answered.add(path)
        if rejected := rejected_in(in_all, keywords):
            findings.rejected[path] = rejected
        if embedded.problem:
            findings.unreadable.append(f"{path}: {embedded.problem}")
    return findings


def _files_beside(listing: Listing, path: str) -> list[str]:
    names = listing.sidecar_names
    of_each = names.of_all_files(path, lambda file: names.of(file) + names.duplicates_of(file))
    return of_each + names.raws_of(path)


@dataclass
class _Photo:
    listing: Listing
    parsed: Mapping[str, Keywords]  # Of the image and the files beside it, by name.
    tool: str | None
    findings: Findings
    path: str
    last_parsed: Mapping[str, Keywords]
    last_edits: Edits
    # The keywords of newer files that no scan has read before. Nothing shows that they were deleted.
    newer: list[Keyword] = field(default_factory=list)
    overruled: list[KeywordFile] = field(default_factory=list)

    def keywords(self) -> list[Keyword]:
        """Those of the files that count, with the owner's edits to any of the photo's files."""
        names = self.listing.sidecar_names
        counted = list(self._of_deciding_files(self.parsed[self.path]))
        # What darktable's other versions lose, the photo itself keeps.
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
        names, raws = self.listing.sidecar_names, self.listing.sidecar_names.raws_of(self.path)
        # `a.xmp` serves both. An empty one says nothing of the JPEG, as Lightroom means the RAW file.
        shared = [name for raw in raws for name in names.of(raw)]
        own = [name for name in names.of(self.path) if name not in shared or not self._is_only_emptied(name)]
        yield from (of_jpeg := list(self._of_file(self.path, embedded, own)))
        for raw in raws:
            # A camera or a tool may have written a keyword into both files, which was then deleted once.
            inside_raw = replace(
                self.parsed[raw], owned=without(self.parsed[raw].owned, without(embedded.owned, of_jpeg))
            )
            yield from self._of_file(raw, inside_raw, names.of(raw))

    def _is_only_emptied(self, name: str) -> bool:
        return self.parsed[name].is_emptied and not self.parsed[name].carried

    def _of_file(self, path: str, embedded: Keywords, names: list[str]) -> Iterator[Keyword]:
        image = KeywordFile(path, embedded, self.listing.modified(path))
        files = [KeywordFile(name, self.parsed[name], self.listing.modified(name)) for name in names]
        winner = sidecars.deciding_file(image, files, name_for(self.tool, path) if self.tool else "")
        keywords = sidecars.owned(winner, files)
        if keywords:
            is_inside = winner is image and embedded.owned
            self.findings.read.count(
                "keywords inside the image" if is_inside else "keywords in a sidecar", self.path
            )
        about_proposals = {FLAT_COPY, PROPOSALS_DROPPED} & {
            doubt for one in files for doubt in one.keywords.doubts
        }
        for doubt in sorted(about_proposals.union(winner.keywords.doubts)):
            self.findings.doubts.count(_DOUBTS[doubt], self.path)
        for file in (image, *files):
            if file is not winner and not file.keywords.carried:
                self.overruled.append(file)
                if file.name not in self.last_parsed and file.is_later_than(winner):
                    self.newer += file.keywords.owned
        yield from keywords
