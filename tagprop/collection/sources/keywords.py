"""The keywords inside the images, and in their XMP sidecars."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from tagprop.collection.folders import Listing
from tagprop.collection.sidecars import PhotoKeywords, Sidecars
from tagprop.collection.sources.protocol import Findings, Metadata, Reader
from tagprop.settings import Settings
from tagprop.store.locations import some_of


class FileKeywords:
    name = "keywords"

    def is_used(self, settings: Settings) -> bool:
        return settings.reads_keywords

    def open(self, settings: Settings, listing: Listing, unlisted: Sequence[str]) -> Reader:
        return partial(_read, listing, settings.machine_tags)


def _read(listing: Listing, keep_machine_tags: bool, paths: Sequence[str], metadata: Metadata) -> Findings:
    names, findings = Sidecars(listing), Findings()
    parsed = metadata.sidecars(sorted({name for path in paths for name in names.all_of(path)}))
    problems = [f"{name}: {keywords.problem}" for name, keywords in parsed.items() if keywords.problem]
    left_out: Counter[str] = Counter()
    for path, embedded in zip(paths, metadata.embedded(paths), strict=True):
        photo = PhotoKeywords.of(path, embedded, names, parsed)
        keywords = photo.owned()
        if keep_machine_tags:
            keywords += photo.machine()
        else:
            left_out.update(keyword[0] for keyword in photo.machine())
        if keywords:
            findings.keywords[path] = keywords
        if embedded.problem:
            problems.append(f"{path}: {embedded.problem}")
        if path not in listing.images or photo.has_broken_sidecar:
            findings.in_doubt.add(path)
    if problems:
        findings.notes.append(f"Metadata that could not be read: {some_of(problems)}.")
    if left_out:
        branches = ", ".join(f"{n_keywords:,} under `{branch}`" for branch, n_keywords in left_out.items())
        findings.notes.append(
            f"Other programs' keywords were left out: {branches}. The setting `machine_tags` keeps them."
        )
    return findings
