"""The names of the folders above an image, as its tags."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from tagprop.settings import Settings
from tagprop.sources.folders.listing import Listing
from tagprop.sources.tables.tag_tables import Annotation
from tagprop.sources.tags.protocol import Findings, Metadata, Reader
from tagprop.store.files.locations import printable


class FolderNames:
    name = "folders"

    def is_used(self, settings: Settings) -> bool:
        return settings.folder_tags

    def open(self, settings: Settings, listing: Listing) -> Reader:
        return _read


def _read(paths: Sequence[str], metadata: Metadata) -> Findings:
    findings = Findings({path: Annotation(list(PurePosixPath(printable(path)).parts[:-1])) for path in paths})
    for path in filter(lambda path: "/" in path, paths):
        findings.read.count("the names of folders", path)
    return findings
