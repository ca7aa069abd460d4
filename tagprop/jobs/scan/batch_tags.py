"""Reading the tags and facts of one batch of files, on a worker."""

import json
import math
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain
from posixpath import basename
from typing import Any

import pyarrow as pa

from tagprop.jobs.scan.listing import listing_in
from tagprop.settings import Settings
from tagprop.sources.decoding.limits import Undecodable
from tagprop.sources.files import N_READERS
from tagprop.sources.metadata.sidecars import embedded_in, unread
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.photo_facts import facts_by_path
from tagprop.sources.tags.keywords import rules_of
from tagprop.sources.tags.limits import within_limits
from tagprop.sources.tags.protocol import Findings, TagSource
from tagprop.sources.xmp.keyword_edits import Edits
from tagprop.sources.xmp.keywords import Keywords
from tagprop.sources.xmp.rejections import ExportedKeyword
from tagprop.store.files.locations import Location

BATCH_SCHEMA = pa.schema(
    {
        "path": pa.binary(),
        "tags": pa.list_(pa.string()),  # Each is JSON: a tag's text, or the list of a keyword's levels.
        "partial": pa.list_(pa.string()),  # The partial ones among the tags, in the same form.
        "answered": pa.bool_(),
        "edits": pa.string(),
        "in_doubt": pa.bool_(),
        "sidecars": pa.string(),
        "header": pa.string(),  # The keywords inside the image, if its header was read again.
        "date": pa.string(),  # Null where the photo keeps the date that it had.
        "facts": pa.string(),  # As JSON, and null where it keeps those.
    }
)


@dataclass
class TagSummary:
    """What some batches say beyond each file's own tags."""

    remarks: Findings = field(default_factory=Findings)
    tags: set[str] = field(default_factory=set)
    keywords: Counter[tuple[str, ...]] = field(default_factory=Counter)
    # Each keyword's first path and position there. That breaks ties between spellings, whatever the batches.
    first_use: dict[tuple[str, ...], tuple[str, int]] = field(default_factory=dict)
    rejected: dict[str, list[ExportedKeyword]] = field(default_factory=dict)  # By path.
    has_unread_sidecar: bool = False

    def add(self, other: "TagSummary") -> None:
        self.remarks.add_remarks(other.remarks)
        self.tags |= other.tags
        self.keywords.update(other.keywords)
        for keyword, use in other.first_use.items():
            self.first_use[keyword] = min(use, self.first_use.get(keyword, use))
        self.rejected |= other.rejected
        self.has_unread_sidecar |= other.has_unread_sidecar


@dataclass(frozen=True)
class BatchReader:
    """The task that reads a batch. It opens no file after `deadline`, a value of `time.monotonic`."""

    settings: Settings
    sources: Sequence[TagSource]
    reads_facts: bool
    deadline: float = math.inf

    def __call__(self, batch: pa.Table) -> tuple[pa.Table, TagSummary]:
        """From rows of the table `batches` to a row of BATCH_SCHEMA for each file that `is_scanned`."""
        metadata = _BatchMetadata(self, batch)
        listing, paths = metadata.listing, metadata.paths
        summary, joined = TagSummary(), Findings()
        tags: dict[str, list[str]] = defaultdict(list)
        partial: dict[str, list[str]] = defaultdict(list)
        to_json = cache(json.dumps)
        for source in self.sources:
            findings = within_limits(source.read(listing, self.settings, paths, metadata))
            for path, names in findings.tags.items():
                tags[path] += map(to_json, names)
                summary.tags.update(names)
            for path, keywords in findings.keywords.items():
                for position, keyword in enumerate(map(tuple, keywords)):
                    tags[path].append(to_json(keyword))
                    summary.keywords[keyword] += 1
                    summary.first_use.setdefault(keyword, (path, position))
                    if tag_key(keyword[-1]) in findings.partial.get(path, ()):
                        partial[path].append(to_json(keyword))
            joined.answered |= findings.answered
            joined.edits |= findings.edits
            joined.in_doubt |= findings.in_doubt
            summary.rejected |= findings.rejected
            summary.remarks.add_remarks(findings)
        why = "that match no image" if self.settings.reads_keywords else "as the tags come from a table"
        for name in listing.sidecars.keys() - metadata.sidecars.keys():
            summary.remarks.passed_over.count(f"XMP, text and JSON files {why}", name)
        dates, facts = metadata.dates_and_facts() if self.reads_facts else ({}, {})
        summary.has_unread_sidecar = metadata.has_unread_sidecar
        columns = {
            "path": list(map(os.fsencode, paths)),
            "tags": [tags[path] for path in paths],
            "partial": [partial[path] for path in paths],
            "answered": [path in joined.answered for path in paths],
            "edits": [json.dumps(joined.edits[path]) if path in joined.edits else "" for path in paths],
            "in_doubt": [path in joined.in_doubt for path in paths],
            "sidecars": list(map(metadata.sidecar_records, paths)),
            "header": list(map(metadata.new_headers.get, paths)),
            "date": list(map(dates.get, paths)),
            "facts": list(map(facts.get, paths)),
        }
        return pa.table(columns, schema=BATCH_SCHEMA), summary


