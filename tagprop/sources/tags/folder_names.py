"""The names of the folders above an image, as its tags."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from tagprop.settings import Settings
from tagprop.sources.folders.listing import Listing
from tagprop.sources.tags.protocol import Findings, Metadata
from tagprop.store.files.locations import printable


def read_tags(listing: Listing, settings: Settings, paths: Sequence[str], metadata: Metadata) -> Findings:
    findings = Findings({path: list(PurePosixPath(printable(path)).parts[:-1]) for path in paths})
    for path in filter(lambda path: "/" in path, paths):
        findings.read.count("the names of folders", path)
    return findings
