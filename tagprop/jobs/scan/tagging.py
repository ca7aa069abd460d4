"""Giving each scanned file its tags. A sidecar whose size and time are unchanged is not read again."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from tagprop.cluster.mapping import Cluster
from tagprop.collection.folders import Listing
from tagprop.collection.keywords import Keywords
from tagprop.collection.sidecars import Sidecars, sidecar_keywords
from tagprop.collection.sources.protocol import Findings
from tagprop.collection.survey import Survey
from tagprop.collection.tables import Annotation
from tagprop.collection.thesaurus import Thesaurus
from tagprop.store.artifacts.files import File
from tagprop.store.locations import Location

_SIDECARS_A_TASK = 500


def tag_files(
    cluster: Cluster,
    root: Location,
    found: Survey,
    files: list[File],
    earlier: dict[str, File],
    known_tags: Sequence[str],
) -> tuple[Findings, Thesaurus]:
    """Fill in the files' tags, splits and sidecars."""
    metadata = _ScannedMetadata(cluster, root, found.listing, files, earlier)
    findings, thesaurus = found.read_tags([file.path for file in files], metadata, known_tags)
    untagged = Annotation()
    for file in files:
        annotation = findings.annotations.get(file.path, untagged)
        keeps_its_tags = file.path in findings.in_doubt and file.path in earlier
        file.tags = earlier[file.path].tags if keeps_its_tags else annotation.tags
        file.test, file.id, file.sidecars = annotation.test, -1, metadata.to_remember(file.path)
    return findings, thesaurus


class _ScannedMetadata:
    def __init__(
        self, cluster: Cluster, root: Location, listing: Listing, files: list[File], earlier: dict[str, File]
    ) -> None:
        self._cluster, self._root, self._listing = cluster, root, listing
        self._files, self._earlier = files, earlier
        self._names = Sidecars(listing)
        self._parsed: dict[str, Keywords] = {}

    def embedded(self, paths: Sequence[str]) -> Iterable[Keywords]:
        texts = {file.path: file.embedded for file in self._files}
        return (Keywords.from_text(texts[path]) for path in paths)

    def sidecars(self, names: Sequence[str]) -> Mapping[str, Keywords]:
        remembered = {
            name: record
            for file in self._earlier.values()
            if file.sidecars
            for name, record in json.loads(file.sidecars).items()
        }
        parsed, to_read = {}, []
        for name in names:
            entry = self._listing.sidecars.get(name)
            if entry is None:
                parsed[name] = Keywords(problem=f"it {self._listing.failures[name]}")
            elif entry.stamp and name in remembered and tuple(remembered[name][:2]) == entry:
                parsed[name] = Keywords.from_text(remembered[name][2])
            else:
                to_read.append(name)
        shares = [
            [self._root / name for name in to_read[first : first + _SIDECARS_A_TASK]]
            for first in range(0, len(to_read), _SIDECARS_A_TASK)
        ]
        results = self._cluster.map("scan-sidecars", _read_share, shares)
        parsed.update(zip(to_read, chain.from_iterable(results), strict=True))
        self._parsed |= parsed
        return parsed

    def to_remember(self, path: str) -> str:
        """The size, stamp and keywords of each of an image's sidecars that was read, as JSON."""
        records = {
            name: [*self._listing.sidecars[name], self._parsed[name].to_text()]
            for name in (self._names.all_of(path) if self._parsed else ())
            if name in self._parsed and not self._parsed[name].problem
        }
        return json.dumps(records) if records else ""


def _read_share(locations: list[Location]) -> list[Keywords]:
    return [sidecar_keywords(location) for location in locations]