class _BatchMetadata:
    """The `Metadata` of a batch. It opens only the files whose keywords the scan does not know yet."""

    def __init__(self, reader: BatchReader, batch: pa.Table) -> None:
        self._root = Location(reader.settings.images or "")
        self._rules = rules_of(reader.settings)
        self._deadline = reader.deadline
        self._batch = batch
        self._files = {os.fsdecode(row["path"]): row for row in batch.filter(batch["is_scanned"]).to_pylist()}
        self._from_text = cache(Keywords.from_text)  # Many photos have the same keywords.
        self._sidecar_names: dict[str, list[str]] = defaultdict(list)  # By the image's path.
        self._records: dict[str, list[Any]] = {}  # Each sidecar's size, stamp and keywords.
        self._header_dates: dict[str, str | None] = {}  # None where the image could not be opened.
        self.listing = listing_in(batch)
        self.paths = list(self._files)
        self.sidecars: dict[str, Keywords] = {}
        self.new_headers: dict[str, str] = {}
        self.has_unread_sidecar = False

    def embedded(self, paths: Sequence[str]) -> Iterable[Keywords]:
        wanted = [path for path in paths if self._files[path]["needs_header"]]
        self._in_threads(self._read_header, [path for path in wanted if path not in self._header_dates])
        texts = (self.new_headers.get(path, self._files[path]["embedded"] or "") for path in paths)
        return map(self._from_text, texts)

    def parse_sidecars(
        self, names: Mapping[str, Sequence[str]], parse: Callable[[Location], Keywords]
    ) -> Mapping[str, Keywords]:
        for path, its_names in names.items():
            self._sidecar_names[path] += its_names
        wanted, changed = sorted(set(chain.from_iterable(names.values()))), []
        for name in wanted:
            if name in self.sidecars:  # The dates come from the same files as the keywords.
                continue
            entry, record = self.listing.entry(name), self._last_records.get(name)
            if entry is None:
                self.sidecars[name] = Keywords(problem=f"it {self.listing.failures[name]}")
            elif entry.stamp and record and tuple(record[:2]) == entry:
                self.sidecars[name] = self._from_text(record[2])
                self._records[name] = record
            else:
                self.sidecars[name] = Keywords()
                changed.append(name)
        self._in_threads(lambda name: self._read_sidecar(name, parse), changed)
        return {name: self.sidecars[name] for name in wanted}

    def last_scan(self, path: str) -> tuple[Mapping[str, Keywords], Edits]:
        file = self._files[path]
        # The photo may have moved to another folder since, with its sidecars.
        records = json.loads(file["sidecars"] or "{}")
        by_basename = {basename(name): keywords for name, (_, _, keywords) in records.items()}
        texts = {name: by_basename.get(basename(name)) for name in self._sidecar_names[path]}
        texts[path] = file["last_embedded"]
        keywords = {name: self._from_text(text) for name, text in texts.items() if text is not None}
        return keywords, json.loads(file["last_edits"] or "{}")

    def dates_and_facts(self) -> tuple[dict[str, str | None], dict[str, str]]:
        """A photo has no date until its header is read, so that the next run tries again."""
        found = facts_by_path(self.listing, self._rules, self.paths, self)
        dates = {path: date for path, (date, _) in found.items()}
        unopened = {path: None for path, date in self._header_dates.items() if date is None}
        facts = {path: json.dumps(facts) if facts else "" for path, (_, facts) in found.items()}
        return {**self._header_dates, **dates, **unopened}, facts

    def sidecar_records(self, path: str) -> str:
        """The size, stamp and keywords of each of an image's sidecars that was read, as JSON."""
        records = {name: self._records[name] for name in self._sidecar_names[path] if name in self._records}
        return json.dumps(records) if records else ""

    @cached_property
    def _last_records(self) -> dict[str, list[Any]]:
        texts = ",".join(filter(None, self._batch["sidecars"].to_pylist()))
        return {name: record for records in json.loads(f"[{texts}]") for name, record in records.items()}

    def _in_threads(self, read: Callable[[str], None], names: list[str]) -> None:
        """Most of the time goes in waiting for the files."""

        def read_in_time(name: str) -> None:
            if time.monotonic() < self._deadline:
                read(name)

        with ThreadPoolExecutor(N_READERS) as pool:
            list(pool.map(read_in_time, names))

    def _read_header(self, path: str) -> None:
        try:
            keywords = embedded_in(self._root / path, self._rules).keywords()
        except Undecodable as error:
            keywords, self._header_dates[path] = Keywords(problem=str(error)), ""
        except OSError as error:
            keywords, self._header_dates[path] = unread(error), None
        else:
            self.new_headers[path], self._header_dates[path] = keywords.to_text(), keywords.taken
        if self._files[path]["embedded"] is None:  # Otherwise a failure keeps the keywords read before.
            self.new_headers[path] = keywords.to_text()

    def _read_sidecar(self, name: str, parse: Callable[[Location], Keywords]) -> None:
        try:
            self.sidecars[name] = keywords = parse(self._root / name)
        except OSError as error:
            self.sidecars[name] = keywords = unread(error)
            self.has_unread_sidecar = True
        if not keywords.problem:
            self._records[name] = [*(self.listing.entry(name) or ()), keywords.to_text()]
