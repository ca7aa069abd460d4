"""The tags and dates of one share of the files, on a worker.

A sidecar with its old size and time is not read again.
"""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain
from posixpath import basename
from typing import Any, NamedTuple

import pyarrow as pa

from tagprop.jobs.scan.listing import listing_in
from tagprop.settings import Settings
from tagprop.sources.dating import dates_of
from tagprop.sources.folders.listing import Listing
from tagprop.sources.metadata.sidecars import unread
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.tags.keywords import rules_of
from tagprop.sources.tags.limits import within_limits
from tagprop.sources.tags.protocol import Findings, TagSource
from tagprop.sources.xmp.keyword_edits import Edits
from tagprop.sources.xmp.keywords import Keywords
from tagprop.sources.xmp.rejections import ExportedKeyword
from tagprop.store.locations import Location

TAGGED = pa.schema(
    {
        "path": pa.binary(),
        "tags": pa.list_(pa.string()),  # In JSON: a tag's text, or a keyword's levels.
        "partial": pa.list_(pa.string()),  # Some of those, in the same form.
        "answered": pa.bool_(),
        "edits": pa.string(),
        "test": pa.bool_(),
        "in_doubt": pa.bool_(),
        "sidecars": pa.string(),
        "date": pa.string(),  # Null where the photo is to keep the date that it had.
    }
)


class Tagged(NamedTuple):
    files: pa.Table
    remarks: Findings
    tags: set[str]
    keywords: Counter[tuple[str, ...]]
    first: dict[tuple[str, ...], tuple[str, int]]  # The first path with each keyword, and its place there.
    rejected: dict[str, list[ExportedKeyword]]  # By path.
    has_unread: bool = False  # Whether a sidecar could not be read this time.


def tag_share(sources: Sequence[TagSource], settings: Settings, share: pa.Table) -> Tagged:
    """`share` has rows of the listing. Those that are files of the run have their `embedded` keywords."""
    listing, files = listing_in(share), share.filter(share["embedded"].is_valid())
    paths = list(map(os.fsdecode, files["path"].to_pylist()))
    metadata = _ScannedMetadata(Location(settings.images or ""), listing, files, share["sidecars"])
    tagged, encode = Tagged(TAGGED.empty_table(), Findings(), set(), Counter(), {}, {}), cache(json.dumps)
    partial: dict[str, list[str]] = {}
    edits: dict[str, Edits] = {}
    entries: dict[str, list[str]] = {path: [] for path in paths}
    tested, in_doubt, answered = set[str](), set[str](), set[str]()
    for source in sources:
        findings = within_limits(source.open(settings, listing)(paths, metadata))
        for path, annotation in findings.annotations.items():
            entries.setdefault(path, []).extend(map(encode, annotation.tags))
            tagged.tags.update(annotation.tags)
            if annotation.test:
                tested.add(path)
        for path, found in findings.keywords.items():
            keywords = list(map(tuple, found))
            entries.setdefault(path, []).extend(map(encode, keywords))
            for place, keyword in enumerate(keywords):
                tagged.keywords[keyword] += 1
                tagged.first.setdefault(keyword, (path, place))
                if tag_key(keyword[-1]) in findings.partial.get(path, ()):
                    partial.setdefault(path, []).append(encode(keyword))
        answered |= findings.answered
        edits |= findings.edits
        tagged.rejected.update(findings.rejected)
        in_doubt |= findings.in_doubt
        tagged.remarks.add_remarks(findings)
    dates = dates_of(listing, rules_of(settings), paths, metadata)
    columns = [
        files["path"],
        [entries[path] for path in paths],
        [partial.get(path, []) for path in paths],
        [path in answered for path in paths],
        [json.dumps(edits[path]) if path in edits else "" for path in paths],
        [path in tested for path in paths],
        [path in in_doubt for path in paths],
        list(map(metadata.to_remember, paths)),
        list(map(dates.get, paths)),
    ]
    return tagged._replace(files=pa.table(columns, schema=TAGGED), has_unread=metadata.has_unread)


class _ScannedMetadata:
    def __init__(
        self,
        root: Location,
        listing: Listing,
        files: pa.Table,
        remembered: pa.ChunkedArray,
    ) -> None:
        self._root, self._listing = root, listing
        paths = list(map(os.fsdecode, files["path"].to_pylist()))
        self._embedded, self._last_embedded, self._last_sidecars, self._last_edits = (
            dict(zip(paths, files[column].to_pylist(), strict=True))
            for column in ("embedded", "last_embedded", "sidecars", "last_edits")
        )
        self._remembered = remembered
        self._records: dict[str, list[object]] = {}
        self._names: dict[str, list[str]] = {}
        self._parsed: dict[str, Keywords] = {}
        self.has_unread = False
        self._parse = cache(Keywords.from_text)  # Many photos have the same.

    def embedded(self, paths: Sequence[str]) -> Iterable[Keywords]:
        return (self._parse(self._embedded[path]) for path in paths)

    def parse_sidecars(
        self, names: Mapping[str, Sequence[str]], parse: Callable[[Location], Keywords]
    ) -> Mapping[str, Keywords]:
        for path, its_names in names.items():
            self._names.setdefault(path, []).extend(its_names)
        parsed = {}
        for name in sorted(set(chain.from_iterable(names.values()))):
            entry, record = self._listing.entry(name), self._earlier_records.get(name)
            if name in self._parsed:  # The dates come from the same files as the keywords.
                parsed[name] = self._parsed[name]
            elif entry is None:
                parsed[name] = Keywords(problem=f"it {self._listing.failures[name]}")
            elif entry.stamp and record and tuple(record[:2]) == entry:
                parsed[name], self._records[name] = self._parse(record[2]), record
            else:
                try:
                    parsed[name] = parse(self._root / name)
                except OSError as error:
                    parsed[name], self.has_unread = unread(error), True
                if not parsed[name].problem:
                    self._records[name] = [*entry, parsed[name].to_text()]
        self._parsed |= parsed
        return parsed

    def last_scan(self, path: str) -> tuple[Mapping[str, Keywords], Edits]:
        sidecars, edits = json.loads(self._last_sidecars[path] or "{}"), self._last_edits[path]
        # The photo may have moved to another folder since, with its sidecars.
        last = {basename(name): keywords for name, (_, _, keywords) in sidecars.items()}
        texts = {name: last.get(basename(name)) for name in self._names.get(path, ())}
        texts[path] = self._last_embedded[path]
        parsed = {name: self._parse(text) for name, text in texts.items() if text is not None}
        return parsed, json.loads(edits) if edits else {}

    def to_remember(self, path: str) -> str:
        """The size, stamp and keywords of each of an image's sidecars that was read, as JSON."""
        records = {name: self._records[name] for name in self._names.get(path, ()) if name in self._records}
        return json.dumps(records) if records else ""

    @cached_property
    def _earlier_records(self) -> dict[str, list[Any]]:
        texts = ",".join(filter(None, self._remembered.to_pylist()))
        return {name: record for records in json.loads(f"[{texts}]") for name, record in records.items()}
