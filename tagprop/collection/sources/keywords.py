"""The keywords inside the images, and in their XMP sidecars."""

from collections.abc import Sequence
from functools import partial

from tagprop.collection.folders import Listing
from tagprop.collection.sidecars import PhotoKeywords
from tagprop.collection.sources.protocol import Findings, Metadata, Reader
from tagprop.settings import Settings


class FileKeywords:
    name = "keywords"

    def is_used(self, settings: Settings) -> bool:
        return settings.reads_keywords

    def open(self, settings: Settings, listing: Listing) -> Reader:
        return partial(_read, listing, settings.machine_tags)


def _read(listing: Listing, keep_machine_tags: bool, paths: Sequence[str], metadata: Metadata) -> Findings:
    names, findings = listing.sidecar_names, Findings()
    parsed = metadata.sidecars(sorted({name for path in paths for name in names.all_of(path)}))
    findings.unreadable = [
        f"{name}: {keywords.problem}" for name, keywords in parsed.items() if keywords.problem
    ]
    for path, embedded in zip(paths, metadata.embedded(paths), strict=True):
        photo = PhotoKeywords.of(path, embedded, names, parsed)
        keywords = photo.owned()
        if keep_machine_tags:
            keywords += photo.machine()
        else:
            findings.left_out.update(keyword[0] for keyword in photo.machine())
        if keywords:
            findings.keywords[path] = keywords
        if embedded.problem:
            findings.unreadable.append(f"{path}: {embedded.problem}")
        if path not in listing.images or photo.has_broken_sidecar:
            findings.in_doubt.add(path)
    return findings
