"""The scan's first steps, run in this process and without a store: the listing and the tags.

It serves `tagprop tags`, `--dry-run`, the check before a first run, and the choice of early versions.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa

from tagprop.catalog.engine import Engine, temporary_engine
from tagprop.catalog.vocabulary import Vocabulary
from tagprop.cluster.in_process import InProcessCluster
from tagprop.cluster.mapping import Task
from tagprop.cluster.observer import Observer
from tagprop.jobs.scan.batch_tags import BatchReader
from tagprop.jobs.scan.listing import LISTED_IMAGES, list_files
from tagprop.jobs.scan.tag_table import match_table, parse_table
from tagprop.jobs.scan.tagging import tag_files
from tagprop.settings import Settings
from tagprop.sources.inputs import sources_of, words_of
from tagprop.sources.tags.protocol import Findings
from tagprop.store.files.locations import printable

_SPELLINGS = pa.schema({"written": pa.string(), "tag": pa.string()})


class _WithoutPickling(InProcessCluster):
    """Pickling a task would import Dask, which `tagprop tags` must not wait for."""

    def map(self, label: str, function: Task, items: Sequence[Any]) -> list[Any]:
        return [function(item) for item in items]


class Preview:
    """A listed collection. Making one refuses bad input, and opens no image."""

    def __init__(self, settings: Settings, engine: Engine, max_files: float) -> None:
        self._settings, self.engine = settings, engine
        self._sources, self._words = sources_of(settings), words_of(settings)
        self._cluster = _WithoutPickling(Observer())
        self.listed = list_files(settings, self._cluster, engine, max_files)
        self.n_images = engine.count(LISTED_IMAGES)
        engine.put_paths("unlisted", [])
        self.table_warnings = parse_table(settings, engine).notes + match_table(settings, engine)

    def read_tags(self, n_images: int, deadline: float = math.inf) -> tuple[Vocabulary, Findings]:
        """Read the tags of a sample of the images, and return their vocabulary and the sources' remarks.

        This makes the tables `files` and `file_tags`. The second has a row for each path and tag, in the
        vocabulary's spelling. No file is opened after `deadline`, a value of `time.monotonic`.
        """
        engine = self.engine
        sample = "" if n_images >= self.n_images else f"ORDER BY hash(path) LIMIT {n_images}"
        engine.make(
            "untagged",
            f"""SELECT path, size, stamp, '' AS content, '' AS problem, NULL::VARCHAR AS embedded,
            NULL::VARCHAR AS taken, shown FROM {LISTED_IMAGES} {sample}""",
        )
        reader = BatchReader(self._settings, self._sources, reads_facts=False, deadline=deadline)
        thesaurus, summary = tag_files(self._cluster, engine, reader, self._words, previous=None)
        tag_lists = engine.each("SELECT tags, count(*) FROM files GROUP BY tags")
        vocabulary = Vocabulary(tag_lists, self._settings, thesaurus)
        spellings = [
            {"written": written, "tag": vocabulary.tags[tag_id]}
            for (written,) in engine.rows("SELECT DISTINCT unnest(tags) FROM files")
            for tag_id in vocabulary.with_ancestors(vocabulary.ids_of([written]))
        ]
        engine.put_table("spellings", pa.Table.from_pylist(spellings, _SPELLINGS))
        engine.make(
            "file_tags",
            """SELECT DISTINCT path, test, tag
            FROM (SELECT path, test, unnest(tags) AS written FROM files) JOIN spellings USING (written)""",
        )
        return vocabulary, summary.remarks

    def tags_by_path(self, condition: str = "true") -> Iterator[tuple[str, list[str]]]:
        """The printable path and sorted tags of each file of `read_tags` that meets a condition in SQL."""
        rows = self.engine.each(f"""
            SELECT shown, tag FROM files LEFT JOIN file_tags USING (path, test)
            WHERE {condition} ORDER BY path, tag
        """)
        for path, its_rows in groupby(rows, itemgetter(0)):
            yield path, [tag for _, tag in its_rows if tag is not None]


@contextmanager
def open_preview(settings: Settings, max_files: float = math.inf) -> Iterator[Preview]:
    with temporary_engine() as engine:
        yield Preview(settings, engine, max_files)


class PreviewedTags(NamedTuple):
    by_path: dict[str, list[str]]
    warnings: list[str]
    summary: list[str]  # Lines on what was read from where, and what was passed over.


def preview_tags(settings: Settings) -> PreviewedTags:
    """Every image's tags as a first run would read them, in the vocabulary's spelling."""
    with open_preview(settings) as preview:
        _, remarks = preview.read_tags(preview.n_images)
        by_path = dict(preview.tags_by_path())
        [(n_in_table, example)] = preview.engine.rows("""
            SELECT count(*), arg_min(shown, path) FROM files
            SEMI JOIN (FROM from_table WHERE len(tags) > 0) USING (path)
        """)
    if n_in_table:
        remarks.read.count("tags in the table", example, n_in_table)
    remarks.passed_over.add(preview.listed.passed_over)
    summary = [f"Images with {kind}: {count}." for kind, count in remarks.read.summaries()]
    summary += [f"Passed over, {kind}: {count}." for kind, count in remarks.passed_over.summaries()]
    failures = [f"{printable(path)} {reason}." for path, reason in preview.listed.failures.items()]
    return PreviewedTags(by_path, preview.table_warnings + remarks.all_notes() + failures, summary)
