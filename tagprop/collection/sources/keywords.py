"""The keywords inside the images, and in their XMP sidecars."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tagprop.collection import sidecars
from tagprop.collection.folders import Listing
from tagprop.collection.keywords import (
    FIELDS_DISAGREE,
    GUESSED_ENCODING,
    Keyword,
    Keywords,
    Rules,
    leaves,
    once_each,
    without,
)
from tagprop.collection.sidecar_names import name_for
from tagprop.collection.sidecars import Holder
from tagprop.collection.sources.flat_items import unpacked
from tagprop.collection.sources.protocol import Findings, Metadata, Reader
from tagprop.settings import Remembered, Settings

_DOUBTS = {
    GUESSED_ENCODING: "Images whose IPTC keywords are not UTF-8, and were read as windows-1252: {}. If they "
    "look wrong, name their code page with --encoding.",
    FIELDS_DISAGREE: "Images whose keyword fields disagree, as when a tool has changed only its own: {}. "
    "Name the tool that you tag in with --photo-tool, and its fields count.",
}
_IMAGE_IS_LATER = "Images that were edited after their sidecars, and whose own keywords count instead: {}."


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
    parsed = metadata.beside(beside, partial(sidecars.sidecar_keywords, rules_of(settings)))
    findings.unreadable = [
        f"{name}: {keywords.problem}" for name, keywords in parsed.items() if keywords.problem
    ]
    for path, embedded in zip(paths, metadata.embedded(paths), strict=True):
        photo, in_all = _Photo(listing, parsed, settings.photo_tool, findings, path), [embedded]
        in_all += map(parsed.__getitem__, beside[path])
        keywords = list(photo.keywords(embedded))
        machine = once_each(keyword for source in in_all for keyword in source.machine)
        if settings.machine_tags:
            keywords += machine
        else:
            findings.left_out.update(keyword[0] for keyword in machine)
        if keywords:
            findings.keywords[path] = once_each(unpacked(keywords, settings, findings))
        if embedded.problem:
            findings.unreadable.append(f"{path}: {embedded.problem}")
        has_broken_sidecar = any(
            parsed[name].problem for name in beside[path] if name not in listing.companions
        )
        if path not in listing.images or has_broken_sidecar:
            findings.in_doubt.add(path)
    return findings


def _files_beside(listing: Listing, path: str) -> list[str]:
    names = listing.sidecar_names
    of_each = names.of_all_files(path, lambda file: names.of(file) + names.duplicates_of(file))
    return of_each + names.raws_of(path)


@dataclass
class _Photo:
    listing: Listing
    parsed: Mapping[str, Keywords]
    tool: str | None
    findings: Findings
    path: str

    def keywords(self, embedded: Keywords) -> Iterator[Keyword]:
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
        image = Holder(path, embedded, self.listing.modified(path))
        holders = [Holder(name, self.parsed[name], self.listing.modified(name)) for name in names]
        winner = sidecars.latest(image, holders, name_for(self.tool, path) if self.tool else "")
        keywords = sidecars.owned(winner, holders)
        if keywords:
            is_inside = winner is image and embedded.owned
            self.findings.read.see(
                "keywords inside the image" if is_inside else "keywords in a sidecar", self.path
            )
        for doubt in winner.keywords.doubts:
            self.findings.doubts.see(_DOUBTS[doubt], self.path)
        for holder in (image, *holders):
            if (
                holder is not winner
                and holder.keywords.owned
                and not holder.keywords.carried
                and leaves(holder.keywords.owned) - leaves(keywords)
            ):
                self.findings.passed_over.see(
                    "files with keywords that a later or another file overrules", holder.name
                )
                if winner is image:
                    self.findings.doubts.see(_IMAGE_IS_LATER, self.path)
        yield from keywords
        for name in self.listing.sidecar_names.duplicates_of(path):
            if self.parsed[name].owned:
                self.findings.read.see("keywords in the sidecar of a duplicate in darktable", self.path)
                yield from self.parsed[name].owned
